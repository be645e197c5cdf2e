"""Words and lines with their times."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, TypeVar

from ctc_op._stored import stored_tuple

Stretches = Sequence[tuple[float, float]]  # each with its start and end


@stored_tuple
class Word(NamedTuple):
    """A word, when it starts and ends, and its labels' mean probability over their frames."""

    text: str
    start: float
    end: float
    confidence: float


@stored_tuple
class TextWord(NamedTuple):
    """A word as typed, where it is in the text, and when it is said.

    `start` and `end` are None if it was not spoken, or has nothing to pronounce. `confidence` is
    its labels' mean probability over their frames, and 0 without a time or a spelling.
    """

    text: str
    offset: int
    start: float | None
    end: float | None
    confidence: float


@stored_tuple
class TextLine(NamedTuple):
    """A line as typed, from the start of its first spoken word to the end of its last.

    `confidence`, from 0 to 1, is for ranking: it is low if any part of the line fits badly. A line
    of which nothing was spoken has no times, and a confidence of 0.
    """

    text: str
    start: float | None
    end: float | None
    confidence: float


_Timed = TypeVar("_Timed", TextWord, TextLine)


def spoken(words: Iterable[_Timed]) -> Iterator[tuple[float, float, _Timed]]:
    """The start, the end and the word itself, for each word or line that has times."""
    for word in words:
        if word.start is not None and word.end is not None:
            yield word.start, word.end, word


def require_seconds(frame_seconds: float | None, user: str) -> float:
    """Return `frame_seconds`, or raise an error if it is None, which means times are in frames.

    `user` names what needs seconds, such as a file, for the error's message.
    """
    if frame_seconds is None:
        raise ValueError(
            f"{user} needs times in seconds, but these are in frames: pass frame_seconds, such as "
            "0.02 for wav2vec2, to align_text or Hypothesis.timed"
        )
    return frame_seconds


def seconds_per_frame(frame_seconds: float | None) -> float:
    """The factor that converts frames to times. It is 1 without `frame_seconds`, to keep frames."""
    if frame_seconds is not None and not 0 < frame_seconds < math.inf:
        raise ValueError(f"frame_seconds must be positive, not {frame_seconds}")
    return 1.0 if frame_seconds is None else float(frame_seconds)
