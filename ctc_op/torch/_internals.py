"""Whether PyTorch is watching a call. This file holds every private name that we use to tell.

Each is optional. Without one, all calls go through the operators, which is slower but always right.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import torch
from torch import Tensor
from torch.autograd import forward_ad

from ctc_op._core import versions
from ctc_op.torch._tensors import has_memory, holds_tensors

# This file is imported before any that needs a recent PyTorch.
versions.require("PyTorch", torch.__version__, "2.5")

_P = ParamSpec("_P")
_R = TypeVar("_R")

_C: Any = getattr(torch, "_C", None)
NATIVE_LIBRARY = getattr(_C, "__file__", None)  # which links to PyTorch's OpenMP runtime
_is_in_torch_func = getattr(_C, "_are_functorch_transforms_active", lambda: True)
_count_dispatch_modes = getattr(_C, "_len_torch_dispatch_stack", lambda: 1)
_HAS_FORWARD_LEVEL = hasattr(forward_ad, "_current_level")


def may_have_tangents(*tensors: Tensor | None) -> bool:
    """Whether a forward-mode derivative may be passing through any of these."""
    if _HAS_FORWARD_LEVEL:
        return bool(forward_ad._current_level >= 0)
    return any(x is not None and forward_ad.unpack_dual(x).tangent is not None for x in tensors)


def is_recorded() -> bool:
    """Whether the call goes into a graph that is kept, by the compiler or by `torch.jit.trace`.

    Such a graph must hold a bare operator: with an `autograd.Function`, a trace cannot be saved.
    """
    return bool(
        torch.compiler.is_compiling() or torch.jit.is_tracing()  # type: ignore[attr-defined, no-untyped-call]
    )


def is_traced(*arguments: Any) -> bool:
    """Whether something in PyTorch must see what is done with these arguments.

    The compiler, `torch.func`, the tracers, dispatch modes and tensor subclasses follow operators,
    and would miss a call that reads memory by its address.
    """
    return bool(
        is_recorded()
        or _is_in_torch_func()
        or _count_dispatch_modes()
        or not _HAS_FORWARD_LEVEL
        or may_have_tangents()
        or not all(map(_is_plain, arguments))
    )


def _is_plain(value: Any) -> bool:
    if type(value) in (Tensor, torch.nn.Parameter):
        # Lazy tensors have no memory yet, but are only ever copied from their device.
        return has_memory(value) or value.device.type in ("lazy", "xla")
    return all(map(_is_plain, value)) if holds_tensors(value) else not isinstance(value, Tensor)


def outside_the_compiler(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """Makes `torch.compile` break its graph, and run `function` as eager code.

    Decorating with `torch.compiler.disable` itself would import the compiler, which takes seconds.
    """

    @functools.wraps(function)
    def wrapper(*arguments: _P.args, **keywords: _P.kwargs) -> _R:
        is_compiled = torch.compiler.is_dynamo_compiling()
        chosen: Any = torch.compiler.disable(function) if is_compiled else function
        result: _R = chosen(*arguments, **keywords)
        return result

    return wrapper
