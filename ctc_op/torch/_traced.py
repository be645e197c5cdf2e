"""The loss where PyTorch must see each step: under the compiler, `torch.func` and the tracers."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from torch import Tensor

from ctc_op._core.call import check
from ctc_op._core.inputs import Names, as_counts, check_scores, make_batch
from ctc_op._core.options import MEAN, NONE, Options
from ctc_op._core.views import shape_only
from ctc_op.torch import _derivatives, _operators
from ctc_op.torch._errors import NAMES
from ctc_op.torch._internals import is_forward_mode_on
from ctc_op.torch._tensors import copy_of, costs_shape, dtype_name, holds_tensors

# Beyond this many classes, weighting a kept gradient into a new one costs more than a forward pass.
_KEPT_CLASSES = 256
_REDUCTION = Options._fields.index("reduction")


def loss(
    scores: Tensor, labels: Any, frame_counts: Any, label_counts: Any, options: Options, caller: str
) -> Tensor:
    is_compiling = torch.compiler.is_compiling()
    if is_compiling and is_forward_mode_on():  # the operator alone would drop the tangent
        raise NotImplementedError("ctc-op's CTC loss has no forward-mode derivative when compiled")
    check_scores(dtype_name(scores), scores.shape, NAMES[caller])
    transcripts = as_tensors(scores, labels, frame_counts, label_counts, options, NAMES[caller])
    if is_compiling and scores.is_cuda:  # a CUDA graph would freeze what the operator copied itself
        transcripts = [
            x if x is None else x.to(scores.device, non_blocking=True) for x in transcripts
        ]

    wants_gradient = torch.is_grad_enabled() and scores.requires_grad
    if wants_gradient:  # PyTorch lets callers reuse their lengths before the backward pass
        transcripts[1:] = [x if x is None else x.clone() for x in transcripts[1:]]
    call = scores, *transcripts, _unreduced(options), caller
    costs: Tensor
    if is_compiling:
        is_small = scores.element_size() >= 4 and scores.shape[-1] <= _KEPT_CLASSES
        costs, _ = _operators.loss(wants_gradient and is_small, *call)
    else:
        costs, _ = _derivatives.loss(False, *call)
    if options.reduction == NONE:
        return costs
    if options.reduction == MEAN and not costs.numel():
        return costs.mean()
    return shares_of(costs, scores, transcripts[0], transcripts[2], options).sum().to(costs.dtype)


def gradient(
    known: Tensor | None,
    adjoint: Tensor,
    scores: Tensor,
    labels: Tensor,
    frame_counts: Tensor | None,
    label_counts: Tensor | None,
    options: Options,
    caller: str,
) -> Tensor:
    """The gradient under the adjoint of the reduced loss, with a history for autograd.

    `known` is its value, if that need not be computed.
    """
    spread = adjoint.expand(costs_shape(scores, options.batch_first))
    weights = shares_of(spread, scores, labels, label_counts, options).to(adjoint.dtype)
    result: Tensor = _derivatives.gradient(
        known, weights, scores, labels, frame_counts, label_counts, _unreduced(options), caller
    )
    return result


def _unreduced(options: Options) -> list[float]:
    """The options for an operator. PyTorch 2.5's compiler cannot follow `_replace`."""
    floats = options.as_floats()
    floats[_REDUCTION] = float(NONE)
    return floats


def shares_of(
    values: Tensor, scores: Tensor, labels: Tensor, label_counts: Tensor | None, options: Options
) -> Tensor:
    """A value for each utterance, divided as the reduction divides its cost.

    This is native/common/reduction.h in PyTorch's ops. Doubles make the two round alike.
    """
    values = values if scores.is_mps else values.double()
    if options.reduction != MEAN:
        return values
    if label_counts is None:
        return values / (values.numel() * max(labels.shape[-1], 1))
    counts = label_counts.detach().reshape(values.shape)
    return values / (values.numel() * counts.to(values, non_blocking=values.is_cuda).clamp(min=1))


def as_tensors(
    scores: Tensor,
    labels: Any,
    frame_counts: Any,
    label_counts: Any,
    options: Options,
    names: Names,
) -> list[Any]:
    """Labels and lengths in any form, as tensors or None."""
    if not torch.compiler.is_compiling():  # the input rules can read all that holds no tensor
        view = shape_only(scores.shape, dtype_name(scores))
        shape = view.time_major(options.batch_first).shape
        if _is_plain_data(labels) and (label_counts is None or _is_plain_data(label_counts)):
            batch = make_batch(view, labels, None, label_counts, options, names)
            check(batch)  # while the labels can still be quoted as they were given
            labels, label_counts = copy_of(batch.labels), copy_of(batch.label_counts)
        if _is_plain_data(label_counts):
            label_counts = copy_of(as_counts(label_counts, names.label_counts, shape, names))
        if _is_plain_data(frame_counts):
            frame_counts = copy_of(as_counts(frame_counts, names.frame_counts, shape, names))
        if isinstance(labels, np.ndarray) and labels.dtype.kind == "O":  # its rows may be ragged
            labels = labels.tolist()
    if isinstance(labels, (list, tuple)) and labels and _is_sequence(labels[0]):
        label_counts = [len(row) for row in labels] if label_counts is None else label_counts
        labels = _padded([as_tensor(row) for row in labels])
    return [x if x is None else as_tensor(x) for x in (labels, frame_counts, label_counts)]


def _is_plain_data(value: Any) -> bool:
    return value is not None and not isinstance(value, Tensor) and not holds_tensors(value)


def _is_sequence(value: Any) -> bool:
    return isinstance(value, (list, tuple, range)) or getattr(value, "ndim", 0) > 0


def as_tensor(value: Any) -> Tensor:
    """Numbers in any form, in a way that the compiler can follow."""
    if holds_tensors(value):
        return torch.stack([as_tensor(item) for item in value])
    if isinstance(value, Tensor):
        return value
    if not torch.compiler.is_compiling():  # NumPy reads more forms than PyTorch does
        array = np.asarray(value)
        array = np.array(array.tolist()) if array.dtype.kind == "O" else array
        return torch.from_numpy(array.astype(array.dtype.newbyteorder("=")))
    if isinstance(value, (list, tuple, range, int)):
        # The compiler keeps these numbers symbolic. Under as_tensor it would compile for each list.
        return torch.tensor(value)
    return torch.as_tensor(value.copy())


def _padded(rows: list[Tensor]) -> Tensor:
    """The padding is -1, which is refused if a length says that it is live."""
    dtype = torch.float64 if any(row.is_floating_point() for row in rows) else torch.int64
    room = max([len(row) for row in rows])
    pad = torch.nn.functional.pad
    return torch.stack([pad(row.to(dtype), (0, room - len(row)), value=-1) for row in rows])
