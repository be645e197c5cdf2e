"""Makes the structs of the C headers."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ctc_op._core.library import ffi


def struct_maker(name: str) -> Callable[..., Any]:
    """A function that makes the named struct from keywords, and sets its `struct_size`."""
    pointer, size = ffi.typeof(f"{name}*"), ffi.sizeof(name)
    return lambda **fields: ffi.new(pointer, {"struct_size": size, **fields})
