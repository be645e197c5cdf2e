"""Hotwords and lexicons: from what users type to the words that the native decoder matches."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

from ctc_op._warnings import warn
from ctc_op.decoding.limits import as_weight
from ctc_op.vocabulary.letters import without_optional_diacritics
from ctc_op.vocabulary.spelling import Speller

Hotwords: TypeAlias = Iterable[str] | Mapping[str, float] | None


def checked_phrases(given: Any, name: str) -> list[str]:
    if isinstance(given, str | bytes) or not isinstance(given, Iterable):
        raise TypeError(f"{name} must be a list of words and phrases, not {given!r}")
    phrases = list(given)
    if others := [phrase for phrase in phrases if not isinstance(phrase, str)]:
        raise TypeError(f"{name} must be strings, but one is {others[0]!r}")
    return list(map(str, phrases))


def checked_hotwords(hotwords: Hotwords) -> list[str] | dict[str, float]:
    """Validate the hotwords, and return them as a plain list or dict without the empty phrases."""
    phrases = [] if hotwords is None else checked_phrases(hotwords, "hotwords")
    phrases = [phrase for phrase in phrases if phrase.strip()]
    if not isinstance(hotwords, Mapping):
        return phrases
    return {phrase: as_weight(hotwords[phrase], f"the bonus of {phrase!r}") for phrase in phrases}


def hotword_bonuses(
    hotwords: list[str] | dict[str, float], letter_bonus: float, speller: Speller
) -> dict[str, float]:
    """The bonus of each hotword or phrase, as the vocabulary spells it."""
    bonuses = {}
    for phrase in hotwords:
        try:
            spelled = speller.write(without_optional_diacritics(phrase))
        except ValueError as error:
            raise ValueError(f"hotwords: {error}") from None
        if isinstance(hotwords, dict):
            bonuses[spelled] = hotwords[phrase]
        else:
            bonuses[spelled] = letter_bonus * len(spelled.replace(" ", ""))
    bonuses.pop("", None)
    return bonuses


def lexicon_words(lexicon: list[str], hotwords: dict[str, float], speller: Speller) -> list[str]:
    """The words that a lexicon allows, as the vocabulary spells them.

    A dictionary often has a few entries that the vocabulary cannot spell. The decoder could never
    write those, so they are left out with a warning.
    """
    words, problems = [], []
    for phrase in lexicon:
        try:
            words += speller.write(phrase).split()
        except ValueError as error:
            problems.append(str(error))
    if not words:
        raise ValueError(f"lexicon: {problems[0] if problems else 'it has no words'}")
    if problems:
        warn(f"lexicon: {problems[0]}. Such entries are left out, {len(problems)} in all")
    # Hotwords are allowed too, except those with a negative bonus, which is meant to suppress them.
    words += " ".join(phrase for phrase, bonus in hotwords.items() if bonus >= 0).split()
    if speller.pieces.separator and any(map(str.isupper, speller.alphabet.characters)):
        words += [speller.alphabet.capitalised(word) for word in words if not word.isupper()]
    return words
