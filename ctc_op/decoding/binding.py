"""Calls the functions of native/include/private/decode.h, and puts their errors into words."""

from __future__ import annotations

from typing import Any

from ctc_op._core import signals
from ctc_op._core.library import ffi, lib, text_of

_ERROR = ffi.typeof("ctc_op_error*")


def call(function: Any, *arguments: Any, model_path: str | None = None) -> Any:
    """`function(*arguments, error)`. `model_path` is the file to blame for a bad model."""
    error = ffi.new(_ERROR)
    result = function(*arguments, error)
    if error.kind == lib.CTC_OP_BAD_MODEL:
        raise ValueError(f"{model_path}: {text_of(error.cause)}")
    if error.kind:
        raise MemoryError("the language model or the beam search ran out of memory")
    return result


def call_interruptibly(function: Any, *arguments: Any, model_path: str | None = None) -> Any:
    """The same for a function that takes a `ctc_op_interrupted`, and returns zero if stopped."""
    if result := call(function, *arguments, signals.poll(), model_path=model_path):
        return result
    raise signals.raised()


def string_of(string: Any) -> str:
    """A `ctc_op_string`. A model's words may be in another encoding."""
    return str(ffi.buffer(string.bytes, string.size), "utf-8", "replace") if string.size else ""
