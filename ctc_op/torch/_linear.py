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

from ctc_op._core.inputs import Names, check_scores
from ctc_op._core.options import NONE, SUM, Options, make_options
from ctc_op._core.views import shape_only
from ctc_op.torch import _projection
from ctc_op.torch._compute import batch_on_cpu, place_of, rescaled
from ctc_op.torch._derivatives import claim_kept_gradient, without_derivative
from ctc_op.torch._internals import is_recorded, is_traced, may_have_tangents
from ctc_op.torch._operands import Operands, as_tensors, check_tensor, with_runtime_errors
from ctc_op.torch._operators import UNCAPTURABLE
from ctc_op.torch._projection import Layer
from ctc_op.torch._tensors import costs_shape, dtype_name, scaled, wide_dtype
from ctc_op.torch._traced import reduced, shares_of

_UNFUSED = "ctc_loss(linear(hidden, weight, bias), ..., from_logits=True)"
_NO_FORWARD_MODE = f"linear_ctc_loss has no forward-mode derivative; use {_UNFUSED}"
_NO_SECOND = f"linear_ctc_loss has no second derivative; use {_UNFUSED}"


@with_runtime_errors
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
    options = make_options(
        blank=blank,
        reduction=reduction,
        zero_infinity=zero_infinity,
        batch_first=batch_first,
        delay_penalty=delay_penalty,
    )
    layer = hidden, weight, bias
    dtype = _check_layer(*layer)
    given = Operands(hidden, targets, input_lengths, target_lengths, options, "linear")
    _, *transcripts, _, _ = as_tensors(given)
    # Copies, since callers may reuse their labels and lengths before the backward pass.
    inputs = *layer, *[x if x is None else x.clone() for x in transcripts]
    is_compiling = torch.compiler.is_compiling()
    if is_compiling and may_have_tangents(*layer):  # the operator alone would drop the tangent
        raise NotImplementedError(_NO_FORWARD_MODE)

    # float16 is too narrow for a gradient that has not yet met its loss scale, and the backward
    # pass of torch.func could not use what is kept.
    can_keep = torch.is_grad_enabled() and options.reduction != NONE and dtype != torch.float16
    can_keep = can_keep and (is_compiling or not is_traced(*inputs))
    # These are integers because `torch.jit.trace` cannot record a list of bools.
    kept = [int(can_keep and x is not None and x.requires_grad) for x in layer]
    function = _operator if is_recorded() else _Loss.apply
    loss: Tensor = function(None, kept, *inputs, options.as_floats(), dtype)[0]
    return loss


def _check_layer(hidden: Any, weight: Any, bias: Any) -> torch.dtype:
    """Refuse what `F.linear` would, and return the dtype that it would compute in."""
    given = [("hidden", hidden), ("weight", weight), ("bias", bias)]
    for name, x in given[:2] if bias is None else given:
        check_tensor(x, name)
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


@with_runtime_errors
def _compute(adjoint: Tensor | None, wanted: Sequence[int], *inputs: Any) -> tuple[Tensor, ...]:
    """The loss, then the gradients of hidden, weight and bias; one that is not wanted is empty."""
    hidden, weight, bias, labels, frame_counts, label_counts, floats, dtype = inputs
    options = Options.from_floats(floats)
    operands = Operands(hidden, labels, frame_counts, label_counts, options, "linear")
    batch = batch_on_cpu(operands, shape_only((*hidden.shape[:-1], len(weight))))
    ones = hidden.new_ones(batch.scores.shape[1], dtype=wide_dtype(dtype))
    weights = ones if adjoint is None else ones * adjoint
    weights = shares_of(weights, operands).to(ones.dtype)
    device = hidden.device.type
    with torch.autocast(device, enabled=False) if _is_autocast_on(hidden) else nullcontext():
        layer = Layer(hidden, weight, bias)
        costs, gradients = _projection.costs_and_gradients(layer, batch, dtype, weights, wanted)
    if options.zero_infinity:
        costs.masked_fill_(costs.isinf(), 0)
    costs = costs if hidden.ndim == 3 else costs.sum()
    return _results(reduced(costs, operands), gradients)


def _results(loss: Tensor, gradients: list[Tensor | None]) -> tuple[Tensor, ...]:
    return loss, *[loss.new_empty(0) if x is None else x for x in gradients]


def _fake(adjoint: Tensor | None, wanted: Sequence[int], *inputs: Any) -> tuple[Tensor, ...]:
    hidden, weight, bias, *_, floats, dtype = inputs
    options = Options.from_floats(floats)
    shape = () if options.reduction else costs_shape(hidden, options.batch_first)
    loss = hidden.new_empty(shape, dtype=wide_dtype(dtype))
    return _results(loss, _projection.new_gradients(Layer(hidden, weight, bias), wanted))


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
        return (_operator if is_traced(*inputs) else _compute)(*inputs)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
        (_, wanted, *tensors, floats, dtype), (_, *gradients) = inputs, output
        ctx.others = floats, dtype
        ctx.mark_non_differentiable(*gradients)
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(*gradients, *tensors)
        ctx.is_kept = ctx.has_kept_gradient = any(wanted)

    @staticmethod
    def backward(ctx: Any, adjoint: Tensor | None, *_: None) -> tuple[Tensor | None, ...]:
        if adjoint is None:
            return (None,) * 10
        to_hidden, to_weight, to_bias, hidden, weight, bias, *transcripts = ctx.saved_tensors
        layer, gradients = (hidden, weight, bias), [to_hidden, to_weight, to_bias]
        wanted = [*map(int, ctx.needs_input_grad[2:5])]  # of the layer
        is_scaled_after = ctx.is_kept and not torch.is_grad_enabled()
        if not (is_scaled_after and claim_kept_gradient(ctx)):
            inputs = None if is_scaled_after else adjoint, wanted, *layer, *transcripts, *ctx.others
            _, *gradients = without_derivative(_NO_SECOND, _Loss.forward, *inputs)

        def finished(gradient: Tensor, x: Tensor) -> Tensor:
            if is_scaled_after and is_traced(gradient, adjoint):
                gradient = scaled(gradient, adjoint, batch_first=False)
            elif is_scaled_after:
                rows, place = torch.atleast_2d(gradient), place_of(gradient)
                gradient = rescaled(rows, adjoint, place, Options(reduction=SUM)).view(x.shape)
            return gradient.to(x.dtype)

        triples = zip(gradients, layer, wanted, strict=True)
        results = [finished(g, x) if is_wanted else None for g, x, is_wanted in triples]
        return None, None, *results, None, None, None, None, None

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> NoReturn:
        raise NotImplementedError(_NO_FORWARD_MODE)


_operator: Any = torch.library.custom_op(
    "ctc_op::linear_loss",
    _compute,
    mutates_args=(),
    schema="(Tensor? adjoint, int[] wanted, Tensor hidden, Tensor weight, Tensor? bias, "
    "Tensor labels, Tensor? frame_counts, Tensor? label_counts, float[] floats, ScalarType dtype) "
    "-> (Tensor, Tensor, Tensor, Tensor)",
    **UNCAPTURABLE,
)
_operator.register_fake(_fake)
_operator.register_vmap(_mapped)
_operator.register_autograd(_Loss.backward, setup_context=_Loss.setup_context)
