"""What a call on CUDA tensors needs of PyTorch: its stream, its allocator and its copies."""

from __future__ import annotations

import contextlib
import ctypes
import math
from typing import Any

import torch
from torch import Tensor

from ctc_op._core import gpu
from ctc_op._core.call import Resources, check
from ctc_op._core.diagnostics import warn_unusable
from ctc_op._core.inputs import Batch
from ctc_op._core.memory import NO_WORKSPACE, Workspace
from ctc_op._core.views import CPU, CUDA, INTEGER_BYTES, View
from ctc_op.torch._offload import check_normalisation
from ctc_op.torch._tensors import INTEGERS, address_of, on_cpu, view_of

_checked_classes: set[int] = set()
NO_GUARD = contextlib.nullcontext()


def stream_of(tensor: Tensor) -> int:
    return int(torch.cuda.current_stream(tensor.get_device()).cuda_stream)


def has_kernels(scores: Tensor) -> bool:
    """Whether our kernels run on this CUDA tensor's device. If not, it says why, once."""
    if gpu.has_passed(scores.get_device()):  # which saves asking PyTorch for its stream
        return True
    if reason := why_unusable(scores, stream_of(scores)):
        if torch.cuda.is_current_stream_capturing():
            raise RuntimeError(
                f"a CUDA graph cannot capture the loss, which is on the CPU: {reason}"
            )
        warn_unusable(str(scores.device), reason)
    return not reason


def why_unusable(tensor: Tensor, stream: int = 0) -> str | None:
    if torch.version.hip:
        return "PyTorch is built for ROCm"
    return gpu.why_unusable(tensor.get_device(), stream)


def is_on_device_of(value: Any, scores: Tensor) -> bool:
    return isinstance(value, Tensor) and value.device == scores.device


def readable(value: Any, scores: Tensor) -> Any:
    """Labels or lengths for the input rules. Those on the scores' device stay there."""
    if not is_on_device_of(value, scores):
        return on_cpu(value)
    if value.dtype not in INTEGERS and value.dtype != torch.bool and not value.is_complex():
        if value.is_floating_point():
            value = value.where(value.frac() == 0, -1)  # which the kernels refuse, if it is live
        value = value.long()
    return view_of(value.contiguous(), CUDA)


def uploaded(batch: Batch, scores: Tensor) -> Batch:
    """The whole batch on the device. What was on the CPU is checked, and goes in one copy."""
    parts: list[Any] = [batch.labels, batch.frame_counts, batch.label_counts]
    on_host = {i: view for i, view in enumerate(parts) if view and view.device == CPU}
    if not on_host:
        return batch
    check(batch)
    if torch.cuda.is_current_stream_capturing():
        raise RuntimeError(
            "to capture the loss in a CUDA graph, keep labels and lengths on the GPU"
        )
    # Pinned, because the driver may wait for the stream before it copies from pageable memory.
    sizes = [math.prod(view.shape) for view in on_host.values()]
    pinned = torch.empty(sum(sizes), dtype=torch.int64, device="cpu", pin_memory=True)
    copy, offset = scores.new_empty(pinned.shape, dtype=torch.int64), 0
    source, target = address_of(pinned), address_of(copy)
    for (i, view), size in zip(on_host.items(), sizes, strict=True):
        ctypes.memmove(source + offset, view.address, size * INTEGER_BYTES[view.dtype])
        parts[i] = View(target + offset, view.shape, view.strides, view.dtype, CUDA, copy)
        offset += 8 * size  # even for int32, so that the next part is aligned
    copy.copy_(pinned, non_blocking=True)
    labels, frame_counts, label_counts = parts
    return Batch(batch.scores, labels, frame_counts, label_counts, batch.options, batch.names, None)


def check_normalisation_once(scores: Tensor, batch: Batch) -> None:
    """The check waits for the GPU, so for each number of classes it is made until a call passes."""
    classes = batch.scores.shape[2]
    if classes not in _checked_classes and not torch.cuda.is_current_stream_capturing():
        check_normalisation(scores, batch)
        _checked_classes.add(classes)


def resources(scores: Tensor) -> Resources:
    """A workspace may be freed on return: the allocator reuses it only later on the same stream."""

    def scratch(size: int) -> Workspace:
        if not size:
            return NO_WORKSPACE
        memory = scores.new_empty(size, dtype=torch.uint8)
        return Workspace(address_of(memory), size, memory)

    return Resources(stream=stream_of(scores), scratch=scratch)


def device_of(tensor: Tensor) -> contextlib.AbstractContextManager[Any]:
    """Makes the tensor's device current, since a default stream is that of the current device."""
    index = tensor.get_device()
    return NO_GUARD if index == torch.cuda.current_device() else torch.cuda.device(index)
