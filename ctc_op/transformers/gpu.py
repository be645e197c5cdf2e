"""The GPU transformer: pycuda's context, stream and arrays, and precompiled kernels."""

from __future__ import annotations

import atexit
import functools
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ctc_op._core import gpu
from ctc_op.graph import TensorDescription
from ctc_op.transformers import gpu_loops as _gpu_loops  # noqa: F401  (registers the kernels)
from ctc_op.transformers.base import Transformer
from ctc_op.transformers.runtime import Runtime

try:
    from pycuda import driver
    from pycuda.gpuarray import GPUArray
except ImportError as error:
    raise RuntimeError(
        f"the GPU transformer needs pycuda, which the extra [gpu] installs ({error})"
    ) from None

_DEVICE = 0
_KERNELS = Path(__file__).resolve().parents[1] / "lib" / "graph.fatbin"


@functools.cache
def _primary_context() -> Any:
    """The first device's primary context, which PyTorch uses too. It is kept until exit, because
    pycuda leaves a context current when it releases one."""
    driver.init()
    context = driver.Device(_DEVICE).retain_primary_context()
    atexit.register(context.detach)
    return context


class GPURuntime(Runtime):
    """Tensors and the scratch area are pycuda `GPUArray`s, and `stream` is a pycuda `Stream`."""

    def __init__(self) -> None:
        super().__init__()
        self._uploading: list[NDArray[Any]] = []  # the stream may read these until it is waited for
        with self.activated():
            self.stream = driver.Stream()
            gpu.require(_DEVICE, self.stream.handle)
            self.module = driver.module_from_file(str(_KERNELS))
            self.device_name = driver.Context.get_device().name()

    @contextmanager
    def activated(self) -> Iterator[None]:
        _primary_context().push()
        try:
            yield
        finally:
            driver.Context.pop()

    def allocate_bytes(self, size: int) -> GPUArray:
        return self._empty((max(size, 1),), np.dtype(np.uint8))

    def allocate(self, td: TensorDescription) -> GPUArray:
        if td.dtype.kind not in "biuf" or td.dtype.itemsize > 8 or not td.dtype.isnative:
            raise TypeError(f"the GPU cannot hold {td.dtype}")
        tensor = self._empty(td.shape, td.dtype)
        if tensor.size:
            with self.activated():
                driver.memset_d8_async(tensor.gpudata, 0, tensor.nbytes, self.stream)
        return tensor

    def upload(self, tensor: GPUArray, value: NDArray[Any]) -> None:
        if tensor.size:
            dense = np.array(np.broadcast_to(value, tensor.shape), tensor.dtype, order="C")
            self._uploading.append(dense)
            with self.activated():
                driver.memcpy_htod_async(tensor.gpudata, dense, self.stream)

    def download(self, tensor: GPUArray) -> NDArray[Any]:
        value = np.empty(tensor.shape, tensor.dtype)
        if tensor.size:
            with self.activated():  # a copy on the default stream waits for ours
                driver.memcpy_dtoh(value, tensor.gpudata)
        return value

    def copy(self, target: GPUArray, source: GPUArray) -> None:
        if target.size:
            with self.activated():
                driver.memcpy_dtod_async(target.gpudata, source.gpudata, target.nbytes, self.stream)

    def synchronize(self) -> None:
        with self.activated():
            self.stream.synchronize()
        self._uploading.clear()

    def _empty(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> GPUArray:
        try:
            with self.activated():
                return GPUArray(shape, dtype)
        except driver.MemoryError:
            raise MemoryError(f"the GPU has no room for {shape} of {dtype}") from None


class GPUTransformer(Transformer):
    device = "gpu"

    def __init__(self) -> None:
        super().__init__(GPURuntime())
