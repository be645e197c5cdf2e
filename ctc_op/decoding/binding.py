"""Calls the functions of native/include/private/decode.h, and puts their errors into words."""

from __future__ import annotations

from typing import Any

from ctc_op._core import signals
from ctc_op._core.library import ffi, lib, text_of

_ERROR = ffi.typeof("ctc_op_error*")


def call(function: Any, *arguments: Any, model_path: str | None = None) -> Any:
    """Call `function(*arguments, error)`, and raise an exception if it reports an error.

    `model_path` is the file that the message names if the model is bad.
    """
    error = ffi.new(_ERROR)
    result = function(*arguments, error)
    if error.kind == lib.CTC_OP_BAD_MODEL:
        raise ValueError(f"{model_path}: {text_of(error.cause)}")
    if error.kind:
        raise MemoryError("the language model or the beam search ran out of memory")
    return result


def call_interruptibly(function: Any, *arguments: Any, model_path: str | None = None) -> Any:
    """Like `call`, for a function that takes a `ctc_op_interrupted` and returns 0 if stopped."""
    if result := call(function, *arguments, signals.poll(), model_path=model_path):
        return result
    raise signals.raised()


def string_of(string: Any) -> str:
    """Decode a `ctc_op_string`. Invalid bytes are replaced, as a model may not be in UTF-8."""
    return str(ffi.buffer(string.bytes, string.size), "utf-8", "replace") if string.size else ""
