"""The best path through a lattice, from the native search."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ctc_op._core.arrays import Array
from ctc_op._core.call import Call
from ctc_op._core.inputs import Batch
from ctc_op._core.library import lib
from ctc_op._core.structs import struct_maker
from ctc_op._core.views import address_of
from ctc_op.alignment.text.lattice import Lattice, Point

IN_BLANK, IN_GAP, IN_LABEL = lib.CTC_OP_IN_BLANK, lib.CTC_OP_IN_GAP, lib.CTC_OP_IN_LABEL
_new_text, _new_results = struct_maker("ctc_op_text"), struct_maker("ctc_op_text_results")

Piece = tuple[Point, Point]  # the points where the path enters and leaves a part of the lattice


class Path(NamedTuple):
    """Arrays with an element for each frame, as in `ctc_op_text_results`."""

    places: Array
    states: Array
    is_speech: Array
    probabilities: Array
    deficits: Array

    @property
    def is_untranscribed(self) -> Array:
        """For each frame, whether it has speech that the path takes in a gap."""
        return np.asarray(self.is_speech & (self.states == IN_GAP))

    @property
    def explains_most_speech(self) -> bool:
        return bool(2 * self.is_untranscribed.sum() < self.is_speech.sum())

    def frames_between(self, places: Array) -> tuple[Array, Array]:
        """The frames in which the path is on a label, and where each of `places` falls among them.

        The second array counts, for each place, the frames whose label comes before that place.
        """
        on_labels = np.flatnonzero(self.states == IN_LABEL)
        return on_labels, np.searchsorted(self.places[on_labels], places)


class Search:
    """Finds paths through one utterance. `silent` and `optional` are those of a `Speller`."""

    def __init__(self, batch: Batch, silent: Sequence[int], optional: Sequence[int] = ()) -> None:
        frames, self.blank = batch.scores.shape[0], batch.options.blank
        self._call = Call(batch)
        self._silent, self._optional = np.array(silent, np.int32), np.array(optional, np.int32)
        dtypes = np.int32, np.uint8, np.bool_, np.float32, np.float32
        self._output = Path(*(np.empty(frames, dtype) for dtype in dtypes))
        self._results = results = _new_results()
        for name, array in self._output._asdict().items():
            setattr(results, name, address_of(array))

    def best_path(self, lattice: Lattice, piece: Piece, end_costs: Array | None = None) -> Path:
        """The Viterbi path through a piece of the lattice, covering only the piece's frames.

        Normally the path ends at the piece's last place. If `end_costs` is given, with a cost for
        each of the piece's places, the path may end at any of them and pays that cost.
        """
        first, last = piece
        labels = np.ascontiguousarray(lattice.labels[first.place : last.place], np.int32)
        boundary_costs = lattice.boundary_costs[first.place : last.place + 1].astype(np.float32)
        sums = np.append(0, lattice.skip_costs[first.place : last.place].cumsum())
        skip_sums, text = sums.astype(np.float32), _new_text()
        text.first_frame, text.last_frame = first.frame, last.frame
        text.labels, text.label_count = address_of(labels), len(labels)
        text.boundary_costs, text.skip_sums = address_of(boundary_costs), address_of(skip_sums)
        text.silent, text.silent_count = address_of(self._silent), len(self._silent)
        text.optional, text.optional_count = address_of(self._optional), len(self._optional)
        if end_costs is not None:
            end_costs = end_costs.astype(np.float32)
            text.end_costs = address_of(end_costs)
        text.skip_cost, text.gap_cost, text.gap_frame_cost, text.wildcard_frame_cost = lattice.costs
        self._call.run(lib.ctc_op_align_text, text, self._results)
        self._output.places[first.frame : last.frame] += first.place
        return Path(*(array[first.frame : last.frame].copy() for array in self._output))
