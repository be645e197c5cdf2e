"""The arcs, gaps and slots that a user gives, checked and turned into plain data."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Set, Sized
from types import EllipsisType
from typing import Any, NamedTuple

from ctc_op._core.library import lib

MOST_LABELS = lib.CTC_OP_MAX_LABELS
# A larger weight would magnify the rounding error in the sum of a frame's other classes.
MOST_GAP_WEIGHT = 1e6


class Arc(NamedTuple):
    source: int
    target: int
    label: int
    weight: float


# A gap, or the alternatives as pairs of labels and a weight.
Alternatives = tuple[tuple[tuple[int, ...], float], ...]
Slot = EllipsisType | Alternatives


def read_arcs(arcs: Iterable[Any]) -> tuple[Arc, ...]:
    if isinstance(arcs, Sized):
        _check_count(len(arcs), f"arc {MOST_LABELS}")
    read: list[Arc] = []
    for number, arc in enumerate(arcs):
        place = f"arc {number}"
        _check_count(number + 1, place)
        if not _is_sequence(arc) or len(arc) not in (3, 4):
            raise ValueError(
                f"{place} is {arc!r}, not (source, target, label) "
                "or (source, target, label, weight)"
            )
        source, target = (_as_index(node, place, "node") for node in arc[:2])
        if source >= target:
            raise ValueError(
                f"{place} goes from node {source} to node {target}. A graph may have no cycle, so "
                "number its nodes such that every arc's source is below its target"
            )
        weight = as_weight(arc[3], place) if len(arc) == 4 else 1.0
        read.append(Arc(source, target, _as_label(arc[2], place), weight))
    return tuple(read)


def read_gaps(gaps: Mapping[int, float] | None, arcs: Iterable[Arc]) -> dict[int, float]:
    if gaps is None:
        return {}
    if not isinstance(gaps, Mapping):
        raise TypeError(f"gaps must map nodes to weights, not be a {type(gaps).__name__}")
    nodes, read = {0}.union(*((arc.source, arc.target) for arc in arcs)), {}
    for given, weight in gaps.items():
        if (node := _as_index(given, "gaps", "node")) not in nodes:
            raise ValueError(f"gaps has node {node}, which no arc has")
        read[node] = as_weight(weight, f"the gap at node {node}", MOST_GAP_WEIGHT)
    return read


def read_slots(slots: Iterable[Any]) -> tuple[Slot, ...]:
    if isinstance(slots, str):
        raise TypeError("slots must hold labels, not be a string: encode the text first")
    if isinstance(slots, (Mapping, Set)):
        kind = type(slots).__name__
        raise TypeError(f"slots must be in order, not in a {kind}. For one slot, pass [slot]")
    if isinstance(slots, Sized):
        _check_count(len(slots), f"slot {MOST_LABELS}")
    read, labels = [], 0
    for number, given in enumerate(slots):
        place = f"slot {number}"
        read.append(slot := _read_slot(given, place))
        labels += 1 if isinstance(slot, EllipsisType) else sum([len(s) or 1 for s, _ in slot])
        _check_count(labels, place)
    return tuple(read)


def _read_slot(given: Any, place: str) -> Slot:
    if given is ...:
        return ...
    if type(given) is int or not (isinstance(given, (Mapping, Set)) or _is_sequence(given)):
        return (((_as_label(given, place),), 1.0),)
    if not len(given):
        raise ValueError(
            f"{place} has no alternative, so the end cannot be reached. The empty sequence is [()]"
        )
    if isinstance(given, Mapping):
        weights = {_as_sequence(key, place): as_weight(given[key], place) for key in given}
        if len(weights) < len(given):
            raise ValueError(f"{place} gives two weights for one sequence")
        return tuple(weights.items())
    for alternative in given:
        if not _is_sequence(alternative):
            raise ValueError(
                f"{place} lists {alternative!r}, which is not a sequence of labels. For a choice "
                "between labels write [[1], [2]], and for labels in a row write *[1, 2]"
            )
    return tuple([(_as_sequence(alternative, place), 1.0) for alternative in given])


def _as_sequence(labels: Any, place: str) -> tuple[int, ...]:
    return tuple(
        [_as_label(label, place) for label in (labels if _is_sequence(labels) else [labels])]
    )


def as_given(slot: Slot) -> Any:
    """The simplest form in which a user could have given this slot."""
    if isinstance(slot, EllipsisType):
        return ...
    if any(weight != 1 for _, weight in slot):
        return dict(slot)
    sequences = [sequence for sequence, _ in slot]
    return sequences[0][0] if len(sequences) == len(sequences[0]) == 1 else sequences


def _is_sequence(value: Any) -> bool:
    return isinstance(value, (list, tuple, range)) or getattr(value, "ndim", 0) > 0


def _check_count(labels: int, place: str) -> None:
    if labels > MOST_LABELS:
        raise ValueError(
            f"the graph is too large from {place} on: it may have {MOST_LABELS} labels"
        )


def _as_number(value: Any) -> float:
    """NaN for anything that is not a number, such as a string."""
    if isinstance(value, bool) or not hasattr(value, "__float__") or _is_sequence(value):
        return math.nan
    try:
        return float(value)
    except (OverflowError, ValueError):
        return math.nan


def _as_index(value: Any, place: str, what: str) -> int:
    if type(value) is int and value >= 0:
        return value
    if not (number := _as_number(value)).is_integer() or number < 0:
        raise ValueError(f"{place} has the {what} {value!r}, which is not a whole number from 0 up")
    return int(number)


def _as_label(value: Any, place: str) -> int:
    if (label := _as_index(value, place, "label")) >= lib.CTC_OP_MAX_CLASSES:
        raise ValueError(
            f"{place} has the label {label}, "
            f"but scores may have only {lib.CTC_OP_MAX_CLASSES} classes"
        )
    return label


def as_weight(value: Any, place: str, most: float = math.inf) -> float:
    weight = _as_number(value)
    if not 0 < weight < math.inf or weight > most:
        limit = "finite" if most == math.inf else f"at most {most:g}"
        raise ValueError(
            f"{place} has the weight {value!r}, but a weight must be above 0 and {limit}. It "
            "multiplies a probability, and is not a logarithm"
        )
    return weight
