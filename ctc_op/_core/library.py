"""Loads the native library, with the declarations that native/binding.py made of its headers."""

from __future__ import annotations

import ctypes
import sys
from pathlib import Path
from typing import Any

_PACKAGE = Path(__file__).resolve().parents[1]
LIBRARY_NAME = {"win32": "warpctc.dll", "darwin": "libwarpctc.dylib"}.get(
    sys.platform, "libwarpctc.so"
)


def library_path() -> str:
    """The path of the native library, for C and C++ clients."""
    return str(_PACKAGE / "lib" / LIBRARY_NAME)


def include_dir() -> str:
    """The folder of the native library's headers, `ctc_op.h` and `ctc.h`."""
    return str(_PACKAGE / "include")


if not (Path(library_path()).exists() and Path(__file__).with_name("_binding.py").exists()):
    raise ImportError(
        f"ctc-op's native library or its binding is missing from {_PACKAGE}. "
        "In a checkout, build them with `make build` or `pip install -e .`"
    )

from ctc_op._core import _binding  # noqa: E402

ffi: Any = _binding.ffi


def load(path: str) -> Any:
    """Open a library for good. cffi alone would unload it later, under its own running threads."""
    library = ffi.dlopen(path)
    ctypes.CDLL(path)
    return library


lib = load(library_path())


def text_of(characters: Any) -> str:
    """A C string of the library's."""
    return str(ffi.string(characters), "utf-8", "replace")


# The instruction sets that this machine runs, narrowest first.
INSTRUCTION_SETS = {
    name: code
    for name in ("baseline", "avx2", "avx512")
    if (code := getattr(lib, f"CTC_OP_{name.upper()}")) <= lib.ctc_op_best_instruction_set()
}
# Tests and benchmarks set this to reach the narrower ones.
instruction_set = list(INSTRUCTION_SETS)[-1]
