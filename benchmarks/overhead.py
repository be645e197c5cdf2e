"""What a step costs in Python: a two-frame input, where the kernels take no time.

The CUDA route is timed on the CPU's tensors, with the native calls that queue kernels stubbed out.
So its figure leaves out the driver's launches, and what PyTorch's CUDA allocator, streams and
copies cost beyond the CPU's.
"""

from __future__ import annotations

import argparse
import contextlib
import functools
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any
from unittest import mock

import torch

import ctc_op
import ctc_op.torch
from benchmarks import common
from benchmarks.common import THREADS, TINY
from ctc_op._core import call
from ctc_op._core.library import ffi, lib
from tests.torch.cuda_route import as_if_on_cuda


def sized_but_not_launched(batch: Any, results: Any, context: Any) -> int:
    """Asks for a workspace as `ctc_op_gpu_loss` does, and then queues nothing."""
    size = ffi.new("size_t*")
    lib.ctc_op_gpu_loss_workspace(batch, True, context, size)
    context.fault.kind, context.fault.limit = lib.CTC_OP_BAD_WORKSPACE, size[0]
    return int(context.workspace_bytes < size[0])


@contextlib.contextmanager
def stubbed_cuda(transcripts_on: str) -> Iterator[None]:
    stubs = SimpleNamespace(**{name: getattr(lib, name) for name in dir(lib)})
    stubs.ctc_op_gpu_loss = sized_but_not_launched
    stubs.ctc_op_gpu_rescale = lambda *_: 0
    with as_if_on_cuda(transcripts_on), mock.patch.object(call, "lib", stubs):
        yield


def main() -> None:
    args = common.set_up(argparse.ArgumentParser(description=__doc__), rounds=41)
    torch.set_num_threads(THREADS)
    inputs = common.make_inputs(TINY)
    logits = torch.from_numpy(inputs.logits).requires_grad_()
    transcripts = [torch.from_numpy(array).long() for array in inputs[1:]]

    def step(function: Callable[..., Any], **options: bool) -> None:
        scores = logits if options else logits.log_softmax(2)
        torch.autograd.grad(function(scores, *transcripts, reduction="sum", **options), logits)

    one_import = functools.partial(step, ctc_op.torch.ctc_loss)
    calls = {
        "PyTorch's own, P": functools.partial(step, torch.nn.functional.ctc_loss),
        "one import": one_import,
        "from_logits": functools.partial(one_import, from_logits=True),
        "CUDA route, labels on the device": one_import,
        "CUDA route, labels on the CPU": one_import,
        "NumPy": functools.partial(ctc_op.ctc_loss_and_grad, *inputs),
    }
    settings = {
        "CUDA route, labels on the device": functools.partial(stubbed_cuda, "cuda"),
        "CUDA route, labels on the CPU": functools.partial(stubbed_cuda, "cpu"),
    }
    timings = common.time_calls(calls, args.rounds, settings)
    print(common.describe_machine("torch"))
    common.print_header("Forward and backward".ljust(32), "µs", "Over P")
    for name, timing in timings.items():
        over_p = timing.median / timings["PyTorch's own, P"].median
        common.print_row([name.ljust(32), f"{timing.median * 1e6:.0f}", f"{over_p:.2f}"])


if __name__ == "__main__":
    main()
