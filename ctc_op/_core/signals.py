"""Lets Python's signal handlers run during a long native call, so that Ctrl-C is answered."""

from __future__ import annotations

import threading
from typing import Any

from ctc_op._core.library import ffi

_raised: list[BaseException] = []

try:
    # Python runs pending handlers whenever it enters a function, even one that does nothing.
    _POLL = ffi.callback(
        "int(void*)", lambda _: 0, error=1, onerror=lambda _, raised, __: _raised.append(raised)
    )
except MemoryError:  # a hardened system that allows no callbacks; calls then run to their end
    _POLL = ffi.NULL


def poll() -> Any:
    """The `interrupted` of a `ctc_op_context`. Only the main thread runs handlers."""
    return _POLL if threading.get_ident() == threading.main_thread().ident else ffi.NULL


def raised() -> BaseException:
    """What a handler raised, after CTC_OP_INTERRUPTED."""
    return _raised.pop() if _raised else KeyboardInterrupt()
