"""A view says where an array's elements lie, whoever owns them and on whatever device."""

from __future__ import annotations

import sys
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np

from ctc_op._core.arrays import BFLOAT16_BITS, Array, is_bfloat16
from ctc_op._core.library import cast, ffi, unpack

CPU, CUDA = "cpu", "cuda"
# Of an array whose shape and dtype are known but whose values are out of reach, as while tracing.
ELSEWHERE = "elsewhere"

SCORE_BYTES = {"float32": 4, "float64": 8, "float16": 2, "bfloat16": 2}
INTEGER_BYTES = {"int32": 4, "int64": 8}

_CHARACTERS, _WORD = ffi.typeof("char*"), ffi.sizeof("uintptr_t")
# NumPy's ABI puts an array's address right after Python's object header, and in CPython `id` is
# where an object lies. Reading it there is quicker than asking through a buffer or `ctypes`.
_AFTER_HEADER = ffi.cast("uintptr_t*", object.__basicsize__)
_PLAIN_ARRAY = np.ndarray if sys.implementation.name == "cpython" else None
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

    def bytes_of_counts(self) -> bytes:
        """A copy of dense [N] integers on the CPU, made in the quickest way."""
        size = self.shape[0] * INTEGER_BYTES[self.dtype]
        return unpack(cast(_CHARACTERS, self.address), size) if size else b""


def address_of(array: Array) -> int:
    """Where the first element lies. The caller keeps the array alive."""
    address: int = (
        _AFTER_HEADER[id(array) // _WORD] if type(array) is _PLAIN_ARRAY else array.ctypes.data
    )
    return address


def dtype_name(dtype: np.dtype[Any]) -> str:
    return _NAMES.get(dtype) or ("bfloat16" if is_bfloat16(dtype) else str(dtype))


def view_of(array: Array) -> View:
    return View(address_of(array), array.shape, array.strides, dtype_name(array.dtype), CPU, array)


def shape_only(shape: tuple[int, ...], dtype: str = "float32") -> View:
    """A view with no memory behind it, which is enough for the rules about shapes and types."""
    return View(0, tuple(shape), (0,) * len(shape), dtype, ELSEWHERE)
