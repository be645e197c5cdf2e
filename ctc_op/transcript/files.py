"""Writing a file whole or not at all."""

from __future__ import annotations

import contextlib
import errno
import os
import shutil
from collections.abc import Iterator
from pathlib import Path


def write_whole(path: str | os.PathLike[str], content: bytes) -> None:
    """Write a file, or leave the path as it was."""
    with _draft_of(path) as (draft, target):
        draft.write_bytes(content)
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)


def check_writable(path: str | os.PathLike[str]) -> None:
    """Raise now what `write_whole` would raise later, as far as that can be known."""
    with _draft_of(path):
        pass


@contextlib.contextmanager
def _draft_of(path: str | os.PathLike[str]) -> Iterator[tuple[Path, Path]]:
    """A new empty file, and beside it the one that `path` leads to."""
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".ctc-op-{os.urandom(8).hex()}")
    try:
        if target.is_dir():
            raise OSError(errno.EISDIR, os.strerror(errno.EISDIR))
        if target.exists() and not (target.is_file() and os.access(target, os.W_OK)):
            raise OSError(errno.EACCES, os.strerror(errno.EACCES))
        draft.touch(exist_ok=False)
        try:
            yield draft, target
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:  # The user has never heard of the draft.
        raise OSError(error.errno, error.strerror or str(error), os.fspath(path)) from None
