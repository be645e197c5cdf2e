"""Recordings and typed transcripts, in the forms that wav2vec2 is trained on."""

from __future__ import annotations

import re
import unicodedata
import warnings
from collections.abc import Mapping

from ctc_op._cli import DEFAULT_MODEL as MODEL
from ctc_op._cli.inputs import SAMPLE_RATE, InputError, read_audio, read_text
from ctc_op.text.spelling import Speller
from ctc_op.text.vocabulary import Vocabulary

__all__ = ["MODEL", "SAMPLE_RATE", "InputError", "read_audio", "read_text", "to_labels"]

# How corpora note a sound that is not a word.
MARK = re.compile(r"\[[^\[\]]*\]|\{[^{}]*\}|<[^<>\s][^<>]*>|\+\+\w+\+\+")


def to_labels(text: str, vocabulary: Mapping[str, int]) -> list[int]:
    """The labels that spell `text`, with a separator after each word, as the model emits them.

    Case, accents and punctuation do not matter, and marks such as [noise] are dropped. Digits and
    symbols are refused, since they are spoken and only the writer knows how.
    """
    for mark in MARK.findall(text):
        warnings.warn(f"{mark} is left out; if it is spoken, remove its brackets", stacklevel=1)
    tokens = Vocabulary(vocabulary)
    speller = Speller(tokens)  # The model's blank is a special token.
    words = [word.lstrip("•") for word in MARK.sub(" ", text).split()]  # as in a list
    unusable = [c for c in dict.fromkeys("".join(words)) if not is_usable(c, speller)]
    if unusable:
        named = ", ".join(map(repr, unusable))
        raise InputError(f"the model has no token for {named}; spell them out in letters")
    spellings = [part.labels for word in words for part in speller.parts(word) if part.labels]
    if not (labels := [c for spelling in spellings for c in (*spelling, vocabulary["|"])]):
        raise InputError("the transcript has no words")
    return labels


def is_usable(character: str, speller: Speller) -> bool:
    """Whether the model can spell it, or nobody pronounces it."""
    if parts := speller.parts(character):
        return all(part.labels for part in parts)
    is_symbol = unicodedata.category(character) in ("Sm", "So") or character == "•"
    return not is_symbol or character == "|"
