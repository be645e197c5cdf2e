"""From the frames of a text's units to its `TextAlignment`."""

from __future__ import annotations

import itertools
from operator import attrgetter

import numpy as np

from ctc_op._core.arrays import Array
from ctc_op.alignment.text.confidence import line_confidences
from ctc_op.alignment.text.greedy import Greedy
from ctc_op.alignment.text.placement import NO_FRAMES, Placement
from ctc_op.alignment.text.units import SpelledText
from ctc_op.transcript.text_alignment import TextAlignment
from ctc_op.transcript.words import TextWord, seconds_per_frame


def build_result(
    spelled: SpelledText,
    placed: Placement,
    is_expected: Array,
    greedy: Greedy,
    frame_seconds: float | None,
) -> TextAlignment:
    """Combine the units' frames into timed words, unspoken words and untranscribed stretches.

    `is_expected` tells for each unit whether it should have been said, which asides normally should
    not. A word without frames is reported as unspoken only if it has such a unit.
    """
    confidences = line_confidences(spelled, placed, greedy)
    seconds, units = seconds_per_frame(frame_seconds), placed.units
    word_of_unit = np.fromiter(map(attrgetter("word"), units), np.int32, len(units))
    sizes = np.fromiter(map(len, placed.frames), np.int32, len(units))

    def words_with(is_chosen: Array) -> Array:
        """For each word, whether any of its units is chosen."""
        return np.bincount(word_of_unit[is_chosen], minlength=len(spelled.words)) > 0

    is_timed = words_with(sizes > 0)
    counts = np.bincount(word_of_unit, sizes, len(is_timed)).astype(np.int64)[is_timed]
    # Concatenate the frames of all units. `firsts` is where each timed word begins in that array.
    frames = np.concatenate([NO_FRAMES, *filter(len, placed.frames)])
    firsts = counts.cumsum() - counts
    starts, ends = frames[firsts], frames[firsts + counts - 1] + 1
    means = np.add.reduceat(placed.path.probabilities[frames], firsts, dtype=np.float64) / counts

    is_untranscribed = placed.path.is_untranscribed
    # For each timed word, whether there is untranscribed speech between its start and the next
    # word's.
    has_gaps = np.logical_or.reduceat(is_untranscribed, starts)
    is_inexact = words_with(sizes == 0) & is_timed
    timed = np.flatnonzero(is_timed)
    for word, start, end in zip(timed[has_gaps], starts[has_gaps], ends[has_gaps], strict=True):
        # Untranscribed speech between the parts of one word lies within that word's times, so it is
        # not reported as a stretch of its own. The word is marked as inexact instead.
        is_inexact[word] |= is_untranscribed[start:end].any()
        is_untranscribed[start:end] = False

    columns = starts * seconds, ends * seconds, means
    timings = zip(*(column.tolist() for column in columns), strict=True)
    words = [
        TextWord(word, offset, *next(timings))
        if has_time
        else TextWord(word, offset, None, None, 0.0)
        for (offset, word), has_time in zip(spelled.words, is_timed.tolist(), strict=True)
    ]
    unspoken = list(itertools.compress(words, (words_with(is_expected) & ~is_timed).tolist()))

    uncovered = np.flatnonzero(is_untranscribed)
    stretches = np.split(uncovered, np.unique(np.searchsorted(uncovered, starts)))
    return TextAlignment(
        spelled.text,
        words,
        unspoken,
        [(int(s[0]) * seconds, int(s[-1] + 1) * seconds) for s in stretches if len(s)],
        len(is_untranscribed) * seconds,
        frame_seconds,
        placed.classes,
        confidences,
        _blank=placed.blank,
        _partly_spoken=np.flatnonzero(is_inexact).tolist(),
    )
