"""PyTorch's own threads, lent to the native library."""

from __future__ import annotations

import ctypes
import functools
import os
from pathlib import Path
from typing import Any

import torch

from ctc_op._core.call import Resources
from ctc_op._core.library import ffi
from ctc_op.torch._internals import NATIVE_LIBRARY

_PF_FORKNOEXEC = 0x40  # Linux's flag for a process that was forked and runs the same program


def resources() -> Resources:
    return _with_threads(torch.get_num_threads())


@functools.cache
def _with_threads(threads: int) -> Resources:
    return Resources(threads, _parallel_hook())


def _parallel_hook() -> Any:
    """GOMP_parallel of PyTorch's OpenMP runtime, or NULL for the library's own pool.

    After an op, PyTorch's workers spin for milliseconds on the cores that another pool would need.
    But a forked child inherits the runtime without its workers, and would wait for them for ever.
    """
    if os.getpid() != _IMPORTED_BY or _was_forked() or not torch.backends.openmp.is_available():
        return ffi.NULL
    try:
        # The search covers what PyTorch links to, and so no other runtime in the process.
        function = ctypes.CDLL(NATIVE_LIBRARY or "libtorch_cpu.so").GOMP_parallel
    except (OSError, AttributeError):
        return ffi.NULL
    return ffi.cast("ctc_op_parallel", ctypes.cast(function, ctypes.c_void_p).value)


def _was_forked() -> bool:
    """Whether this process is a fork, which may date from before this module's import."""
    try:
        fields = Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()
    except OSError:
        return False
    return bool(int(fields[6]) & _PF_FORKNOEXEC)


_IMPORTED_BY = os.getpid()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_with_threads.cache_clear)
