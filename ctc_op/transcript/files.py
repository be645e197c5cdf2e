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
    """Raise the error that `write_whole` would raise for this path, if it can be foreseen."""
    with _draft_of(path):
        pass


@contextlib.contextmanager
def _draft_of(path: str | os.PathLike[str]) -> Iterator[tuple[Path, Path]]:
    """Yield an empty temporary file, and the target, which is `path` with its links resolved.

    Both are in the same directory. The temporary file is removed afterwards if it is still there.
    """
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
    except OSError as error:  # Name the user's path in the error, not the temporary file.
        raise OSError(error.errno, error.strerror or str(error), os.fspath(path)) from None
