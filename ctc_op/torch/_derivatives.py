"""The operators' derivatives, in reverse and forward mode, up to the second.

Outside the compiler and `torch.jit.trace`, calls come through these functions, because an operator
alone fails under `torch.func` and silently drops a forward-mode tangent.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator
from typing import Any, NoReturn

import torch
from torch import Tensor
from torch.autograd import forward_ad

from ctc_op.torch import _operators
from ctc_op.torch._operands import Operands, unpacked
from ctc_op.torch._tensors import new_loss, scaled

_NOT_FOR_THE_REST = (None,) * 5  # labels, lengths, options and caller have no derivative


def _save(ctx: Any, *inputs: Any) -> None:
    *tensors, ctx.floats, ctx.caller = inputs
    ctx.set_materialize_grads(False)
    ctx.save_for_backward(*tensors)
    ctx.save_for_forward(*tensors)


@contextlib.contextmanager
def _saved_for_jvp(ctx: Any) -> Iterator[tuple[Any, ...]]:
    """What was saved, less the tangents that the `jvp` method is itself pushing forward.

    PyTorch turns forward mode off in that method, so `jvp` of `jvp` would silently give 0. Leaving
    inference mode is the public way to turn it on.
    """
    is_grad_enabled = torch.is_grad_enabled()
    with torch.inference_mode(False), torch.set_grad_enabled(is_grad_enabled):
        primals = [x if x is None else forward_ad.unpack_dual(x).primal for x in ctx.saved_tensors]
        yield unpacked(*primals, ctx.floats, ctx.caller)


def derivative(
    direction: Tensor | None, weights: Tensor, operands: Operands, known: Tensor | None = None
) -> Tensor:
    """The gradient of `costs @ weights`, or if there is a `direction`, its derivative along that.

    `known` is the result's value, if only its history is wanted.
    """
    scores, *others = operands.packed()
    if direction is not None:
        refusal = "ctc-op's CTC loss has no third derivative"
        scores = without_derivative(refusal, lambda x: x.view_as(x), scores)
    result: Tensor = _apply_derivative(known, direction, weights, scores, *others)
    return result


def _dot(direction: Tensor | None, operands: Operands, other: Tensor) -> Tensor:
    """Each utterance's dot product of its unweighted `derivative` with `other`."""
    ones = new_loss(operands.scores, operands.options).fill_(1)
    found = derivative(direction, ones, operands._replace(scores=operands.scores.to(ones.dtype)))
    # Where the derivative is 0, as in padding, the other may hold NaN.
    products = found * other.where((found != 0) | other.isfinite(), 0)
    if products.ndim == 2:
        return products.sum()
    return products.sum((1, 2) if operands.options.batch_first else (0, 2))


class _Loss(torch.autograd.Function):
    # A generated rule would run `jvp` on batched tensors, whose tangents cannot be unpacked.
    vmap = staticmethod(_operators.vmap_rule(lambda *inputs: loss(*inputs)))

    @staticmethod
    def forward(*inputs: Any) -> Any:
        return _operators.loss(*inputs)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
        (ctx.is_kept, *operands), (_, kept) = inputs, output
        ctx.mark_non_differentiable(kept)
        _save(ctx, kept, *operands)

    @staticmethod
    def backward(ctx: Any, weights: Tensor | None, _: None) -> tuple[Tensor | None, ...]:
        (kept, operands), result = unpacked(*ctx.saved_tensors, ctx.floats, ctx.caller), None
        if weights is not None and ctx.is_kept and not torch.is_grad_enabled():
            result = scaled(kept, weights, operands.options.batch_first)
        elif weights is not None:
            result = derivative(None, weights, operands)
        return None, result, *_NOT_FOR_THE_REST

    @staticmethod
    def jvp(ctx: Any, _: None, of_scores: Tensor, *others: None) -> tuple[Tensor, None]:
        with _saved_for_jvp(ctx) as (_, operands):
            return _dot(None, operands, of_scores), None


class _Derivative(torch.autograd.Function):
    """The first derivative varies with the scores as the second does with its direction.

    Both are linear in the weights.
    """

    vmap = staticmethod(_operators.vmap_rule(lambda *inputs: _apply_derivative(*inputs)))

    @staticmethod
    def forward(*inputs: Any) -> Any:
        known, direction, *others = inputs
        if direction is not None:
            return _operators.curvature(direction, *others)
        return _operators.gradient(*others) if known is None else known.detach()

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        _known, *others = inputs
        _save(ctx, *others)

    @staticmethod
    def backward(ctx: Any, adjoint: Tensor | None) -> tuple[Tensor | None, ...]:
        direction, weights, operands = unpacked(*ctx.saved_tensors, ctx.floats, ctx.caller)
        _, for_direction, for_weights, for_scores, *_ = ctx.needs_input_grad
        by_direction = by_weights = by_scores = None
        if adjoint is not None and for_direction:
            by_direction = derivative(adjoint, weights, operands)
        if adjoint is not None and for_weights:
            by_weights = _dot(direction, operands, adjoint)
        if adjoint is not None and for_scores and direction is None:
            by_scores = derivative(adjoint, weights, operands)
        return None, by_direction, by_weights, by_scores, *_NOT_FOR_THE_REST

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> Tensor | None:
        _, of_direction, of_weights, of_scores, *_ = tangents
        with _saved_for_jvp(ctx) as (direction, weights, operands):
            along = of_scores if direction is None else of_direction
            terms = [] if along is None else [derivative(along, weights, operands)]
            terms += [] if of_weights is None else [derivative(direction, of_weights, operands)]
            return functools.reduce(torch.add, terms) if terms else None


class _NoDerivative(torch.autograd.Function):
    """`function(*arguments)`, whose derivative is refused rather than silently taken for 0."""

    generate_vmap_rule = True

    @staticmethod
    def forward(*inputs: Any) -> Any:
        _, function, *arguments = inputs
        return function(*arguments)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        ctx.refusal, *_ = inputs

    @staticmethod
    def backward(ctx: Any, *adjoints: Any) -> NoReturn:
        raise NotImplementedError(ctx.refusal)

    jvp = backward


def claim_kept_gradient(ctx: Any) -> bool:
    """True for just one backward pass, which may then scale what the forward pass kept in place.

    Threads may run backward over one retained graph at once, so this is one atomic step.
    """
    return bool(vars(ctx).pop("has_kept_gradient", False))


loss: Any = _Loss.apply
without_derivative: Any = _NoDerivative.apply  # (refusal, function, *arguments)
_apply_derivative: Any = _Derivative.apply
for _operator in _operators.LOSSES:
    _operator.register_autograd(_Loss.backward, setup_context=_Loss.setup_context)
