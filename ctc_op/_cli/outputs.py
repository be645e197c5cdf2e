"""The files that a command writes, and what it tells the user."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from pathlib import Path

from ctc_op.text.files import check_writable
from ctc_op.text.transcript import TextAlignment, format_of


def check_outputs(outputs: Sequence[Path], inputs: Sequence[Path]) -> None:
    for path in outputs:
        format_of(path)
        check_target(path, inputs)


def check_target(path: Path, inputs: Sequence[Path]) -> None:
    check_writable(path)
    if path.exists() and any(other.exists() and path.samefile(other) for other in inputs):
        raise ValueError(f"{path} is an input, and would be overwritten")


def save(found: TextAlignment, outputs: Sequence[Path]) -> None:
    for path in outputs:
        found.save(path)
        say(f"Saved {path}")


def say(message: str) -> None:
    print(message, file=sys.stderr)


def show_warning(message: Warning | str, *where: object, **how: object) -> None:
    """A `warnings.showwarning` that leaves out the line of code."""
    say(f"warning: {message}")
