"""From the frames of a word's labels to where its sound begins and ends.

A CTC model of speech emits each label in a short spike, somewhat after the sound has begun. So a
word's first label is late, and its last label comes well before the word's end. Each boundary is
first estimated from the labels on either side. If the audio is known, the boundary then moves to
where the spectrum changes most near that estimate.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ctc_op._core.arrays import Array
from ctc_op.transcript.spectrum import SpectralChange

_SHORTEST_WORD = 0.01  # in seconds
_SPREADS_SEARCHED = 4  # standard deviations on each side of an estimated boundary
_BLOCK = 4096  # boundaries that are moved at once


class Constants(NamedTuple):
    """Chosen on TIMIT; benchmarks/word_boundaries.py checks them on held-out speakers.

    Times are in seconds. A word's "gap" is the time between its first label and the last label of
    the word before it.
    """

    # Two words share a boundary ("meet") if their gap is less than this plus two frames.
    shortest_pause: float = 0.2
    # Where words meet, the boundary precedes the second word's first label by one frame plus this
    # fraction of the gap, but by no more than `longest_lead`.
    lead_per_gap: float = 0.4
    longest_lead: float = 0.085
    # That estimate's standard deviation is the sum of these fractions of a frame and of the gap.
    spread_per_frame: float = 0.3
    spread_per_gap: float = 0.14
    # Before a pause, a word ends this long after its last label. After a pause, a word begins one
    # frame before its first label, but by no more than `longest_lead`.
    tail: float = 0.09
    spread_at_pause: float = 0.05


def acoustic_times(
    times: Array,
    frame_seconds: float,
    duration: float,
    change: SpectralChange | None = None,
    constants: Constants = Constants(),  # noqa: B008  (it is immutable)
) -> Array:
    """The start and end of each word's sound, [N, 2], from those of its labels.

    `times` must be in order. The words that are returned do not overlap, and none is empty.
    """
    gaps = times[1:, 0] - times[:-1, 1]
    meeting = np.flatnonzero(gaps < constants.shortest_pause + 2 * frame_seconds - 1e-9)
    gaps = gaps[meeting]
    leads = np.minimum(frame_seconds + constants.lead_per_gap * gaps, constants.longest_lead)
    junctions = times[meeting + 1, 0] - leads
    starts = times[:, 0] - min(frame_seconds, constants.longest_lead)
    ends = times[:, 1] + constants.tail

    if change is not None:
        spreads = constants.spread_per_frame * frame_seconds + constants.spread_per_gap * gaps
        junctions = _median_change(change.rise + change.fall, change.step, junctions, spreads)
        # Next to a pause, the boundary is the word's first rise or last fall in energy. There are
        # more rises and falls inside the word, so centre the search further out in the pause.
        spreads = np.full(len(times), constants.spread_at_pause)
        starts = _median_change(change.rise, change.step, starts - spreads, spreads)
        ends = _median_change(change.fall, change.step, ends + spreads / 2, spreads)

    ends[meeting] = starts[meeting + 1] = junctions
    shortest = min(_SHORTEST_WORD, frame_seconds)
    return _in_order(np.column_stack([starts, ends]), shortest, duration)


def _median_change(change: Array, step: float, estimates: Array, spreads: Array) -> Array:
    """For each estimate, the median time of `change`, weighted by a Gaussian around the estimate.

    Where the spectrum is steady, that is the estimate itself.
    """
    medians, spreads = np.empty(len(estimates)), np.maximum(spreads, step)
    reach = int(_SPREADS_SEARCHED * spreads.max(initial=0) / step) + 1
    for first in range(0, len(estimates), _BLOCK):
        block = slice(first, first + _BLOCK)
        centres, widths = estimates[block, None], spreads[block, None]
        steps = np.rint(centres / step).astype(np.int64) + np.arange(-reach, reach + 1)
        closeness = np.exp(-0.5 * ((steps * step - centres) / widths) ** 2)
        weights = closeness * change.take(steps, mode="clip")
        totals = weights.cumsum(axis=1)
        halves = totals[:, -1] / 2
        middle = np.arange(len(steps)), (totals < halves[:, None]).sum(axis=1)
        within_step = 0.5 - (totals[middle] - halves) / weights[middle]
        medians[block] = (steps[middle] + within_step) * step
    return medians


def _in_order(times: Array, shortest: float, duration: float) -> Array:
    """Adjust the times to lie in the recording, in order, with each word at least `shortest`."""
    earliest = shortest * ((np.arange(times.size) + 1) // 2)
    slack = np.maximum.accumulate(times.ravel() - earliest).clip(
        0, duration - shortest * len(times)
    )
    ordered: Array = np.minimum((slack + earliest).round(3), duration)
    return ordered.reshape(-1, 2)
