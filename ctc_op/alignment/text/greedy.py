"""The greedy transcript: what the model writes if it takes its likeliest class in each frame."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ctc_op._core.arrays import Array, as_numbers
from ctc_op.alignment.forced import label_runs
from ctc_op.vocabulary.pieces import Pieces
from ctc_op.vocabulary.spelling import Part, Speller

_BLOCK_SCORES = 2**22


class Greedy(NamedTuple):
    path: Array  # each frame's likeliest class
    parts: list[Part]  # the transcript's words, split at punctuation
    part_starts: Array  # the frame where each part begins
    labels: Array  # the labels of all parts, which excludes separators and punctuation
    label_starts: Array
    pieces: Pieces

    def parts_between(self, start: int, end: int) -> list[Part]:
        """The parts that begin in these frames."""
        first, last = np.searchsorted(self.part_starts, [start, end])
        return self.parts[first:last]

    def text_between(self, start: int, end: int) -> str:
        """The text of the labels that begin in these frames, without spaces."""
        first, last = np.searchsorted(self.label_starts, [start, end])
        return self.pieces.joined(self.labels[first:last].tolist())


def greedy_transcript(scores: Array, blank: int, speller: Speller) -> Greedy:
    blocks = np.array_split(scores, 1 + scores.size // _BLOCK_SCORES)
    path = np.concatenate([as_numbers(block).argmax(axis=1) for block in blocks], dtype=np.int32)
    starts, _ = label_runs(path, blank)
    found = list(speller.parts_of_labels(path[starts].tolist()))
    parts, firsts = [part for _, part in found], np.array([i for i, _ in found], np.int64)
    sizes = np.array([len(part.labels) for part in parts], np.int64)
    # A part's labels are consecutive, so their indices count up from that of its first label.
    label_starts = starts[
        np.repeat(firsts - (sizes.cumsum() - sizes), sizes) + np.arange(sizes.sum())
    ]
    return Greedy(path, parts, starts[firsts], path[label_starts], label_starts, speller.pieces)
