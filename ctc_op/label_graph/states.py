"""From arcs or slots to the states that CTC's paths go through.

Each arc is a state that emits its label. Between two labels a path may wait, in a state that emits
the blank or a gap. It must wait if the two labels are equal.
"""

from __future__ import annotations

import math
from array import array
from collections import defaultdict
from collections.abc import Mapping, Sequence
from types import EllipsisType
from typing import NamedTuple

import numpy as np

from ctc_op._core.arrays import Array
from ctc_op._core.graphs import StateGraph, make_struct
from ctc_op.label_graph.reading import Arc, Slot

MOST_TRANSITIONS = 2**22

_NOTHING = -1  # what the first and the last state emit, and the label before the first


class Arrival(NamedTuple):
    """The paths that have come to a node from one state, with no label since that state's."""

    state: int
    label: int
    log_weight: float  # of the empty alternatives that they have taken since
    gap: float | None  # the weight of the gap that they have met since, if any
    fewest_frames: int
    most_labels: int


class _Builder:
    def __init__(self) -> None:
        self.start = Arrival(0, _NOTHING, 0.0, None, 0, 0)
        self.places: dict[int, str] = {}
        # For each state: a label, a gap's weight, or None for the blank.
        self._emitted: list[int | float | None] = [_NOTHING]
        self._sources, self._targets, self._log_weights = array("i"), array("i"), array("d")

    def add_node(self, arrivals: list[Arrival]) -> list[Arrival]:
        """Add the states in which `arrivals` may wait. Returns every way to leave the node."""
        departures = arrivals.copy()
        for gap in dict.fromkeys([arrival.gap for arrival in arrivals]):
            waiting = [arrival for arrival in arrivals if arrival.gap == gap]
            state, frames, labels = self._add_state(gap, waiting, 0.0)
            departures.append(Arrival(state, _NOTHING, 0.0, None, frames + 1, labels))
        return departures

    def add_arc(self, departures: list[Arrival], label: int, log_weight: float) -> Arrival:
        allowed = [departure for departure in departures if departure.label != label]
        state, frames, labels = self._add_state(label, allowed, log_weight)
        return Arrival(state, label, 0.0, None, frames + 1, labels + 1)

    def _add_state(
        self, emitted: int | float | None, arrivals: list[Arrival], log_weight: float
    ) -> tuple[int, int, int]:
        """Returns the state, and the fewest frames and the most labels that come before it."""
        state = len(self._emitted)
        self._emitted.append(emitted)
        sources, _, log_weights, _, frames, labels = zip(*arrivals, strict=True)
        self._sources.extend(sources)
        self._targets.extend([state] * len(sources))
        self._log_weights.extend([before + log_weight for before in log_weights])
        return state, min(frames), max(labels)

    def finish(self, departures: list[Arrival]) -> StateGraph:
        _, fewest_frames, length = self._add_state(_NOTHING, departures, 0.0)
        # A gap's weight could equal a label, so each is looked up with its type.
        keys = [(type(emitted), emitted) for emitted in self._emitted]
        gaps = list(dict.fromkeys(weight for kind, weight in keys if kind is float))
        order = [None, *self.places, *gaps, _NOTHING]
        column_of = {(type(emitted), emitted): column for column, emitted in enumerate(order)}
        sources = np.array(self._sources, np.int32)
        arrays: dict[str, Array] = {
            "columns": np.array([column_of[key] for key in keys], np.int32),
            "gap_weights": np.array(gaps, np.float64),
            "sources": sources,
            "targets": np.array(self._targets, np.int32),
            "log_weights": np.array(self._log_weights, np.float64),
            "by_source": np.argsort(sources, kind="stable").astype(np.int32),
        }
        struct = make_struct(fewest_frames, len(self.places), **arrays)
        labels = np.array(list(self.places), np.int64)
        return StateGraph(struct, tuple(arrays.values()), labels, self.places, length)


def _too_large(place: str, advice: str = "") -> ValueError:
    return ValueError(
        f"the graph is too large from {place} on: it may have {MOST_TRANSITIONS} transitions, "
        f"and a node takes one for each pair of a way in and a way out{advice}"
    )


def states_of_arcs(arcs: Sequence[Arc], gaps: Mapping[int, float]) -> StateGraph:
    builder = _Builder()
    leaving: defaultdict[int, list[Arc]] = defaultdict(list)
    ways_in: defaultdict[int, int] = defaultdict(int, {0: 1})
    for number, arc in enumerate(arcs):
        leaving[arc.source].append(arc)
        ways_in[arc.target] += 1
        builder.places.setdefault(arc.label, f"arc {number}")
    transitions = 0
    for number, arc in enumerate(arcs):
        transitions += ways_in.get(arc.source, 0) + 2
        if transitions > MOST_TRANSITIONS:
            raise _too_large(f"arc {number}")

    arrivals: defaultdict[int, list[Arrival]] = defaultdict(list, {0: [builder.start]})

    def add_node(node: int) -> list[Arrival]:
        if node not in gaps:
            return builder.add_node(arrivals[node])
        return builder.add_node([arrival._replace(gap=gaps[node]) for arrival in arrivals[node]])

    for node in sorted(leaving):
        if node in arrivals:  # The others cannot be reached.
            departures = add_node(node)
            for arc in leaving[node]:
                arrivals[arc.target].append(
                    builder.add_arc(departures, arc.label, math.log(arc.weight))
                )
    if (end := max(ways_in)) not in arrivals:
        number = next(number for number, arc in enumerate(arcs) if arc.target == end)
        raise ValueError(
            f"the end, node {end}, cannot be reached from node 0: arc {number} leads there "
            f"from node {arcs[number].source}, which cannot be reached either"
        )
    return builder.finish(add_node(end))


def _check_size(slots: Sequence[Slot]) -> None:
    """A run of optional slots has a transition for each pair of them, so count before building."""
    transitions, ways_in, run_start = 0, 1, 0
    for number, slot in enumerate(slots):
        if isinstance(slot, EllipsisType):
            continue
        lengths = [len(sequence) for sequence, _ in slot if sequence]
        transitions += (ways_in + 2) * len(lengths) + ways_in + 3 * (sum(lengths) - len(lengths))
        if transitions > MOST_TRANSITIONS:
            advice = (
                f". Slots {run_start} to {number - 1} are all optional, so every label of "
                "theirs is a way in. Make some of them required, or split the utterance"
            )
            raise _too_large(f"slot {number}", advice if number - run_start > 1 else "")
        if len(lengths) < len(slot):
            ways_in += len(lengths)
        else:
            ways_in, run_start = len(lengths), number + 1


def states_of_slots(slots: Sequence[Slot], gap_weight: float) -> StateGraph:
    """A path waits just before its next label, so the gaps on its way there count as one."""
    _check_size(slots)
    builder = _Builder()
    arrivals = [builder.start]
    for number, slot in enumerate(slots):
        if isinstance(slot, EllipsisType):
            arrivals = [arrival._replace(gap=gap_weight) for arrival in arrivals]
            continue
        spoken = [(sequence, weight) for sequence, weight in slot if sequence]
        departures = builder.add_node(arrivals) if spoken else []
        ends = []
        if len(spoken) < len(slot):
            skipped = math.log(sum(weight for sequence, weight in slot if not sequence))
            ends = [each._replace(log_weight=each.log_weight + skipped) for each in arrivals]
        for sequence, weight in spoken:
            for label in sequence:
                builder.places.setdefault(label, f"slot {number}")
            end = builder.add_arc(departures, sequence[0], math.log(weight))
            for label in sequence[1:]:
                end = builder.add_arc(builder.add_node([end]), label, 0.0)
            ends.append(end)
        arrivals = ends
    return builder.finish(builder.add_node(arrivals))
