"""The loss of real tensors, on whichever device they are. Autograd sees none of this."""

from __future__ import annotations

from typing import Any

from torch import Tensor

from ctc_op._core.call import Loss, Resources, multiply_by_hessian, rescale
from ctc_op._core.inputs import Batch, Names, make_batch
from ctc_op._core.memory import prefer_huge_pages
from ctc_op._core.options import Options
from ctc_op._core.views import CPU, CUDA, ELSEWHERE, shape_only
from ctc_op.torch import _cuda, _offload, _threads
from ctc_op.torch._tensors import (
    costs_shape,
    dtype_name,
    new_costs,
    new_gradient,
    on_cpu,
    scaled,
    view_of,
)


def place_of(scores: Tensor) -> str:
    """Which of our kernels can read the scores."""
    if scores.is_cpu:
        return CPU
    return CUDA if scores.is_cuda and _cuda.has_kernels(scores) else ELSEWHERE


def batch_of(
    scores: Tensor,
    labels: Any,
    frame_counts: Any,
    label_counts: Any,
    options: Options,
    names: Names,
) -> Batch:
    """The batch of a user's arguments."""
    place = place_of(scores)
    if place != CUDA:
        view = (
            view_of(scores, CPU) if place == CPU else shape_only(scores.shape, dtype_name(scores))
        )
        transcripts = on_cpu(labels), on_cpu(frame_counts), on_cpu(label_counts)
        return make_batch(view, *transcripts, options, names)
    if scores.ndim and scores.stride(-1) != 1:
        scores = scores.detach().contiguous()
    # Labels that are no tensor may be a list of sequences, which is cut to its lengths on the CPU.
    are_cut = not isinstance(labels, Tensor)
    return make_batch(
        view_of(scores, CUDA),
        _cuda.readable(labels, scores),
        _cuda.readable(frame_counts, scores),
        on_cpu(label_counts) if are_cut else _cuda.readable(label_counts, scores),
        options,
        names,
    )


def compute(
    scores: Tensor, batch: Batch, with_gradient: bool, weights: Tensor | None = None
) -> tuple[Tensor, Tensor | None]:
    """The loss, reduced as the batch's options say, and its gradient under `weights`."""
    place = batch.scores.device
    if place == ELSEWHERE:
        return _offload.compute(scores, batch, with_gradient, weights, compute)
    options = batch.options
    loss = new_costs(scores, () if options.reduction else costs_shape(scores, options.batch_first))
    if not options.reduction:
        costs, total = loss.data_ptr(), 0
    else:  # nobody sees each utterance's cost, so on the CPU the library needs no tensor for them
        unseen = loss.new_empty(batch.scores.shape[1]) if place == CUDA else None
        costs, total = 0 if unseen is None else unseen.data_ptr(), loss.data_ptr()
    gradient = new_gradient(scores) if with_gradient else None
    weights = None if weights is None else weights.contiguous()
    if place == CUDA:
        given, batch = batch, _cuda.uploaded(batch, scores)
        if not options.from_logits:
            _cuda.check_normalisation_once(given, scores)
    elif gradient is not None:
        prefer_huge_pages(gradient.data_ptr(), gradient.nbytes)
    call = Loss(
        batch,
        _cuda.resources(scores) if place == CUDA else _threads.resources(),
        costs=costs,
        total=total,
        gradient=None if gradient is None else view_of(gradient, place),
        weights=0 if weights is None else weights.data_ptr(),
    )
    if place == CUDA:
        with _cuda.device_of(scores):
            call.compute()
    else:
        call.compute()
    return loss, gradient


def second_derivative(scores: Tensor, batch: Batch, direction: Tensor, weights: Tensor) -> Tensor:
    """The derivative along `direction` of the gradient under `weights`. All is on the CPU."""
    product, weights = new_gradient(scores), weights.contiguous()
    prefer_huge_pages(product.data_ptr(), product.nbytes)
    views = view_of(direction.to(scores.dtype), CPU), view_of(product, CPU)
    multiply_by_hessian(batch, *views, weights.data_ptr(), _threads.resources())
    return product


def rescaled(gradient: Tensor, weights: Tensor, place: str, options: Options) -> Tensor:
    """A gradient from `compute` under further weights, in its own memory if that can be.

    A weight of 1, which is what `loss.backward()` gives, costs no pass over the gradient.
    """
    if place == CPU and not weights.ndim and weights.item() == 1:
        return gradient
    if place == ELSEWHERE or gradient.stride(-1) != 1:
        return scaled(gradient, weights.detach(), options.batch_first)
    view, weights = view_of(gradient, place), weights.contiguous()
    if place == CUDA:
        with _cuda.device_of(gradient):
            rescale(view, weights.data_ptr(), options, Resources(stream=_cuda.stream_of(gradient)))
    else:
        rescale(view, weights.data_ptr(), options, _threads.resources())
    return gradient
