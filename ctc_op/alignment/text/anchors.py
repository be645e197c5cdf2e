"""Where a long recording and its text can be cut, so that the work grows only with their length.

An anchor is a run of labels that the text shares with the greedy transcript. The longest chain of
anchors that are in the same order in both approximates the Viterbi path. An anchor of that chain
becomes a cut only if the text and the transcript advance at about the same rate on both sides of
it. Any passage that is missing, added or in doubt therefore lies well inside one piece, where the
search decides how to align it. An anchor is also not used if it might belong to another repetition
of the same words.
"""

from __future__ import annotations

import bisect
import math

import numpy as np

from ctc_op._core.arrays import Array
from ctc_op.alignment.text.greedy import Greedy
from ctc_op.alignment.text.lattice import Lattice, Point

_WHOLE_CELLS = 2**25  # A lattice of up to this many frames times labels is searched whole.
_PIECE_FRAMES = 750  # the fewest frames between two cuts
_ANCHOR_BITS = 72  # of information in an anchor: about 18 letters, or 8 Chinese characters
_TRACE_BITS = 48  # of information in a match that locates a short recording in a long text
# The most matches that are kept for each key of the text, on average. This limit keeps the time for
# finding the chain about linear.
_MATCHES_PER_KEY = 1.5
_MARGIN = 10  # The chain must be steady for this many anchor lengths on each side of a cut.
# Within that margin, the text and the transcript may differ in length by this fraction.
_MOST_DRIFT = 0.2
_MOST_ROUNDS = 16


def cuts_at_anchors(lattice: Lattice, greedy: Greedy) -> list[Point]:
    """Points at which to cut the search. The best path very likely goes through them.

    There are none if the lattice is small enough to be searched whole.
    """
    written, frames = greedy.labels, greedy.label_starts
    if not len(written) or int(frames[-1]) * len(lattice.labels) <= _WHOLE_CELLS:
        return []
    radius = radius_for(written, _ANCHOR_BITS)
    places, text_keys = hashes(lattice.labels, lattice.boundaries, radius)
    indices, greedy_keys = hashes(written, np.arange(len(written)), radius)
    order = np.argsort(greedy_keys, kind="stable")
    in_text, in_greedy = _rarest_matches(text_keys, greedy_keys, order)
    chain = _longest_rise(in_greedy.tolist())
    in_text, in_greedy = in_text[chain], in_greedy[chain]
    places, indices = places[in_text], indices[in_greedy]

    is_safe = _is_steady(places, indices, 2 * radius * _MARGIN)
    is_safe &= _is_unambiguous(text_keys, np.argsort(text_keys, kind="stable"), in_text)
    is_safe &= _is_unambiguous(greedy_keys, order, in_greedy)
    cuts = [Point(0, 0)]
    for cut in map(Point, places[is_safe].tolist(), frames[indices[is_safe]].tolist()):
        if cut.frame - cuts[-1].frame >= _PIECE_FRAMES:
            cuts.append(cut)
    return cuts[1:]


def may_be_spoken(lattice: Lattice, written: Array, frame_count: int) -> Array:
    """For each unit of the text, whether to include it in the search.

    Normally every unit is included. If the text is far longer than the recording, only the units
    near a run of labels that also occurs in `written`, the greedy transcript, are included. If
    there is no such run, every unit is.
    """
    starts, size = lattice.boundaries[:-1], len(lattice.labels)
    if len(written) and size > 2 * frame_count and size * frame_count > _WHOLE_CELLS:
        radius = radius_for(written, _TRACE_BITS)
        places, keys = hashes(lattice.labels, starts, radius)
        matches = places[np.isin(keys, hashes(written, np.arange(len(written)), radius)[1])]
        if len(matches):
            # A frame emits at most one label, so a spoken unit is within `frame_count` labels of a
            # true match.
            first, last = np.searchsorted(matches, [starts - frame_count, starts + frame_count])
            return np.asarray(first < last)
    return np.ones(len(starts), bool)


def radius_for(written: Array, bits: int) -> int:
    """Half the length of a run of labels that carries `bits` of information.

    The information in one label is estimated as the entropy of the labels in `written`.
    """
    counts = np.bincount(written)
    shares = counts[counts > 0] / len(written)
    return math.ceil(bits / 2 / max(1.0, float(-shares @ np.log2(shares))))


def hashes(labels: Array, centres: Array, radius: int) -> tuple[Array, Array]:
    """Hash the `2 * radius` labels around each centre, and return the centres and their keys.

    Centres that are too close to either end of `labels` are dropped.
    """
    centres = centres[(radius <= centres) & (centres <= len(labels) - radius)]
    keys, wide = np.zeros(len(centres), np.uint64), labels.astype(np.uint64)
    for step in range(-radius, radius):
        keys = keys * np.uint64(0x9E3779B97F4A7C15) + wide[centres + step]
    return centres, keys


def _rarest_matches(text_keys: Array, greedy_keys: Array, order: Array) -> tuple[Array, Array]:
    """The pairs of equal keys, as indices into `text_keys` and indices into `greedy_keys`.

    If there are too many pairs, only those of the rarest keys are kept. The pairs are sorted by
    their text index. Pairs with the same text index are in decreasing order of their greedy index,
    so that an increasing subsequence contains at most one of them. `order` is the argsort of
    `greedy_keys`.
    """
    keys, groups, in_text = np.unique(text_keys, return_inverse=True, return_counts=True)
    in_order = greedy_keys[order]
    first = np.searchsorted(in_order, keys, "left")[groups]
    last = np.searchsorted(in_order, keys, "right")[groups]
    by_rarity = np.lexsort([groups, (last - first) * in_text[groups]])
    most = _MATCHES_PER_KEY * len(text_keys)
    kept = np.sort(by_rarity[(last - first)[by_rarity].cumsum() <= most])
    counts = (last - first)[kept]
    within = np.arange(counts.sum()) - np.repeat(counts.cumsum() - counts, counts)
    return np.repeat(kept, counts), order[np.repeat(last[kept] - 1, counts) - within]


def _longest_rise(values: list[int]) -> list[int]:
    """The indices of a longest strictly increasing subsequence, by patience sorting."""
    lowest: list[int] = []  # for each length, the lowest value that ends such a subsequence
    ends, before = [-1] * (len(values) + 1), []
    for index, value in enumerate(values):
        length = bisect.bisect_left(lowest, value)
        before.append(ends[length])
        # An equal value never replaces an earlier one. So if the text repeats a passage, the chain
        # consistently takes the first occurrence.
        if lowest[length : length + 1] != [value]:
            lowest[length : length + 1], ends[length + 1] = [value], index
    chain = [ends[len(lowest)]]
    while chain[-1] >= 0:
        chain.append(before[chain[-1]])
    return chain[-2::-1]


def _is_steady(places: Array, indices: Array, margin: int) -> Array:
    """For each anchor, whether the text and the transcript advance at about the same rate near it.

    `places` and `indices` are the anchors' positions in the text and in the greedy transcript.
    Changes in the offset between the two are summed over at least `margin` labels on each side.
    """
    drift = np.append(0, abs(np.diff(places - indices)).cumsum())[: len(places)]
    before = np.searchsorted(places, places - margin, "right") - 1
    after = np.searchsorted(places, places + margin)
    is_steady = (before >= 0) & (after < len(places))
    for other in before, np.minimum(after, len(places) - 1):
        is_steady &= abs(drift - drift[other]) <= _MOST_DRIFT * abs(places - places[other])
    return np.asarray(is_steady)


def _is_unambiguous(keys: Array, order: Array, chain: Array) -> Array:
    """For each index in `chain`, whether no other occurrence of its key could take its place.

    That is so if the key occurs only once. It is also so if the key occurs only once between two
    anchors that are themselves unambiguous. `order` is the stable sort of `keys`.
    """
    is_repeat = np.diff(keys[order]) == 0
    firsts, seconds = order[:-1][is_repeat], order[1:][is_repeat]
    earlier, later = np.full(len(keys), -1), np.full(len(keys), len(keys))
    earlier[seconds], later[firsts] = firsts, seconds

    is_sure = np.zeros(len(chain), bool)
    for _ in range(_MOST_ROUNDS):
        sure = np.concatenate([[-1], chain[is_sure], [len(keys)]])
        after = np.searchsorted(sure, chain)
        is_alone = (earlier[chain] <= sure[after - 1]) & (later[chain] >= sure[after])
        if not (is_alone & ~is_sure).any():
            break
        is_sure |= is_alone
    return is_sure
