"""Whether a GPU can be trusted with the loss, and the little else that is asked of its driver.

A device is known by its ordinal, and a stream by its handle. No CUDA package is needed.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from ctc_op._core.buffers import Buffer
from ctc_op._core.diagnostics import failure_of
from ctc_op._core.library import ffi, lib, text_of
from ctc_op._core.structs import struct_maker

_pointer = functools.partial(ffi.cast, "void*")
_new_context = struct_maker("ctc_op_context")

# What `why_unusable` answers for each device whose trial is over.
_objections: dict[int, str | None] = {}


def missing() -> str | None:
    """What keeps every GPU from being used: the build, the driver or a device. None if nothing."""
    reason = lib.ctc_op_gpu_missing()
    return text_of(reason) if reason else None


def why_unusable(device: int, stream: int = 0) -> str | None:
    """What keeps the kernels from being used on this device. None if nothing.

    The first call loads them there and compares their results with the CPU's. The comparison is
    left to a later call while `stream` is being captured into a graph, or the device is full.
    """
    if device not in _objections:
        verdict = ffi.new("ctc_op_gpu_verdict*")
        _call(lib.ctc_op_gpu_try_device, device, verdict, stream=stream)
        if verdict.is_final:
            _objections[device] = text_of(verdict.objection) or None
    return _objections.get(device)


def has_passed(device: int) -> bool:
    """Whether this device's trial is over, and found nothing against it."""
    return device in _objections and _objections[device] is None


def require(device: int | None = None, stream: int = 0) -> None:
    """Raise a RuntimeError that says why this device, or with None every one, cannot be used."""
    if reason := missing() if device is None else why_unusable(device, stream):
        raise RuntimeError(f"the GPU cannot be used: {reason}")


def device_of(address: int) -> int:
    """The device that this memory is on."""
    device = ffi.new("int*")
    _call(lib.ctc_op_gpu_device_of, _pointer(address), device)
    return int(device[0])


def prepare(stream: int, buffers: Sequence[Buffer], clear: range) -> None:
    """Wait for other streams that write `buffers`, then queue zeros for the addresses `clear`.

    The first buffer must be on the device.
    """
    for other in {buffer.stream for buffer in buffers} - {None, stream}:
        _call(lib.ctc_op_gpu_wait, _pointer(other), stream=stream, memory=buffers[0].address)
    if clear:
        _call(lib.ctc_op_gpu_clear, _pointer(clear.start), len(clear), stream=stream)


def _call(function: Any, *arguments: Any, stream: int = 0, memory: int = 0) -> None:
    context = _new_context()
    context.stream, context.workspace = stream, memory
    if function(*arguments, context):
        raise failure_of(context)
