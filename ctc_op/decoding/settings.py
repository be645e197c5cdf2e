"""A decoder's settings: their limits, and the spelling of hotwords and lexicons."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any, TypeAlias

from ctc_op._core.library import lib
from ctc_op._core.options import as_int
from ctc_op._warnings import warn
from ctc_op.text.letters import without_optional_marks
from ctc_op.text.spelling import Speller
from ctc_op.text.vocabulary import Vocabulary

Hotwords: TypeAlias = Iterable[str] | Mapping[str, float] | None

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


def warn_if_no_word_ends(name: str, tokens: Vocabulary) -> None:
    """For what `name` gives, which is matched word by word."""
    advice = tokens.advice_on_separator()
    if not advice and tokens.is_unspaced and not any(tokens.begins_word):
        advice = "For a script without spaces, pass separator=''. Any model must list tokens."
    if advice:
        warn(f"{name}: only whole words count, but no word can end. {advice}")


def _phrases(given: Any, name: str) -> list[str]:
    if isinstance(given, str | bytes) or not isinstance(given, Iterable):
        raise TypeError(f"{name} must be a list of words and phrases, not {given!r}")
    phrases = list(given)
    if others := [phrase for phrase in phrases if not isinstance(phrase, str)]:
        raise TypeError(f"{name} must be strings, but one is {others[0]!r}")
    return phrases


def hotword_bonuses(hotwords: Hotwords, bonus: float, tokens: Vocabulary) -> dict[str, float]:
    """The bonus of each hotword or phrase, as the vocabulary spells it."""
    letter_bonus = as_weight(bonus, "hotword_bonus")
    if hotwords is None or not (phrases := _phrases(hotwords, "hotwords")):
        return {}
    warn_if_no_word_ends("hotwords", tokens)
    speller, bonuses = Speller(tokens), {}
    for phrase in phrases:
        try:
            spelled = speller.write(without_optional_marks(phrase))
        except ValueError as error:
            raise ValueError(f"hotwords: {error}") from None
        if isinstance(hotwords, Mapping):
            bonuses[spelled] = as_weight(hotwords[phrase], f"the bonus of {phrase!r}")
        else:
            bonuses[spelled] = letter_bonus * len(spelled.replace(" ", ""))
    bonuses.pop("", None)
    return bonuses


def lexicon_words(lexicon: Iterable[str], tokens: Vocabulary) -> list[str]:
    """Its words as the vocabulary spells them. A dictionary often has a few that it cannot."""
    speller, words, problems = Speller(tokens), [], []
    if tokens.advice_on_separator():  # With no separator at all, the text is one entry.
        warn_if_no_word_ends("lexicon", tokens)
    for phrase in _phrases(lexicon, "lexicon"):
        try:
            words += speller.write(phrase).split()
        except ValueError as error:
            problems.append(str(error))
    if not words:
        raise ValueError(f"lexicon: {problems[0] if problems else 'it has no words'}")
    if problems:
        warn(f"lexicon: {problems[0]}. Such entries are left out, {len(problems)} in all")
    return words
