"""Warnings that point at the user's own line."""

from __future__ import annotations

import sys
import warnings
from types import FrameType


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn about the nearest line that is neither ours nor PyTorch's."""
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] in ("ctc_op", "torch"):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def refuse(message: str, strict: bool) -> None:
    """Raise a ValueError about an argument, or only warn if not `strict`.

    That is for an object which a release stored. It must open and work as it did, even if its
    arguments would not be accepted today.
    """
    if strict:
        raise ValueError(message)
    warn(message)
