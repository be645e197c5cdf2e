"""Transcripts with alternatives and gaps."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from itertools import starmap
from typing import Any

import numpy as np

from ctc_op._core.arrays import Array
from ctc_op._core.graphs import StateGraph
from ctc_op._stored import opened, stored
from ctc_op.label_graph import reading, states
from ctc_op.label_graph.reading import Arc, Slot

__all__ = ["LabelGraph"]

_MOST_SHOWN = 24  # arcs or slots
_REFUSAL = (
    "a LabelGraph is taken only by ctc_op's ctc_loss, ctc_loss_and_grad and forced_align, and by "
    "ctc_op.torch's ctc_loss and CTCLoss"
)


class LabelGraph:
    """A weighted acyclic graph whose paths are the label sequences that may have been said.

    It goes where an utterance's labels go, in `ctc_loss`, `ctc_loss_and_grad`, `forced_align` and
    PyTorch's loss. Its likelihood is

        Σ_path weight(path) * P_ctc(labels(path))

    where a path's weight is the product of its arcs'. A graph never changes, and can be pickled.

    Args:
        arcs: each is `(source, target, label)` or `(source, target, label, weight)`, with
            `source < target`. Node 0 is the start, and the highest node is the end. Weights are
            positive and need not sum to 1.
        gaps: the nodes at which anything may have been said, each with its weight `w`. While a path
            waits at such a node, a frame scores `p(blank) + w * (the sum of all other classes)`
            instead of `p(blank)`.

    Raises:
        ValueError: an arc goes backwards or has a bad label or weight, the end cannot be reached,
            or the graph has more than 2^20 labels or 2^22 transitions. The message names the arc.
    """

    __module__ = "ctc_op"
    __slots__ = ("_arcs", "_gap_weight", "_gaps", "_slots", "_states")

    def __init__(
        self, arcs: Iterable[Sequence[float]], gaps: Mapping[int, float] | None = None
    ) -> None:
        self._read_arcs(arcs, gaps)

    @classmethod
    def from_slots(cls, slots: Iterable[Any], gap_weight: float = 0.5) -> LabelGraph:
        """The graph of a row of slots, where a path takes one alternative from each.

            LabelGraph.from_slots([..., *encode("colo"), [encode("u"), ()], *encode("r"), ...])

        Args:
            slots: each is a label; `...` for a gap; a list of alternative label sequences, each of
                weight 1; or a mapping from sequence to weight. An empty sequence makes its slot
                optional. Gaps that a path meets with no label between them count as one.
            gap_weight: the weight of every gap.
        """
        graph = cls.__new__(cls)
        graph._read_slots(slots, gap_weight)
        return graph

    def _read_arcs(self, arcs: Iterable[Any], gaps: Mapping[int, float] | None) -> None:
        self._slots: tuple[Slot, ...] | None = None
        self._arcs = reading.read_arcs(arcs)
        self._gaps = reading.read_gaps(gaps, self._arcs)
        self._states = states.states_of_arcs(self._arcs, self._gaps)

    def _read_slots(self, slots: Iterable[Any], gap_weight: float) -> None:
        self._slots = reading.read_slots(slots)
        self._gap_weight = reading.as_weight(gap_weight, "gap_weight", reading.MOST_GAP_WEIGHT)
        self._states = states.states_of_slots(self._slots, self._gap_weight)

    def __getstate__(self) -> dict[str, Any]:
        if self._slots is None:
            return stored(arcs=[*map(tuple, self._arcs)], gaps=dict(self._gaps))
        return stored(slots=[*map(reading.as_given, self._slots)], gap_weight=self._gap_weight)

    def __setstate__(self, state: dict[str, Any]) -> None:
        data = opened(state, "LabelGraph")
        if "arcs" in data:
            self._read_arcs(**data)
        else:
            self._read_slots(**data)

    def __eq__(self, other: object) -> bool:
        """Whether the two were made from the same arcs or slots."""
        return isinstance(other, LabelGraph) and self.__getstate__() == other.__getstate__()

    def __hash__(self) -> int:
        return hash((self._states.length, frozenset(self._states.places)))

    def __repr__(self) -> str:
        if self._slots is None:
            gaps = f", gaps={self._gaps}" if self._gaps else ""
            return f"LabelGraph({_listed(self._arcs, _shown_arc)}{gaps})"
        weight = f", gap_weight={self._gap_weight}" if ... in self._slots else ""
        return f"LabelGraph.from_slots({_listed(self._slots, _shown_slot)}{weight})"

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        """Every call that takes only plain labels reads them through NumPy, and so ends here."""
        if dtype is None or np.dtype(dtype).kind != "O":
            raise TypeError(_REFUSAL)
        array = np.empty((), object)
        array[()] = self
        return array


def _listed(items: Sequence[Any], show: Any) -> str:
    if len(items) <= _MOST_SHOWN:
        return f"[{', '.join(map(show, items))}]"
    half = _MOST_SHOWN // 2
    shown = [*map(show, items[:half]), f"<{len(items) - 2 * half} more>", *map(show, items[-half:])]
    return f"[{', '.join(shown)}]"


def _shown_arc(arc: Arc) -> str:
    return repr(arc[:3] if arc.weight == 1 else tuple(arc))


def _shown_slot(slot: Slot) -> str:
    return "..." if slot is ... else repr(reading.as_given(slot))


def holds_graphs(labels: Any) -> bool:
    """Whether a call's labels are a graph, or a list with one in it."""
    if isinstance(labels, (list, tuple)):
        # A list that starts with a number is concatenated labels, which may be very many.
        if len(labels) == 0 or type(labels[0]) is int:
            return False
        return any(_is_graph(row) for row in labels)
    if isinstance(labels, np.ndarray) and labels.ndim == 1 and len(labels):
        return _is_graph(labels[0])
    return _is_graph(labels)


def refuse_graphs(labels: Any) -> None:
    if holds_graphs(labels):
        raise TypeError(_REFUSAL)


def _is_graph(value: Any) -> bool:
    return isinstance(value, LabelGraph)


def with_states(labels: Any) -> Any:
    """A call's labels for `make_batch`. If they hold graphs, they become a tuple of `StateGraph`.

    Plain sequences beside graphs become graphs with one path.
    """
    if not holds_graphs(labels):
        return labels
    return tuple(starmap(_states_of, enumerate([labels] if _is_graph(labels) else labels)))


def _states_of(n: int, labels: Any) -> StateGraph:
    try:
        return (labels if _is_graph(labels) else LabelGraph.from_slots(labels))._states
    except (TypeError, ValueError) as error:
        message = f"utterance {n} has neither a LabelGraph nor a sequence of labels: {error}"
        raise type(error)(message) from None
