"""The `ctc-op` command. What needs the `speech` extra is imported only when it is asked for."""

from __future__ import annotations

import argparse
import importlib.util
import io
import os
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path

from ctc_op._cli.check import report
from ctc_op._cli.outputs import say, show_warning
from ctc_op.text.transcript import FORMATS

DEFAULT_MODEL = "facebook/wav2vec2-base-960h"
_SPEECH_EXTRA = ("bs4", "scipy", "soundfile", "torch", "tqdm", "transformers")


def main(arguments: Sequence[str] | None = None) -> int:
    args = _parser().parse_args(arguments)
    if args.command is None:
        return report()
    needed = [*_SPEECH_EXTRA, *(["matplotlib"] if getattr(args, "picture", None) else [])]
    if missing := [name for name in needed if importlib.util.find_spec(name) is None]:
        return _fail(
            f"`ctc-op {args.command}` needs the speech extra ({', '.join(missing)} not found). "
            "Install it with: pip install 'ctc-op[speech]'"
        )
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for a console without Unicode
    try:
        command = importlib.import_module(f"{__name__}.{args.command}")
        with warnings.catch_warnings():
            warnings.showwarning = show_warning
            command.run(args)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # Python would try to flush again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except OSError as error:
        return _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except ValueError as error:
        return _fail(str(error))
    return 0


def _fail(message: str) -> int:
    say(f"error: {message}")
    return 1


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "ctc-op",
        description="With no command, say what is installed and check each device.",
    )
    commands = parser.add_subparsers(dest="command")

    def add(name: str, summary: str) -> argparse.ArgumentParser:
        command = commands.add_parser(name, help=summary, description=f"{summary.capitalize()}.")
        command.add_argument("audio", type=Path, help="WAV, FLAC, Ogg or MP3, at any sample rate")
        command.add_argument(
            "-o",
            "--output",
            type=Path,
            action="append",
            default=[],
            metavar="FILE",
            help=f"write this instead of printing: {', '.join(FORMATS)}; may be repeated",
        )
        command.add_argument(
            "--model",
            default=DEFAULT_MODEL,
            help="a CTC model of the wav2vec2 family, as a name on Hugging Face or a folder "
            "(default: %(default)s)",
        )
        command.add_argument("--device", help="as PyTorch names it (default: a GPU, or else cpu)")
        return command

    align = add("align", "find when each word of a text is said")
    align.add_argument("text", type=Path, help="a file of what is said, more or less")
    align.add_argument("--encoding", help="of the text, if it is not Unicode, such as mac-roman")
    align.add_argument(
        "--picture", type=Path, metavar="FILE", help="draw it, as .png, .svg or .pdf"
    )

    transcribe = add("transcribe", "write down what is said")
    transcribe.add_argument("--lm", type=Path, metavar="FILE", help="an n-gram language model")
    transcribe.add_argument(
        "--hotword",
        action="append",
        default=[],
        metavar="WORD",
        help="a word or phrase to favour; may be repeated",
    )
    return parser
