"""Cuts for a wide piece without anchors, as where the model misrecognises most words.

A probe searches a few frames against all of the piece's text. If their speech fits one passage, and
the text has that passage only once, the piece is cut there, and each half is probed in turn.
"""

from __future__ import annotations

import itertools

import numpy as np

from ctc_op._core.arrays import Array
from ctc_op.alignment.text.greedy import Greedy
from ctc_op.alignment.text.lattice import MOST_DEFICIT, Lattice, Point, is_narrow
from ctc_op.alignment.text.search import IN_LABEL, Path, Piece, Search

_FRAMES = 1024  # of a probe. Only the middle half counts, since its ends can fit by chance.
_POSITIONS = (0.5, 0.25, 0.75)  # in a piece's frames, in the order that they are tried
_FEWEST_LABELS = 48  # in a passage that was found
_LEAST_SPOKEN, _MOST_UNTRANSCRIBED = 0.75, 0.1  # shares of its labels, and of its speech


def cuts_by_probes(
    lattice: Lattice, search: Search, greedy: Greedy, first: Point, last: Point
) -> list[Point]:
    """Points between `first` and `last` that the best path goes through.

    The lattice must be a lenient one.
    """
    if is_narrow(first, last):
        return []
    for position in _POSITIONS:
        frame = first.frame + int(position * (last.frame - first.frame - _FRAMES))
        probe = Point(first.place, frame), Point(last.place, frame + _FRAMES)
        if not greedy.parts_between(frame, frame + _FRAMES):
            continue  # There is no speech to look for.
        if cut := _found_by(probe, lattice, search):
            before, after = (
                cuts_by_probes(lattice, search, greedy, *half)
                for half in itertools.pairwise([first, cut, last])
            )
            return [*before, cut, *after]
    return []


def first_place_by_probe(
    lattice: Lattice, search: Search, first: Point, last_place: int
) -> int | None:
    """The start of the first passage up to `last_place` that fits the speech after `first`.

    The lattice must be a lenient one.
    """
    probe = first, Point(last_place, first.frame + _FRAMES)
    spoken = _passage_of(search.best_path(lattice, probe))
    return None if spoken is None else _occurrences(spoken, probe, lattice)[0]


def _found_by(probe: Piece, lattice: Lattice, search: Search) -> Point | None:
    """The start of a unit in the middle of the passage that the probe fits, if it fits just one."""
    path = search.best_path(lattice, probe)
    if (spoken := _passage_of(path)) is None:
        return None
    earliest, latest = _occurrences(spoken, probe, lattice)
    if earliest != latest:
        return None
    place = lattice.boundary_before(spoken[len(spoken) // 2])
    is_reached = (path.states == IN_LABEL) & (path.places >= place)
    return Point(place, probe[0].frame + int(np.argmax(is_reached)))


def _passage_of(path: Path) -> Array | None:
    """The places of the labels in the middle of a probe's path, if they fit the speech there."""
    middle = slice(_FRAMES // 4, 3 * _FRAMES // 4)
    spoken = np.unique(path.places[middle][path.states[middle] == IN_LABEL])
    if len(spoken) < _FEWEST_LABELS or len(spoken) < _LEAST_SPOKEN * (spoken[-1] - spoken[0]):
        return None
    if path.is_untranscribed[middle].sum() > _MOST_UNTRANSCRIBED * path.is_speech[middle].sum():
        return None
    if path.deficits[middle].sum() > MOST_DEFICIT * len(spoken):
        return None
    return spoken


def _occurrences(spoken: Array, probe: Piece, lattice: Lattice) -> tuple[int, int]:
    """The first and the last place at which the probe's text has the passage that was spoken."""
    first, last = probe
    text = lattice.labels[first.place : last.place].tobytes()
    passage, size = lattice.labels[spoken[0] : spoken[-1]].tobytes(), lattice.labels.itemsize
    return first.place + text.find(passage) // size, first.place + text.rfind(passage) // size
