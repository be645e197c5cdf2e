"""Exists only to unpickle decoders from release 892438c, whose pickles name this module."""

from __future__ import annotations

from typing import Any

from ctc_op.decoding.settings import Settings


class NativeDecoder:
    """Stands in for the `_native` attribute of a `BeamDecoder` pickled by release 892438c.

    Attributes:
        arguments: the keyword arguments that build an equivalent `BeamDecoder` in this release.
    """

    def __init__(
        self, vocabulary: Any, blank: int, model: Any, bonuses: dict[str, float], settings: Settings
    ) -> None:
        terms = {"blank": blank, "language_model": model, "hotwords": bonuses}
        self.arguments = vocabulary.arguments() | terms | settings._asdict()
