"""A label graph in the form that native/include/private/graph.h describes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ctc_op._core.arrays import Array
from ctc_op._core.library import ffi
from ctc_op._core.views import address_of


@dataclass(frozen=True, eq=False)
class StateGraph:
    """The states that a path through a label graph can be in, and the transitions between them."""

    struct: Any  # a ctc_op_graph
    arrays: tuple[Array, ...]  # that it points to
    labels: Array  # the distinct ones, in the order of their columns
    places: Mapping[int, str]  # where each label is first used, such as "slot 3", for messages
    length: int  # the most labels that any path has

    @property
    def fewest_frames(self) -> int:
        return int(self.struct.fewest_frames)

    @property
    def has_gaps(self) -> bool:
        return bool(self.struct.distinct_gaps)


def make_struct(fewest_frames: int, distinct_labels: int, **arrays: Array) -> Any:
    """A ctc_op_graph over these arrays, which are named as its fields are."""
    struct = ffi.new("ctc_op_graph*", {name: address_of(array) for name, array in arrays.items()})
    struct.states, struct.transitions = len(arrays["columns"]), len(arrays["sources"])
    struct.distinct_labels, struct.distinct_gaps = distinct_labels, len(arrays["gap_weights"])
    struct.longest_jump = (arrays["targets"] - arrays["sources"]).max()
    struct.fewest_frames = fewest_frames
    return struct


class GraphArguments:
    """The ctc_op_graphs of a batch, and what it points to."""

    def __init__(self, graphs: Sequence[StateGraph]) -> None:
        self._pointers = ffi.new("ctc_op_graph*[]", [graph.struct for graph in graphs])
        self._lengths = np.array([graph.length for graph in graphs], np.int64)
        self.path_weights = np.zeros(len(graphs))
        arrays = map(address_of, (self._lengths, self.path_weights))
        self.struct = ffi.new("ctc_op_graphs*", (self._pointers, *arrays))
