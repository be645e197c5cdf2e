"""The recording, texts and model that a command's arguments name."""

from __future__ import annotations

import re
import sys
from argparse import Namespace
from typing import Any

from ctc_op.speech import SAMPLE_RATE, Audio, Recogniser, Subtitles, read_audio, read_text

_START_OF_SUBTITLES = re.compile(r"\s*(WEBVTT\b|\[Script Info\]|(\d+\s+)?\d+:[\d:,.]+ *-->)")


def text_and_subtitles(args: Namespace) -> tuple[str, Subtitles | None]:
    has_cues = args.text.suffix.lower() in Subtitles.EXTENSIONS
    subtitles = Subtitles(args.text, args.encoding) if has_cues else None
    text = subtitles.text if subtitles else read_text(args.text, args.encoding)
    if not any(map(str.isalnum, text)):
        raise ValueError(f"{args.text} has no words")
    if not has_cues and _START_OF_SUBTITLES.match(text):
        raise ValueError(f"{args.text} holds subtitles; only a .srt or .vtt file is re-timed")
    return text, subtitles


def lexicon(args: Namespace) -> list[str]:
    words = []
    for line in read_text(args.lexicon, args.encoding).splitlines():
        # In flashlight's lexicons a word is followed by its tokens, which are not words.
        fields = line.split()
        tokens = "".join(fields[1:])
        is_spelling = tokens.endswith("|") or [tokens.strip("_▁")] == fields[:1]
        words += fields[:1] if is_spelling else fields
    return words


def audio_and_model(args: Namespace) -> tuple[Audio, Recogniser]:
    """The recording comes first, since a bad one should not have to wait for the model."""
    audio = read_audio(args.audio), SAMPLE_RATE

    import transformers

    logging: Any = transformers.logging
    logging.set_verbosity_error()
    if not sys.stderr.isatty():
        logging.disable_progress_bar()
    return audio, Recogniser(args.model, args.device, progress=True)
