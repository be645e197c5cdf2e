"""Where a long recording and its text can be cut, so that the work grows only with their length.

An anchor is a run of labels that the text shares with the greedy reading. The longest chain of
anchors that rises in both shows the path's course. It is cut only where the chain runs steadily, so
every passage that is missing, added or in doubt lies well inside one piece, and the search decides.
"""

from __future__ import annotations

import bisect
import math

import numpy as np

from ctc_op._core.arrays import Array
from ctc_op.alignment.search import Lattice, Point

_WHOLE_CELLS = 2**25  # A lattice of up to this many frames times labels is searched whole.
_PIECE_FRAMES = 750  # the fewest between two cuts
_ANCHOR_BITS = 72  # of information in an anchor: about 18 letters, or 8 Chinese characters
_TRACE_BITS = 48  # in a match that shows where in a book a clip may be
_MOST_MATCHES = 2**17
_MARGIN = 10  # in anchors' lengths: how far on each side of a cut the chain must be steady
_MOST_DRIFT = 0.2  # the share by which the text and the reading may differ in length there


def find_cuts(lattice: Lattice, heard: Array, frames: Array) -> list[Point]:
    """Points that the best path goes through. Label `heard[i]` begins at frame `frames[i]`."""
    if not len(heard) or int(frames[-1]) * len(lattice.labels) <= _WHOLE_CELLS:
        return []
    reach = _reach(heard, _ANCHOR_BITS)
    places, text_keys = _keys(lattice.labels, lattice.boundaries, reach)
    indices, heard_keys = _keys(heard, np.arange(len(heard)), reach)
    in_text, in_heard = _rarest_matches(text_keys, heard_keys)
    chain = _longest_rise(in_heard.tolist())
    places, indices = places[in_text[chain]], indices[in_heard[chain]]

    cuts = [Point(0, 0)]
    is_steady = _is_steady(places, indices, 2 * reach * _MARGIN)
    for cut in map(Point, places[is_steady].tolist(), frames[indices[is_steady]].tolist()):
        if cut.frame - cuts[-1].frame >= _PIECE_FRAMES:
            cuts.append(cut)
    return cuts[1:]


def may_be_spoken(lattice: Lattice, heard: Array, frame_count: int) -> Array:
    """For each part of the text, whether to search it.

    In a text far longer than the recording, those are the parts near some match with `heard`.
    """
    starts, size = lattice.boundaries[:-1], len(lattice.labels)
    if len(heard) and size > 2 * frame_count and size * frame_count > _WHOLE_CELLS:
        reach = _reach(heard, _TRACE_BITS)
        places, keys = _keys(lattice.labels, starts, reach)
        matches = places[np.isin(keys, _keys(heard, np.arange(len(heard)), reach)[1])]
        if len(matches):  # A frame says at most one label.
            first, last = np.searchsorted(matches, [starts - frame_count, starts + frame_count])
            return np.asarray(first < last)
    return np.ones(len(starts), bool)


def _reach(heard: Array, bits: int) -> int:
    """Half of the number of labels that hold this much information."""
    shares = np.unique(heard, return_counts=True)[1] / len(heard)
    return math.ceil(bits / 2 / max(1.0, float(-shares @ np.log2(shares))))


def _keys(labels: Array, centres: Array, reach: int) -> tuple[Array, Array]:
    """The centres with `reach` labels on each side, and a hash of those labels for each."""
    centres = centres[(reach <= centres) & (centres <= len(labels) - reach)]
    keys, wide = np.zeros(len(centres), np.uint64), labels.astype(np.uint64)
    for step in range(-reach, reach):
        keys = keys * np.uint64(0x9E3779B97F4A7C15) + wide[centres + step]
    return centres, keys


def _rarest_matches(text_keys: Array, heard_keys: Array) -> tuple[Array, Array]:
    """Pairs of indices with equal keys: all of them, or if those are too many, the rarest keys'.

    They rise in the text, and for one index in the text they fall, so a chain takes only one.
    """
    order = np.argsort(heard_keys, kind="stable")
    first = np.searchsorted(heard_keys[order], text_keys, "left")
    last = np.searchsorted(heard_keys[order], text_keys, "right")
    _, groups, in_text = np.unique(text_keys, return_inverse=True, return_counts=True)
    by_rarity = np.lexsort([groups, (last - first) * in_text[groups]])
    most = max(_MOST_MATCHES, len(text_keys))
    kept = np.sort(by_rarity[(last - first)[by_rarity].cumsum() <= most])
    counts = (last - first)[kept]
    within = np.arange(counts.sum()) - np.repeat(counts.cumsum() - counts, counts)
    return np.repeat(kept, counts), order[np.repeat(last[kept] - 1, counts) - within]


def _longest_rise(values: list[int]) -> list[int]:
    """The indices of a longest strictly rising subsequence, by patience sorting."""
    lowest: list[int] = []  # the lowest value that ends a rise of each length
    ends, before = [-1] * (len(values) + 1), []
    for index, value in enumerate(values):
        length = bisect.bisect_left(lowest, value)
        before.append(ends[length])
        if lowest[length : length + 1] != [value]:  # Of repeats the first is kept, every time.
            lowest[length : length + 1], ends[length + 1] = [value], index
    chain = [ends[len(lowest)]]
    while chain[-1] >= 0:
        chain.append(before[chain[-1]])
    return chain[-2::-1]


def _is_steady(places: Array, indices: Array, margin: int) -> Array:
    """For each anchor, whether text and reading keep pace for `margin` labels before and after."""
    drift = np.append(0, abs(np.diff(places - indices)).cumsum())[: len(places)]
    before = np.searchsorted(places, places - margin, "right") - 1
    after = np.searchsorted(places, places + margin)
    is_steady = (before >= 0) & (after < len(places))
    for other in before, np.minimum(after, len(places) - 1):
        is_steady &= abs(drift - drift[other]) <= _MOST_DRIFT * abs(places - places[other])
    return np.asarray(is_steady)
