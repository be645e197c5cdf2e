"""The states of the prefixes that a search has asked about lately."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from ctc_op._core.library import ffi, lib

Prefix = tuple[int, ...]
State = Any  # an array of doubles, which the native library fills

_DOUBLES = ffi.typeof("double[]")
_allocate = ffi.new_allocator(should_clear_after_alloc=False)
_SMALLEST_GENERATION, _LARGEST_GENERATION = 32, 256


class Plan(NamedTuple):
    """How to fill some prefixes' states, in the arguments of `ctc_op_score_prefixes`."""

    states: list[State]
    ancestors: list[State]
    new_label_counts: list[int]
    new_labels: list[int]


class PrefixStates:
    """A cache in two generations. When the newer one is full, the older one is dropped.

    A step's states must all be there for the next step, even if the search asks about one prefix at
    a time. So a generation normally ends only when a step does, which shows as a prefix that is
    longer than any in it. Prefixes may come in any order, so a generation also ends when it is very
    large.
    """

    def __init__(self, frames: int) -> None:
        self._size = lib.ctc_op_prefix_state_size(frames)
        self.empty = _allocate(_DOUBLES, self._size)
        self._newer: dict[Prefix, State] = {}
        self._older: dict[Prefix, State] = {}
        self._longest = 0  # of the newer generation's prefixes
        self._largest_call = 0

    def plan(self, prefixes: Sequence[Prefix]) -> Plan:
        """This changes nothing, so a call that then fails leaves no unfilled state behind."""
        states, ancestors, counts, new_labels = plan = Plan([], [], [], [])
        for prefix in prefixes:
            if state := self._find(prefix):
                ancestor, known = state, len(prefix)
            else:
                state = _allocate(_DOUBLES, self._size)
                ancestor, known = self._nearest_ancestor(prefix)
                new_labels += prefix[known:]
            states.append(state)
            ancestors.append(ancestor)
            counts.append(len(prefix) - known)
        return plan

    def keep(self, prefixes: Sequence[Prefix], plan: Plan) -> None:
        """Keep the states of a plan that has been carried out."""
        longest = max(map(len, prefixes), default=0)
        self._largest_call = max(self._largest_call, len(prefixes))
        limit = _SMALLEST_GENERATION if longest > self._longest else _LARGEST_GENERATION
        if len(self._newer) >= max(limit, self._largest_call):
            self._older, self._newer, self._longest = self._newer, {}, 0
        self._longest = max(self._longest, longest)
        self._newer.update(zip(prefixes, plan.states, strict=True))

    def _find(self, prefix: Prefix) -> State | None:
        return self._newer.get(prefix) or self._older.get(prefix) if prefix else self.empty

    def _nearest_ancestor(self, prefix: Prefix) -> tuple[State, int]:
        """The state and the length of the longest part of `prefix` that has a state."""
        if parent := self._find(prefix[:-1]):
            return parent, len(prefix) - 1
        for length in sorted(set(map(len, [*self._newer, *self._older])), reverse=True):
            if length < len(prefix) and (ancestor := self._find(prefix[:length])):
                return ancestor, length
        return self.empty, 0
