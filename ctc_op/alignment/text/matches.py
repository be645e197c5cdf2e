"""Locates speech in a long text, by short runs of labels shared with the greedy transcript."""

from __future__ import annotations

import numpy as np

from ctc_op.alignment.text.anchors import hashes, radius_for
from ctc_op.alignment.text.greedy import Greedy
from ctc_op.alignment.text.lattice import Lattice

_MATCH_BITS = 40  # of information in a short match: about 10 letters
_OCCURRENCES = 4  # the most occurrences in the text that are considered for each run of labels
_FEWEST_MATCHES = 4
_PASSAGE = 1024  # the length, in labels, of the passages whose matches are counted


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
        # Each occurrence in the text is encoded as `key index * stride + place`, so that one sort
        # orders the occurrences by key and then by place.
        self._stride = len(lattice.labels) + 1
        self._occurrences = np.sort(numbers.astype(np.int64) * self._stride + places)

    def best_place(self, frames: range, places: range) -> int | None:
        """The start of the passage in `places` that best matches the greedy transcript of `frames`.

        Each shared run of labels has a weight of one over its number of occurrences in the text.
        The result is None if no passage has _FEWEST_MATCHES matches.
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
