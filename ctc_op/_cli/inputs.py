"""The recording, texts and model that a command's arguments name."""

from __future__ import annotations

import re
import sys
from argparse import Namespace
from pathlib import Path
from typing import Any

from ctc_op._cli import lexicons
from ctc_op.speech import Recogniser, Recording, Subtitles, read_text

_START_OF_SUBTITLES = re.compile(r"\s*(WEBVTT\b|\[Script Info\]|(\d+\s+)?\d+:[\d:,.]+ *-->)")
_ONLY_RESULTS = (".srt", ".vtt", ".ctm", ".textgrid", ".jsonl", ".png", ".svg", ".pdf")


def text_and_subtitles(args: Namespace) -> tuple[str, Subtitles | None]:
    has_cues = args.text.suffix.lower() in Subtitles.EXTENSIONS
    subtitles = None
    if has_cues:
        subtitles = Subtitles(args.text, args.encoding, in_spoken_order=args.all_spoken)
    text = subtitles.text if subtitles else read_text(args.text, args.encoding)
    if not any(map(str.isalnum, text)):
        raise ValueError(f"{args.text} has no words")
    if not has_cues and _START_OF_SUBTITLES.match(text):
        raise ValueError(f"{args.text} holds subtitles; only a .srt or .vtt file is re-timed")
    return text, subtitles


def lexicon(args: Namespace) -> list[str]:
    return lexicons.words_of(read_text(args.lexicon, args.encoding))


def model_files(args: Namespace) -> list[Path]:
    """The model's files, in its folder or in Hugging Face's cache, which no output may overwrite.

    Files with an extension in `_ONLY_RESULTS` are left out, since they must be earlier outputs.
    """
    from huggingface_hub import try_to_load_from_cache

    if not (folder := Path(args.model)).is_dir():
        try:
            config = try_to_load_from_cache(args.model, "config.json")
        except ValueError:  # The name is not valid. Loading the model will report that.
            return []
        if not isinstance(config, str):
            return []
        folder = Path(config).parent
    files = [*folder.glob("*"), *folder.glob("language_model/*")]
    return [file for file in files if file.is_file() and file.suffix.lower() not in _ONLY_RESULTS]


def audio_and_model(args: Namespace) -> tuple[Recording, Recogniser]:
    """Read the recording before loading the model, so that a bad recording is reported at once."""
    audio = Recording(args.audio, track=args.track, partial=True)
    if not audio.is_default_track and any(path.suffix.lower() == ".jsonl" for path in args.output):
        raise ValueError(
            f"a .jsonl file cannot name track {args.track}, and a loader would read another one. "
            f"Extract it first, as with: ffmpeg -i FILE -map 0:a:{args.track} track.flac"
        )

    import transformers

    logging: Any = transformers.logging
    logging.set_verbosity_error()
    if not sys.stderr.isatty():
        logging.disable_progress_bar()
    options = {"language": args.language, "dtype": args.dtype}
    return audio, Recogniser(args.model, args.device, progress=True, **options)
