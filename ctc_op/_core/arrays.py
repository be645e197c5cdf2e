"""Whatever holds numbers, as a NumPy array. No framework is imported for it."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
# For overloads: scores whose type says that they are [T, A], or that they have three axes.
OneUtterance = np.ndarray[tuple[int, int], Any] | Sequence[Sequence[float]]
ManyUtterances = np.ndarray[tuple[int, int, int], Any] | Sequence[Sequence[Sequence[float]]]

# NumPy has no bfloat16, so the bits of a framework's travel under this name.
BFLOAT16_BITS = np.dtype([("bfloat16", np.uint16)])


def as_array(value: Any, name: str) -> Array:
    """`value` as an array, sharing its memory where it is an array or a CPU tensor."""
    if type(value) is np.ndarray:
        return value
    read: Callable[[Any], Array] = np.asarray
    if hasattr(value, "detach"):
        value = value.detach()
        if str(value.dtype).lower().endswith("bfloat16"):
            read = _bfloat16_bits
    try:
        return read(value)
    except (TypeError, ValueError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"{name} cannot be read as an array: {error}") from None


def _bfloat16_bits(tensor: Any) -> Array:
    torch = sys.modules.get("torch")
    if torch and isinstance(tensor, torch.Tensor):
        tensor = tensor.view(torch.int16)
    bits: Array = tensor.numpy().view(BFLOAT16_BITS)  # Paddle gives the bits by itself
    return bits


def is_bfloat16(dtype: np.dtype[Any]) -> bool:
    """Whether this is BFLOAT16_BITS or the bfloat16 of ml_dtypes, which JAX uses."""
    return dtype.kind == "V" and (dtype == BFLOAT16_BITS or dtype.name == "bfloat16")


def as_numbers(array: Array) -> Array:
    """The same values in a dtype that NumPy computes with."""
    if not is_bfloat16(array.dtype):
        return array
    return np.asarray(array.view(np.uint16).astype(np.uint32) << 16).view(np.float32)
