"""The softmax denominators of an utterance, which all of its hypotheses share."""

from __future__ import annotations

import numpy as np

from ctc_op._core.arrays import Array
from ctc_op._core.call import Call
from ctc_op._core.inputs import Batch
from ctc_op._core.library import ffi, lib


def log_totals_of(batch: Batch) -> Array:
    """[T, 2]: the log of each frame's sum of exp(score), as its largest score and the rest.

    The batch has one utterance. The sum of the result is NaN if any score is NaN or +inf, and
    otherwise -inf if some frame is wholly masked. Every label sequence then has that same
    log-probability.
    """
    log_totals = np.empty((batch.scores.shape[0], 2))
    call = Call(batch)
    call.context.requires_normalized = batch.options.requires_normalized
    call.run(lib.ctc_op_log_totals, ffi.from_buffer("double[]", log_totals))
    return log_totals
