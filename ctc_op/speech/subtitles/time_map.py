"""A piecewise-linear map from the old times of subtitles to their new ones.

Subtitles are out of step in three ways: by a delay, by a rate such as 25 frames a second against
23.976, and by jumps where a scene or an advertisement was cut or added. The map passes through the
starts of the cues that were heard clearly, leaving out those that disagree with their neighbours.
"""

from __future__ import annotations

import bisect
import itertools
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ctc_op._core.arrays import Array
from ctc_op.speech.subtitles.ordering import longest_ordered
from ctc_op.transcript.cues import Cue

# Two anchors agree if the interval between their new times is what the rate predicts from their old
# times, to within 1 second plus 5% of the old interval.
TOLERANCE, _TOLERANCE_PER_SECOND = 1.0, 0.05
# The range of plausible rates. It covers a mix-up of 24 and 60 frames a second, either way round.
_SLOWEST_RATE, _FASTEST_RATE = 0.4, 2.6
_FEWEST_FOR_RATE = 4  # the fewest anchors from which a rate is estimated
# The share of the anchors that may be out of order, as happens where two people speak at once.
_MOST_OUT_OF_ORDER = 0.05


class Anchor(NamedTuple):
    """A clearly recognised cue, with its start and end in the file (old) and in the speech (new).

    An anchor that `is_certain` is trusted even if none of its neighbours agrees with it.
    """

    old: float
    new: float
    old_end: float
    new_end: float
    cue: int
    is_certain: bool


@dataclass(frozen=True)
class TimeMap:
    """A function from a time in the original file to the time in the recording.

    Attributes:
        rate: the map's slope between jumps, in new seconds per old second.
        cues: the indices of the cues whose anchors were kept for the map.
    """

    old: Array
    new: Array
    rate: float
    cues: set[int]

    def __call__(self, time: float) -> float:
        inside = min(max(time, self.old[0]), self.old[-1])
        return float(np.interp(inside, self.old, self.new) + self.rate * (time - inside))


def fit(anchors: Sequence[Anchor], cues: Sequence[Cue]) -> TimeMap | None:
    """Fit a map to the anchors, or return None if no delay, rate and jumps explain them."""
    anchors = sorted(anchors)
    if not anchors or not _SLOWEST_RATE < (rate := _rough_rate(anchors)) < _FASTEST_RATE:
        return None
    misfits = [_misfit(a, b, rate) for a, b in itertools.pairwise(anchors)]
    if misfits and statistics.median_low(misfits) > 0.5:
        return None

    supported = {a for i, a in enumerate(anchors) if _has_support(anchors, i, rate)}
    candidates = [a for a in anchors if a in supported or a.is_certain]
    kept = [candidates[i] for i in longest_ordered([a.new for a in candidates])]
    # If many anchors agree with their neighbours but are out of order with the rest, the old times
    # restart partway, as in two concatenated files. No single map fits those.
    if len(supported.difference(kept)) > max(1, _MOST_OUT_OF_ORDER * len(supported)):
        return None

    # Cues with the same old start are spoken one after another. A function has only one value
    # there, so the map passes through the first of them.
    knots = [next(group) for _, group in itertools.groupby(kept, lambda a: a.old)]
    rate = _exact_rate(knots, rate)
    old, new = np.array(list(_with_jumps(knots, rate, sorted(cues)))).T.copy()
    return TimeMap(old, new, rate, {a.cue for a in kept})


def _misfit(a: Anchor, b: Anchor, rate: float) -> float:
    """How far the new interval between two anchors is from the one that `rate` predicts.

    The unit is the tolerance, so the anchors agree if the result is at most 1.
    """
    change = (b.new - a.new) - rate * (b.old - a.old)
    return abs(change) / (TOLERANCE + _TOLERANCE_PER_SECOND * abs(b.old - a.old))


def _has_support(anchors: list[Anchor], i: int, rate: float) -> bool:
    neighbours = anchors[max(0, i - 2) : i] + anchors[i + 1 : i + 3]
    return not neighbours or any(_misfit(anchors[i], other, rate) <= 1 for other in neighbours)


def _rough_rate(anchors: list[Anchor]) -> float:
    """The median slope between nearby anchors, which jumps and wrong anchors do not change."""
    apart = min(1 + len(anchors) // 20, 10)
    pairs = zip(anchors, anchors[apart:], strict=False)
    slopes = [(b.new - a.new) / (b.old - a.old) for a, b in pairs if a.old < b.old]
    return statistics.median(slopes) if len(slopes) + 1 >= _FEWEST_FOR_RATE else 1.0


def _exact_rate(anchors: list[Anchor], rough: float) -> float:
    """The least-squares slope, with a separate intercept for each stretch between jumps."""
    jumps = [
        i for i, pair in enumerate(itertools.pairwise(anchors), 1) if _misfit(*pair, rough) > 1
    ]
    if len(anchors) - len(jumps) < _FEWEST_FOR_RATE:
        return rough
    stretches = np.split(np.array([(a.old, a.new) for a in anchors]), jumps)
    old, new = np.concatenate([stretch - stretch.mean(axis=0) for stretch in stretches]).T
    return float(old @ new / (old @ old))


def _with_jumps(
    anchors: list[Anchor], rate: float, cues: list[Cue]
) -> Iterator[tuple[float, float]]:
    """The map's points: the anchors, and the two sides of each jump between them."""
    starts = [cue.start for cue in cues]
    for a, b in itertools.pairwise(anchors):
        yield a.old, a.new
        if _misfit(a, b, rate) <= 1:
            continue
        # The jump is taken to be in the longest pause between the two anchors' cues.
        between = cues[bisect.bisect(starts, a.old) : bisect.bisect(starts, b.old)]
        ends = itertools.accumulate((cue.end for cue in between), max, initial=a.old_end)
        pauses = [(cue.start - end, cue.start) for cue, end in zip(between, ends, strict=False)]
        length, after = max(pauses)
        before = after - max(length, 0.001)
        new_before, new_after = a.new + rate * (before - a.old), b.new - rate * (b.old - after)
        if a.old < before and new_before <= new_after:
            yield before, new_before
            yield after, new_after
        elif a.old < a.old_end < b.old and a.new_end < b.new:
            # The jump does not fit in the pause, as when a scene was cut from the recording but its
            # cues remain. Squeeze those cues between the end of a's speech and the start of b's.
            yield a.old_end, a.new_end
    yield anchors[-1].old, anchors[-1].new
