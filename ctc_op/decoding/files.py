"""From a model's file to the native model. Python reads, maps and decompresses the file."""

from __future__ import annotations

import gzip
import mmap
import os
import sys
import zlib
from collections.abc import Generator, Iterable
from contextlib import closing
from io import BufferedIOBase, BufferedReader
from typing import Any

from ctc_op._core.library import ffi, lib
from ctc_op.decoding.binding import call, call_interruptibly

_GZIP, _KENLM = b"\x1f\x8b", b"mmap lm "
_BEST_GZIP_RATIO = 1032  # at best, two bits stand for 258 bytes
_CHUNK_BYTES, LARGE_FILE_BYTES = 2**20, 2**25


def read_model(path: str, progress: bool | None, may_map: bool) -> tuple[Any, Any]:
    """A `ctc_op_model`, and the bytes that must live as long as it does, if any."""
    with open(path, "rb") as raw:
        file = gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(_GZIP) else raw
        size = os.fstat(raw.fileno()).st_size if raw.seekable() else 0  # a pipe's is unknown
        most_bytes = size * (1 if file is raw else _BEST_GZIP_RATIO) or sys.maxsize
        is_shown = sys.stderr and (size >= LARGE_FILE_BYTES if progress is None else progress)
        try:
            start = file.read(len(_KENLM))
            with closing(_chunks(start, file, raw, size if is_shown else 0)) as chunks:
                if start != _KENLM:
                    return _read_arpa(chunks, most_bytes, path), None
                if may_map and file is raw and size:
                    content = ffi.from_buffer(mmap.mmap(raw.fileno(), 0, access=mmap.ACCESS_READ))
                else:
                    content = ffi.from_buffer(_join_binary(chunks, most_bytes, path))
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise ValueError(f"{path}: its gzip data is truncated or corrupt: {error}") from None
    try:
        model = call_interruptibly(lib.ctc_op_binary_read, content, len(content), model_path=path)
    except BaseException:
        ffi.release(content)  # or the traceback would keep the file mapped, and locked on Windows
        raise
    needs_content = lib.ctc_op_model_points_into_file(model)
    return ffi.gc(model, lib.ctc_op_model_free), content if needs_content else None


def _read_arpa(chunks: Iterable[bytes], most_bytes: int, path: str) -> Any:
    with ffi.gc(call(lib.ctc_op_arpa_new, most_bytes), lib.ctc_op_arpa_free) as reader:
        for text in chunks:
            call_interruptibly(lib.ctc_op_arpa_feed, reader, text, len(text), model_path=path)
        model = call_interruptibly(lib.ctc_op_arpa_finish, reader, model_path=path)
        return ffi.gc(model, lib.ctc_op_model_free)


def _join_binary(chunks: Iterable[bytes], most_bytes: int, path: str) -> bytearray:
    """Read a KenLM binary into memory, for when it is not mapped.

    It is checked while it is read, so that a corrupt file is refused before it fills the memory.
    """
    content, next_check = bytearray(), 0
    for chunk in chunks:
        content += chunk
        if len(content) >= next_check:
            with ffi.from_buffer(content) as start:
                arguments = start, len(start), most_bytes
                next_check = call(lib.ctc_op_binary_check, *arguments, model_path=path)
    return content


def _chunks(
    chunk: bytes, file: BufferedIOBase, raw: BufferedReader, size: int
) -> Generator[bytes, None, None]:
    """Yield `chunk`, and then the rest of `file` in chunks.

    `raw` is the file on disk, which `file` may be decompressing. If `size` is not 0, it is the size
    of `raw`, and the percentage read is shown on stderr.
    """
    name, shown = os.path.basename(raw.name), None
    step = 1 if size and sys.stderr.isatty() else 10  # a log gets only ten updates
    try:
        while chunk:
            yield chunk
            if size and (percent := 100 * raw.tell() // size // step * step) != shown:
                print(f"\rReading {name}: {percent}%", end="", file=sys.stderr, flush=True)
                shown = percent
            chunk = file.read(_CHUNK_BYTES)
    finally:
        if shown is not None:
            print(file=sys.stderr)
