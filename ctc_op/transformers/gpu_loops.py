"""The graph's own ops on the GPU, each as one plain loop that native/cuda/graph.cu runs."""

from __future__ import annotations

import enum
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ctc_op._core.buffers import on_gpu
from ctc_op.graph import Axes, ops
from ctc_op.transformers.kernel import Kernel, TensorView, register_kernel

_MOST_AXES = 8
_THREADS, _WARP = 256, 32
# With fewer outputs than this, a thread for each would leave most of a GPU idle.
_MANY_OUTPUTS = 1 << 14


class Operation(enum.IntEnum):
    COPY = 0
    ADD = 1
    SUBTRACT = 2
    MULTIPLY = 3
    DIVIDE = 4
    TANH = 5
    SCALE = 6  # x * y, but 0 where x is
    WHOLE_NUMBER = 7  # x, or -1 if it is not whole
    PERCENT_OF = 8  # x per cent of the constant, or -1 if x is no percentage


class Loop:
    """out = operation(*inputs), summed over the axes that `out` lacks. Call it to queue it."""

    def __init__(
        self,
        runtime: Any,
        operation: Operation,
        out: TensorView,
        inputs: Sequence[TensorView],
        constant: int = 0,
    ) -> None:
        operands = [out, inputs[0], inputs[-1]]  # the kernels always take two inputs
        kept = _dimensions(out.axes, operands)
        summed = _dimensions((inputs[0].axes | inputs[-1].axes) - out.axes, operands)
        if len(kept + summed) > _MOST_AXES:
            raise NotImplementedError(f"an op on the GPU can have at most {_MOST_AXES} axes")
        outputs, terms = (math.prod(length for length, *_ in part) for part in (kept, summed))

        table = np.zeros((_MOST_AXES, 4), np.int64)
        table[: len(kept + summed)] = np.reshape(kept + summed, (-1, 4))
        fields = [operation, constant, outputs, terms, len(kept), len(kept + summed), *table[:, 0]]
        for (tensor, _), strides in zip(operands, table.T[1:], strict=True):
            dtype = tensor.dtype
            fields += [on_gpu(tensor).address, ord(dtype.kind), dtype.itemsize, *strides]
        self._argument = np.array(fields, np.int64).tobytes()  # a Loop of graph.cu

        # The threads of a team share the terms of one output.
        team = _WARP if terms > _WARP and outputs < _MANY_OUTPUTS else 1
        self._block = (team, _THREADS // team, 1)
        self._blocks = -(-outputs // self._block[1])
        self._operands = operands  # kept alive, since the argument has only their addresses
        self._stream = runtime.stream
        self._kernel = runtime.module.get_function("sum_elements" if summed else "map_elements")
        self._kernel.prepare(f"{len(self._argument)}s")

    def __call__(self) -> None:
        if self._blocks:
            grid = (self._blocks, 1)
            self._kernel.prepared_async_call(grid, self._block, self._stream, self._argument)


def _dimensions(axes: Axes, operands: Sequence[TensorView]) -> list[tuple[int, ...]]:
    """For each axis, its length and each operand's stride in bytes, or 0 if that lacks the axis.

    Axes that every operand walks as one are merged, since the kernels pay a division for each.
    """
    tables = [dict(zip(x.axes, x.tensor.strides, strict=True)) for x in operands]
    merged: list[tuple[int, ...]] = []
    for axis in axes:
        strides = [table.get(axis, 0) for table in tables]
        if merged and list(merged[-1][1:]) == [axis.length * stride for stride in strides]:
            merged[-1] = (merged[-1][0] * axis.length, *strides)
        elif axis.length != 1:
            merged.append((axis.length, *strides))
    return merged


def _register_loop(op_type: type[ops.Op], operation: Operation) -> None:
    @register_kernel(op_type, "gpu")
    class LoopKernel(Kernel):
        def bind_buffers(self) -> None:
            out, *inputs = self._operands()
            self.loop = Loop(self.transformer.runtime, operation, out, inputs)

        def execute(self) -> None:
            self.loop()


_register_loop(ops.Add, Operation.ADD)
_register_loop(ops.Subtract, Operation.SUBTRACT)
_register_loop(ops.Multiply, Operation.MULTIPLY)
_register_loop(ops.Scale, Operation.SCALE)
_register_loop(ops.Divide, Operation.DIVIDE)
_register_loop(ops.Tanh, Operation.TANH)
_register_loop(ops.Broadcast, Operation.COPY)
_register_loop(ops.Sum, Operation.COPY)
_register_loop(ops.Dot, Operation.MULTIPLY)
