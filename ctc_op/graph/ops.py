"""Ops: what a graph computes and each one's derivative. Transformers do the computing."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ctc_op.graph.axes import Axes, AxesLike, make_axes, make_axis
from ctc_op.graph.values import frozen


@dataclass(frozen=True, eq=False)
class TensorDescription:
    """One tensor of a graph. Its buffer is dense, in the order of its axes."""

    axes: Axes
    dtype: np.dtype[Any]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.axes.lengths


class Op:
    """A node of the graph. Subclass it, and register a kernel for it, to add an op.

    Args:
        args: the ops whose results this one reads.
        axes: the axes of its result.
        dtype: the dtype of its result; by default that of the first argument.
    """

    __array_ufunc__ = None  # so that a NumPy number on the left defers to our operators

    def __init__(self, args: Iterable[Op], axes: AxesLike, dtype: DTypeLike | None = None) -> None:
        self.args = tuple(args)
        for arg in self.args:
            _check_op(arg)
        if dtype is None:
            dtype = self.args[0].dtype if self.args else np.float32
        self.axes = make_axes(axes)
        self.dtype: np.dtype[Any] = np.dtype(dtype)
        self._description = TensorDescription(self.axes, self.dtype)
        self._further_results: list[Op] = []

    def tensor_description(self) -> TensorDescription:
        """Describes the result."""
        return self._description

    def call_info(self) -> tuple[TensorDescription, ...]:
        """Describes the arguments, then each result that `add_result` added."""
        return tuple(op.tensor_description() for op in (*self.args, *self._further_results))

    def add_result(self, axes: AxesLike, dtype: DTypeLike) -> Op:
        """Declare another result, which has a buffer only in computations that use it."""
        self._further_results.append(FurtherResult([self], axes, dtype))
        return self._further_results[-1]

    def saved(self, index: int) -> Op:
        """`args[index]` as this op read it, even if it is a variable that was assigned since."""
        return Saved(self, index) if isinstance(self.args[index], Variable) else self.args[index]

    def adjoint(self, index: int, delta: Op) -> Op:
        """The derivative with respect to `args[index]`, given `delta`, that of the result.

        `deriv` sums over axes that the argument lacks and broadcasts along those that it adds.
        """
        raise NotImplementedError(f"{type(self).__name__} has no derivative")

    def check_feed(self, index: int, dtype: np.dtype[Any]) -> None:
        """Raise if values of this dtype must not be fed to the placeholder `args[index]`."""

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.axes}, {self.dtype})"

    def __add__(self, other: Op | float) -> Op:
        return Add(self, other)

    def __radd__(self, other: float) -> Op:
        return Add(other, self)

    def __sub__(self, other: Op | float) -> Op:
        return Subtract(self, other)

    def __rsub__(self, other: float) -> Op:
        return Subtract(other, self)

    def __mul__(self, other: Op | float) -> Op:
        return _multiply(self, other)

    def __rmul__(self, other: float) -> Op:
        return _multiply(self, other)

    def __truediv__(self, other: Op | float) -> Op:
        return Divide(self, other)

    def __rtruediv__(self, other: float) -> Op:
        return Divide(other, self)

    def __neg__(self) -> Op:
        return self * -1


class FurtherResult(Op):
    """A result from `add_result`. The kernel of its one argument writes it."""

    def adjoint(self, index: int, delta: Op) -> Op:
        raise NotImplementedError(f"{type(self.args[0]).__name__} has no second derivative")


class Placeholder(Op):
    """A value that each call feeds."""


class Variable(Op):
    """A value that lasts from call to call."""

    def __init__(self, axes: AxesLike, dtype: DTypeLike, initial_value: ArrayLike) -> None:
        super().__init__((), axes, dtype)
        self.initial_value = frozen(initial_value, self.axes, self.dtype, "initial_value")


class Saved(Op):
    """The value that `reader` found in one of its arguments."""

    def __init__(self, reader: Op, index: int) -> None:
        source = reader.args[index]
        super().__init__([source, reader], source.axes)
        self.index = index

    def adjoint(self, index: int, delta: Op) -> Op:
        return delta


class Constant(Op):
    def __init__(self, value: ArrayLike, axes: AxesLike, dtype: DTypeLike) -> None:
        super().__init__((), axes, dtype)
        self.value = frozen(value, self.axes, self.dtype, "the constant")


class Ones(Constant):
    """Where a derivative starts. Products leave it out, which spares a pass over a large tensor."""

    def __init__(self, axes: AxesLike, dtype: DTypeLike) -> None:
        super().__init__(1, axes, dtype)


class Elementwise(Op):
    """Arithmetic on two ops, each broadcast along the axes that only the other has."""

    def __init__(self, left: Op | float, right: Op | float) -> None:
        x, y = as_op(left, like=right), as_op(right, like=left)
        super().__init__((x, y), x.axes | y.axes, self._dtype(x, y))

    @staticmethod
    def _dtype(x: Op, y: Op) -> np.dtype[Any]:
        floats = [op.dtype for op in (x, y) if op.dtype.kind == "f"]
        return _widened(np.result_type(*(floats or (x.dtype, y.dtype))))


class Add(Elementwise):
    def adjoint(self, index: int, delta: Op) -> Op:
        return delta


class Subtract(Elementwise):
    def adjoint(self, index: int, delta: Op) -> Op:
        return -delta if index else delta


class Multiply(Elementwise):
    def adjoint(self, index: int, delta: Op) -> Op:
        return delta * self.saved(1 - index)


class Scale(Multiply):
    """The first argument times a factor. Its zeros stay zeros even if the factor is not finite."""


class Divide(Elementwise):
    @staticmethod
    def _dtype(x: Op, y: Op) -> np.dtype[Any]:
        return _as_float(Elementwise._dtype(x, y))

    def adjoint(self, index: int, delta: Op) -> Op:
        quotient = delta / self.saved(1)
        return -quotient * self if index else quotient


class Tanh(Op):
    def adjoint(self, index: int, delta: Op) -> Op:
        return delta * (1 - self * self)


class Dot(Op):
    def adjoint(self, index: int, delta: Op) -> Op:
        return dot(delta, self.saved(1 - index))


class Sum(Op):
    """The sum over the argument's axes that this op lacks."""

    def adjoint(self, index: int, delta: Op) -> Op:
        return delta


class Broadcast(Op):
    """The argument in this op's order of axes and dtype, repeated along the axes that it lacks."""

    def adjoint(self, index: int, delta: Op) -> Op:
        return delta


class Reshape(Op):
    """The argument's elements in their order, under other axes."""

    def adjoint(self, index: int, delta: Op) -> Op:
        return Reshape([delta], self.args[0].axes)


def _check_op(value: object) -> Op:
    if not isinstance(value, Op):
        raise TypeError(f"expected a graph op, not {type(value).__name__}; constant() makes one")
    return value


def _as_float(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return dtype if dtype.kind == "f" else np.dtype(np.float32)


def _widened(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """Arithmetic on small integers would soon wrap, so it is done in 32 bits."""
    return dtype if dtype.kind == "f" or dtype.itemsize >= 4 else np.dtype(np.int32)


def as_op(value: Op | float, like: Op | float) -> Op:
    """`value` if it is an op; for a number, a constant that keeps the dtype of `like` if it can."""
    if not isinstance(value, int | float | np.integer | np.floating):
        return _check_op(value)
    dtype = _check_op(like).dtype
    is_float = isinstance(value, float | np.floating)
    return Constant(value, (), _as_float(dtype) if is_float else _widened(dtype))


def _multiply(x: Op, y: Op | float) -> Op:
    product = Multiply(x, y)
    for ones, other in (product.args, product.args[::-1]):
        if isinstance(ones, Ones):
            return conform(other, product.axes, product.dtype)
    return product


def scale(x: Op, factor: Op) -> Op:
    """`x` times a `factor` that has some of its axes, with zeros kept."""
    return x if isinstance(factor, Ones) else Scale(x, factor)


def conform(x: Op, axes: Axes, dtype: np.dtype[Any]) -> Op:
    """`x` with exactly these axes and dtype: summed over other axes, repeated along new ones."""
    if x.axes - axes:
        x = Sum([x], axes & x.axes)
    if (x.axes, x.dtype) == (axes, dtype):
        return x
    return Ones(axes, dtype) if isinstance(x, Ones) else Broadcast([x], axes, dtype)


def in_order(roots: Iterable[Op], args_of: Callable[[Op], Iterable[Op]] | None = None) -> list[Op]:
    """The `roots` and all that they depend on, each once, after its arguments, left to right."""
    order: list[Op] = []
    seen: set[Op] = set()
    stack: list[tuple[Op | None, Iterator[Op]]] = [(None, iter(roots))]
    while stack:
        op, pending = stack[-1]
        arg = next((arg for arg in pending if arg not in seen), None)
        if arg is not None:
            seen.add(arg)
            stack.append((arg, iter(args_of(arg) if args_of else arg.args)))
            continue
        stack.pop()
        if op is not None:
            order.append(op)
    return order


def placeholder(axes: AxesLike, dtype: DTypeLike = np.float32) -> Op:
    """An input, which each call of a computation feeds."""
    return Placeholder((), axes, dtype)


def constant(value: ArrayLike, axes: AxesLike = (), dtype: DTypeLike | None = None) -> Op:
    """A fixed value. An array keeps its dtype; Python floats become float32 and integers int32."""
    if dtype is None:
        dtype = getattr(value, "dtype", None)
    if dtype is None:
        dtype = np.int32 if np.asarray(value).dtype.kind in "iu" else np.float32
    return Constant(value, axes, dtype)


def tanh(x: Op) -> Op:
    """The hyperbolic tangent of each element."""
    return Tanh([x], _check_op(x).axes, _as_float(x.dtype))


def dot(x: Op, y: Op) -> Op:
    """The product, summed over the axes that both have. The result has x's others, then y's."""
    product = Multiply(_check_op(x), _check_op(y))
    return Dot([x, y], product.axes - (x.axes & y.axes), product.dtype)


def sum(x: Op, reduction_axes: AxesLike | None = None, out_axes: AxesLike | None = None) -> Op:
    """The sum over `reduction_axes`, or over all but `out_axes`. With neither, over every axis."""
    if reduction_axes is not None and out_axes is not None:
        raise ValueError("give reduction_axes or out_axes, not both")
    named = make_axes(reduction_axes if reduction_axes is not None else out_axes or ())
    if missing := named - _check_op(x).axes:
        raise ValueError(f"{missing} is not among the axes of {x}")
    return Sum([x], named if reduction_axes is None else x.axes - named, _widened(x.dtype))


def mean(x: Op, reduction_axes: AxesLike | None = None, out_axes: AxesLike | None = None) -> Op:
    """The mean, over the axes that `sum` would take."""
    # float16 holds neither a long sum nor its count.
    wide = conform(x, x.axes, np.dtype(np.float32)) if _check_op(x).dtype == np.float16 else x
    total = sum(wide, reduction_axes, out_axes)
    return conform(total / float((x.axes - total.axes).size), total.axes, _as_float(x.dtype))


def axes_with_order(x: Op, axes: AxesLike) -> Op:
    """`x` with its axes in this order."""
    axes = make_axes(axes)
    if set(axes) != set(_check_op(x).axes):
        raise ValueError(f"{axes} is not an order of the axes {x.axes}")
    return conform(x, axes, x.dtype)


def flatten(x: Op) -> Op:
    """`x` along one new axis, with its last axis varying fastest."""
    return Reshape([x], make_axis(_check_op(x).axes.size))
