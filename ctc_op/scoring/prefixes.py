"""Prefix scores, for a search by labels. native/cpu/prefix/scorer.h has the method."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ctc_op._core.arrays import Array, as_array
from ctc_op._core.call import Call, Resources, check
from ctc_op._core.hypotheses import batch_of_sequences
from ctc_op._core.inputs import Names, one_utterance, unlabelled_batch
from ctc_op._core.library import ffi, lib
from ctc_op._core.options import make_options
from ctc_op._core.views import view_of
from ctc_op.scoring.prefix_states import Plan, Prefix, PrefixStates
from ctc_op.scoring.totals import log_totals_of

_PREFIX_NAMES = Names(labels="prefixes", batch_first=None, row="prefix")
_CANDIDATE_NAMES = _PREFIX_NAMES._replace(labels="candidates")
_ONE_THREAD = Resources(threads=1)
_DOUBLES, _INTEGERS = ffi.typeof("double[]"), ffi.typeof("int64_t[]")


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
        scores = one_utterance(logits)
        options = make_options(blank=blank, from_logits=from_logits, unnormalized=unnormalized)
        check(unlabelled_batch(view_of(scores), None, options))  # before copying
        self._batch = unlabelled_batch(view_of(scores.copy()), None, options)
        self._shape = scores.shape
        log_totals = log_totals_of(self._batch)

        # The kernel normalises every frame. This offset undoes that for log-probabilities, and
        # makes every result NaN or -inf if the loss would be.
        total = float(log_totals.sum())
        self._offset = 0.0 if from_logits and np.isfinite(total) else total
        self._log_totals = ffi.from_buffer(_DOUBLES, np.nan_to_num(log_totals, nan=0, neginf=0))

        self._described = Call(self._batch).described
        self._states = PrefixStates(len(scores))
        empty = Plan([self._states.empty], [ffi.NULL], [1], [options.blank % scores.shape[1]])
        self._run(empty, np.empty((1, 0), np.int64))

    def score(self, prefixes: Any, candidates: ArrayLike) -> Array:
        """ln P(the output starts with prefix + candidate), as [B, C] of float64.

        Args:
            prefixes: B label sequences of any lengths, without a start token.
            candidates: the next labels to try: [B, C], or [C] for the same after every prefix. The
                blank is not a label, and `complete` gives the score of an end token.
        """
        read, plan = self._plan(prefixes)
        scores = self._run(plan, self._read_candidates(candidates, len(read)))
        self._states.keep(read, plan)
        return scores + self._offset if self._offset else scores

    def complete(self, prefixes: Any) -> Array:
        """ln P(the output is exactly the prefix), as [B] of float64."""
        read, plan = self._plan(prefixes)
        if plan.new_labels:
            self._run(plan, np.empty((len(read), 0), np.int64))
        self._states.keep(read, plan)
        return np.array([state[0] + self._offset for state in plan.states])

    def _plan(self, given: Any) -> tuple[list[Prefix], Plan]:
        """Only the labels that are new need checking, as earlier calls have checked the others."""
        try:
            prefixes = _as_tuples(given)
            plan = self._states.plan(prefixes)
            labels = plan.new_labels
            if not labels or (
                all(issubclass(kind, (int, np.integer)) for kind in set(map(type, labels)))
                and lib.ctc_op_are_labels(self._described, labels, len(labels))
            ):
                return prefixes, plan
        except (TypeError, OverflowError):
            pass  # The loss's own rules, below, either read such labels or say what is wrong.
        prefixes = _as_tuples(self._checked(given, _PREFIX_NAMES))
        return prefixes, self._states.plan(prefixes)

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
        if candidates.dtype.kind == "i":
            labels = np.ascontiguousarray(candidates, np.int64)
            if lib.ctc_op_are_labels(
                self._described, ffi.from_buffer(_INTEGERS, labels), labels.size
            ):
                return labels
        checked = self._checked(candidates, _CANDIDATE_NAMES)
        return np.array(checked, np.int64).reshape(candidates.shape)

    def _checked(self, sequences: Any, names: Names) -> list[list[int]]:
        """Label sequences in any form that the loss takes, or the error that it would raise."""
        batch = batch_of_sequences(self._shape, sequences, None, self._batch.options, names)
        check(batch)
        converted = replace(batch, given_labels=None)
        return [converted.labels_of(n).tolist() for n in range(batch.scores.shape[1])]

    def _run(self, plan: Plan, candidates: Array) -> Array:
        scores, (prefix_count, candidate_count) = np.empty(candidates.shape), candidates.shape
        Call(self._batch, _ONE_THREAD).run(
            lib.ctc_op_score_prefixes,
            self._log_totals,
            prefix_count,
            *plan,
            candidate_count,
            ffi.from_buffer(_INTEGERS, candidates),
            ffi.from_buffer(_DOUBLES, scores),
        )
        return scores


def _as_tuples(prefixes: Any) -> list[Prefix]:
    """Lists, tuples and arrays of labels, unchecked. Any other form is a TypeError."""
    rows = prefixes.tolist() if hasattr(prefixes, "tolist") else prefixes
    if not isinstance(rows, (list, tuple)):
        raise TypeError
    return [tuple(row if isinstance(row, (list, tuple)) else _as_list(row)) for row in rows]


def _as_list(row: Any) -> Any:
    if not hasattr(row, "tolist"):
        raise TypeError
    return row.tolist()
