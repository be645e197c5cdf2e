"""Cuts for a wide piece without anchors, as where the model misrecognises most words.

A probe searches a few frames against all of the piece's text. If their speech fits one passage, and
the text has that passage only once, the piece is cut there, and each half is probed in turn.
Windows also use probes, to find where the speech goes on after a passage that was not spoken.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ctc_op._cached import cached_property
from ctc_op._core.arrays import Array
from ctc_op.alignment.text.greedy import Greedy
from ctc_op.alignment.text.lattice import MOST_DEFICIT, Lattice, Point, is_narrow
from ctc_op.alignment.text.search import IN_LABEL, Path, Piece, Search

_FRAMES = 1024  # of a probe. Only the middle half counts, since its ends can fit by chance.
_POSITIONS = (0.5, 0.25, 0.75)  # in a piece's frames, in the order that they are tried
_FEWEST_LABELS = 48  # in a passage that was found
_LEAST_SPOKEN, _MOST_UNTRANSCRIBED = 0.75, 0.1  # shares of its labels, and of its speech


class Passage(NamedTuple):
    """The labels that a probe's speech fits."""

    first_place: int  # where they first occur in the text that was searched
    is_unique: bool
    middle: Point  # the start of a unit in the middle of the probe's path


class Probes:
    """Searches for short stretches of the speech in the text of one lattice."""

    def __init__(self, lattice: Lattice, search: Search, greedy: Greedy) -> None:
        self._lattice, self._search, self._greedy = lattice, search, greedy
        self.unrelated: set[Piece] = set()  # the pieces in which no probe fitted any passage

    def cuts(self, first: Point, last: Point) -> list[Point]:
        """Points between `first` and `last` that the best path goes through."""
        if is_narrow(first, last):
            return []
        passages = []
        for position in _POSITIONS:
            frame = first.frame + int(position * (last.frame - first.frame - _FRAMES))
            passages.append(passage := self.find(Point(first.place, frame), last.place))
            if passage and passage.is_unique:
                cut = passage.middle
                return [*self.cuts(first, cut), cut, *self.cuts(cut, last)]
        if not any(passages):
            self.unrelated.add((first, last))
        return []

    def find(self, first: Point, last_place: int) -> Passage | None:
        """The passage from `first` up to `last_place` that fits the speech after `first`."""
        last = Point(last_place, first.frame + _FRAMES)
        if not self._greedy.parts_between(first.frame, last.frame):
            return None  # There is no speech to look for.
        path = self._search.best_path(self._lenient_lattice, (first, last))
        if (spoken := _fitting_places(path)) is None:
            return None
        labels = self._lattice.labels
        text = labels[first.place : last.place].tobytes()
        passage = labels[spoken[0] : spoken[-1]].tobytes()
        earliest, latest = text.find(passage), text.rfind(passage)
        place = self._lattice.boundary_before(spoken[len(spoken) // 2])
        frame = first.frame + int(np.argmax((path.states == IN_LABEL) & (path.places >= place)))
        first_place = first.place + earliest // labels.itemsize
        return Passage(first_place, earliest == latest, Point(place, frame))

    @cached_property
    def _lenient_lattice(self) -> Lattice:
        return self._lattice.lenient()


def _fitting_places(path: Path) -> Array | None:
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
