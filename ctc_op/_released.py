"""Names that releases had and that have since moved. Their pickles and programs still use them."""

from __future__ import annotations

import importlib
import importlib.util
import sys
from types import ModuleType
from typing import Any, NamedTuple


class _Vocabulary:
    """The attributes of the private class that release 892438c pickled with each decoder."""

    tokens: tuple[str | None, ...]
    separator: str
    _names_its_classes: bool


class _Settings(NamedTuple):
    lm_weight: float
    word_bonus: float
    unknown_word_penalty: float
    unknown_letter_penalty: float
    sentence_boundaries: bool
    beam_width: int
    beam_threshold: float
    class_threshold: float


def _decoder_arguments(
    vocabulary: _Vocabulary, blank: int, model: Any, hotwords: Any, settings: _Settings
) -> dict[str, Any]:
    """Those of a `BeamDecoder`, from what the pickle of one held under the name `_native`."""
    given: Any = vocabulary.tokens
    if vocabulary._names_its_classes:
        given = {c: token for c, token in enumerate(given) if token is not None}
    tokens = {"vocabulary": given, "blank": blank, "separator": vocabulary.separator}
    return {**tokens, "language_model": model, "hotwords": hotwords, **settings._asdict()}


_MOVED: dict[str, dict[str, Any]] = {
    "ctc_op.decoding.native": {"NativeDecoder": _decoder_arguments},
    "ctc_op.decoding.settings": {"Settings": _Settings},
    "ctc_op.text.vocabulary": {"Vocabulary": _Vocabulary},
}

for _name, _members in _MOVED.items():
    _module = importlib.import_module(_name) if importlib.util.find_spec(_name) else None
    vars(sys.modules.setdefault(_name, _module or ModuleType(_name))).update(_members)
