"""Host memory for a call: workspaces that a thread keeps, and huge pages for gradients."""

from __future__ import annotations

import threading
from typing import Any, NamedTuple

import numpy as np

from ctc_op._core.library import lib
from ctc_op._core.views import address_of

_KEPT_WORKSPACE_BYTES = 32 << 20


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


# (address, size). Call it for a large result before anything is written there.
prefer_huge_pages = lib.ctc_op_prefer_huge_pages
