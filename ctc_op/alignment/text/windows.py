"""The path through a piece that is too large to search whole and could not be cut.

That happens where the text repeats or is wrong. A window of frames is aligned against the text that
comes next, with a path that may end at any place. The end of that path is unreliable, so it is cut
some way before its end, and the next window begins at the cut.

If a window's speech does not fit the text, two explanations are tried. The model may recognise the
speech badly, in which case a lenient search still follows the text. Or the text may have a long
passage that was not spoken, in which case the path jumps over it. Short matches with the greedy
transcript show where to jump to, or a probe does if the transcript is too poor to have matches.
"""

from __future__ import annotations

import numpy as np

from ctc_op._cached import cached_property
from ctc_op.alignment.text.greedy import Greedy
from ctc_op.alignment.text.lattice import MOST_DEFICIT, PROHIBITIVE, Lattice, Point, is_narrow
from ctc_op.alignment.text.matches import ShortMatches
from ctc_op.alignment.text.probes import Probes
from ctc_op.alignment.text.search import IN_GAP, IN_LABEL, Path, Search

# A window has this many frames, and as many labels, since a frame emits at most one label.
_WINDOW = 2048
_STEP = 1792  # the frames of a window that come before its cut
# A window's path pays for each label that it leaves to later windows. The price is half of the
# label's skip cost, so that skipping ahead never saves as much as it costs. This caps that price.
_MOST_PER_LATER_LABEL = 2.0
# In labels per frame. Any text can be aligned at this density, even if every label needs a blank
# after it.
_DENSEST = 0.5
# A lenient search is first tried on this many frames. If the text fits there, the whole window is
# searched.
_TRIAL = 512
# A probe searches this many labels for each consecutive window that did not fit the text.
_REACH = 2**15


class Windows:
    """Searches the pieces of one lattice, each in time that is linear in its size."""

    def __init__(
        self, lattice: Lattice, search: Search, greedy: Greedy, probes: Probes, all_spoken: bool
    ) -> None:
        self._lattice, self._search, self._greedy = lattice, search, greedy
        self._probes, self._all_spoken = probes, all_spoken
        self.jumps = 0  # how many times a path has jumped ahead to a later passage

    def paths(self, first: Point, last: Point, may_jump: bool) -> list[Path]:
        """The path from `first` to `last`, in consecutive parts."""
        paths: list[Path] = []
        start = previous_start = first
        misfits = 0  # how many windows with speech have not fitted the text since one last did
        has_jumped, may_probe = False, (first, last) not in self._probes.unrelated
        density = max(_DENSEST, (last.place - first.place) / max(1, last.frame - first.frame))
        while not is_narrow(start, last):
            window, fits = self._follow(start, last)
            misfits = 0 if fits else misfits + bool(window.is_speech.any())
            # Probe only after 1, 2, 4, 8... windows that did not fit, each time through twice as
            # much text. That keeps the total time linear.
            reach = misfits * _REACH if may_probe and misfits.bit_count() == 1 else 0
            cut = self._cut_on(window, start)
            if not fits and self._all_spoken:  # Leave enough frames for the rest of the text.
                least = last.place - density * (last.frame - cut.frame)
                cut = cut._replace(place=self._lattice.boundary_before(max(cut.place, least)))
            elif (
                may_jump and not (fits or has_jumped) and (place := self._later(start, last, reach))
            ):
                # The later passage may have begun in the previous window, so search that window
                # again.
                earliest = previous_start.frame
                if misfits == 1 and paths:
                    # The previous window fitted, so the passage begins after its last label.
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
        """Where to cut a window's path: before the unit that it has reached at frame _STEP.

        The cut's frame is that unit's first. If the unit has not begun yet, or began in the first
        half of the step, the cut's frame is _STEP.
        """
        place = self._lattice.boundary_before(path.places[_STEP])
        in_unit = np.flatnonzero(((path.places >= place) & (path.states == IN_LABEL))[:_STEP])
        frame = int(in_unit[0]) if len(in_unit) and in_unit[0] > _STEP // 2 else _STEP
        return Point(place, start.frame + frame)

    def _up_to(self, cut: Point, window: Path, start: Point) -> Path:
        """The path from `start` to `cut`, taken from `window` if that goes through the cut.

        Otherwise those frames are searched again.
        """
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
        """The point where the first spoken unit at or after `place` begins.

        A window is tried from each of `frames` in turn, until one aligns a label. If none does, the
        result is `place` at the last of `frames`.
        """
        for frame in frames:
            path, _ = self._follow(Point(place, frame), last)
            if len(spoken := np.flatnonzero(path.states == IN_LABEL)):
                unit_start = self._lattice.boundary_before(path.places[spoken[0]])
                return Point(unit_start, frame + int(spoken[0]))
        return Point(place, frames[-1])

    @cached_property
    def _lenient_lattice(self) -> Lattice:
        """A lenient lattice in which only whole sentences can be skipped.

        A few words of any sentence would fit by chance.
        """
        lattice = self._lattice.lenient()
        return lattice._replace(boundary_costs=lattice.boundary_costs * PROHIBITIVE)

    @cached_property
    def _matches(self) -> ShortMatches:
        return ShortMatches(self._lattice, self._greedy)
