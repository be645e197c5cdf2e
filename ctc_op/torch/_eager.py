"""The loss in plain eager code, where nothing but autograd watches, so addresses can be passed.

The forward pass computes the gradient with the reduction folded in, and keeps it: that reads the
scores once and runs the lattice once, on either device. The backward pass has only to apply the
adjoint. Half precision waits for the adjoint instead, since its gradient may be rounded only once.
"""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from ctc_op._core.inputs import Batch
from ctc_op.torch._compute import batch_of, compute, rescaled
from ctc_op.torch._derivatives import claim_kept_gradient, derivative
from ctc_op.torch._internals import is_traced
from ctc_op.torch._operands import BadValueError, Operands
from ctc_op.torch._tensors import copy_of, costs_shape, new_loss
from ctc_op.torch._traced import shares_of


def loss(operands: Operands) -> Tensor:
    scores, labels, batch = operands.scores, operands.labels, batch_of(operands)
    if not (scores.requires_grad and torch.is_grad_enabled()):
        return compute(scores, batch, with_gradient=False)[0]
    labels = labels if isinstance(labels, Tensor) else copy_of(batch.labels)
    result: Tensor = _apply(scores, labels, batch, operands.caller)
    return result


class CTCLoss(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, scores: Tensor, labels: Tensor, batch: Batch, caller: str) -> Tensor:
        ctx.has_kept_gradient, ctx.place = scores.element_size() >= 4, batch.scores.device
        result, kept = compute(scores, batch, ctx.has_kept_gradient)
        ctx.save_for_backward(kept, scores, labels)
        ctx.graphs = batch.graphs
        # Copies, since PyTorch lets callers reuse their lengths before the backward pass.
        ctx.others = copy_of(batch.frame_counts), copy_of(batch.label_counts), batch.options, caller
        if not callable(ctx):  # `ctx` is `loss.grad_fn`, and PyTorch's own nodes can be called
            type(ctx).__call__ = _call_node
        return result

    @staticmethod
    def backward(ctx: Any, adjoint: Tensor) -> tuple[Tensor | None, None, None, None]:
        kept, scores, labels = ctx.saved_tensors
        operands = Operands(scores, labels, *ctx.others)
        is_watched = is_traced(adjoint, kept, scores, labels)  # hooks may have replaced those saved
        if ctx.graphs:
            if is_watched or torch.is_grad_enabled():
                raise BadValueError(
                    "the loss over a LabelGraph has only a plain first derivative: there is no "
                    "second derivative (create_graph=True), and its backward pass cannot be "
                    "traced or batched"
                )
            operands = operands._replace(labels=ctx.graphs, label_counts=None)
        if is_watched:
            gradient = None
        elif kept is None:
            _, gradient = compute(scores, batch_of(operands), True, adjoint)
        else:
            if not claim_kept_gradient(ctx):
                _, kept = compute(scores, batch_of(operands), True)
            gradient = rescaled(kept, adjoint, ctx.place, operands.options)
        if gradient is None or torch.is_grad_enabled():  # then PyTorch must see how it is made
            spread = adjoint.expand(costs_shape(scores, operands.options.batch_first))
            weights = shares_of(spread, operands).to(adjoint.dtype)
            gradient = derivative(None, weights, operands, known=gradient)
        return gradient, None, None, None


def _call_node(ctx: Any, adjoint: Tensor) -> Tensor | None:
    """`loss.grad_fn(adjoint)`, as ESPnet calls it, with an adjoint that autograd has not cast."""
    (_, scores, _), (_, _, options, _) = ctx.saved_tensors, ctx.others
    like = new_loss(scores, options)
    return CTCLoss.backward(ctx, adjoint.to(like).expand_as(like))[0]


_apply: Any = CTCLoss.apply
