"""Feeding and calling a compiled graph."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from numpy.typing import ArrayLike

from ctc_op.graph.ops import Op, Placeholder
from ctc_op.graph.values import as_value
from ctc_op.transformers.plan import Plan
from ctc_op.transformers.runtime import TransformerState


class Computation:
    """A compiled graph. Call it with a value for each parameter, or with `feed_dict`."""

    def __init__(
        self, transformer: TransformerState, results: Op | Sequence[Op], parameters: Sequence[Op]
    ) -> None:
        self._is_single = isinstance(results, Op)
        ops = list(results) if isinstance(results, Sequence) else [results]
        for op in ops:
            if not isinstance(op, Op):
                raise TypeError(f"a result must be a graph op, not {type(op).__name__}")
        for position, op in enumerate(parameters):
            if not isinstance(op, Placeholder):
                raise TypeError(f"parameter {position} must be a placeholder, not {op!r}")
            if op in parameters[:position]:
                raise ValueError(f"parameter {position}, {op}, is listed twice")
        self._transformer = transformer
        self._parameters = {op: f"the value for parameter {i}" for i, op in enumerate(parameters)}
        self._plan = Plan(transformer, ops)
        # For each placeholder, the ops that read it, and which of their arguments it is.
        self._readers: dict[Op, list[tuple[Op, int]]] = {
            op: [] for op in self._plan.buffers if isinstance(op, Placeholder)
        }
        for op in self._plan.buffers:
            for index, arg in enumerate(op.args):
                if arg in self._readers:
                    self._readers[arg].append((op, index))

    def __call__(self, *values: ArrayLike, feed_dict: Mapping[Op, ArrayLike] | None = None) -> Any:
        """Run once. Returns an array for a single result, or a tuple of arrays for a list."""
        feeds = self._match(values, feed_dict or {})
        transformer, plan = self._transformer, self._plan
        runtime = transformer.runtime
        with transformer._turn(self):
            transformer._check_open()
            for op, readers in self._readers.items():
                what = self._parameters.get(op) or f"the value for {op}"
                value = as_value(feeds[op], op.axes, op.dtype, what)
                for reader, index in readers:
                    reader.check_feed(index, value.dtype)
                runtime.upload(plan.buffers[op], value)
            for kernel in plan.kernels:
                kernel.execute()
            runtime.synchronize()
            for kernel in plan.kernels:
                kernel.check()
            results = tuple(map(runtime.download, plan.outputs))
            transformer._commit([*plan.assigned.values()])
        return results[0] if self._is_single else results

    def _match(
        self, values: Sequence[ArrayLike], feed_dict: Mapping[Op, ArrayLike]
    ) -> dict[Op, ArrayLike]:
        if len(values) > len(self._parameters):
            raise ValueError(f"got {len(values)} values for {len(self._parameters)} parameters")
        feeds = dict(zip(self._parameters, values, strict=False))
        for op, value in feed_dict.items():
            if not isinstance(op, Placeholder):
                raise TypeError(f"the keys of feed_dict must be placeholders, not {op!r}")
            if op in feeds:
                raise ValueError(f"{op} is fed both by position and in feed_dict")
            feeds[op] = value
        for op in self._readers:
            if op not in feeds:
                raise ValueError(f"no value was given for {op}")
        return feeds
