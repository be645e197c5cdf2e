"""What the native library found wrong with a batch, in words."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from ctc_op._core.arrays import Array
from ctc_op._core.inputs import PAST_THE_END, Batch, bad_length
from ctc_op._core.library import ffi, lib, text_of
from ctc_op._core.views import CPU
from ctc_op._warnings import warn

_NAMED_AT_MOST = 5

NORMALISATION_ADVICE = (
    "If the scores are logits, pass from_logits=True. If they are probabilities, take their "
    "logarithm. If they are not meant to be normalised, as with label priors, pass "
    "unnormalized=True."
)


class InfeasibleWarning(RuntimeWarning):
    """An utterance has no valid path: it is too short for its labels, or every path is masked."""


def failure_of(context: Any) -> RuntimeError:
    """The exception for a call that failed through no fault of its input."""
    kind = ffi.cast("enum ctc_op_fault_kind", context.fault.kind)
    reason = text_of(context.failure) if context.failure else ffi.string(kind)
    return RuntimeError(f"the native library failed: {reason}")


def error_of(batch: Batch, context: Any) -> Exception:
    """The exception for a call that failed, from its `ctc_op_context`."""
    names, fault = batch.names, context.fault
    n, position, value, limit = fault.utterance, fault.position, fault.value, fault.limit
    match fault.kind:
        case lib.CTC_OP_BAD_BLANK:
            text = f"blank is {value}, but {names.scores} has {limit} classes"
        case lib.CTC_OP_BAD_FRAME_COUNT:
            text = bad_length(names.frame_counts, n, value, limit, names.scores)
        case lib.CTC_OP_BAD_LABEL_COUNT:
            if len(batch.labels.shape) == 2 and batch.labels.device == CPU:
                limit = np.count_nonzero(batch.labels.array()[n] != np.int64(PAST_THE_END))
            text = bad_length(names.label_counts, n, value, limit, names.labels)
        case lib.CTC_OP_BAD_LABEL:
            text = _bad_label(batch, n, position, limit)
        case lib.CTC_OP_BAD_FRAME:
            found = "NaN" if value else "+inf, or nothing but -inf,"
            text = f"{names.scores}: utterance {n} has {found} in frame {position}"
        case lib.CTC_OP_UNNORMALIZED:
            text = (
                f"{names.scores} was given as log-probabilities, but a frame's probabilities sum "
                f"to exp({context.unnormalized:.3g}) instead of 1. {NORMALISATION_ADVICE}"
            )
        case lib.CTC_OP_TOO_MANY_FRAMES:
            text = f"{names.scores}: utterance {n} has {value} frames; {_the_limit(limit)}"
        case lib.CTC_OP_TOO_MANY_LABELS:
            text = f"{names.labels}: utterance {n} has {value} labels; {_the_limit(limit)}"
        case lib.CTC_OP_TOO_MANY_CLASSES:
            text = f"{names.scores} has {value} classes; {_the_limit(limit)}"
        case lib.CTC_OP_BAD_WORKSPACE:
            text = f"the workspace has {value} bytes, but needs {limit}"
        case lib.CTC_OP_MISALIGNED:
            text = "on the GPU, addresses and strides must be whole elements"
        case _:
            return failure_of(context)
    return ValueError(text)


def _the_limit(limit: int) -> str:
    return f"the limit is 2^{limit.bit_length() - 1} = {limit}"


def _bad_label(batch: Batch, n: int, position: int, classes: int) -> str:
    names, labels = batch.names, batch.labels_of(n)
    if (label := labels[position]) == np.int64(PAST_THE_END):
        return bad_length(names.label_counts, n, len(labels), position, names.labels)
    if not isinstance(label, int) and not float(label).is_integer():
        reason = "is not a whole number"
    elif label < 0:
        reason = "is negative"
    elif label >= classes:
        reason = f"is outside the {classes} classes of {names.scores}"
    else:
        reason = "is the blank"
    if label in (-1, -100):
        reason += f"; if it is padding, {names.label_counts} must leave it out"
    place = f"in {batch.graphs[n].places[label]}" if batch.graphs else f"at position {position}"
    return f"{names.labels}: {names.row} {n} has {label} {place}, which {reason}"


@functools.cache
def warn_unusable(device: str, reason: str) -> None:
    """Say once why a GPU's loss goes through the CPU."""
    warn(f"ctc-op computes the loss for {device} on the CPU: {reason}")


def warn_infeasible(batch: Batch, utterances: Sequence[int], advice: str) -> None:
    """Issue one InfeasibleWarning."""
    lines, frame_counts, needed = [], batch.all_frame_counts(), batch.frames_needed()
    for n in utterances[:_NAMED_AT_MOST]:
        masked = ", but every path crosses a score of -inf" if frame_counts[n] >= needed[n] else ""
        lines.append(f"utterance {n} has {frame_counts[n]} frames and needs {needed[n]}{masked}")
    if len(utterances) > _NAMED_AT_MOST:
        lines.append(f"{len(utterances) - _NAMED_AT_MOST} more have no path either")
    warn(f"no valid path: {'; '.join(lines)}. {advice}", InfeasibleWarning)


def warn_infinite_losses(batch: Batch, costs: Array) -> None:
    """Issue an InfeasibleWarning about the utterances whose cost is +inf."""
    advice = "Such a loss is inf and its gradient 0; zero_infinity=True makes the loss 0."
    warn_infeasible(batch, np.flatnonzero(np.isposinf(costs)).tolist(), advice)
