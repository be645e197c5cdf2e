"""From the frames of a text's units to its `TextAlignment`."""

from __future__ import annotations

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
    """A word without frames is unspoken if any of its units `is_expected` to be said."""
    confidences = line_confidences(spelled, placed, greedy)
    seconds, units = seconds_per_frame(frame_seconds), placed.units
    # The frames of all units, end to end, and how many of them come before each word's.
    frames = np.concatenate([NO_FRAMES, *placed.frames])
    word_of_unit = np.array([unit.word for unit in units], np.int64)
    sizes = np.array([*map(len, placed.frames)], np.int64)
    word_of_frame = np.repeat(word_of_unit, sizes)
    timed, firsts, counts = np.unique(word_of_frame, return_index=True, return_counts=True)
    starts, ends = frames[firsts], frames[firsts + counts - 1] + 1
    sums = np.bincount(word_of_frame, placed.path.probabilities[frames])[timed]

    words = [TextWord(word, offset, None, None, 0.0) for offset, word in spelled.words]
    is_untranscribed = placed.path.is_untranscribed
    columns = (column.tolist() for column in (timed, starts, ends, sums / counts))
    for index, start, end, confidence in zip(*columns, strict=True):
        offset, word = spelled.words[index]
        words[index] = TextWord(word, offset, start * seconds, end * seconds, confidence)
        is_untranscribed[start:end] = False  # A gap between a word's parts belongs to the word.
    unspoken = [words[index] for index in np.setdiff1d(word_of_unit[is_expected], timed).tolist()]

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
        _partly_spoken=np.intersect1d(word_of_unit[sizes == 0], timed).tolist(),
    )
