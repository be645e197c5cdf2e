"""Views of arrays that are known by their `__array_interface__` or `__cuda_array_interface__`."""

from __future__ import annotations

import math
import operator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ctc_op._core.views import CPU, CUDA, View, dtype_name


@dataclass(slots=True)
class Buffer(View):
    """A view, with what must be known before its address goes to a library that checks nothing."""

    nbytes: int = 0
    is_dense: bool = True  # C-contiguous and aligned
    is_writeable: bool = True
    stream: int | None = None  # that may still be writing it

    def overlaps(self, other: Buffer) -> bool:
        ends = self.address + self.nbytes, other.address + other.nbytes
        return max(self.address, other.address) < min(ends)


def on_cpu(array: Any, name: str) -> Buffer:
    if not isinstance(array, np.ndarray):
        raise TypeError(f"{name} must be a NumPy array, not {type(array).__name__}")
    return _buffer(array, array.__array_interface__, array.dtype, CPU)


def on_gpu(array: Any, name: str = "the array") -> Buffer:
    if not hasattr(array, "__cuda_array_interface__"):
        raise TypeError(
            f"{name} must be on the GPU, but {type(array).__name__} has no __cuda_array_interface__"
        )
    interface = array.__cuda_array_interface__
    buffer = _buffer(array, interface, np.dtype(interface["typestr"]), CUDA)
    if buffer.nbytes and not buffer.address:  # which the library would read as "none given"
        raise TypeError(f"{name} is a {type(array).__name__} that has no memory of its own")
    return buffer


def _buffer(array: Any, interface: dict[str, Any], dtype: np.dtype[Any], device: str) -> Buffer:
    (address, is_read_only), shape = interface["data"], tuple(interface["shape"])
    dense = tuple(math.prod(shape[axis + 1 :]) * dtype.itemsize for axis in range(len(shape)))
    strides = tuple(interface.get("strides") or dense)
    is_dense = address % dtype.alignment == 0 and all(
        length == 1 or stride == expected
        for length, stride, expected in zip(shape, strides, dense, strict=True)
    )
    return Buffer(
        int(address),
        shape,
        strides,
        dtype_name(dtype),
        device,
        owner=array,
        nbytes=math.prod(shape) * dtype.itemsize,
        is_dense=is_dense or 0 in shape,
        is_writeable=not is_read_only,
        stream=interface.get("stream"),
    )


def as_handle(value: Any, name: str) -> int:
    """A pycuda `Stream` or `DeviceAllocation`, an integer or None, as an integer."""
    try:
        return 0 if value is None else operator.index(getattr(value, "handle", value))
    except TypeError:
        raise TypeError(f"{name} cannot be a {type(value).__name__}") from None
