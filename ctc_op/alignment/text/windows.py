"""The path through a wide piece that could not be cut, as where the text repeats or is wrong.

A window of frames is searched against the text that comes next, with a path that may end anywhere.
The end of that path is in doubt, so it is cut some way before that, and the next window begins
there. If a window's speech does not fit the text, two explanations are tried. The model may
recognise badly, so that only a lenient search follows the text. Or the text may have a long passage
that was not spoken. Then short matches with the greedy transcript show where the speech goes on, or
a probe does if the model recognises too badly for those.
"""

from __future__ import annotations

import numpy as np

from ctc_op._cached import cached_property
from ctc_op.alignment.text.greedy import Greedy
from ctc_op.alignment.text.lattice import MOST_DEFICIT, PROHIBITIVE, Lattice, Point, is_narrow
from ctc_op.alignment.text.matches import ShortMatches
from ctc_op.alignment.text.probes import Probes
from ctc_op.alignment.text.search import IN_GAP, IN_LABEL, Path, Search

_WINDOW = 2048  # frames, and as many labels, since a frame says at most one
_STEP = 1792  # the frames of a window that come before its cut
# A path pays for the labels that it leaves for later windows: half of what skipping them would
# cost, so that no skip pays for itself, but at most this for each.
_MOST_PER_LATER_LABEL = 2.0
_DENSEST = 0.5  # labels to a frame. Any text fits that, even if blanks must divide all its labels.
_TRIAL = 512  # the frames in which a lenient search must first succeed
_REACH = 2**15  # the labels that a probe searches, for each window in a row that did not fit


class Windows:
    """Searches the pieces of one lattice, each in time that is linear in its size."""

    def __init__(
        self, lattice: Lattice, search: Search, greedy: Greedy, probes: Probes, all_spoken: bool
    ) -> None:
        self._lattice, self._search, self._greedy = lattice, search, greedy
        self._probes, self._all_spoken = probes, all_spoken
        self.jumps = 0  # how often its paths have gone on at a later passage

    def paths(self, first: Point, last: Point, may_jump: bool) -> list[Path]:
        """The path from `first` to `last`, in consecutive parts."""
        paths: list[Path] = []
        start = previous_start = first
        misfits = 0  # the windows with speech since the last that the text fitted
        has_jumped, may_probe = False, (first, last) not in self._probes.unrelated
        density = max(_DENSEST, (last.place - first.place) / max(1, last.frame - first.frame))
        while not is_narrow(start, last):
            window, fits = self._follow(start, last)
            misfits = 0 if fits else misfits + bool(window.is_speech.any())
            # Each probe reaches twice as far as the last and waits twice as long, for linear time.
            reach = misfits * _REACH if may_probe and misfits.bit_count() == 1 else 0
            cut = self._cut_on(window, start)
            if not fits and self._all_spoken:  # Leave enough frames for the rest of the text.
                least = last.place - density * (last.frame - cut.frame)
                cut = cut._replace(place=self._lattice.boundary_before(max(cut.place, least)))
            elif (
                may_jump and not (fits or has_jumped) and (place := self._later(start, last, reach))
            ):
                # The passage may have begun in the window before, so that is searched again.
                earliest = previous_start.frame
                if misfits == 1 and paths:  # Its words fitted, so the passage begins after them.
                    on_labels = np.flatnonzero(paths[-1].states == IN_LABEL)
                    earliest += int(on_labels.max(initial=-1)) + 1
                landing = self._first_spoken(place, [earliest, start.frame], last)
                paths[-1:] = [self._search.best_path(self._lattice, (previous_start, landing))]
                start, misfits, has_jumped = landing, 0, True
                self.jumps += 1
                continue
            paths.append(self._up_to(cut, window, start))
            previous_start, start, has_jumped = start, cut, False
        return [*paths, self._search.best_path(self._lattice, (start, last))]

    def _follow(self, start: Point, last: Point) -> tuple[Path, bool]:
        """The path through the window that begins at `start`, and whether the text fits there."""
        path = self._open_ended(self._lattice, start, last, _WINDOW)
        if path.explains_most_speech or self._all_spoken or not path.is_speech.any():
            return path, path.explains_most_speech
        for frames in _TRIAL, _WINDOW:
            lenient = self._open_ended(self._lenient_lattice, start, last, frames)
            labels = len(np.unique(lenient.places[lenient.states == IN_LABEL]))
            deficit = lenient.deficits[lenient.states != IN_GAP].sum()
            if not (lenient.explains_most_speech and deficit <= MOST_DEFICIT * labels):
                return path, False
        return lenient, True

    def _open_ended(self, lattice: Lattice, start: Point, last: Point, frames: int) -> Path:
        end = lattice.boundary_before(min(start.place + _WINDOW, last.place))
        plain, own = (each.skip_costs[start.place : end] for each in (self._lattice, lattice))
        per_label = np.minimum(plain / 2, _MOST_PER_LATER_LABEL) + (own - plain)
        end_costs = np.append(per_label[::-1].cumsum()[::-1], 0)
        return self._search.best_path(lattice, (start, Point(end, start.frame + frames)), end_costs)

    def _cut_on(self, path: Path, start: Point) -> Point:
        """The start of the unit that the path is in after _STEP frames, or the pause before it."""
        place = self._lattice.boundary_before(path.places[_STEP])
        in_unit = np.flatnonzero(((path.places >= place) & (path.states == IN_LABEL))[:_STEP])
        frame = int(in_unit[0]) if len(in_unit) and in_unit[0] > _STEP // 2 else _STEP
        return Point(place, start.frame + frame)

    def _up_to(self, cut: Point, window: Path, start: Point) -> Path:
        """The path from `start` to `cut`. It is the window's own if that goes through the cut."""
        frames = cut.frame - start.frame
        if window.places[frames] == cut.place and (
            window.places[frames - 1] < cut.place or window.states[frames - 1] != IN_LABEL
        ):
            return Path(*(array[:frames] for array in window))
        return self._search.best_path(self._lattice, (start, cut))

    def _later(self, start: Point, last: Point, reach: int) -> int | None:
        """A place shortly before a later passage of the text that the window's speech fits.

        If no short matches show one, a probe searches the next `reach` labels.
        """
        frames = range(start.frame, start.frame + _WINDOW)
        places = range(start.place + _WINDOW // 2, last.place)
        match = self._matches.best_place(frames, places)
        if match is None and reach:
            first, end = map(self._lattice.boundary_before, (places.start, places[:reach].stop))
            passage = self._probes.find(Point(first, start.frame), end)
            match = None if passage is None else passage.first_place
        if match is None:
            return None
        place = self._lattice.boundary_before(match - _WINDOW // 4)
        _, fits = self._follow(Point(place, start.frame), last)
        return place if fits else None

    def _first_spoken(self, place: int, frames: list[int], last: Point) -> Point:
        """The first unit that is spoken after `place`, in the first of these windows with one."""
        for frame in frames:
            path, _ = self._follow(Point(place, frame), last)
            if len(spoken := np.flatnonzero(path.states == IN_LABEL)):
                unit_start = self._lattice.boundary_before(path.places[spoken[0]])
                return Point(unit_start, frame + int(spoken[0]))
        return Point(place, frames[-1])

    @cached_property
    def _lenient_lattice(self) -> Lattice:
        """It spells or skips whole sentences, since some words of any sentence fit by chance."""
        lattice = self._lattice.lenient()
        return lattice._replace(boundary_costs=lattice.boundary_costs * PROHIBITIVE)

    @cached_property
    def _matches(self) -> ShortMatches:
        return ShortMatches(self._lattice, self._greedy)
