"""A view says where an array's elements lie, whoever owns them and on whatever device."""

from __future__ import annotations

from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np

from ctc_op._core.arrays import BFLOAT16_BITS, Array, is_bfloat16
from ctc_op._core.library import ffi

CPU, CUDA = "cpu", "cuda"
# Of an array whose shape and dtype are known but whose values we cannot read, as while tracing.
ELSEWHERE = "elsewhere"

SCORE_BYTES = {"float32": 4, "float64": 8, "float16": 2, "bfloat16": 2}
INTEGER_BYTES = {"int32": 4, "int64": 8}

_BYTES, _ADDRESS = ffi.typeof("char[]"), ffi.typeof("uintptr_t")
# NumPy takes a microsecond to spell a dtype's name.
_NAMES = {np.dtype(name): name for name in ("float32", "float64", "float16", "int32", "int64")}


@dataclass(slots=True)
class View:
    """Each front end makes these of its own tensors."""

    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]  # in bytes
    dtype: str  # as NumPy names it, or "bfloat16"
    device: str
    owner: Any = None  # what keeps the memory alive

    def laid_out(self, shape: tuple[int, ...], strides: tuple[int, ...]) -> View:
        """The same memory under another shape."""
        return View(self.address, shape, strides, self.dtype, self.device, self.owner)

    def time_major(self, batch_first: bool) -> View:
        """Scores or their gradient as [T, N, A]."""
        shape, strides = self.shape, self.strides
        if len(shape) == 2:
            return self.laid_out((shape[0], 1, shape[1]), (strides[0], 0, strides[1]))
        if batch_first:
            order = (shape[1], shape[0], shape[2]), (strides[1], strides[0], strides[2])
            return self.laid_out(*order)
        return self

    @property
    def has_adjacent_classes(self) -> bool:
        """Whether the native library can use these scores, or this gradient, where they lie."""
        return self.strides[-1] == SCORE_BYTES[self.dtype] or self.shape[-1] < 2 or 0 in self.shape

    def array(self) -> Array:
        """A NumPy array over the memory of a view on the CPU."""
        assert self.device == CPU
        dtype = BFLOAT16_BITS if self.dtype == "bfloat16" else np.dtype(self.dtype)
        if 0 in self.shape:
            return np.empty(self.shape, dtype)
        interface = {"data": (self.address, False), "typestr": dtype.str, "version": 3}
        interface |= {"shape": tuple(self.shape), "strides": self.strides}
        return np.asarray(SimpleNamespace(__array_interface__=interface, view=self)).view(dtype)


def address_of(array: Array) -> int:
    """Where the first element lies. The caller keeps the array alive."""
    if array.flags.c_contiguous:  # then the buffer protocol answers, in a third of the time
        return int(ffi.cast(_ADDRESS, ffi.from_buffer(_BYTES, array)))
    return array.ctypes.data


def dtype_name(dtype: np.dtype[Any]) -> str:
    return _NAMES.get(dtype) or ("bfloat16" if is_bfloat16(dtype) else str(dtype))


def view_of(array: Array) -> View:
    return View(address_of(array), array.shape, array.strides, dtype_name(array.dtype), CPU, array)


def shape_only(shape: tuple[int, ...], dtype: str = "float32") -> View:
    """A view with no memory behind it, which is enough for the rules about shapes and types."""
    return View(0, tuple(shape), (0,) * len(shape), dtype, ELSEWHERE)
