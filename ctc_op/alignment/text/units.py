"""From a typed text to the units that are aligned. A unit is spoken or skipped as a whole."""

from __future__ import annotations

import functools
import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from ctc_op.alignment.text.greedy import Greedy
from ctc_op.transcript.sentences import (
    ends_sentence,
    is_abbreviation,
    is_latin_abbreviation,
    line_breaks,
)
from ctc_op.vocabulary.letters import is_silent, likeness, width
from ctc_op.vocabulary.spelling import Part, Speller

# What a gap, or either end of a skip, costs at each kind of place, in nats. Texts and recordings
# mostly part ways between sentences. These costs settle the close calls, such as which of two
# sentences that begin alike was spoken.
BETWEEN_SENTENCES, _BETWEEN_WORDS, _INSIDE_WORD = 0.0, 2.0, 6.0
_MOST_LABELS = 128  # in one unit, since a long search can be cut only between units
_FEW_LETTERS = 20
_JUST_BEFORE = 100  # characters


@dataclass(slots=True)
class Unit:
    """A part of a word. Without labels it is a wildcard, which fits any speech."""

    part: Part
    word: int  # the word's index
    boundary_cost: float  # of the place before it
    is_romanised: bool


class SpelledText(NamedTuple):
    text: str
    words: list[tuple[int, str]]  # the offset and text of each
    units: list[Unit]


def spell(text: str, speller: Speller, greedy: Greedy, as_model_writes: bool) -> SpelledText:
    """With `as_model_writes`, a part that the greedy transcript has gets its labels from there."""
    words = list(speller.words(text))
    units = list(_units(text, words, speller))
    if as_model_writes:
        units = _respelled(units, greedy)
    if any(len(unit.part.labels) > _MOST_LABELS for unit in units):
        units = [piece for unit in units for piece in _shortened(unit)]
    return SpelledText(text, words, units)


def _units(text: str, words: list[tuple[int, str]], speller: Speller) -> Iterator[Unit]:
    spells_abbreviations = speller.alphabet.has(".")  # Any other model writes "Mr." as MISTER.

    def parts_of(word: str, follows_space: bool) -> Iterator[Part]:
        if not spells_abbreviations and is_latin_abbreviation(word):
            yield Part("".join(filter(str.isalpha, word)), ())
            return
        for part in speller.parts(word, follows_space):
            is_wildcard = not spells_abbreviations and is_abbreviation(part.text)
            yield Part(part.text, ()) if is_wildcard else part

    @functools.cache
    def analyse(word: str, follows_space: bool) -> tuple[list[tuple[Part, bool]], bool]:
        """Each part with whether it is romanised, and whether the word is only punctuation."""
        parts = [(part, speller.is_romanised(part.text)) for part in parts_of(word, follows_space)]
        return parts, all(map(is_silent, word))

    @functools.cache
    def cost_between(before: str, letter: str) -> float:
        is_end = not before or line_breaks(before) or ends_sentence(before, letter)
        return BETWEEN_SENTENCES if is_end else _BETWEEN_WORDS

    previous = len(text)  # the offset of the last word that had something to pronounce
    for index, (offset, word) in enumerate(words):
        parts, is_punctuation = analyse(word, not text[offset - 1 : offset].strip())
        if not parts:
            continue
        cost = cost_between(text[previous:offset], word[0])
        for part, is_romanised in parts:
            yield Unit(part, index, cost, is_romanised)
            cost = _INSIDE_WORD
        # A closing quotation mark that is a token must not hide the full stop just before it.
        if not (is_punctuation and 0 < offset - previous < _JUST_BEFORE):
            previous = offset


def _respelled(units: list[Unit], greedy: Greedy) -> list[Unit]:
    """Give each part that the model writes anywhere the labels that it writes it with.

    That settles what the text cannot: the tokens of a subword model, a letter's case and form, and
    optional diacritics. If the model writes the part as often as the text has it, its spellings are
    used in order. Otherwise the speller's stays if the model ever uses it, and is else replaced by
    the model's commonest.
    """
    key = functools.cache(likeness)
    written, typed = defaultdict(list), defaultdict(list)
    for part in greedy.parts:
        written[key(part.text)].append(part.labels)
    for i, unit in enumerate(units):
        if (name := key(unit.part.text)) in written:
            typed[name].append(i)

    respelled = units.copy()
    for name, indices in typed.items():
        spellings = written[name]
        if len(spellings) != len(indices):
            counts = Counter(spellings)
            commonest = max(counts, key=counts.__getitem__)
            own = (units[i].part.labels for i in indices)
            spellings = [labels if labels in counts else commonest for labels in own]
        for i, labels in zip(indices, spellings, strict=True):
            if labels != units[i].part.labels:
                respelled[i] = replace(units[i], part=Part(units[i].part.text, labels))
    return respelled


def check_script(units: list[Unit]) -> None:
    """Refuse a text that is mostly wildcards for words, since it would fit any recording."""
    wildcards = [unit.part.text for unit in units if not unit.part.labels]
    foreign = [text for text in wildcards if text[0].isalpha() and not is_abbreviation(text)]
    if not foreign:
        return
    half = sum(width(unit.part.text) for unit in units) / 2
    if len(foreign) == len(units) or sum(map(width, foreign)) > max(_FEW_LETTERS, half):
        raise ValueError(
            f"the vocabulary cannot spell most of the text, starting with {foreign[0][:20]!r}; "
            "use a model for this language"
        )


def _shortened(unit: Unit) -> Iterator[Unit]:
    """The unit, in as many pieces as keep each within _MOST_LABELS."""
    text, labels = unit.part
    count = max(1, math.ceil(len(labels) / _MOST_LABELS))
    for i in range(count):
        piece = Part(
            text[len(text) * i // count : len(text) * (i + 1) // count],
            labels[len(labels) * i // count : len(labels) * (i + 1) // count],
        )
        yield replace(unit, part=piece, boundary_cost=_INSIDE_WORD if i else unit.boundary_cost)
