"""What a pickle holds: a public class, a format version and plain data.

A stored class sets `__module__` to the documented module that exports it, so that its file can
move. Its `__getstate__` returns `stored(...)`, and its `__setstate__` reads `opened(...)`.
"""

from __future__ import annotations

from typing import Any, TypeVar

_Class = TypeVar("_Class", bound=type)

# Raise this in the first release that changes what any class stores. Formats 1 to 3 had no number.
FORMAT = 4


def stored(**data: Any) -> dict[str, Any]:
    return {"format": FORMAT, **data}


def opened(state: dict[str, Any], name: str) -> dict[str, Any]:
    """The data that was given to `stored`, for an object of the class with this name.

    A state that has no number is from before format 4, and is returned as it is.
    """
    data = dict(state)
    if (version := data.pop("format", 0)) > FORMAT:
        raise ValueError(
            f"this {name} was stored in format {version}, but this release of ctc-op reads formats "
            f"up to {FORMAT}. Upgrade ctc-op to open it"
        )
    return data


def stored_tuple(kind: _Class) -> _Class:
    """Makes a named tuple that `ctc_op` exports a stored class. Its data are its fields."""

    def check_format(_: Any, state: dict[str, Any]) -> None:
        opened(state, kind.__name__)

    kind.__module__ = "ctc_op"
    for name, method in {"__getstate__": lambda _: stored(), "__setstate__": check_format}.items():
        setattr(kind, name, method)
    return kind
