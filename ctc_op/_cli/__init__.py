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
from typing import Any

from ctc_op import TextAlignment, installation, speech
from ctc_op._cli import commands
from ctc_op._cli.printing import say, say_error

_SPEECH_EXTRA = ("av", "torch", "tqdm", "transformers", "webencodings")
_DTYPES = ("float32", "bfloat16", "float16")


def main(arguments: Sequence[str] | None = None) -> int:
    args = _parser().parse_args(arguments)
    if args.command in (None, "check"):
        return installation.report()
    needed = [*_SPEECH_EXTRA, *(["matplotlib"] if getattr(args, "picture", None) else [])]
    if missing := [name for name in needed if importlib.util.find_spec(name) is None]:
        say(
            f"error: `ctc-op {args.command}` needs the speech extra ({', '.join(missing)} not "
            "found). Install it with: pip install 'ctc-op[speech]'"
        )
        return 1
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A console may lack Unicode. Output that is redirected is UTF-8, like every other file.
        encoding = None if sys.stdout.isatty() else "utf-8"
        sys.stdout.reconfigure(encoding=encoding, errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: say(f"warning: {message}")
            return 0 if getattr(commands, args.command)(args) else 1
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        # Send stdout to the null device, or Python's flush at exit would raise the error again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (OSError, ValueError) as error:
        say_error(error)
    return 1


def _parser() -> argparse.ArgumentParser:
    file: dict[str, Any] = {"type": Path, "metavar": "FILE"}
    number: dict[str, Any] = {"type": float, "metavar": "X"}
    repeated: dict[str, Any] = {"action": "append", "default": []}
    formats = ", ".join(TextAlignment.EXTENSIONS)

    parser = argparse.ArgumentParser("ctc-op", description="With no command, it runs check.")
    parsers = parser.add_subparsers(dest="command")
    parsers.add_parser("check", help="say what is installed, and check each device")

    common = argparse.ArgumentParser(add_help=False)
    add = common.add_argument
    add("audio", type=Path, help="a recording or a video, in any usual format")
    add("-o", "--output", **file, **repeated, help=f"write {formats}; may be repeated")
    add("--highlight-words", action="store_true", help="put a timestamp before each word of a .vtt")
    add("--track", type=int, metavar="N", help="which sound track, counted from 0")
    add("--model", default=speech.DEFAULT_MODEL, help="on Hugging Face, or a folder (%(default)s)")
    add("--language", metavar="CODE", help="for a model with adapters, as MMS has, such as fra")
    add("--device", help="as PyTorch names it (default: a GPU, or else cpu)")
    add("--dtype", choices=_DTYPES, help="default: bfloat16 if the device has it, or else float32")
    add("--encoding", help="of the text or lexicon, if it is not UTF-8, such as cp1252")

    add = parsers.add_parser("align", parents=[common], help="time a text's words").add_argument
    add("text", type=Path, help="a file of what is said, more or less; or .srt or .vtt to re-time")
    add("--all-spoken", action="store_true", help="time every word, however badly it is heard")
    add("--picture", **file, help="draw it, as .png, .svg or .pdf")

    add = parsers.add_parser("transcribe", parents=[common], help="write what is said").add_argument
    add("--lm", **file, help="an n-gram language model")
    add("--lm-weight", **number, help="how much the language model counts")
    add("--word-bonus", **number, help="what each word earns")
    add("--lexicon", **file, help="the only words that may be written")
    add("--hotword", **repeated, metavar="WORD", help="a word or phrase to favour; may be repeated")
    return parser
