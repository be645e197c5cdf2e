"""From a model's file to the native model. Python opens, maps and decompresses."""

from __future__ import annotations

import gzip
import mmap
import os
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from io import BufferedReader
from pathlib import Path
from typing import Any

from ctc_op._core.library import declare, ffi, lib
from ctc_op.decoding.binding import call

declare("model")

_GZIP, _KENLM = b"\x1f\x8b", b"mmap lm "
_CHUNK_BYTES = 2**20
LARGE_FILE_BYTES = 2**25


def read_model(path: str, progress: bool | None) -> tuple[Any, Any]:
    """A `ctc_op_model`, and the bytes that must live as long as it does."""
    with open(path, "rb") as raw:
        file = gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(_GZIP) else raw
        try:
            start = file.read(len(_KENLM))
            if start != _KENLM:
                with _progress_line(raw, Path(path).name, progress) as show_progress:
                    return _read_arpa(start, file.read, show_progress, path), None
            if file is raw and raw.seekable():
                content = ffi.from_buffer(mmap.mmap(raw.fileno(), 0, access=mmap.ACCESS_READ))
            else:
                content = ffi.from_buffer(start + file.read())
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise ValueError(f"{path}: its gzip data is truncated or corrupt: {error}") from None
    try:
        model = call(lib.ctc_op_model_map, content, len(content), model_path=path)
    except ValueError:
        ffi.release(content)  # or the traceback would keep the file mapped, and locked on Windows
        raise
    return ffi.gc(model, lib.ctc_op_model_free), content


def _read_arpa(
    text: bytes, read: Callable[[int], bytes], show_progress: Callable[[], None], path: str
) -> Any:
    with ffi.gc(call(lib.ctc_op_arpa_new), lib.ctc_op_arpa_free) as reader:
        while text:
            call(lib.ctc_op_arpa_feed, reader, text, len(text), model_path=path)
            show_progress()
            text = read(_CHUNK_BYTES)
        return ffi.gc(call(lib.ctc_op_arpa_finish, reader, model_path=path), lib.ctc_op_model_free)


@contextmanager
def _progress_line(
    raw: BufferedReader, name: str, wanted: bool | None
) -> Iterator[Callable[[], None]]:
    """Gives a function that brings a line on stderr up to date. A log gets only ten updates."""
    size = os.fstat(raw.fileno()).st_size
    if not size or not sys.stderr or not (size >= LARGE_FILE_BYTES if wanted is None else wanted):
        yield lambda: None
        return
    step, shown = 1 if sys.stderr.isatty() else 10, None

    def show() -> None:
        nonlocal shown
        if (percent := 100 * raw.tell() // size // step * step) != shown:
            print(f"\rReading {name}: {percent}%", end="", file=sys.stderr, flush=True)
            shown = percent

    try:
        yield show
    finally:
        print(file=sys.stderr)
