"""Host memory for a call: workspaces that a thread keeps, and huge pages for gradients."""

from __future__ import annotations

import ctypes
import mmap
import threading
from typing import Any, NamedTuple

import numpy as np

from ctc_op._core.views import address_of

_KEPT_WORKSPACE_BYTES = 32 << 20
_HUGE_PAGE = 2 << 20

_madvise = ctypes.CDLL(None).madvise if hasattr(mmap, "MADV_HUGEPAGE") else None


class Workspace(NamedTuple):
    address: int
    size: int
    owner: Any = None


NO_WORKSPACE = Workspace(0, 0)


def new_workspace(size: int) -> Workspace:
    memory = np.empty(size, np.uint8)
    return Workspace(address_of(memory), size, memory)


class _Spare(threading.local):
    """The workspace that a thread keeps for its next call."""

    workspace = NO_WORKSPACE

    def take(self) -> Workspace:
        """Leaves none until `keep`, since a signal handler may start a call inside another."""
        workspace, self.workspace = self.workspace, NO_WORKSPACE
        return workspace

    def keep(self, workspace: Workspace) -> None:
        if workspace.size <= _KEPT_WORKSPACE_BYTES:
            self.workspace = workspace


spare = _Spare()


def prefer_huge_pages(address: int, size: int) -> None:
    """Ask Linux for huge pages under memory that is yet to be written.

    NumPy does this for its own arrays, but the frameworks do not. Faulting a large gradient in
    4 KiB at a time takes several times as long as computing it.
    """
    if size >= 2 * _HUGE_PAGE and _madvise:
        skipped = -address % _HUGE_PAGE
        length = (size - skipped) // _HUGE_PAGE * _HUGE_PAGE
        _madvise(ctypes.c_void_p(address + skipped), ctypes.c_size_t(length), mmap.MADV_HUGEPAGE)
