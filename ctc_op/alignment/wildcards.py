"""Times for the words that a vocabulary cannot spell.

The search shows what speech lies between their neighbours. It cannot share that among several such
words, nor between them and a gap, since any frame fits all of those. Lengths and pauses decide.
"""

from __future__ import annotations

import itertools
import math

import numpy as np

from ctc_op._core.arrays import Array
from ctc_op.alignment.items import Item
from ctc_op.alignment.search import IN_GAP, IN_LABEL, Path


def place_wildcards(items: list[Item], places: Array, path: Path, all_spoken: bool) -> None:
    """Change their `frames`, and the path's states to match. Item i begins at `places[i]`."""
    if all(item.part.labels for item in items):
        return
    spelled = [item for item in items if item.part.labels and len(item.frames)]
    letters = sum(item.part.letters for item in spelled)
    frames_per_letter = sum(len(item.frames) for item in spelled) / letters if letters else math.inf
    _drop_beside_skips(items, path)

    in_gaps = path.is_speech & (path.states == IN_GAP)
    is_wild = [not item.part.labels and len(item.frames) > 0 for item in items]
    edges = np.flatnonzero(np.diff([False, *is_wild, False]))
    for first, last in edges.reshape(-1, 2).tolist():
        run = items[first:last]
        bounds = np.array([places[first], places[last] + 1], path.places.dtype)
        start, end = np.searchsorted(path.places, bounds)
        own = np.concatenate([item.frames for item in run])
        speech = np.union1d(own[path.is_speech[own]], start + np.flatnonzero(in_gaps[start:end]))
        # Such as a page number: no spoken word of its own sentence vouches for it.
        stands_alone = not any(item.boundary_cost for item in (run[0], *items[last : last + 1]))
        is_beside_skip = _is_skipped(items, first - 1) or _is_skipped(items, last)
        if not (len(speech) or all_spoken) and (stands_alone or is_beside_skip):
            for item in run:
                item.frames = item.frames[:0]
        if len(speech) < len(run):
            continue

        sizes = [item.part.letters for item in run]
        most = frames_per_letter * (2 * sum(sizes) + 10)
        if len(speech) > max(most, len(run)):  # The rest is speech that the text leaves out.
            path.states[own] = IN_GAP
            if _goes_with_word_before(items, first, last, speech):
                speech = speech[: _longest_pause(speech, len(run), max(len(run), int(most)))]
            else:
                latest = len(speech) - len(run)
                speech = speech[
                    _longest_pause(speech, min(latest, len(speech) - int(most)), latest) :
                ]
        for item, frames in zip(run, _share(speech, sizes), strict=True):
            item.frames = frames
        path.states[speech] = IN_LABEL


def _is_skipped(items: list[Item], i: int) -> bool:
    return 0 <= i < len(items) and not len(items[i].frames)


def _drop_beside_skips(items: list[Item], path: Path) -> None:
    """A wildcard fits a silent frame. Next to skipped words of its sentence, it is one of them."""
    pairs = [(a, b) for a, b in itertools.pairwise(items) if b.boundary_cost]
    for neighbour, item in [*pairs, *(pair[::-1] for pair in reversed(pairs))]:
        if not (item.part.labels or len(neighbour.frames) or path.is_speech[item.frames].any()):
            item.frames = item.frames[:0]


def _goes_with_word_before(items: list[Item], first: int, last: int, speech: Array) -> bool:
    """Whether items[first:last] go with the word before them, and not the one after.

    They stay with their sentence, or else with the word that `speech` comes closer to.
    """
    back, ahead = (0.0, -math.inf), (0.0, -math.inf)
    if first > 0 and not _is_skipped(items, first - 1):
        back = items[first].boundary_cost, items[first - 1].frames[-1] - speech[0]
    if last < len(items) and not _is_skipped(items, last):
        ahead = items[last].boundary_cost, speech[-1] - items[last].frames[0]
    return back >= ahead


def _longest_pause(speech: Array, lowest: int, highest: int) -> int:
    """Of the cuts from `lowest` to `highest`, the one where the frames lie furthest apart."""
    return lowest + int(np.diff(speech[lowest - 1 : highest + 1]).argmax())


def _share(speech: Array, sizes: list[int]) -> list[Array]:
    """Cut `speech` at pauses, into pieces in about these proportions. Each gets a frame or more."""
    cuts, scale = [0], len(speech) / sum(sizes)
    for i, total in enumerate(itertools.accumulate(sizes[:-1])):
        room = cuts[-1] + 1, len(speech) - (len(sizes) - 1 - i)
        near = scale * np.array([total - sizes[i] / 2, total + sizes[i + 1] / 2])
        cuts.append(_longest_pause(speech, *near.astype(int).clip(*room).tolist()))
    return np.split(speech, cuts[1:])
