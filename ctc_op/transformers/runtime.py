"""What a device gives its kernels and computations."""

from __future__ import annotations

import contextlib
import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

from numpy.typing import NDArray

from ctc_op.graph import Op, TensorDescription


class Runtime(ABC):
    """A device's memory, its stream, and one scratch area that all kernels share."""

    device_name = "the CPU"
    stream: Any = None

    def __init__(self) -> None:
        self._scratch: Any = None

    def activated(self) -> contextlib.AbstractContextManager[None]:
        """Makes the device this thread's for a `with` block. Kernels are always called in one."""
        return contextlib.nullcontext()

    def set_scratch_size(self, size: int) -> None:
        """Make the scratch area at least `size` bytes. It never shrinks."""
        if self._scratch is None or size > self._scratch.size:
            self.release_scratch()
            self._scratch = self.allocate_bytes(size)

    def scratch_buffer(self, size: int) -> Any:
        """The scratch area, at least `size` bytes. It may move, so ask in every `execute()`."""
        self.set_scratch_size(size)
        return self._scratch

    def release_scratch(self) -> None:
        """Free the scratch area, once queued work has finished with it."""
        self.synchronize()
        self._scratch = None

    @abstractmethod
    def allocate_bytes(self, size: int) -> Any: ...

    @abstractmethod
    def allocate(self, td: TensorDescription) -> Any: ...

    @abstractmethod
    def upload(self, tensor: Any, value: NDArray[Any]) -> None:
        """Write a host array of the tensor's shape to it, converting the dtype."""

    @abstractmethod
    def download(self, tensor: Any) -> NDArray[Any]:
        """A new host array with the tensor's value."""

    @abstractmethod
    def copy(self, target: Any, source: Any) -> None:
        """Copy the elements in their order. The tensors have the same size and dtype."""

    @abstractmethod
    def synchronize(self) -> None:
        """Wait for the stream."""


class TransformerState:
    """What the computations of one transformer share: its runtime and its variables."""

    device: ClassVar[str]

    def __init__(self, runtime: Runtime) -> None:
        self.runtime = runtime
        self._variables: dict[Op, Any] = {}
        self._is_closed = False
        self._uncommitted: list[tuple[Any, Any]] = []  # each a variable's buffer, and its new value
        # A lock and the calls in progress, for each process id. A forked child needs its own, since
        # the threads that would release its parent's lock do not exist there.
        self._turns: dict[int, tuple[threading.RLock, list[object]]] = {}

    @contextlib.contextmanager
    def _turn(self, computation: object = None) -> Iterator[None]:
        """Threads take turns, since computations share the variables and the scratch area.

        A signal handler cannot wait for the call that it interrupted. It gets a scratch area of its
        own, and first completes that call's assignments if they have begun.
        """
        lock, calls = self._turns.setdefault(os.getpid(), (threading.RLock(), []))
        with lock, self.runtime.activated():
            if computation and computation in calls:
                raise RuntimeError(
                    "a signal handler or kernel called a computation that is running"
                )
            depth, scratch = len(calls), self.runtime._scratch
            try:
                calls.append(computation)
                self.runtime._scratch = None if depth else scratch
                self._commit()
                yield
            finally:
                del calls[depth:]
                if depth:
                    self.runtime._scratch = scratch

    def _commit(self, assignments: Sequence[tuple[Any, Any]] = ()) -> None:
        """Copy new values into variables. If this is interrupted, the next turn does it again."""
        self._uncommitted.extend(assignments)
        for variable, value in self._uncommitted:
            self.runtime.copy(variable, value)
        self._uncommitted.clear()

    def _check_open(self) -> None:
        if self._is_closed:
            raise RuntimeError("the transformer is closed")
