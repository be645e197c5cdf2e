"""The commands `ctc-op align` and `transcribe`. Both check their input before running the model."""

from __future__ import annotations

import dataclasses
import io
from argparse import Namespace
from collections.abc import Callable, Sequence
from pathlib import Path

from numpy.typing import ArrayLike

from ctc_op import LanguageModel, TextAlignment, speech
from ctc_op._cli import inputs, printing
from ctc_op._cli.printing import say


def align(args: Namespace) -> bool:
    """True if the recording was whole and no output failed to be written.

    A picture that cannot be drawn for this text is reported, but is not a failure.
    """
    read = [args.audio, args.text, *inputs.model_files(args)]
    _check(args.output, TextAlignment.EXTENSIONS, read)
    if args.picture:
        from matplotlib.backend_bases import FigureCanvasBase

        extensions = [f".{name}" for name in FigureCanvasBase.get_supported_filetypes()]
        _check([args.picture], ["", *extensions], read)
    text, subtitles = inputs.text_and_subtitles(args)
    _check_highlighting(args, subtitles)
    audio, model = inputs.audio_and_model(args)

    found, logits = model.alignment_and_logits(audio, text, all_spoken=args.all_spoken)
    try:
        result = subtitles.retimed(found) if subtitles else printing.table(found)
    except ValueError as error:  # Too little was heard, so no output is written.
        raise ValueError(f"{error}{printing.hint(found)}") from None
    if all(word.start is None for word in found.words):
        raise ValueError(f"no word of {args.text} is heard in {args.audio}" + printing.hint(found))
    if subtitles:
        found = dataclasses.replace(found, unspoken=subtitles.unspoken(found))
    is_saved = _save(found, args, subtitles)
    if args.picture:
        is_saved &= _draw(args.picture, found, logits)
    if not (args.output and is_saved):
        printing.show(result)
    say("\n".join(printing.differences(found, subtitles)) + printing.hint(found))
    return _is_whole(audio) and is_saved


def transcribe(args: Namespace) -> bool:
    """True if the recording was whole and every output was written."""
    read = [args.audio, args.lm, args.lexicon, *inputs.model_files(args)]
    _check(args.output, TextAlignment.EXTENSIONS, read)
    _check_highlighting(args)
    lexicon = args.lexicon and inputs.lexicon(args)
    language_model = args.lm and LanguageModel(args.lm)
    audio, model = inputs.audio_and_model(args)

    given = {k: v for k in ("lm_weight", "word_bonus") if (v := getattr(args, k)) is not None}
    found = model.transcribe(audio, language_model, hotwords=args.hotword, lexicon=lexicon, **given)
    is_saved = _save(found, args)
    if not (args.output and is_saved):
        printing.show(found.text)
    if not found.words:
        say(f"No speech was heard in {args.audio}.")
    return _is_whole(audio) and is_saved


def _check(outputs: list[Path], extensions: Sequence[str], read: list[Path | None]) -> None:
    for path in outputs:
        if path.suffix.lower() not in map(str.lower, extensions):
            raise ValueError(f"{path} must end in one of {', '.join(filter(None, extensions))}")
        speech.check_writable(path)
        if path.exists() and any(map(path.samefile, filter(None, read))):
            raise ValueError(f"{path} is an input, and would be overwritten")


def _check_highlighting(args: Namespace, subtitles: speech.Subtitles | None = None) -> None:
    if args.highlight_words and not any(map(_is_webvtt, args.output)):
        raise ValueError("--highlight-words needs an --output that ends in .vtt")
    if args.highlight_words and subtitles:
        raise ValueError(
            "--highlight-words needs a plain text, since re-timed cues keep their text"
        )


def _is_webvtt(path: Path) -> bool:
    return path.suffix.lower() == ".vtt"


def _is_whole(audio: speech.Recording) -> bool:
    if audio.missing:
        say(f"error: {audio.missing}, so the result covers only the sound that is there")
    return not audio.missing


def _save(found: TextAlignment, args: Namespace, subtitles: speech.Subtitles | None = None) -> bool:
    """Write each output that can be written, and say whether all were."""

    def write(path: Path) -> None:
        if subtitles and path.suffix.lower() in subtitles.EXTENSIONS:
            subtitles.save(found, path)
        else:
            found.save(path, highlight_words=args.highlight_words and _is_webvtt(path))

    return sum(_try(write, path) for path in args.output) == len(args.output)


def _draw(path: Path, found: TextAlignment, logits: ArrayLike) -> bool:
    from matplotlib import pyplot

    from ctc_op import plot

    pyplot.switch_backend("agg")
    try:
        plot.text_alignment(logits, found)
    except ValueError as error:  # such as a text of numbers, which has no labels
        say(f"No picture: {error}")
        return True
    pyplot.savefig(content := io.BytesIO(), format=path.suffix[1:].lower() or "png")
    pyplot.close()
    return _try(lambda path: speech.write_whole(path, content.getvalue()), path)


def _try(write: Callable[[Path], object], path: Path) -> bool:
    try:
        write(path)
    except (OSError, UnicodeError) as error:
        # A UnicodeError comes from a file name that is not valid UTF-8.
        printing.say_error(error)
        return False
    say(f"Saved {path}")
    return True
