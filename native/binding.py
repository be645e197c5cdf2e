"""Writes the module through which Python calls the library: `python native/binding.py FILE`.

It is cffi's out-of-line ABI mode. The headers are parsed here, once, and the module holds the
result in a form that serves every platform, Python and later cffi.
"""

from __future__ import annotations

import re
import sys
from pathlib import Path

import cffi

INCLUDE = Path(__file__).resolve().parent / "include"

_INCLUDED = re.compile(r'(?m)^#include "(.+?)"')
# cffi has no preprocessor.
_NOT_FOR_CFFI = re.compile(r"(?s:#ifdef __cplusplus.*?#endif|/\*.*?\*/)|(?m:^#.*)|CTC_OP_API")
# A struct's pointers to data become integers, so that a field takes an address as it is.
_POINTER_FIELD = re.compile(r"(?m)^  (?:const )?(?:void|float|double|u?int\d+_t)\* (?=\w+;)")

# In place of ctc.h. cffi cannot pass a union by value, so one integer stands for its two members.
WARP_CTC = """
typedef struct { int loc; uintptr_t threads_or_stream; int blank_label; } ctcOptions;
const char* ctcGetStatusString(int);
int get_workspace_size(void*, void*, int, int, ctcOptions, size_t*);
int get_workspace_size_double(void*, void*, int, int, ctcOptions, size_t*);
int compute_ctc_loss(void*, void*, void*, void*, void*, int, int, void*, void*, ctcOptions);
int compute_ctc_loss_double(void*, void*, void*, void*, void*, int, int, void*, void*, ctcOptions);
"""


def main() -> None:
    ffi, declared = cffi.FFI(), set()

    def declare(header: Path) -> None:
        if header in declared:
            return
        declared.add(header)
        text = header.read_text(encoding="utf-8")
        for name in _INCLUDED.findall(text):
            declare((header.parent / name).resolve())
        ffi.cdef(_POINTER_FIELD.sub("  uintptr_t ", _NOT_FOR_CFFI.sub("", text)))

    for header in [INCLUDE / "ctc_op.h", *sorted(INCLUDE.glob("private/*.h"))]:
        declare(header)
    ffi.cdef(WARP_CTC)
    ffi.set_source("ctc_op._core._binding", None)
    ffi.emit_python_code(sys.argv[1])


if __name__ == "__main__":
    main()
