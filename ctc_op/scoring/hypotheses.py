"""The log-probabilities of an N-best list."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ctc_op._core.arrays import Array, as_numbers
from ctc_op._core.call import Loss, with_threads
from ctc_op._core.columns import own_classes
from ctc_op._core.hypotheses import (
    COLUMN_OPTIONS,
    HYPOTHESIS_NAMES,
    batch_of_sequences,
    groups,
)
from ctc_op._core.inputs import MASK_LEVEL, make_batch, one_utterance, unlabelled_batch
from ctc_op._core.options import make_options
from ctc_op._core.views import address_of, view_of
from ctc_op.scoring.totals import log_totals_of


def score_hypotheses(
    logits: ArrayLike,
    hypotheses: Any,
    lengths: ArrayLike | None = None,
    *,
    blank: int = 0,
    from_logits: bool = True,
    unnormalized: bool = False,
    threads: int | None = None,
) -> Array:
    """The log-probability of each of many label sequences, for one utterance.

        scores[h] = -ctc_loss(logits, hypotheses[h])

    The softmax is taken once for all of them, and the scores are never repeated in memory.

    Args:
        logits: scores before softmax, [T, A].
        hypotheses: a list of H label sequences of any lengths, or padded [H, S].
        lengths: each hypothesis's labels, [H]. By default all of them.
        blank: the blank's class; -1 is the last.
        from_logits: if False, the scores are log-probabilities and are used as they stand.
        unnormalized: accept log-probabilities that do not sum to 1.
        threads: the most threads to use. The result does not depend on it.

    Returns:
        [H]: float64 for float64 scores, otherwise float32. An impossible hypothesis scores -inf.
    """
    scores = one_utterance(logits)
    options = make_options(blank=blank, from_logits=from_logits, unnormalized=unnormalized)
    resources = with_threads(threads)
    own = own_classes(
        batch_of_sequences(scores.shape, hypotheses, lengths, options, HYPOTHESIS_NAMES)
    )
    whole = unlabelled_batch(view_of(scores), None, options)
    log_totals = log_totals_of(whole)
    if not np.isfinite(log_totals.sum()):
        return np.full(len(own.classes), log_totals.sum(), whole.cost_dtype)

    peaks, log_sums = log_totals.T[..., None, None]
    costs = np.empty(len(own.classes), whole.cost_dtype)
    for group in groups(own, scores.shape):
        classes, labels, counts = own.of(group)
        columns = as_numbers(scores.take(classes, axis=1)).astype(costs.dtype, copy=False)
        np.copyto(columns, -np.inf, where=columns <= MASK_LEVEL)
        if from_logits:
            columns -= peaks.astype(costs.dtype)
            columns -= log_sums
        batch = make_batch(view_of(columns), labels, None, counts, COLUMN_OPTIONS)
        Loss(batch, resources, costs=address_of(costs[group])).compute()
    return 0 - costs
