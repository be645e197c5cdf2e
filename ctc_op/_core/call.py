"""The one binding: fills the structs of ctc_op.h from views, and calls the CPU or the GPU.

A call on the GPU only queues work. It copies nothing and never synchronises, so a CUDA graph can
capture it once a first call has loaded the kernels.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ctc_op._core import library, signals
from ctc_op._core.diagnostics import error_of, failure_of
from ctc_op._core.graphs import GraphArguments
from ctc_op._core.inputs import Batch
from ctc_op._core.library import INSTRUCTION_SETS, ffi, lib
from ctc_op._core.memory import Workspace, new_workspace, spare
from ctc_op._core.options import Options, as_int
from ctc_op._core.structs import struct_maker
from ctc_op._core.views import CPU, CUDA, View, address_of, view_of

DTYPES = {
    "float32": lib.CTC_OP_FLOAT32,
    "float64": lib.CTC_OP_FLOAT64,
    "float16": lib.CTC_OP_FLOAT16,
    "bfloat16": lib.CTC_OP_BFLOAT16,
    "int32": lib.CTC_OP_INT32,
    "int64": lib.CTC_OP_INT64,
}
_ABSENT = View(0, (0, 0, 0), (0, 0, 0), "int32", CPU)
_new_batch, _new_context = struct_maker("ctc_op_batch"), struct_maker("ctc_op_context")
_new_loss_results = struct_maker("ctc_op_loss_results")


class Resources(NamedTuple):
    """What a front end lends to a call."""

    threads: int = 0  # 0 is the library's default
    parallel: Any = ffi.NULL  # a ctc_op_parallel, in place of the library's pool
    stream: int = 0
    # Gives a workspace of at least this size. By default it is one that the thread keeps.
    scratch: Callable[[int], Workspace] | None = None


DEFAULT_RESOURCES = Resources()


def with_threads(threads: int | None) -> Resources:
    """The resources for a user's `threads` argument."""
    if threads is None:
        return DEFAULT_RESOURCES
    if (count := as_int(threads, "threads")) < 1:
        raise ValueError(f"threads must be at least 1, or None for the default, not {threads}")
    return Resources(count)


def _describe(batch: Batch) -> Any:
    scores, labels, options = batch.scores, batch.labels, batch.options
    label_counts, frame_counts = batch.label_counts or _ABSENT, batch.frame_counts or _ABSENT
    c = _new_batch()
    c.scores, c.dtype = scores.address, DTYPES[scores.dtype]
    c.frames, c.utterances, c.classes = scores.shape
    c.frame_stride, c.utterance_stride, _ = scores.strides
    c.labels, c.label_type = labels.address, DTYPES[labels.dtype]
    c.label_capacity, c.padded = labels.shape[-1], len(labels.shape) == 2
    c.label_counts, c.label_count_type = label_counts.address, DTYPES[label_counts.dtype]
    c.frame_counts, c.frame_count_type = frame_counts.address, DTYPES[frame_counts.dtype]
    c.blank, c.log_probabilities = options.blank, not options.from_logits
    c.delay_penalty = options.delay_penalty
    return c


def _describe_results(gradient: View, weights: int, options: Options) -> Any:
    c = _new_loss_results()
    c.gradients, c.weights = gradient.address, weights
    c.frame_stride, c.utterance_stride, _ = gradient.strides
    c.zero_infinity, c.reduction = options.zero_infinity, options.reduction
    return c


def _context_for(resources: Resources) -> Any:
    c = _new_context()
    c.threads, c.parallel, c.stream, _ = resources
    c.instruction_set = INSTRUCTION_SETS[library.instruction_set]
    return c


def _like_scores(view: View, name: str, batch: Batch) -> View:
    view = view.time_major(batch.options.batch_first)
    if view.shape != batch.scores.shape or view.dtype != batch.scores.dtype:
        raise ValueError(f"the {name} must be shaped and typed like {batch.names.scores}")
    return view


def check(batch: Batch) -> None:
    """Raise if the batch would be refused, as far as its values are on the CPU. Reads no score."""
    described, context = _describe(batch), _context_for(DEFAULT_RESOURCES)
    if batch.frame_counts and batch.frame_counts.device != CPU:
        described.frame_counts = 0
    if batch.label_counts and batch.label_counts.device != CPU:
        described.label_counts = described.label_capacity = 0
    if batch.labels.device == CPU:
        status = lib.ctc_op_check(described, context)
    else:  # measuring checks the lengths alone
        status = lib.ctc_op_loss_workspace(described, False, context, ffi.new("size_t*"))
    if status:
        raise error_of(batch, context)


class Call:
    """A batch as the native library sees it. It can be run again and again.

    It keeps the batch's memory alive, but not what its results point to.
    """

    def __init__(self, batch: Batch, resources: Resources = DEFAULT_RESOURCES) -> None:
        scores = batch.scores
        if not scores.has_adjacent_classes:
            if scores.device != CPU:
                raise ValueError(f"the classes of {batch.names.scores} must be adjacent in memory")
            check(batch)  # before copying what may be far past a limit
            batch = replace(batch, scores=view_of(scores.array().copy()))
        self.batch = batch
        self.described = _describe(batch)
        self.context = _context_for(resources)
        self.scratch = resources.scratch
        self.graphs = GraphArguments(batch.graphs) if batch.graphs else None

    def run(self, function: Any, *arguments: Any) -> None:
        """Call `function(batch, *arguments, context)` with a workspace, and raise if it fails."""
        context, scratch = self.context, self.scratch
        context.interrupted = signals.poll()
        # The last call's workspace is usually large enough. If not, the library says what it needs.
        workspace = scratch(0) if scratch else spare.take()
        context.workspace, context.workspace_bytes, _ = workspace
        status = function(self.described, *arguments, context)
        if status and context.fault.kind == lib.CTC_OP_BAD_WORKSPACE:
            workspace = (scratch or new_workspace)(context.fault.limit)
            context.workspace, context.workspace_bytes, _ = workspace
            status = function(self.described, *arguments, context)
        if not scratch:
            spare.keep(workspace)
        if status == lib.CTC_OP_INTERRUPTED:
            raise signals.raised()
        if status:
            raise error_of(self.batch, context)


class Loss(Call):
    """The loss, with its results bound.

    Args:
        costs: the address of [N] of the batch's cost dtype. On the CPU it may be left out.
        gradient: shaped and typed as the caller's scores are, with its classes adjacent.
        weights: like `costs`, or one number with a reduction. They multiply the gradient before it
            is rounded.
        total: the address of the reduced costs.
        outcomes: the address of [N] of int32.
    """

    def __init__(
        self,
        batch: Batch,
        resources: Resources = DEFAULT_RESOURCES,
        *,
        costs: int = 0,
        gradient: View | None = None,
        weights: int = 0,
        total: int = 0,
        outcomes: int = 0,
    ) -> None:
        super().__init__(batch, resources)
        if not costs and batch.scores.device == CPU:
            self.own_costs = np.empty(batch.scores.shape[1])
            costs = address_of(self.own_costs)
        if gradient is None:
            gradient = _ABSENT
        else:
            gradient = _like_scores(gradient, "gradient", batch)
            if not gradient.has_adjacent_classes:
                raise ValueError("the classes of the gradient must be adjacent in memory")
        self.results = results = _describe_results(gradient, weights, batch.options)
        results.costs, results.outcomes, results.total = costs, outcomes, total
        self.context.requires_normalized = batch.options.requires_normalized

    def compute(self) -> int:
        """Fill the results. On the CPU, return how many utterances have no valid path."""
        on_gpu = self.batch.scores.device == CUDA
        assert self.scratch or not on_gpu, "a workspace on the GPU comes from the front end"
        if self.graphs:
            self.run(lib.ctc_op_graph_loss, self.graphs.struct, self.results)
        else:
            self.run(lib.ctc_op_gpu_loss if on_gpu else lib.ctc_op_loss, self.results)
        infeasible: int = self.context.infeasible
        return infeasible

    def workspace_bytes(self) -> int:
        """What `compute` will ask its scratch for."""
        on_gpu = self.batch.scores.device == CUDA
        measure = lib.ctc_op_gpu_loss_workspace if on_gpu else lib.ctc_op_loss_workspace
        size = ffi.new("size_t*")
        if measure(self.described, bool(self.results.gradients), self.context, size):
            raise error_of(self.batch, self.context)
        return int(size[0])


def multiply_by_hessian(
    batch: Batch,
    direction: View,
    product: View,
    weights: int = 0,
    resources: Resources = DEFAULT_RESOURCES,
) -> None:
    """Write the derivative, along `direction`, of the gradient that `Loss` gives under `weights`.

    All is on the CPU. `direction` and `product` are shaped and typed as the caller's scores are.
    """
    if not direction.has_adjacent_classes:
        direction = view_of(direction.array().copy())
    direction = _like_scores(direction, "direction", batch)
    described = ffi.new("ctc_op_direction*", (direction.address, *direction.strides[:2]))
    call = Loss(batch, resources, gradient=product, weights=weights)
    call.run(lib.ctc_op_multiply_by_hessian, described, call.results)


def rescale(
    gradient: View, weights: int, options: Options, resources: Resources = DEFAULT_RESOURCES
) -> None:
    """Multiply a float32 or float64 gradient that `Loss` wrote by further weights, in place.

    The arguments are as there. Zeros stay zeros, and a weight of 1 touches no memory.
    """
    gradient = gradient.time_major(options.batch_first)
    described = _new_batch(dtype=DTYPES[gradient.dtype])
    described.frames, described.utterances, described.classes = gradient.shape
    results, context = _describe_results(gradient, weights, options), _context_for(resources)
    function = lib.ctc_op_gpu_rescale if gradient.device == CUDA else lib.ctc_op_rescale
    if function(described, results, context):
        raise failure_of(context)
