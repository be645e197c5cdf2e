"""The ways into the GPU that tests/front_ends.py lacks. Results start as junk."""

import numpy as np

import ctc_op.graph as ng
from ctc_op._core.buffers import on_gpu
from ctc_op._core.call import Loss, Resources
from ctc_op._core.inputs import make_batch
from ctc_op._core.memory import Workspace
from ctc_op._core.options import Options
from ctc_op._core.views import CUDA, View
from ctc_op.warpctc import WarpCTC


def address_of(tensor):
    return tensor.__cuda_array_interface__["data"][0]


def to_gpu(runtime, array):
    """bfloat16 travels as its bits."""
    array = np.asarray(array)
    array = array.view(np.uint16) if array.dtype.name == "bfloat16" else array
    axes = ng.make_axes([ng.make_axis(length) for length in array.shape])
    tensor = runtime.allocate(ng.TensorDescription(axes, array.dtype))
    runtime.upload(tensor, array)
    return tensor


class Resident:
    """A problem on the GPU, for the one binding.

    `store` takes [T, N, A] scores to the dense array that holds them, and `view` takes that back.
    """

    def __init__(
        self,
        runtime,
        problem,
        *,
        labels=None,
        weights=None,
        with_gradients=True,
        store=np.ascontiguousarray,
        view=lambda stored: stored,
    ):
        self.runtime, self.problem, self.view = runtime, problem, view
        self.stored = np.ascontiguousarray(store(problem.scores))
        self.scores = to_gpu(runtime, self.stored)
        self.gradients = to_gpu(runtime, np.full_like(self.stored, 7)) if with_gradients else None
        junk = np.full(problem.scores.shape[1], 7)
        cost_dtype = np.float64 if problem.scores.dtype == np.float64 else np.float32
        self.costs = to_gpu(runtime, junk.astype(cost_dtype))
        self.outcomes = to_gpu(runtime, junk.astype(np.int32))
        self.weights = None if weights is None else to_gpu(runtime, weights.astype(cost_dtype))
        labels = problem.labels if labels is None else labels
        counted = labels, problem.frame_counts, problem.label_counts
        self.integers = [to_gpu(runtime, array) for array in counted]
        options = Options(problem.blank, problem.from_logits, zero_infinity=problem.zero_infinity)
        self.batch = make_batch(
            self.seen_as_scores(self.scores), *map(on_gpu, self.integers), options
        )
        self.workspace = runtime.allocate_bytes(self.loss().workspace_bytes())

    def seen_as_scores(self, tensor):
        seen = self.view(self.stored)
        offset = seen.ctypes.data - self.stored.ctypes.data
        return View(address_of(tensor) + offset, seen.shape, seen.strides, seen.dtype.name, CUDA)

    def loss(self, workspace=None, workspace_bytes=None, stream=None, **changes):
        def scratch(_):
            return Workspace(
                address_of(self.workspace) if workspace is None else workspace,
                self.workspace.nbytes if workspace_bytes is None else workspace_bytes,
            )

        results = {
            "costs": address_of(self.costs),
            "gradient": None if self.gradients is None else self.seen_as_scores(self.gradients),
            "weights": 0 if self.weights is None else address_of(self.weights),
            "outcomes": address_of(self.outcomes),
        }
        stream = self.runtime.stream.handle if stream is None else stream
        return Loss(self.batch, Resources(stream=stream, scratch=scratch), **results | changes)

    def queue(self, **changes):
        self.loss(**changes).compute()
        return self

    def results(self):
        costs = self.runtime.download(self.costs)
        if self.gradients is None:
            return (costs,)
        return costs, self.view(self.runtime.download(self.gradients).view(self.stored.dtype))


def through_cuda(runtime, problem, **options):
    return Resident(runtime, problem, **options).queue().results()


def warpctc_arguments(runtime, problem):
    """For `bind_to_gpu`, by name."""
    scores = problem.scores
    lengths = {"lbl_lens": problem.label_counts, "utt_lens": problem.frame_counts}
    size = WarpCTC("gpu").get_gpu_workspace_size(
        **lengths, nout=scores.shape[2], bsz=scores.shape[1], dtype=scores.dtype
    )
    return lengths | {
        "acts": to_gpu(runtime, scores),
        "grads": to_gpu(runtime, np.full_like(scores, 7)),
        "lbls": problem.flat_labels,
        "costs": np.full(scores.shape[1], 7, scores.dtype),
        "workspace": runtime.allocate_bytes(size),
        "scratch_size": size,
        "stream": runtime.stream,
    }


def through_warpctc(runtime, problem):
    arguments = warpctc_arguments(runtime, problem)
    WarpCTC("gpu", problem.blank).bind_to_gpu(**arguments)
    return arguments["costs"], runtime.download(arguments["grads"])
