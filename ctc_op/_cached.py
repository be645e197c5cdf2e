"""A property that is worked out once, and takes no lock."""

from __future__ import annotations

import contextlib
import functools
from typing import TypeVar

_Value = TypeVar("_Value")


class cached_property(functools.cached_property[_Value]):  # noqa: TID251
    """Before Python 3.12, all instances share a lock, which a fork can copy while it is held."""

    def __set_name__(self, owner: type, name: str) -> None:
        super().__set_name__(owner, name)
        self.lock = contextlib.nullcontext()
