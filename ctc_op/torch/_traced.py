"""The loss where PyTorch must see each step: under the compiler, `torch.func` and the tracers."""

from __future__ import annotations

import torch
from torch import Tensor

from ctc_op._core.options import MEAN, NONE
from ctc_op.torch import _derivatives, _operators
from ctc_op.torch._internals import is_recorded, may_have_tangents
from ctc_op.torch._operands import Operands, as_tensors
from ctc_op.torch._tensors import moved

# Beyond this many classes, weighting a kept gradient into a new one costs more than a forward pass.
_KEPT_CLASSES = 256


def loss(given: Operands) -> Tensor:
    scores, *transcripts, options, caller = as_tensors(given)
    is_compiling = torch.compiler.is_compiling()
    if is_compiling and may_have_tangents(scores):  # the operator alone would drop the tangent
        raise NotImplementedError("ctc-op's CTC loss has no forward-mode derivative when compiled")
    if is_compiling and scores.is_cuda:
        # A CUDA graph would freeze what the operator copied to the GPU itself. Without kernels the
        # operator waits for the device, and labels on the CPU keep it out of CUDA graphs.
        has_kernels = len(_operators.has_kernels(torch.empty(0, device=scores.device)))
        transcripts = [
            x if x is None else moved(x, scores) if has_kernels else x.cpu() for x in transcripts
        ]

    labels, frame_counts, label_counts = transcripts
    wants_gradient = torch.is_grad_enabled() and scores.requires_grad
    # PyTorch lets callers reuse their lengths before the backward pass. A trace must be the same
    # with and without gradients.
    if wants_gradient or is_recorded():
        frame_counts, label_counts = [x if x is None else x.clone() for x in transcripts[1:]]
    operands = Operands(scores, labels, frame_counts, label_counts, options, caller)
    if is_recorded():
        is_small = scores.element_size() >= 4 and scores.shape[-1] <= _KEPT_CLASSES
        costs, _ = _operators.loss(is_compiling and wants_gradient and is_small, *operands.packed())
    else:
        costs, _ = _derivatives.loss(False, *operands.packed())
    return reduced(costs, operands)


def reduced(costs: Tensor, operands: Operands) -> Tensor:
    """The loss that the options ask for, from each utterance's cost."""
    if operands.options.reduction == NONE:
        return costs
    if operands.options.reduction == MEAN and not costs.numel():
        return costs.mean()
    return shares_of(costs, operands).sum().to(costs.dtype)


def shares_of(values: Tensor, operands: Operands) -> Tensor:
    """A value for each utterance, divided as the reduction divides its cost.

    This is native/common/reduction.h in PyTorch's ops. Doubles make the two round alike, on the
    devices that are sure to have them.
    """
    values = values.double() if values.is_cpu or values.is_cuda else values
    if operands.options.reduction != MEAN:
        return values
    counts = operands.label_counts
    if counts is None or counts.numel() != values.numel():  # the operator refuses the latter
        return values / (values.numel() * max(operands.labels.shape[-1], 1))
    counts = moved(counts.detach().reshape(values.shape).to(values.dtype), values)
    return values / (values.numel() * counts.clamp(min=1))
