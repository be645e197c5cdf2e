"""Axes: the dimensions of a tensor, matched by identity and not by position."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True, eq=False)
class Axis:
    """One dimension. Axes with the same name and length are equal; unnamed ones never are."""

    length: int
    name: str | None = None

    def __eq__(self, other: object) -> bool:
        if self.name is None or not isinstance(other, Axis):
            return self is other
        return (self.name, self.length) == (other.name, other.length)

    def __hash__(self) -> int:
        return hash((self.name, self.length))

    def __repr__(self) -> str:
        return f"{self.name or 'unnamed'}:{self.length}"


class Axes(tuple[Axis, ...]):
    """Distinct axes in order. `|`, `&` and `-` work as on sets and keep the left side's order."""

    @property
    def lengths(self) -> tuple[int, ...]:
        return tuple(axis.length for axis in self)

    @property
    def size(self) -> int:
        return math.prod(self.lengths)

    def batch_axis(self) -> Axis | None:
        """The axis named "N"."""
        return next((axis for axis in self if axis.name == "N"), None)

    def recurrent_axis(self) -> Axis | None:
        """The axis named "REC"."""
        return next((axis for axis in self if axis.name == "REC"), None)

    def __or__(self, other: Iterable[Axis]) -> Axes:
        return make_axes([*self, *(axis for axis in other if axis not in self)])

    def __and__(self, other: Iterable[Axis]) -> Axes:
        return self - (self - other)

    def __sub__(self, other: Iterable[Axis]) -> Axes:
        dropped = set(other)
        return Axes(axis for axis in self if axis not in dropped)

    def __repr__(self) -> str:
        return f"[{', '.join(map(repr, self))}]"


AxesLike = Axis | Iterable[Axis]


def make_axis(length: int, name: str | None = None) -> Axis:
    """A new axis. By convention the one named "REC" is time and the one named "N" is the batch."""
    if not hasattr(length, "__index__"):
        raise TypeError(f"an axis's length must be an integer, not {length!r}")
    if length < 0:
        raise ValueError(f"an axis's length cannot be negative, but is {length}")
    return Axis(operator.index(length), name)


def make_axes(axes: AxesLike = ()) -> Axes:
    """The given axes, or the one given axis, in order."""
    result = Axes([axes] if isinstance(axes, Axis) else axes)
    for axis in result:
        if not isinstance(axis, Axis):
            raise TypeError(f"{axis!r} is not an axis; make one with make_axis")
    if len({axis.name or axis for axis in result}) != len(result):
        raise ValueError(f"{result} has the same axis twice, or two axes with one name")
    return result
