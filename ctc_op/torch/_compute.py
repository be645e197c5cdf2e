"""The loss of real tensors, on whichever device they are. Autograd sees none of this."""

from __future__ import annotations

from torch import Tensor

from ctc_op._core.call import Loss, multiply_by_hessian, rescale
from ctc_op._core.inputs import Batch, are_graphs, make_batch
from ctc_op._core.memory import prefer_huge_pages
from ctc_op._core.options import Options
from ctc_op._core.views import CPU, CUDA, ELSEWHERE, View, shape_only
from ctc_op.torch import _cuda, _offload, _threads
from ctc_op.torch._operands import NAMES, Operands
from ctc_op.torch._tensors import (
    address_of,
    dtype_name,
    new_gradient,
    new_loss,
    on_cpu,
    scaled,
    view_of,
)


def place_of(scores: Tensor) -> str:
    """Which of our kernels can read the scores."""
    if scores.is_cpu:
        return CPU
    return CUDA if scores.is_cuda and _cuda.has_kernels(scores) else ELSEWHERE


def batch_on_cpu(operands: Operands, scores: View) -> Batch:
    """The batch of these scores, with the labels and lengths on the CPU."""
    _, labels, frame_counts, label_counts, options, caller = operands
    transcripts = on_cpu(labels), on_cpu(frame_counts), on_cpu(label_counts)
    return make_batch(scores, *transcripts, options, NAMES[caller])


def batch_of(operands: Operands) -> Batch:
    """The batch for `compute`."""
    scores, labels, frame_counts, label_counts, options, caller = operands
    place = place_of(scores)
    if place == CPU:
        return batch_on_cpu(operands, view_of(scores, CPU))
    if place == ELSEWHERE or are_graphs(labels):  # CUDA has no kernels for graphs
        return batch_on_cpu(operands, shape_only(scores.shape, dtype_name(scores)))
    if scores.ndim and scores.stride(-1) != 1:
        scores = scores.detach().contiguous()
    if not isinstance(labels, Tensor):  # a list of sequences is cut to its lengths on the CPU
        label_counts = on_cpu(label_counts)
    counts = _cuda.readable(frame_counts, scores), _cuda.readable(label_counts, scores)
    labels = _cuda.readable(labels, scores)
    return make_batch(view_of(scores, CUDA), labels, *counts, options, NAMES[caller])


def compute(
    scores: Tensor, batch: Batch, with_gradient: bool, weights: Tensor | None = None
) -> tuple[Tensor, Tensor | None]:
    """The loss, reduced as the batch's options say, and its gradient under `weights`."""
    place, options = batch.scores.device, batch.options
    loss = new_loss(scores, options)
    if place == ELSEWHERE:
        copy = _offload.copy_to_cpu(scores, batch)
        if isinstance(copy, _offload.Compact) and options.requires_normalized:
            _offload.check_normalisation(scores, batch)
        found, gradient = compute(copy.scores, copy.batch, with_gradient, weights)
        loss = found.reshape(loss.shape).to(loss.dtype).to(loss.device)
        return loss, None if gradient is None else copy.gradient_on_device(gradient)

    costs, total = (None, loss) if options.reduction else (loss, None)
    gradient = new_gradient(scores) if with_gradient else None
    weights = None if weights is None else weights.to(loss.device).to(loss.dtype).contiguous()
    if place == CUDA:
        given, batch = batch, _cuda.uploaded(batch, scores)
        if options.requires_normalized:
            _cuda.check_normalisation_once(scores, given)
        # The kernels need room for the costs even when only their total is wanted.
        costs = loss.new_empty(batch.scores.shape[1]) if costs is None else costs
    elif gradient is not None:
        prefer_huge_pages(gradient.data_ptr(), gradient.nbytes)
    call = Loss(
        batch,
        _cuda.resources(scores) if place == CUDA else _threads.resources(),
        costs=address_of(costs),
        total=address_of(total),
        gradient=None if gradient is None else view_of(gradient, place),
        weights=address_of(weights),
    )
    with _cuda.device_of(scores) if place == CUDA else _cuda.NO_GUARD:
        call.compute()
    return loss, gradient


def second_derivative(direction: Tensor, weights: Tensor, operands: Operands) -> Tensor:
    """The Hessian of `costs @ weights`, times `direction`. It is computed on the CPU."""
    scores = operands.scores.cpu()
    product, batch = new_gradient(scores), batch_on_cpu(operands, view_of(scores, CPU))
    prefer_huge_pages(product.data_ptr(), product.nbytes)
    views = view_of(direction.to(scores), CPU), view_of(product, CPU)
    weights = weights.to(new_loss(scores, operands.options)).contiguous()
    multiply_by_hessian(batch, *views, address_of(weights), _threads.resources())
    return product if operands.scores.is_cpu else new_gradient(operands.scores).copy_(product)


def rescaled(gradient: Tensor, weights: Tensor, place: str, options: Options) -> Tensor:
    """A gradient from `compute` under further weights, in its own memory.

    A weight of 1, which is what `loss.backward()` gives, costs no pass over the gradient.
    """
    gradient = gradient.data  # which has a version of its own, so that backward can run again
    if place == CPU and not weights.ndim and weights.item() == 1:
        return gradient
    if place == ELSEWHERE or gradient.stride(-1) != 1 or not gradient.numel():
        return scaled(gradient, weights.detach(), options.batch_first, in_place=True)
    resources = _cuda.resources(gradient) if place == CUDA else _threads.resources()
    weights = weights.to(gradient).contiguous()
    with _cuda.device_of(gradient) if place == CUDA else _cuda.NO_GUARD:
        rescale(view_of(gradient, place), address_of(weights), options, resources)
    return gradient
