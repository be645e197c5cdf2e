"""The best path through a text that need not match the speech: see native/text/lattice.h."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ctc_op._core.arrays import Array
from ctc_op._core.call import Call
from ctc_op._core.inputs import Batch
from ctc_op._core.library import lib
from ctc_op._core.structs import struct_maker
from ctc_op._core.views import address_of

IN_BLANK, IN_GAP, IN_LABEL = lib.CTC_OP_IN_BLANK, lib.CTC_OP_IN_GAP, lib.CTC_OP_IN_LABEL
_new_text, _new_results = struct_maker("ctc_op_text"), struct_maker("ctc_op_text_results")

# Forcing a run of words onto their own speech costs up to about 4 nats a label where the model
# hears badly, and onto silence or other speech 5 to 16. So that is what a skip costs on a second
# look. It costs less if the model wrote something else there, since then it was hearing well.
_SKIP_OVER_BLANKS, _SKIP_OVER_SPEECH = 3.5, 2.0
_PROHIBITIVE = 1000  # a factor on the costs of the places inside a sentence
_NEIGHBOURS = 3  # the spoken parts on each side of a skip, which a second look may move


class Costs(NamedTuple):
    """In nats: to begin a skip or a gap, and for each frame of speech that no label explains."""

    skip: float = 16.0
    gap: float = 12.0
    gap_frame: float = 2.5
    # Above a gap's, or a number would swallow any speech near it to save opening one.
    wildcard_frame: float = 3.0


class Lattice(NamedTuple):
    """A text's L labels and its L + 1 places, of which place i is the one before label i."""

    labels: Array  # The blank stands for a wildcard, which fits any speech.
    boundary_costs: Array  # of a gap at each place, or a skip from or to it; inf inside a part
    skip_costs: Array  # of skipping each label
    costs: Costs

    @property
    def boundaries(self) -> Array:
        """The places between parts, with both ends of the text."""
        return np.flatnonzero(np.isfinite(self.boundary_costs))


class Point(NamedTuple):
    """A place that the path is at just before a frame."""

    place: int
    frame: int


class Path(NamedTuple):
    """Arrays with an element for each frame, as in `ctc_op_text_results`."""

    places: Array
    states: Array
    is_speech: Array
    probabilities: Array
    deficits: Array

    def frames_between(self, places: Array) -> tuple[Array, Array]:
        """The frames that are on a label, and how many of them come before each of `places`."""
        on_labels = np.flatnonzero(self.states == IN_LABEL)
        return on_labels, np.searchsorted(self.places[on_labels], places)


class Search:
    """Works out `path` for one utterance. `silent` and `optional` are those of a `Speller`."""

    def __init__(self, batch: Batch, silent: Sequence[int], optional: Sequence[int] = ()) -> None:
        self._call, self._frames = Call(batch), batch.scores.shape[0]
        self._blank = batch.options.blank
        self._silent, self._optional = np.array(silent, np.int32), np.array(optional, np.int32)
        dtypes = np.int32, np.uint8, np.bool_, np.float32, np.float32
        self.path = Path(*(np.empty(self._frames, dtype) for dtype in dtypes))
        self._results = results = _new_results()
        for name, array in self.path._asdict().items():
            setattr(results, name, address_of(array))

    def run(self, lattice: Lattice, cuts: Sequence[Point] = ()) -> None:
        """Find the best of the paths that go through these points."""
        end = Point(len(lattice.labels), self._frames)
        for first, last in itertools.pairwise([Point(0, 0), *cuts, end]):
            self._run_between(lattice, first, last)

    def look_again_at_skips(self, lattice: Lattice) -> None:
        """Search again around each skip, with a skip that costs more for each label.

        Skips must be cheap at first, or a clip would not be found in a book. But then they are also
        cheaper than spelling a word that the model heard badly. What was skipped of one sentence is
        now spelled or skipped as a whole, since some words of any sentence fit by chance.
        """
        boundaries, end = lattice.boundaries, Point(len(lattice.labels), self._frames)
        frames, counts = self.path.frames_between(boundaries)
        said = np.flatnonzero(np.diff(counts))
        # Where the path leaves each spoken part and enters the next, with both ends of the text.
        leaves = np.column_stack([boundaries[said + 1], frames[counts[said + 1] - 1] + 1])
        enters = np.column_stack([boundaries[said], frames[counts[said]]])
        leaves, enters = np.vstack([Point(0, 0), leaves]), np.vstack([enters, end])
        skips = np.flatnonzero(leaves[:, 0] < enters[:, 0]).tolist()

        is_written = self.path.is_speech & (self.path.states == IN_GAP)
        boundary_costs, costs = lattice.boundary_costs.copy(), lattice.skip_costs.copy()
        for i in skips:
            first, last = Point(*leaves[i]), Point(*enters[i])
            boundary_costs[first.place + 1 : last.place] *= _PROHIBITIVE
            places = np.arange(first.place, last.place)
            share = is_written[first.frame : last.frame].sum() / len(places)
            cost = np.interp(share, [0, 1], [_SKIP_OVER_BLANKS, _SKIP_OVER_SPEECH])
            # Of a long skip, only as much at each end as there was time to say.
            room = enters[min(len(said), i + _NEIGHBOURS), 1] - leaves[max(0, i - _NEIGHBOURS), 1]
            near = (places < first.place + room) | (places >= last.place - room)
            costs[places[near & (lattice.labels[places] != self._blank)]] = cost
        dearer = lattice._replace(boundary_costs=boundary_costs, skip_costs=costs)
        for i, j in _neighbourhoods(skips, len(said)):
            self._run_between(dearer, Point(*leaves[i]), Point(*enters[j]))

    def _run_between(self, lattice: Lattice, first: Point, last: Point) -> None:
        labels = np.ascontiguousarray(lattice.labels[first.place : last.place], np.int32)
        boundary_costs = lattice.boundary_costs[first.place : last.place + 1].astype(np.float32)
        sums = np.append(0, lattice.skip_costs[first.place : last.place].cumsum())
        skip_sums, text = sums.astype(np.float32), _new_text()
        text.first_frame, text.last_frame = first.frame, last.frame
        text.labels, text.label_count = address_of(labels), len(labels)
        text.boundary_costs, text.skip_sums = address_of(boundary_costs), address_of(skip_sums)
        text.silent, text.silent_count = address_of(self._silent), len(self._silent)
        text.optional, text.optional_count = address_of(self._optional), len(self._optional)
        text.skip_cost, text.gap_cost, text.gap_frame_cost, text.wildcard_frame_cost = lattice.costs
        self._call.run(lib.ctc_op_align_text, text, self._results)
        self.path.places[first.frame : last.frame] += first.place


def _neighbourhoods(indices: list[int], highest: int) -> Iterator[tuple[int, int]]:
    """The first and last of each range around the rising `indices`, joined where they meet."""
    for run in np.split(indices, 1 + np.flatnonzero(np.diff(indices) > 2 * _NEIGHBOURS)):
        if len(run):
            yield max(0, run[0] - _NEIGHBOURS), min(highest, run[-1] + _NEIGHBOURS)
