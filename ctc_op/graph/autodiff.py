"""Reverse-mode differentiation."""

from __future__ import annotations

from ctc_op.graph.ops import Constant, Ones, Op, Saved, Variable, as_op, conform, in_order
from ctc_op.graph.state import Assign, Sequential, sequential


def deriv(dependent: Op, independent: Op, error: Op | float | None = None) -> Op:
    """The derivative of `sum(error * dependent)` with respect to `independent`, in its axes.

    `error` has axes of `dependent`, and is all ones by default.
    """
    for name, op in (("dependent", dependent), ("independent", independent)):
        if not isinstance(op, Op) or op.dtype.kind != "f":
            raise TypeError(f"{name} must be a floating-point op, not {op!r}")
    seed = Ones((), dependent.dtype) if error is None else as_op(error, like=dependent)
    if extra := seed.axes - dependent.axes:
        raise ValueError(f"error has the axes {extra}, which {dependent} lacks")

    order = in_order([dependent], lambda op: _inputs(op).values())
    variables = {op for op in order if isinstance(op, Variable)}
    for op in in_order([dependent]) if variables else ():
        if isinstance(op, Assign) and op.target in variables and independent in in_order([op]):
            raise NotImplementedError("a derivative cannot pass through an assignment")
    affected = {independent}
    for op in order:
        if not affected.isdisjoint(_inputs(op).values()):
            affected.add(op)

    deltas = {dependent: conform(seed, dependent.axes, dependent.dtype)}
    for op in reversed(order):
        for index, arg in _inputs(op).items():
            if arg in affected and op in deltas:
                delta = conform(op.adjoint(index, deltas[op]), arg.axes, arg.dtype)
                deltas[arg] = deltas[arg] + delta if arg in deltas else delta
    if independent not in deltas:
        return Constant(0, independent.axes, independent.dtype)
    # The whole function runs first, so that no update from this derivative can change its value.
    return sequential([dependent, deltas[independent]]) if variables else deltas[independent]


def _inputs(op: Op) -> dict[int, Op]:
    """The arguments that the value of `op` comes from, by position."""
    if isinstance(op, Saved):
        return {0: op.args[0]}
    numbered = list(enumerate(op.args))
    return dict(numbered[-1:] if isinstance(op, Sequential) else numbered)
