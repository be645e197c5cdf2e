"""The native calls as `torch.library` operators, with what the compiler and `vmap` need of them."""

from __future__ import annotations

import functools
from collections.abc import Callable
from inspect import signature
from typing import Any

import torch
from torch import Tensor

from ctc_op._core import gpu
from ctc_op.torch import _cuda
from ctc_op.torch._compute import batch_of, compute, second_derivative
from ctc_op.torch._operands import Operands, padded, unpacked, with_runtime_errors
from ctc_op.torch._tensors import new_gradient, new_loss

# For an operator that waits for the device, and so cannot be in a CUDA graph. Older versions of
# PyTorch have no way to say so.
UNCAPTURABLE: dict[str, Any] = {}
if (
    hasattr(torch.Tag, "cudagraph_unsafe")
    and "tags" in signature(torch.library.custom_op).parameters
):
    UNCAPTURABLE["tags"] = (torch.Tag.cudagraph_unsafe,)

_OPERANDS = (
    "Tensor scores, Tensor labels, Tensor? frame_counts, Tensor? label_counts, "
    "float[] options, str caller"
)


def define(name: str, schema: str, body: Any, fake: Any, **tags: Any) -> Any:
    """An operator. {} in `schema` stands for the `Operands` that `body` and `fake` get last."""
    run = with_runtime_errors(lambda *arguments: body(*unpacked(*arguments)))
    operator = torch.library.custom_op(
        f"ctc_op::{name}", run, mutates_args=(), schema=schema.format(_OPERANDS), **tags
    )
    operator.register_fake(lambda *arguments: fake(*unpacked(*arguments)))
    operator.register_vmap(vmap_rule(operator))
    return operator


def vmap_rule(operator: Any) -> Callable[..., Any]:
    """`vmap` over an operator: its members become the utterances of one larger batch.

    Beside the `Operands`, what it takes and gives is shaped like the scores or like the costs.
    """

    def rule(info: Any, in_dims: tuple[Any, ...], *arguments: Any) -> tuple[Any, Any]:
        members = info.batch_size
        stacked = [
            _members_first(x, dim, members) for x, dim in zip(arguments, in_dims, strict=True)
        ]
        *own, (scores, labels, frame_counts, label_counts, options, caller) = unpacked(*stacked)
        is_single = scores.ndim == 3
        is_time_major = not is_single and not options.batch_first
        utterances = 1 if is_single else scores.shape[2 if is_time_major else 1]

        def folded(x: Any) -> Any:
            if not isinstance(x, Tensor) or is_single:
                return x
            return (x.transpose(1, 2) if is_time_major and x.ndim == 4 else x).flatten(0, 1)

        def unfolded(x: Tensor) -> Tensor:
            if len(x) != members * utterances:  # the empty stand-in for a gradient that is not kept
                return x.expand(members, 0)
            x = x if is_single else x.unflatten(0, (members, utterances))
            return x.transpose(1, 2) if is_time_major and x.ndim == 4 else x

        if labels.ndim == 3:
            labels = labels.flatten(0, 1)
        elif labels.ndim == 2 and utterances != 1 and label_counts is not None:
            labels = _as_rows(labels, label_counts.reshape(members, -1))
        counts = [x if x is None else x.flatten() for x in (frame_counts, label_counts)]
        floats = options._replace(batch_first=True).as_floats()
        results = operator(*map(folded, [*own, scores]), labels, *counts, floats, caller)
        if isinstance(results, Tensor):
            return unfolded(results), 0
        return tuple(map(unfolded, results)), (0,) * len(results)

    return rule


def _members_first(value: Any, dim: Any, members: int) -> Any:
    if not isinstance(value, Tensor):
        return value
    return value.expand(members, *value.shape) if dim is None else value.movedim(dim, 0)


def _as_rows(labels: Tensor, counts: Tensor) -> Tensor:
    """A row for each utterance, of its member's concatenated labels from its own first one on."""
    room = labels.shape[1]
    counts = counts.to(labels.device, torch.int64).clamp(0, room)
    starts = counts.cumsum(1) - counts
    positions = (starts[..., None] + torch.arange(room, device=labels.device)).clamp(max=room)
    return padded(labels, 1).gather(1, positions.flatten(1)).reshape(counts.numel(), room)


def _loss(keep_gradient: bool, operands: Operands) -> tuple[Tensor, Tensor]:
    """The costs, and their gradient if it is to be kept, else an empty tensor."""
    costs, kept = compute(operands.scores, batch_of(operands), keep_gradient)
    return costs, operands.scores.new_empty(0) if kept is None else kept


def _fake_loss(keep_gradient: bool, operands: Operands) -> tuple[Tensor, Tensor]:
    scores = operands.scores
    kept = new_gradient(scores) if keep_gradient else scores.new_empty(0)
    return new_loss(scores, operands.options), kept


def _gradient(weights: Tensor, operands: Operands) -> Tensor | None:
    """The gradient of `costs @ weights`."""
    return compute(operands.scores, batch_of(operands), True, weights)[1]


def _fake_gradient(*arguments: Any) -> Tensor:
    *_, operands = arguments
    return new_gradient(operands.scores)


def _define_twins(name: str, *definition: Any) -> tuple[Any, Any]:
    """An operator that a CUDA graph may capture, and the same for calls that involve the CPU."""
    return define(name, *definition), define(f"uncaptured_{name}", *definition, **UNCAPTURABLE)


def _call_twin(twins: Any, first: Any, scores: Tensor, labels: Tensor, *others: Any) -> Any:
    """Chooses by the labels, which `_traced.loss` puts on the CPU if a GPU has no kernels."""
    capturable, uncapturable = twins
    operator = uncapturable if scores.is_cuda and not labels.is_cuda else capturable
    return operator(first, scores, labels, *others)


def _has_kernels(empty: Tensor) -> Tensor:
    """A tensor whose length is 1 if our kernels run on this CUDA device, and otherwise 0.

    The compiler cannot follow the device's trial, but it runs this while it traces, for the shape.
    """
    has_passed = not _cuda.why_unusable(empty) and gpu.has_passed(empty.get_device())
    return empty.new_empty(int(has_passed))


LOSSES = _define_twins("loss", "(bool keep_gradient, {}) -> (Tensor, Tensor)", _loss, _fake_loss)
_GRADIENTS = _define_twins("gradient", "(Tensor weights, {}) -> Tensor", _gradient, _fake_gradient)
loss, gradient = functools.partial(_call_twin, LOSSES), functools.partial(_call_twin, _GRADIENTS)
_CURVATURE = "(Tensor direction, Tensor weights, {}) -> Tensor"
curvature = define("curvature", _CURVATURE, second_derivative, _fake_gradient, **UNCAPTURABLE)
has_kernels = torch.library.custom_op("ctc_op::has_kernels", _has_kernels, mutates_args=())
has_kernels.register_fake(_has_kernels)
