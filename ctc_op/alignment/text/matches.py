"""Where in a long text some speech may be, by the short runs of labels that they share."""

from __future__ import annotations

import numpy as np

from ctc_op.alignment.text.anchors import hashes, radius_for
from ctc_op.alignment.text.greedy import Greedy
from ctc_op.alignment.text.lattice import Lattice

_MATCH_BITS = 40  # of information in a short match: about 10 letters
_OCCURRENCES = 4  # of each short match, how many are considered
_FEWEST_MATCHES = 4
_PASSAGE = 1024  # labels


class ShortMatches:
    """An index of the short runs of labels that the text shares with the greedy transcript."""

    def __init__(self, lattice: Lattice, greedy: Greedy) -> None:
        radius = radius_for(greedy.labels, _MATCH_BITS)
        places, text_keys = hashes(lattice.labels, lattice.boundaries, radius)
        indices, greedy_keys = hashes(greedy.labels, np.arange(len(greedy.labels)), radius)
        keys, numbers, self._counts = np.unique(text_keys, return_inverse=True, return_counts=True)
        is_shared = np.isin(greedy_keys, keys)
        self._frames = greedy.label_starts[indices[is_shared]]
        self._numbers = np.searchsorted(keys, greedy_keys[is_shared])
        # A key's number and a place where it occurs, as one integer that sorts by both.
        self._stride = len(lattice.labels) + 1
        self._occurrences = np.sort(numbers.astype(np.int64) * self._stride + places)

    def best_place(self, frames: range, places: range) -> int | None:
        """The start of the passage among `places` that shares the most with these frames.

        A run counts for less the more often the text has it.
        """
        first, last = np.searchsorted(self._frames, [frames.start, frames.stop])
        numbers = np.unique(self._numbers[first:last])[:, None]
        nearest = np.searchsorted(self._occurrences, numbers * self._stride + places.start)
        indices = nearest + np.arange(_OCCURRENCES)
        found = self._occurrences.take(indices, mode="clip") - numbers * self._stride
        is_valid = (indices < len(self._occurrences)) & (found < places.stop)
        if is_valid.sum() < _FEWEST_MATCHES:
            return None
        order = np.argsort(found[is_valid])
        weights = np.broadcast_to(1 / self._counts[numbers], found.shape)[is_valid][order]
        found, totals = found[is_valid][order], np.append(0, weights.cumsum())
        ends = np.searchsorted(found, found + _PASSAGE)
        has_enough = ends - np.arange(len(found)) >= _FEWEST_MATCHES
        votes = np.where(has_enough, totals[ends] - totals[:-1], 0)
        return int(found[votes.argmax()]) if has_enough.any() else None
