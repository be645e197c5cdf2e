"""The drop-in for torchaudio's forced alignment."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from torch import Tensor

from ctc_op._core import paths
from ctc_op._core.arrays import Array
from ctc_op._core.inputs import Batch
from ctc_op._core.library import lib
from ctc_op._core.options import make_options
from ctc_op._core.probabilities import SAMPLED_FRAMES, starts_with_probabilities
from ctc_op._core.views import CPU, shape_only
from ctc_op.torch import _offload, _threads
from ctc_op.torch._compute import batch_on_cpu
from ctc_op.torch._internals import is_traced
from ctc_op.torch._operands import Operands, as_tensors, check_tensor, with_runtime_errors
from ctc_op.torch._operators import UNCAPTURABLE, define
from ctc_op.torch._tensors import INTEGERS, batch_major, dtype_name, view_of


@with_runtime_errors
def forced_align(
    log_probs: Tensor,
    targets: Any,
    input_lengths: Any = None,
    target_lengths: Any = None,
    blank: int = 0,
) -> tuple[Tensor, Tensor]:
    """Each utterance's likeliest path, called as `torchaudio.functional.forced_align` is.

    `log_probs` is [N, T, C], batch first, or [T, C] for one utterance. The other arguments and the
    errors are those of `ctc_loss`. An utterance with no valid path is a ValueError too.

    Returns:
        The path's class at each frame, int32 for int32 targets and otherwise int64; and that
        class's entry of `log_probs`. Both are [N, T], on the device of `log_probs`. Past an
        utterance's length they are the blank and 0.
    """
    check_tensor(log_probs, "log_probs")
    options = make_options(blank=blank, from_logits=False, batch_first=True)
    inputs = log_probs.detach(), targets, input_lengths, target_lengths
    operands = Operands(*inputs, options, "torchaudio")
    if is_traced(*inputs):
        path, is_live = _operator(*as_tensors(operands).packed())
    else:
        path, is_live = _align(operands)
    scores = log_probs.gather(-1, path[..., None])[..., 0].where(is_live, 0)
    is_typed = isinstance(targets, Tensor) and targets.dtype in INTEGERS
    return path.to(targets.dtype) if is_typed else path, scores


def _align(operands: Operands) -> tuple[Tensor, Tensor]:
    """The paths as int64, and which frames are live. The search is always on the CPU."""
    scores = operands.scores
    batch = batch_on_cpu(operands, shape_only(scores.shape, dtype_name(scores)))
    copy = (_offload.Whole if scores.is_cpu else _offload.copy_to_cpu)(scores, batch)
    _refuse_probabilities(scores, copy, batch.all_frame_counts())
    found, _, outcomes, _ = paths.align(copy.batch, _threads.resources())
    if len(failed := np.flatnonzero(outcomes)):
        raise ValueError(_why_no_path(batch, failed[0], outcomes[failed[0]]))

    frames, _, classes = batch.scores.shape
    is_live = torch.from_numpy(np.arange(frames) < batch.all_frame_counts()[:, None])
    path = torch.from_numpy(found).long().masked_fill_(~is_live, 0)
    path = copy.columns.classes_of(path) if isinstance(copy, _offload.Compact) else path
    path.masked_fill_(~is_live, batch.options.blank % classes)
    shape = scores.shape[:-1]
    return path.reshape(shape).to(scores.device), is_live.reshape(shape).to(scores.device)


def _refuse_probabilities(scores: Tensor, copy: Any, frame_counts: Array) -> None:
    """They cannot be read as elsewhere, since the result holds entries of `log_probs`."""
    if not len(with_frames := np.flatnonzero(frame_counts)):
        return
    n = with_frames[0]
    frames = min(frame_counts[n], SAMPLED_FRAMES)
    if not isinstance(copy, _offload.Compact):
        start = batch_major(copy.scores, batch_first=True)[n, :frames]
    elif 0 < copy.scores[n, 0, 0] <= 1:  # Its first column is the frame's largest score.
        start = batch_major(scores, batch_first=True)[n, :frames].cpu()
    else:
        return
    if starts_with_probabilities(view_of(start, CPU).array()):
        raise ValueError(
            "log_probs holds probabilities, since its frames sum to 1: pass their logarithm"
        )


def _why_no_path(batch: Batch, n: int, outcome: int) -> str:
    if outcome == lib.CTC_OP_NOT_A_NUMBER:
        return f"log_probs: utterance {n} has NaN or +inf in a live frame"
    if outcome == lib.CTC_OP_MASKED:
        return f"log_probs: every path of utterance {n} crosses a score of -inf"
    # It begins as torchaudio's message does, since programs tell this error by its words.
    return (
        f"targets length is too long for CTC: utterance {n} has {batch.all_frame_counts()[n]} "
        f"frames and needs {batch.frames_needed()[n]}"
    )


def _fake(operands: Operands) -> tuple[Tensor, Tensor]:
    scores, shape = operands.scores, operands.scores.shape[:-1]
    return scores.new_empty(shape, dtype=torch.int64), scores.new_empty(shape, dtype=torch.bool)


_operator = define("align", "({}) -> (Tensor, Tensor)", _align, _fake, **UNCAPTURABLE)
