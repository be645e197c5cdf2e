"""The options of the loss. A new one is added here, to the public signatures and to the kernels."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

from ctc_op._core.library import lib

NONE, SUM, MEAN = lib.CTC_OP_NO_REDUCTION, lib.CTC_OP_SUM, lib.CTC_OP_MEAN
_REDUCTIONS = {"none": NONE, "mean": MEAN, "sum": SUM}
_MOST_PENALTY = lib.CTC_OP_MAX_DELAY_PENALTY


class Options(NamedTuple):
    """Plain numbers only, so that a framework's tracer can carry them as a list of floats."""

    blank: int = 0
    from_logits: bool = True
    batch_first: bool = False
    zero_infinity: bool = False
    reduction: int = NONE
    delay_penalty: float = 0.0
    unnormalized: bool = False

    @property
    def requires_normalized(self) -> bool:
        return not (self.from_logits or self.unnormalized)

    def unreduced(self) -> Options:
        """The same options for each utterance's own cost."""
        # PyTorch 2.5's compiler cannot follow `_replace`.
        blank, from_logits, batch_first, zero_infinity, _, penalty, unnormalized = self
        return Options(blank, from_logits, batch_first, zero_infinity, NONE, penalty, unnormalized)

    def as_floats(self) -> list[float]:
        return [float(value) for value in self]

    @staticmethod
    def from_floats(values: Sequence[float]) -> Options:
        """A graph that was saved before an option existed has fewer values."""
        kinds = map(type, Options())
        return Options(*[kind(value) for kind, value in zip(kinds, values, strict=False)])


def make_options(
    *,
    blank: int = 0,
    from_logits: bool = True,
    batch_first: bool = False,
    zero_infinity: bool = False,
    reduction: str = "none",
    delay_penalty: float = 0.0,
    unnormalized: bool = False,
) -> Options:
    """The options from what a user gave."""
    if not isinstance(reduction, str) or reduction not in _REDUCTIONS:
        raise ValueError(f"reduction must be 'none', 'mean' or 'sum', not {reduction!r}")
    return Options(
        as_int(blank, "blank"),
        bool(from_logits),
        bool(batch_first),
        bool(zero_infinity),
        _REDUCTIONS[reduction],
        _as_penalty(delay_penalty),
        bool(unnormalized),
    )


def _as_penalty(value: Any) -> float:
    if not isinstance(value, (float, int)) and not hasattr(value, "__float__"):
        raise TypeError(f"delay_penalty must be a number, not {value!r}")
    if not -_MOST_PENALTY <= value <= _MOST_PENALTY:
        raise ValueError(
            f"delay_penalty must be from {-_MOST_PENALTY} to {_MOST_PENALTY}, not {value}"
        )
    return float(value)


def as_int(value: Any, name: str) -> int:
    """An integer option."""
    try:
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be an integer, not {value!r}") from None
    if not -(2**31) <= number < 2**31:
        raise ValueError(f"{name} is {number}, which does not fit in 32 bits")
    return number
