"""Opens the decoders that release 892438c stored, which name this module."""

from __future__ import annotations

from typing import Any


class Vocabulary:
    """Unpickling fills in these attributes."""

    tokens: tuple[str | None, ...]
    separator: str
    _names_its_classes: bool  # whether the tokens were given as a mapping

    def arguments(self) -> dict[str, Any]:
        """The same for today's `BeamDecoder`."""
        by_class = {c: token for c, token in enumerate(self.tokens) if token is not None}
        tokens = by_class if self._names_its_classes else self.tokens
        return {"vocabulary": tokens, "separator": self.separator}
