"""Compiling a graph into buffers and kernels."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any

from ctc_op.graph.ops import (
    Constant,
    FurtherResult,
    Op,
    Placeholder,
    Saved,
    Scale,
    Variable,
    in_order,
)
from ctc_op.graph.state import Assign, Sequential
from ctc_op.transformers.kernel import Kernel, applies_factors, make_kernel
from ctc_op.transformers.runtime import TransformerState


class Plan:
    """The buffers and bound kernels of one computation.

    An assignment writes a buffer of its own, which stands for the variable from there on. So the
    variables themselves stay untouched until a call has passed its checks.
    """

    def __init__(self, transformer: TransformerState, results: Sequence[Op]) -> None:
        self._transformer = transformer
        self._inputs: dict[Op, list[Any]] = {}  # the buffers that each op reads
        self.buffers: dict[Op, Any] = {}
        self.kernels: list[Kernel] = []
        self.assigned: dict[Op, tuple[Any, Any]] = {}  # a variable's own buffer, and its last value
        self.outputs: list[Any] = []

        self._folded = _foldable(results, transformer.device)
        order = in_order(results, self._needs)
        self._further = {
            op.tensor_description(): transformer.runtime.allocate(op.tensor_description())
            for op in order
            if isinstance(op, FurtherResult)
        }
        # A variable among the results has the value that it has at its place in the list.
        pending = iter(order)
        for result in results:
            while result not in self.buffers:
                op = next(pending)
                self.buffers[op] = self._place(op)
            self.outputs.append(self.buffers[result])

    def _needs(self, op: Op) -> Sequence[Op]:
        """The ops that must have their buffers before `op` gets its own."""
        if isinstance(op, Assign):  # its target needs a buffer even if nothing reads it
            return op.target, *op.args
        return *op.args, *self._factors_of(op).values()

    def _factors_of(self, op: Op) -> dict[Op, Op]:
        """The further results that the kernel of `op` is to multiply, each with its factor."""
        pairs = (product.args for product in self._folded)
        return {further: factor for further, factor in pairs if further.args[0] is op}

    def _place(self, op: Op) -> Any:
        """The buffer of `op`. A new one gets its initial value, or the kernel that fills it."""
        runtime, variables = self._transformer.runtime, self._transformer._variables
        inputs = self._inputs[op] = [self.buffers[arg] for arg in op.args]
        if isinstance(op, Sequential):
            return inputs[-1]
        if op in self._folded:
            return inputs[0]
        if isinstance(op, Saved):
            return self._inputs[op.args[1]][op.index]
        if isinstance(op, FurtherResult):
            return self._further[op.tensor_description()]
        if op in variables:
            return variables[op]

        buffer = runtime.allocate(op.tensor_description())
        if isinstance(op, Variable):
            runtime.upload(buffer, op.initial_value)
            variables[op] = buffer
        elif isinstance(op, Constant):
            runtime.upload(buffer, op.value)
        elif not isinstance(op, Placeholder):
            bound = {td: self._further.get(td) for td in op.call_info()}
            bound |= {arg.tensor_description(): self.buffers[arg] for arg in op.args}
            bound[op.tensor_description()] = buffer
            factors = {
                further.tensor_description(): self.buffers[factor]
                for further, factor in self._factors_of(op).items()
            }
            self.kernels.append(make_kernel(self._transformer, op, bound, factors))
        if isinstance(op, Assign):
            self.buffers[op.target] = buffer
            self.assigned[op.target] = variables[op.target], buffer
        return buffer


def _foldable(results: Sequence[Op], device: str) -> list[Op]:
    """The products of a further result that its own kernel can form, sparing a pass over it.

    Nothing else may read that result. The factor is then computed before that kernel runs, so it
    must depend on no variable and on no op that has further results.
    """
    order = in_order(results)
    readers = Counter([*results, *(arg for op in order for arg in op.args)])
    products: list[Op] = []
    for op in order:
        if isinstance(op, Scale) and isinstance(op.args[0], FurtherResult):
            further, factor = op.args
            writer = further.args[0]
            fits = (factor.axes, factor.dtype) == (writer.axes, writer.dtype)
            is_early = not any(
                isinstance(x, Variable | Assign) or x._further_results for x in in_order([factor])
            )
            if readers[further] == 1 and fits and is_early and applies_factors(writer, device):
                products.append(op)
    return products
