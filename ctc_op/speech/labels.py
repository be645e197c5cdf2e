"""From a transcript as it was typed to the labels to train on."""

from __future__ import annotations

import unicodedata

from ctc_op.vocabulary.spelling import Speller
from ctc_op.vocabulary.vocabulary import VocabularyLike, resolver_of


def spell(text: str, vocabulary: VocabularyLike) -> list[int]:
    """The labels to train on for `text`. If words are divided by a token, it follows each word.

    Case, accents and punctuation do not matter. A digit or a symbol that the vocabulary lacks
    raises a ValueError: it cannot be dropped, since it is spoken, and only the text's author knows
    how it was pronounced.
    """
    resolver = resolver_of(vocabulary)
    speller = resolver.speller(resolver.resolve_without_blank())
    parts = [part for word in text.split() for part in speller.parts(word)]
    lacking = [c for c in dict.fromkeys(text) if _is_lacking(c, speller)]
    if lacking := lacking or [part.text for part in parts if not part.labels]:
        named = ", ".join(map(repr, lacking))
        raise ValueError(f"the model has no token for {named}; spell them out in letters")
    closing = [] if speller.space is None else [speller.space]
    return [label for part in parts for label in (*part.labels, *closing)]


def _is_lacking(character: str, speller: Speller) -> bool:
    """Whether the character would be spoken, but the vocabulary cannot write it."""
    is_symbol = unicodedata.category(character) in ("Sm", "So")
    is_said = (is_symbol and character != "|") or bool(speller.parts(character))
    return is_said and speller.alphabet.fold(character) is None
