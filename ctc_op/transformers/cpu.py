"""The CPU transformer: NumPy arrays for buffers, and NumPy kernels for the graph's own ops."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ctc_op.graph import Axes, TensorDescription, ops
from ctc_op.transformers.base import Transformer
from ctc_op.transformers.kernel import Kernel, TensorView, register_kernel
from ctc_op.transformers.runtime import Runtime

_Array = NDArray[Any]


class CPURuntime(Runtime):
    """Kernels run as they are called, so there is no stream."""

    def allocate_bytes(self, size: int) -> _Array:
        return np.empty(size, np.uint8)

    def allocate(self, td: TensorDescription) -> _Array:
        return np.zeros(td.shape, td.dtype)

    def upload(self, tensor: _Array, value: _Array) -> None:
        tensor[...] = value

    def download(self, tensor: _Array) -> _Array:
        return tensor.copy()

    def copy(self, target: _Array, source: _Array) -> None:
        target[...] = source.reshape(target.shape)

    def synchronize(self) -> None:
        pass


class CPUTransformer(Transformer):
    device = "cpu"

    def __init__(self) -> None:
        super().__init__(CPURuntime())


def _lined_up(x: TensorView, target: Axes) -> _Array:
    """A view of `x` with its axes in the places that they have in `target`."""
    ordered = x.tensor.transpose([x.axes.index(axis) for axis in target & x.axes])
    return np.expand_dims(ordered, [i for i, axis in enumerate(target) if axis not in x.axes])


class _ElementwiseKernel(Kernel):
    def bind_buffers(self) -> None:
        (self.out, axes), *inputs = self._operands()
        self.inputs = [_lined_up(x, axes) for x in inputs]


def _register_ufunc(op_type: type[ops.Op], ufunc: np.ufunc) -> None:
    @register_kernel(op_type, "cpu")
    class UfuncKernel(_ElementwiseKernel):
        def execute(self) -> None:
            ufunc(*self.inputs, out=self.out, dtype=self.out.dtype)


_register_ufunc(ops.Add, np.add)
_register_ufunc(ops.Subtract, np.subtract)
_register_ufunc(ops.Multiply, np.multiply)
_register_ufunc(ops.Divide, np.divide)
_register_ufunc(ops.Tanh, np.tanh)


@register_kernel(ops.Scale, "cpu")
class ScaleKernel(_ElementwiseKernel):
    def execute(self) -> None:
        x, factor = self.inputs
        with np.errstate(invalid="ignore"):
            np.multiply(x, factor, out=self.out, dtype=self.out.dtype)
        if not np.isfinite(factor).all():
            np.copyto(self.out, 0, where=x == 0)


@register_kernel(ops.Broadcast, "cpu")
class BroadcastKernel(_ElementwiseKernel):
    def execute(self) -> None:
        self.out[...] = self.inputs[0]


@register_kernel(ops.Sum, "cpu")
class SumKernel(Kernel):
    def bind_buffers(self) -> None:
        (self.out, kept), x = self._operands()
        self.terms = _lined_up(x, kept | x.axes)

    def execute(self) -> None:
        summed = tuple(range(self.out.ndim, self.terms.ndim))
        # NumPy adds along outer axes one term at a time, which would lose digits in float32.
        wide = np.float64 if self.out.dtype.kind == "f" else self.out.dtype
        self.out[...] = self.terms.sum(summed, dtype=wide)


@register_kernel(ops.Dot, "cpu")
class DotKernel(Kernel):
    def bind_buffers(self) -> None:
        (self.out, _), x, y = self._operands()
        self.inputs = x.tensor, y.tensor
        shared = x.axes & y.axes
        self.summed = [*map(x.axes.index, shared)], [*map(y.axes.index, shared)]

    def execute(self) -> None:
        x, y = (array.astype(self.out.dtype, copy=False) for array in self.inputs)
        self.out[...] = np.tensordot(x, y, self.summed)
