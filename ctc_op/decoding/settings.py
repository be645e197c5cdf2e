"""A decoder's settings: their defaults and their limits."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from numbers import Real
from typing import Any, TypeAlias

from ctc_op._core.options import as_int
from ctc_op._warnings import warn
from ctc_op.decoding.binding import MAX_BEAM
from ctc_op.text.spelling import Speller
from ctc_op.text.vocabulary import Vocabulary

Hotwords: TypeAlias = Iterable[str] | Mapping[str, float]

WORD_BONUS = 0.5  # with a model
CLASS_SHARE = 0.6  # of the beam's threshold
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
    if not 1 <= (count := as_int(value, name)) <= MAX_BEAM:
        raise ValueError(f"{name} must be from 1 to {MAX_BEAM}, not {count}")
    return count


def hotword_bonuses(
    hotwords: Hotwords, letter_bonus: float, vocabulary: Vocabulary
) -> dict[str, float]:
    """The bonus of each hotword or phrase, as the vocabulary spells it."""
    if isinstance(hotwords, str | bytes) or not isinstance(hotwords, Iterable):
        raise TypeError(f"hotwords must be a list of words and phrases, not {hotwords!r}")
    phrases, bonuses = list(hotwords), {}
    if not phrases:
        return {}
    speller = Speller(vocabulary)
    for phrase in phrases:
        if not isinstance(phrase, str):
            raise TypeError(f"hotwords must be strings, but one is {phrase!r}")
        try:
            spelled = speller.write(phrase)
        except ValueError as error:
            raise ValueError(f"hotwords: {error}") from None
        if not spelled:
            continue
        if isinstance(hotwords, Mapping):
            bonuses[spelled] = as_weight(hotwords[phrase], f"the bonus of {phrase!r}")
        else:
            bonuses[spelled] = letter_bonus * len(spelled.replace(" ", ""))
    return bonuses


def warn_unless_model_fits(words: Sequence[str], path: str, vocabulary: Vocabulary) -> None:
    """Warn if a model, of which `words` are a sample, can be of no use."""
    if advice := _why_unfit(words, Speller(vocabulary)) or vocabulary.advice_on_separator():
        warn(
            f"{path}: almost none of the model's words can be spelled in the vocabulary, so "
            f"the decoder will take every word for unknown. {advice}"
        )


def _why_unfit(words: Sequence[str], speller: Speller) -> str | None:
    def fits(some: Iterable[str]) -> bool:
        return 10 * sum(map(speller.can_write, some)) >= len(words)

    if fits(words):
        return None
    for case, change in ("upper", str.upper), ("lower", str.lower):
        if fits(map(change, words)):
            return f"They could be in {case} case: change the case of the vocabulary."
    return f"One of them is {next(word for word in words if not speller.can_write(word))!r}."
