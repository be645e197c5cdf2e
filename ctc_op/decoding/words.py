"""From the frames of a hypothesis's labels to its timed words."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from ctc_op._core.library import ffi
from ctc_op.transcript.words import Word
from ctc_op.vocabulary.pieces import Pieces

_DOUBLES, _LABELS = ffi.typeof("double*"), ffi.typeof("int64_t*")
_as_word = functools.partial(tuple.__new__, Word)  # twice as fast as calling Word


def timed_words(words: Sequence[tuple[str, list[int]]], spans: Any, count: int) -> list[Word]:
    """Give each word its start, end and confidence, from the spans of its labels.

    `words` is from `Pieces.words`, and `spans` points to an array of `count` `ctc_op_span`s.
    """
    numbers = ffi.unpack(ffi.cast(_DOUBLES, spans), 3 * count)
    starts, ends, probability_sums = numbers[::3], numbers[1::3], numbers[2::3]
    timed = []
    for text, positions in words:
        frames = probability_sum = 0.0
        for position in positions:
            frames += ends[position] - starts[position]
            probability_sum += probability_sums[position]
        timed.append((text, starts[positions[0]], ends[position], probability_sum / frames))
    return list(map(_as_word, timed))


class SettledWords:
    """The words of a stream that no later frame can change."""

    def __init__(self, pieces: Pieces) -> None:
        self._pieces = pieces
        self._words: list[Word] = []
        self._done = 0  # how many labels those words have used up
        self._next_try = 1  # how many spans there must be before it is worth looking again

    def update(self, partial: Any) -> list[Word]:
        """Add the words that are complete in this `ctc_op_partial`, and return all so far."""
        span_count, done = partial.span_count, self._done
        if span_count < self._next_try:
            return self._words
        labels = ffi.unpack(
            ffi.cast(_LABELS, partial.settled_labels) + done, partial.label_count - done
        )
        words = self._pieces.words(labels)
        if words and not self._is_ended(labels[words[-1][1][-1] :]):
            # The last word is unfinished, so hold it back. If it ends in an incomplete character,
            # hold back the word before it too: that character may turn out to be punctuation, which
            # would attach to the earlier word.
            del words[-2 if words[-1][0].endswith("\N{REPLACEMENT CHARACTER}") else -1 :]
        while words and done + words[-1][1][-1] >= span_count:
            words.pop()
        if words:
            timed = timed_words(words, partial.settled_spans + done, span_count - done)
            self._words, self._done = self._words + timed, done + words[-1][1][-1] + 1
        # Each try costs time in proportion to the labels not yet in a settled word, so tries become
        # rarer as their number grows.
        self._next_try = span_count + 1 + (span_count - self._done) // 64
        return self._words

    def _is_ended(self, labels: list[int]) -> bool:
        """Whether a word boundary follows the first of these labels."""
        for position, label in enumerate(labels):
            piece = self._pieces[label]
            if piece.ends_word or (piece.begins_word and position > 0):
                return True
        return False
