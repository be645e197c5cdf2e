"""The CTC loss with the output layer fused in: its arguments, its operator and its derivative.

With a reduction the adjoint is one number, so the forward pass computes the gradients and the
backward pass only scales them. Otherwise the backward pass projects the frames a second time.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any, NoReturn

import torch
from torch import Tensor

from ctc_op._core.call import check
from ctc_op._core.inputs import Batch, Names, check_scores, make_batch
from ctc_op._core.options import MEAN, NONE, Options, make_options
from ctc_op._core.views import shape_only
from ctc_op.torch import _projection
from ctc_op.torch._columns import columns_of, wide_dtype
from ctc_op.torch._errors import NAMES, as_runtime_error
from ctc_op.torch._internals import is_forward_mode_on, is_traced
from ctc_op.torch._operators import UNCAPTURABLE
from ctc_op.torch._projection import Layer
from ctc_op.torch._tensors import copy_of, costs_shape, dtype_name, on_cpu, scaled
from ctc_op.torch._traced import as_tensors, shares_of

_NAMES = NAMES["torch"]._replace(scores="linear(hidden, weight)")
_UNFUSED = "ctc_loss(linear(hidden, weight, bias), ..., from_logits=True)"
_NO_FORWARD_MODE = f"linear_ctc_loss has no forward-mode derivative; use {_UNFUSED}"


def linear_ctc_loss(
    hidden: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    targets: Any,
    input_lengths: Any,
    target_lengths: Any,
    blank: int = 0,
    reduction: str = "mean",
    zero_infinity: bool = False,
    *,
    batch_first: bool = False,
    delay_penalty: float = 0.0,
) -> Tensor:
    """The CTC loss of the logits `F.linear(hidden, weight, bias)`, which are never held whole.

    It equals `ctc_loss(F.linear(hidden, weight, bias), ..., from_logits=True)`, and the other
    arguments, the result and the errors are that function's. docs/pytorch-linear.md is the manual.

    Args:
        hidden: [T, N, D], [N, T, D] with `batch_first`, or [T, D] for one utterance.
        weight: [C, D], as `torch.nn.Linear` has it.
        bias: [C], or None.
    """
    try:
        options = make_options(
            blank=blank,
            reduction=reduction,
            zero_infinity=zero_infinity,
            batch_first=batch_first,
            delay_penalty=delay_penalty,
        )
        layer = hidden, weight, bias
        dtype = _check_layer(*layer)
        transcripts = _copies(hidden, weight, (targets, input_lengths, target_lengths), options)
    except (ValueError, TypeError) as refusal:
        raise as_runtime_error(refusal) from None

    call = *layer, *transcripts, options.as_floats(), dtype
    # float16 is too narrow for a gradient that has not yet met its loss scale.
    can_keep = torch.is_grad_enabled() and options.reduction != NONE and dtype != torch.float16
    kept = [can_keep and x is not None and x.requires_grad for x in layer]
    if not torch.compiler.is_compiling():  # torch.func's backward pass could not use what is kept
        results = _loss(None, [False] * 3 if _is_traced(call) else kept, *call)
    elif is_forward_mode_on():  # the operator alone would drop the tangent
        raise NotImplementedError(_NO_FORWARD_MODE)
    else:
        results = _operator(None, kept, *call)
    loss: Tensor = results[0]
    return loss


def _check_layer(hidden: Any, weight: Any, bias: Any) -> torch.dtype:
    """Refuse what `F.linear` would, and return the dtype that it would compute in."""
    given = [("hidden", hidden), ("weight", weight), ("bias", bias)]
    for name, x in given[:2] if bias is None else given:
        if not isinstance(x, Tensor):
            raise TypeError(f"{name} must be a tensor, not {type(x).__name__}")
        if x.device != hidden.device:
            raise ValueError(f"{name} is on {x.device}, but hidden is on {hidden.device}")
        if _cast_dtype(x) != _cast_dtype(hidden):
            raise TypeError(f"{name} is {dtype_name(x)}, but hidden is {dtype_name(hidden)}")
    check_scores(dtype_name(hidden), hidden.shape, Names("hidden"))
    if weight.ndim != 2 or weight.shape[1] != hidden.shape[-1]:
        raise ValueError(
            f"weight must be [classes, {hidden.shape[-1]}] for the features of hidden, "
            f"but its shape is {tuple(weight.shape)}"
        )
    if bias is not None and bias.shape != weight.shape[:1]:
        raise ValueError(
            f"bias must be [{weight.shape[0]}] for the classes of weight, "
            f"but its shape is {tuple(bias.shape)}"
        )
    return _cast_dtype(hidden)


def _batch_of(
    hidden: Tensor, weight: Tensor, transcripts: Sequence[Any], options: Options
) -> Batch:
    """The batch of the logits that the layer would give, with labels and lengths on the CPU."""
    logits = shape_only((*hidden.shape[:-1], len(weight)), dtype_name(hidden))
    labels, frame_counts, label_counts = map(on_cpu, transcripts)
    return make_batch(logits, labels, frame_counts, label_counts, options, _NAMES)


def _copies(
    hidden: Tensor, weight: Tensor, transcripts: tuple[Any, Any, Any], options: Options
) -> list[Tensor | None]:
    """Labels and lengths as tensors of our own, since callers may reuse theirs before backward."""
    if _is_traced([hidden, weight, *transcripts]):
        like_logits = hidden.new_empty(()).expand(*hidden.shape[:-1], weight.shape[0])
        tensors = as_tensors(like_logits, *transcripts, options, _NAMES)
        return [x if x is None else x.clone() for x in tensors]
    batch = _batch_of(hidden, weight, transcripts, options)
    check(batch)  # while the labels can still be quoted as they were given
    return [copy_of(x) for x in (batch.labels, batch.frame_counts, batch.label_counts)]


def _cast_dtype(tensor: Tensor) -> torch.dtype:
    """The tensor's dtype, after autocast if that is on."""
    if tensor.is_floating_point() and tensor.dtype != torch.float64 and _is_autocast_on(tensor):
        return torch.get_autocast_dtype(tensor.device.type)
    return tensor.dtype


def _is_autocast_on(tensor: Tensor) -> bool:
    device = tensor.device.type
    # The compiler cannot follow the second question, and its devices all have autocast.
    is_available = torch.compiler.is_compiling() or torch.amp.is_autocast_available(device)
    return is_available and torch.is_autocast_enabled(device)


def _is_traced(arguments: Sequence[Any]) -> bool:
    return any(is_traced(x) for x in arguments if isinstance(x, Tensor))


def _compute(
    adjoint: Tensor | None,
    wanted: Sequence[bool],
    hidden: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    labels: Tensor,
    frame_counts: Tensor | None,
    label_counts: Tensor | None,
    floats: Sequence[float],
    dtype: torch.dtype,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The loss, then the gradients of hidden, weight and bias; one that is not wanted is empty."""
    options = Options.from_floats(floats)
    try:
        batch = _batch_of(hidden, weight, (labels, frame_counts, label_counts), options)
        columns = columns_of(batch)
    except (ValueError, TypeError) as refusal:
        raise as_runtime_error(refusal) from None

    ones = columns.labels.new_ones(len(columns.labels))  # on the CPU, which has float64
    shares = shares_of(ones, ones, columns.labels, columns.label_counts, options)
    shares = shares.to(wide_dtype(dtype)).to(hidden.device, non_blocking=hidden.is_cuda)
    weights = shares if adjoint is None else shares * adjoint
    device = hidden.device.type
    with torch.autocast(device, enabled=False) if _is_autocast_on(hidden) else nullcontext():
        costs, gradients = _projection.costs_and_gradients(
            Layer(hidden, weight, bias), batch, columns, dtype, weights, wanted
        )
    if options.zero_infinity:
        costs.masked_fill_(costs.isinf(), 0)
    if options.reduction == NONE:
        loss = costs if hidden.ndim == 3 else costs.sum()
    elif options.reduction == MEAN and not len(costs):
        loss = costs.mean()
    else:
        loss = (shares * costs).sum()
    return _results(loss, gradients)


def _results(loss: Tensor, gradients: list[Tensor | None]) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    to_hidden, to_weight, to_bias = (loss.new_empty(0) if x is None else x for x in gradients)
    return loss, to_hidden, to_weight, to_bias


_operator: Any = torch.library.custom_op(
    "ctc_op::linear_loss", _compute, mutates_args=(), **UNCAPTURABLE
)


def _fake(adjoint: Tensor | None, wanted: Sequence[bool], *call: Any) -> tuple[Tensor, ...]:
    layer, options = Layer(*call[:3]), Options.from_floats(call[-2])
    shape = () if options.reduction else costs_shape(layer.hidden, options.batch_first)
    loss = layer.hidden.new_empty(shape, dtype=wide_dtype(call[-1]))
    return _results(loss, _projection.new_gradients(layer, wanted))


def _mapped(info: Any, in_dims: tuple[Any, ...], *inputs: Any) -> tuple[Any, Any]:
    """`vmap`, one member at a time, since each has gradients of its own."""

    def member(i: int) -> list[Any]:
        pairs = zip(inputs, in_dims, strict=True)
        return [x.select(dim, i) if isinstance(dim, int) else x for x, dim in pairs]

    results = [_operator(*member(i)) for i in range(info.batch_size)]
    return tuple(map(torch.stack, zip(*results, strict=True))), (0,) * 4


class _Loss(torch.autograd.Function):
    """The derivative of the operator's loss, when it was given no adjoint."""

    generate_vmap_rule = True

    @staticmethod
    def forward(*inputs: Any) -> Any:
        return (_operator if _is_traced(inputs) else _compute)(*inputs)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
        _, wanted, *tensors, floats, dtype = inputs
        ctx.mark_non_differentiable(*output[1:])
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(*output[1:], *tensors)
        ctx.options = floats, dtype
        ctx.is_kept, ctx.is_kept_spent = any(wanted), False

    @staticmethod
    def backward(ctx: Any, adjoint: Tensor | None, *_: None) -> tuple[Tensor | None, ...]:
        if adjoint is None:
            return (None,) * 10
        saved, wanted = ctx.saved_tensors, list(ctx.needs_input_grad[2:5])
        gradients, call = saved[:3], (*saved[3:], *ctx.options)
        if not ctx.is_kept or torch.is_grad_enabled():
            gradients = _gradients(adjoint, wanted, *call)
        else:
            if ctx.is_kept_spent:  # by an earlier pass over a retained graph
                gradients = _gradients(None, wanted, *call)
            if is_traced(adjoint):
                gradients = [scaled(x, adjoint, batch_first=False) for x in gradients]
            else:  # `.data` has a version of its own, so that the caller may edit it and come back
                ctx.is_kept_spent = True
                gradients = [_scale_in_place(x.data, adjoint) for x in gradients]
        results = [
            gradient.to(x.dtype) if is_wanted else None
            for gradient, x, is_wanted in zip(gradients, call[:3], wanted, strict=True)
        ]
        return None, None, *results, None, None, None, None, None

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> NoReturn:
        raise NotImplementedError(_NO_FORWARD_MODE)


def _scale_in_place(gradient: Tensor, adjoint: Tensor) -> Tensor:
    """Zeros stay zeros under any adjoint."""
    if adjoint.is_cpu and adjoint.isfinite():
        return gradient if adjoint == 1 else gradient.mul_(adjoint)
    is_zero = gradient == 0
    return gradient.mul_(adjoint).masked_fill_(is_zero, 0)


class _Gradients(torch.autograd.Function):
    """The operator's gradients, which without a history would count as constants."""

    generate_vmap_rule = True

    @staticmethod
    def forward(*inputs: Any) -> Any:
        return _Loss.forward(*inputs)[1:]

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        """There is nothing to save."""

    @staticmethod
    def backward(ctx: Any, *adjoints: Tensor) -> NoReturn:
        raise NotImplementedError(f"linear_ctc_loss has no second derivative; use {_UNFUSED}")

    jvp = backward


_loss: Any = _Loss.apply
_gradients: Any = _Gradients.apply
_operator.register_fake(_fake)
_operator.register_vmap(_mapped)
_operator.register_autograd(_Loss.backward, setup_context=_Loss.setup_context)
