"""Views of tensors, and new tensors for a call's results."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from ctc_op._core.options import Options
from ctc_op._core.views import CPU, View

INTEGERS = torch.int32, torch.int64


def dtype_name(tensor: Tensor) -> str:
    return str(tensor.dtype).removeprefix("torch.")


def has_memory(tensor: Tensor) -> bool:
    """Whether the tensor's values lie at its `data_ptr()`.

    Those of a wrapper subclass or of the zeros that `sgn` gives as its adjoint do not, for example.
    """
    try:
        storage = tensor.data_ptr() - tensor.storage_offset() * tensor.element_size()
    except RuntimeError:
        return False
    return (storage > 0 or not (tensor.numel() or tensor.is_meta)) and not tensor.is_neg()


def address_of(tensor: Tensor | None) -> int:
    """Every address that the library gets comes from here, since it reads 0 as "none given"."""
    if tensor is not None and not has_memory(tensor):
        raise TypeError(f"a {type(tensor).__name__} on {tensor.device} has no memory to read")
    return 0 if tensor is None else tensor.data_ptr()


def view_of(tensor: Tensor, device: str) -> View:
    size = tensor.element_size()
    strides = tuple([step * size for step in tensor.stride()])
    return View(address_of(tensor), tensor.shape, strides, dtype_name(tensor), device, tensor)


def on_cpu(value: Any) -> Any:
    """Labels or lengths in any form and on any device, as the input rules take them on the CPU."""
    if isinstance(value, Tensor):
        return view_of(value.cpu().contiguous(), CPU) if value.dtype in INTEGERS else value.cpu()
    if holds_tensors(value):
        return [item.cpu() if isinstance(item, Tensor) else item for item in value]
    return value


def holds_tensors(value: Any) -> bool:
    """Whether this is a list or tuple with a tensor in it. `isinstance` is slow on each int."""
    return isinstance(value, (list, tuple)) and any(
        type(item) is not int and isinstance(item, Tensor) for item in value
    )


def copy_of(view: View | None) -> Tensor | None:
    """Labels or lengths as a tensor that the caller cannot change."""
    if view is None:
        return None
    owner = view.owner
    return owner.clone() if isinstance(owner, Tensor) else torch.from_numpy(owner.copy())


def batch_major(scores: Tensor, batch_first: bool) -> Tensor:
    """A view of scores, or of anything laid out as they are, as [N, T, A]."""
    if scores.ndim == 2:
        return scores[None]
    return scores if batch_first else scores.transpose(0, 1)


def wide_dtype(dtype: torch.dtype) -> torch.dtype:
    """What scores of this dtype are computed in."""
    return torch.float64 if dtype == torch.float64 else torch.float32


def costs_shape(scores: Tensor, batch_first: bool) -> tuple[int, ...]:
    """[N], or no axis for one utterance."""
    return (scores.shape[0 if batch_first else 1],) if scores.ndim == 3 else ()


def new_loss(scores: Tensor, options: Options) -> Tensor:
    shape = () if options.reduction else costs_shape(scores, options.batch_first)
    return scores.new_empty(shape, dtype=wide_dtype(scores.dtype))


def new_gradient(scores: Tensor) -> Tensor:
    """Transposed if the scores are, so that whatever made them gets a contiguous adjoint."""
    if not scores.is_contiguous() and scores.ndim == 3 and scores.stride(0) < scores.stride(1):
        return torch.empty_permuted(
            scores.shape, (1, 0, 2), dtype=scores.dtype, device=scores.device
        )
    return torch.empty_like(scores, memory_format=torch.contiguous_format)


def scaled(gradient: Tensor, weights: Tensor, batch_first: bool, in_place: bool = False) -> Tensor:
    """The gradient with each utterance weighted. Zeros stay zeros under any weight."""
    if weights.ndim:
        weights = weights[:, None, None] if batch_first else weights[:, None]
    is_zero = gradient == 0
    return (gradient.mul_(weights) if in_place else gradient * weights).masked_fill_(is_zero, 0)


def moved(tensor: Tensor, beside: Tensor) -> Tensor:
    """`tensor` on the device of `beside`. A copy to a CUDA device is only queued."""
    return tensor.to(beside.device, non_blocking=beside.is_cuda)
