"""Cuts for a piece that is too large to search whole and has no anchors.

That happens where the model misrecognises most words. A probe aligns a short stretch of frames
against all of the piece's text. If the speech fits one passage, and that passage occurs only once
in the piece, the piece is cut there, and each half is probed in turn. windows.py also uses probes,
to find where the speech resumes after a passage that was not spoken.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ctc_op._cached import cached_property
from ctc_op._core.arrays import Array
from ctc_op.alignment.text.greedy import Greedy
from ctc_op.alignment.text.lattice import MOST_DEFICIT, Lattice, Point, is_narrow
from ctc_op.alignment.text.search import IN_LABEL, Path, Piece, Search

# The length of a probe. Only its middle half is judged, since its ends can fit the text by chance.
_FRAMES = 1024
# Where to probe, as fractions of a piece's frames, in the order in which they are tried.
_POSITIONS = (0.5, 0.25, 0.75)
_FEWEST_LABELS = 48  # that a probe must align for its passage to count as found
# A probe must align at least the first fraction of its passage's labels, and may leave at most the
# second fraction of its speech untranscribed.
_LEAST_SPOKEN, _MOST_UNTRANSCRIBED = 0.75, 0.1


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
        """The points between `first` and `last` where probes show that the search can be cut."""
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
        """Probe the frames that start at `first.frame`, in the text from `first.place` on.

        Returns the passage before `last_place` that their speech fits, or None if there is none.
        """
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
