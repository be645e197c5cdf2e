"""Sends PyTorch's CPU tensors down the route for CUDA tensors, where PyTorch has no CUDA."""

import contextlib
import ctypes
import sys
from types import SimpleNamespace
from unittest import mock

import torch

from ctc_op._core import call, gpu
from ctc_op._core.library import lib
from ctc_op.torch import _cuda

STREAM = 0x5EED


class KernelsOnTheCpu:
    """The native library, with the CPU answering the GPU's calls from the same structs."""

    def __init__(self):
        self.calls = []

    def __getattr__(self, name):
        return getattr(lib, name.replace("_gpu", ""))

    def ctc_op_gpu_loss(self, batch, results, context):
        context.requires_normalized = 0  # The GPU does not look.
        status = lib.ctc_op_loss(batch, results, context)
        if not status:
            self.calls.append([batch.scores, batch.labels, context.stream])
        return status


def always(value):
    """Quicker than a mock, since a benchmark times this route too."""
    return lambda *_: value


def answering(name, answer):
    """Gives tensors this attribute wherever ctc_op asks. PyTorch itself still gets the truth."""
    truth = getattr(torch.Tensor, name)

    def get(tensor):
        asker = sys._getframe(1).f_globals.get("__name__", "")
        return answer if asker.startswith("ctc_op.") else truth.__get__(tensor)

    return mock.patch.object(torch.Tensor, name, property(get))


@contextlib.contextmanager
def tensors_on_gpu(transcripts_on, stream):
    """Tensors say that they are on GPU 0, and labels and lengths count as on `transcripts_on`.

    Only `device` still names the CPU, since our code hands that back to PyTorch.
    """
    current, empty = SimpleNamespace(cuda_stream=stream), torch.empty
    is_on_device_of = _cuda.is_on_device_of if transcripts_on == "cuda" else always(False)

    def never_pinned(*size, pin_memory=False, **options):
        return empty(*size, **options)

    with (
        answering("is_cpu", False),
        answering("is_cuda", True),
        answering("get_device", always(0)),
        mock.patch.object(_cuda, "is_on_device_of", is_on_device_of),
        mock.patch("torch.empty", never_pinned),
        mock.patch("torch.cuda.current_device", always(0)),
        mock.patch("torch.cuda.current_stream", always(current)),
        mock.patch("torch.cuda.is_current_stream_capturing", always(False)),
    ):
        yield


@contextlib.contextmanager
def as_if_on_cuda(transcripts_on="cuda", stream=STREAM):
    """The same, on a device that has passed its trial."""
    with tensors_on_gpu(transcripts_on, stream), mock.patch.object(gpu, "_objections", {0: None}):
        yield


@contextlib.contextmanager
def cuda_route(transcripts_on="cuda"):
    """The same, with the CPU for kernels. Yields what reached them."""
    kernels = KernelsOnTheCpu()
    with (
        tensors_on_gpu(transcripts_on, STREAM),
        mock.patch.object(gpu, "_objections", {}),
        mock.patch.object(gpu, "why_unusable", always(None)),
        mock.patch.object(call, "lib", kernels),
    ):
        yield kernels.calls


@contextlib.contextmanager
def on_stand_in(transcripts_on="cuda"):
    """Tensors are on the stand-in driver's first device, with its trial and the real kernels."""
    driver = ctypes.CDLL("libcuda.so.1")
    driver.stand_in_accept_host_memory(True)
    try:
        with tensors_on_gpu(transcripts_on, stream=0):
            yield
    finally:
        driver.stand_in_accept_host_memory(False)
