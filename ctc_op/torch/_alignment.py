"""The drop-in for torchaudio's forced alignment."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ctc_op._core import paths
from ctc_op._core.inputs import Batch, check_scores, make_batch
from ctc_op._core.library import lib
from ctc_op._core.options import Options, make_options
from ctc_op._core.views import shape_only
from ctc_op.torch import _offload, _threads
from ctc_op.torch._batching import vmap_rule
from ctc_op.torch._errors import NAMES, as_runtime_error
from ctc_op.torch._internals import is_traced
from ctc_op.torch._operators import UNCAPTURABLE
from ctc_op.torch._tensors import INTEGERS, dtype_name, on_cpu
from ctc_op.torch._traced import as_tensors

_CALLER = "torchaudio"


def forced_align(
    log_probs: Tensor,
    targets: Any,
    input_lengths: Any = None,
    target_lengths: Any = None,
    blank: int = 0,
) -> tuple[Tensor, Tensor]:
    """Each utterance's likeliest path, called as `torchaudio.functional.forced_align` is.

    Args:
        log_probs: [N, T, C], batch first, or [T, C] for one utterance.
        targets: padded [N, S], concatenated, or a list of N sequences.
        input_lengths: each utterance's frames. None is all of them.
        target_lengths: each utterance's labels, likewise.
        blank: the blank's class; -1 is the last.

    Returns:
        The path's class at each frame, int32 for int32 targets and otherwise int64; and that
        class's entry of `log_probs`. Both are [N, T], on the device of `log_probs`. Past an
        utterance's length they are the blank and 0.

    Raises:
        ValueError: a label, length or shape is wrong, or an utterance has no valid path.
        TypeError: an argument has the wrong type. Both are RuntimeErrors too.
    """
    try:
        if not isinstance(log_probs, Tensor):
            raise TypeError(f"log_probs must be a tensor, not {type(log_probs).__name__}")
        options = make_options(blank=blank, from_logits=False, batch_first=True)
        names = NAMES[_CALLER]
        check_scores(dtype_name(log_probs), log_probs.shape, names)
        transcripts = targets, input_lengths, target_lengths
        if is_traced(log_probs):
            tensors = as_tensors(log_probs, *transcripts, options, names)
            path, is_live = _operator(log_probs.detach(), *tensors, options.as_floats(), _CALLER)
        else:
            path, is_live = _align(log_probs, *transcripts, options, _CALLER)
    except (ValueError, TypeError) as refusal:
        raise as_runtime_error(refusal) from None
    scores = log_probs.gather(-1, path[..., None])[..., 0].where(is_live, 0)
    is_typed = isinstance(targets, Tensor) and targets.dtype in INTEGERS
    return path.to(targets.dtype) if is_typed else path, scores


def _align(
    scores: Tensor, labels: Any, frame_counts: Any, label_counts: Any, options: Options, caller: str
) -> tuple[Tensor, Tensor]:
    """The paths as int64, and which frames are live. The search is always on the CPU."""
    view = shape_only(scores.shape, dtype_name(scores))
    transcripts = on_cpu(labels), on_cpu(frame_counts), on_cpu(label_counts)
    batch = make_batch(view, *transcripts, options, NAMES[caller])
    compact = None
    if not scores.is_cpu and _offload.is_compacted(scores):
        compact = _offload.Compact(scores, batch)
    searched = compact.batch if compact else _offload.copied(scores, batch)[1]
    found, _, outcomes = paths.align(searched, _threads.resources())
    if len(failed := np.flatnonzero(outcomes)):
        raise ValueError(_why_no_path(batch, failed[0], outcomes[failed[0]]))

    frames, _, classes = batch.scores.shape
    is_live = torch.from_numpy(np.arange(frames) < batch.all_frame_counts()[:, None])
    path = torch.from_numpy(found).long().masked_fill_(~is_live, 0)
    path = compact.columns.classes_of(path) if compact else path
    path.masked_fill_(~is_live, options.blank % classes)
    shape = scores.shape[:-1]
    return path.reshape(shape).to(scores.device), is_live.reshape(shape).to(scores.device)


def _why_no_path(batch: Batch, n: int, outcome: int) -> str:
    if outcome == lib.CTC_OP_NOT_A_NUMBER:
        return f"log_probs: utterance {n} has NaN or +inf in a live frame"
    if outcome == lib.CTC_OP_MASKED:
        return f"log_probs: every path of utterance {n} crosses a score of -inf"
    labels = batch.labels_of(n)
    # It begins as torchaudio's message does, since programs tell this error by its words.
    return (
        f"targets length is too long for CTC: utterance {n} has {batch.all_frame_counts()[n]} "
        f"frames and needs {len(labels) + np.count_nonzero(labels[1:] == labels[:-1])}"
    )


@torch.library.custom_op("ctc_op::align", mutates_args=(), **UNCAPTURABLE)
def _operator(
    scores: Tensor,
    labels: Tensor,
    frame_counts: Tensor | None,
    label_counts: Tensor | None,
    options: Sequence[float],
    caller: str,
) -> tuple[Tensor, Tensor]:
    try:
        return _align(
            scores, labels, frame_counts, label_counts, Options.from_floats(options), caller
        )
    except (ValueError, TypeError) as refusal:
        raise as_runtime_error(refusal) from None


@_operator.register_fake
def _(scores: Tensor, *others: Any) -> tuple[Tensor, Tensor]:
    shape = scores.shape[:-1]
    return scores.new_empty(shape, dtype=torch.int64), scores.new_empty(shape, dtype=torch.bool)


_operator.register_vmap(vmap_rule(_operator, takes="", gives="ss"))
