"""The plugin interface: a kernel computes one type of op on one device."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple, TypeVar

from ctc_op.graph import Axes, Op, TensorDescription, ops, state
from ctc_op.transformers.runtime import TransformerState


class TensorView(NamedTuple):
    """`tensor` is the device's buffer, or None for a result that the computation does not use."""

    tensor: Any
    axes: Axes


class Kernel:
    """Subclass this and decorate it with `register_kernel`. Each computation makes its own."""

    # True in a kernel that multiplies each further result by its buffer in `_factors` as it writes
    # it. A subclass does not inherit this, since it may write its results in its own way.
    _applies_factors: ClassVar[bool] = False
    # The computation fills these two before binding.
    _views: dict[TensorDescription, TensorView]
    _factors: dict[TensorDescription, Any]

    def __init__(self, transformer: TransformerState, op: Any) -> None:
        self.transformer = transformer
        self.op = op

    def tensor_view_from_td(self, td: TensorDescription) -> TensorView:
        """The buffer for the op's `tensor_description()` or an entry of its `call_info()`."""
        return self._views[td]

    def bind_buffers(self) -> None:
        """Called once, when the computation is compiled. Buffers never move afterwards."""

    def execute(self) -> None:
        """Compute the results, or queue that work on the runtime's stream."""
        raise NotImplementedError(f"{type(self).__name__} does not define execute()")

    def check(self) -> None:
        """Called when the device has finished. Raising here leaves all variables unchanged."""

    def _operands(self) -> list[TensorView]:
        """The result, and then the entries of `call_info()`."""
        return [self._views[td] for td in (self.op.tensor_description(), *self.op.call_info())]


_KernelType = TypeVar("_KernelType", bound=type[Kernel])
_registered: dict[tuple[type, str], type[Kernel]] = {}


def register_kernel(op_type: type[Op], device: str) -> Callable[[_KernelType], _KernelType]:
    """Decorate the kernel for `op_type` and its subclasses on `device`.

    It replaces any earlier one in computations compiled from now on.
    """
    if not (isinstance(op_type, type) and issubclass(op_type, Op)):
        raise TypeError(f"op_type must be a subclass of Op, not {op_type!r}")

    def register(kernel_type: _KernelType) -> _KernelType:
        _registered[op_type, device] = kernel_type
        return kernel_type

    return register


@register_kernel(ops.Reshape, "cpu")
@register_kernel(ops.Reshape, "gpu")
@register_kernel(state.Assign, "cpu")
@register_kernel(state.Assign, "gpu")
class CopyKernel(Kernel):
    def execute(self) -> None:
        out, x = self._operands()
        self.transformer.runtime.copy(out.tensor, x.tensor)


def kernel_type_for(op: Op, device: str) -> type[Kernel]:
    for op_type in type(op).__mro__:
        if kernel_type := _registered.get((op_type, device)):
            return kernel_type
    raise NotImplementedError(
        f"no kernel is registered for {type(op).__name__} on {device!r}; see register_kernel"
    )


def applies_factors(op: Op, device: str) -> bool:
    return bool(vars(kernel_type_for(op, device)).get("_applies_factors"))


def make_kernel(
    transformer: TransformerState,
    op: Op,
    buffers: dict[TensorDescription, Any],
    factors: dict[TensorDescription, Any],
) -> Kernel:
    """The registered kernel for `op`, bound to these buffers."""
    kernel = kernel_type_for(op, transformer.device)(transformer, op)
    kernel._views = {td: TensorView(buffer, td.axes) for td, buffer in buffers.items()}
    kernel._factors = factors
    kernel.bind_buffers()
    return kernel
