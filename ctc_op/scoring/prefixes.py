"""Prefix scores, for a search by labels. native/cpu/prefix/scorer.h has the method."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ctc_op._core.arrays import Array, as_array
from ctc_op._core.call import Call, Resources, check
from ctc_op._core.hypotheses import batch_of_sequences, check_one_utterance
from ctc_op._core.inputs import Batch, Names, as_scores, unlabelled_batch
from ctc_op._core.library import ffi, lib
from ctc_op._core.options import make_options
from ctc_op._core.views import address_of, dtype_name, view_of
from ctc_op.scoring.totals import log_totals_of

Prefix = tuple[int, ...]

_PREFIX_NAMES = Names(labels="prefixes", batch_first=None, row="prefix")
_CANDIDATE_NAMES = _PREFIX_NAMES._replace(labels="candidates")
_ONE_THREAD = Resources(threads=1)
# States are kept for twice the most prefixes that a call has had, and for this many more. The spare
# ones serve a search that asks about one prefix at a time.
_SPARE_STATES = 32


class _State(NamedTuple):
    memory: Array
    address: int


class PrefixScorer:
    """Exact CTC prefix probabilities for one utterance, for joint decoding with another model.

    Prefixes may come in any order. The scorer keeps the states of those that it saw last, so a
    prefix that adds a label to one of them costs one pass over the frames, however long it is. See
    Watanabe, Hori, Kim, Hershey and Hayashi, "Hybrid CTC/attention architecture for end-to-end
    speech recognition", 2017.

    Args:
        logits: scores before softmax, [T, A]. They are copied.
        blank: the blank's class; -1 is the last.
        from_logits: if False, the scores are log-probabilities and are used as they stand.
        unnormalized: accept log-probabilities that do not sum to 1.
    """

    def __init__(
        self,
        logits: ArrayLike,
        *,
        blank: int = 0,
        from_logits: bool = True,
        unnormalized: bool = False,
    ) -> None:
        scores = as_scores(logits)
        check_one_utterance(dtype_name(scores.dtype), scores.shape, _PREFIX_NAMES)
        options = make_options(blank=blank, from_logits=from_logits, unnormalized=unnormalized)
        check(unlabelled_batch(view_of(scores), None, options))  # before copying
        self._batch = unlabelled_batch(view_of(scores.copy()), None, options)
        self._shape, self._blank = scores.shape, options.blank % scores.shape[1]
        self._log_totals = log_totals_of(self._batch)

        # The kernel normalises every frame. This offset undoes that for log-probabilities, and
        # makes every result NaN or -inf if the loss would be.
        total = float(self._log_totals.sum())
        self._offset = 0.0 if from_logits and np.isfinite(total) else total
        self._log_totals[~np.isfinite(self._log_totals)] = 0

        self._state_size = lib.ctc_op_prefix_state_size(len(scores))
        self._empty = self._new_state()
        self._run([(self._empty.address, 0, 1)], np.array([self._blank]), np.empty((1, 0), int))
        self._recent: dict[Prefix, _State] = {}  # the latest first
        self._capacity = 0

    def score(self, prefixes: Any, candidates: ArrayLike) -> Array:
        """ln P(the output starts with prefix + candidate), as [B, C] of float64.

        Args:
            prefixes: B label sequences of any lengths, without a start token.
            candidates: the next labels to try: [B, C], or [C] for the same after every prefix. The
                blank is not a label, and `complete` gives the score of an end token.
        """
        return self._step(prefixes, candidates)[0]

    def complete(self, prefixes: Any) -> Array:
        """ln P(the output is exactly the prefix), as [B] of float64."""
        return self._step(prefixes, ())[1]

    def _step(self, given: Any, candidates: ArrayLike) -> tuple[Array, Array]:
        # This also keeps the ancestors alive, should another thread replace the dictionary.
        recent = self._recent
        prefixes = _quickly_read(given)
        try:
            plan = None if prefixes is None else self._plan(prefixes, recent)
        except TypeError:  # Something in a prefix, such as an array, cannot be hashed.
            plan = None
        if plan is None:
            prefixes = [tuple(row) for row in self._checked(given, _PREFIX_NAMES)]
            plan = self._plan(prefixes, recent)
            assert plan is not None
        states, requests, new_labels = plan
        tried = self._read_candidates(candidates, len(requests))
        results = self._run(requests, np.array(new_labels, np.int64), tried)

        self._capacity = max(self._capacity, 2 * len(states) + _SPARE_STATES)
        latest_first = (states | recent).items()
        self._recent = dict(itertools.islice(latest_first, self._capacity))
        return results

    def _plan(
        self, prefixes: Iterable[Prefix], recent: Mapping[Prefix, _State]
    ) -> tuple[dict[Prefix, _State], list[tuple[int, int, int]], list[int]] | None:
        """The prefixes' states, the ctc_op_prefix that fills each, and all the labels to add.

        None if any of those labels needs a closer look. The others were checked by earlier calls.
        """
        states: dict[Prefix, _State] = {}
        requests, new_labels = [], []
        for prefix in prefixes:
            if state := states.get(prefix) or (recent.get(prefix) if prefix else self._empty):
                requests.append((state.address, 0, 0))
            else:
                known, ancestor = self._nearest_ancestor(prefix, recent)
                state = self._new_state()
                requests.append((state.address, ancestor.address, len(prefix) - known))
                new_labels += prefix[known:]
            states[prefix] = state
        return (states, requests, new_labels) if all(map(self._is_label, new_labels)) else None

    def _nearest_ancestor(
        self, prefix: Prefix, recent: Mapping[Prefix, _State]
    ) -> tuple[int, _State]:
        """The length and the state of the longest part of `prefix` that has a state."""
        if parent := recent.get(prefix[:-1]):
            return len(prefix) - 1, parent
        for length in sorted({len(other) for other in recent}, reverse=True):
            if length < len(prefix) and (ancestor := recent.get(prefix[:length])):
                return length, ancestor
        return 0, self._empty

    def _new_state(self) -> _State:
        memory = np.empty(self._state_size)
        return _State(memory, address_of(memory))

    def _is_label(self, value: Any) -> bool:
        is_integer = type(value) is int or isinstance(value, np.integer)
        return bool(is_integer and 0 <= value < self._shape[1] and value != self._blank)

    def _read_candidates(self, given: ArrayLike, count: int) -> Array:
        """[B, C] of int64."""
        candidates = as_array(given, "candidates")
        if candidates.ndim == 1:
            candidates = candidates[None].repeat(count, axis=0)
        if candidates.ndim != 2 or len(candidates) != count:
            raise ValueError(
                f"candidates must be [C], or [{count}, C] with a row for each prefix, but its "
                f"shape is {candidates.shape}"
            )
        if candidates.size and not (
            candidates.dtype.kind == "i"
            and candidates.min() >= 0
            and candidates.max() < self._shape[1]
            and self._blank not in candidates
        ):
            candidates = np.array(self._checked(candidates, _CANDIDATE_NAMES))
        return np.ascontiguousarray(candidates, np.int64)

    def _checked(self, sequences: Any, names: Names) -> list[list[int]]:
        """Label sequences in any form that the loss takes, or the error that it would raise."""
        batch = batch_of_sequences(self._shape, sequences, None, self._batch.options, names)
        check(batch)
        converted: Batch = replace(batch, given_labels=None)
        return [converted.labels_of(n).tolist() for n in range(batch.scores.shape[1])]

    def _run(
        self, requests: list[tuple[int, int, int]], new_labels: Array, candidates: Array
    ) -> tuple[Array, Array]:
        scores, complete = np.empty(candidates.shape), np.empty(len(candidates))
        prefixes = ffi.new("ctc_op_prefix[]", requests)
        arrays = map(address_of, (new_labels, candidates, scores, complete))
        fields = address_of(self._log_totals), *candidates.shape, prefixes, *arrays
        step = ffi.new("ctc_op_prefix_step*", fields)
        Call(self._batch, _ONE_THREAD).run(lib.ctc_op_score_prefixes, step)
        if self._offset:
            return scores + self._offset, complete + self._offset
        return scores, complete


def _quickly_read(prefixes: Any) -> list[Prefix] | None:
    """Lists, tuples and arrays of labels as tuples, unchecked. None for any other form."""
    rows = prefixes.tolist() if hasattr(prefixes, "tolist") else prefixes
    if not isinstance(rows, (list, tuple)):
        return None
    rows = [row.tolist() if hasattr(row, "tolist") else row for row in rows]
    if not all(isinstance(row, (list, tuple)) for row in rows):
        return None
    return [tuple(row) for row in rows]
