"""The limits of a decoder's numeric settings."""

from __future__ import annotations

import math
from numbers import Real
from typing import Any

from ctc_op._core.library import lib
from ctc_op._core.options import as_int

_MOST_WEIGHT = 1e6


def as_number(value: Any, name: str, least: float, most: float) -> float:
    if not isinstance(value, Real):
        raise TypeError(f"{name} must be a number, not {value!r}")
    if not least <= float(value) <= most:
        raise ValueError(f"{name} must be from {least:g} to {most:g}, not {value}")
    return float(value)


def as_weight(value: Any, name: str, least: float = -_MOST_WEIGHT) -> float:
    return as_number(value, name, least, _MOST_WEIGHT)


def as_threshold(value: Any, name: str) -> float:
    return as_number(value, name, 0, math.inf)


def as_count(value: Any, name: str) -> int:
    """A number of hypotheses."""
    if not 1 <= (count := as_int(value, name)) <= lib.CTC_OP_MAX_BEAM:
        raise ValueError(f"{name} must be from 1 to {lib.CTC_OP_MAX_BEAM}, not {count}")
    return count
