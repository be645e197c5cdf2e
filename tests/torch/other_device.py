"""Devices that have none of our kernels, on a machine that has only a CPU."""

import contextlib
import functools
from unittest import mock

import torch
from torch._lazy import ts_backend
from torch.overrides import TorchFunctionMode

from ctc_op._core.views import ELSEWHERE
from ctc_op.torch import _columns, _compute, _offload


@functools.cache
def lazy_device():
    """PyTorch's lazy tensors are on a real device of their own, whose memory we cannot read."""
    ts_backend.init()
    return "lazy"


@contextlib.contextmanager
def compact_route():
    """CPU tensors count as being elsewhere, and every alphabet as large. Blocks are tiny."""
    with (
        mock.patch.object(_compute, "place_of", return_value=ELSEWHERE),
        mock.patch.object(_offload, "_MOST_COPIED_CLASSES", 0),
        mock.patch.multiple(_columns, _CPU_BLOCK_SCORES=1000, _DEVICE_BLOCK_SCORES=1000),
    ):
        yield


class Traffic(TorchFunctionMode):
    """Counts the bytes that change device, and notes the dtypes made off the CPU."""

    def __init__(self):
        super().__init__()
        self.bytes, self.dtypes = 0, set()

    def __torch_function__(self, function, types, args=(), kwargs=None):
        result = function(*args, **(kwargs or {}))
        if isinstance(result, torch.Tensor):
            sources = [x for x in args if isinstance(x, torch.Tensor)]
            self.bytes += sum(x.nbytes for x in sources if x.device.type != result.device.type)
            if not result.is_cpu:
                self.dtypes.add(result.dtype)
        return result
