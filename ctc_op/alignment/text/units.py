"""From a typed text to the units that are aligned. A unit is spoken or skipped as a whole."""

from __future__ import annotations

import bisect
import functools
import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from operator import attrgetter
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

# The cost in nats of a gap, or of either end of a skip, at each kind of boundary. A text and its
# recording mostly diverge between sentences, so that is cheapest. These costs decide between paths
# that score nearly the same, such as which of two sentences that begin alike was spoken.
BETWEEN_SENTENCES, _BETWEEN_WORDS, _INSIDE_WORD = 0.0, 2.0, 6.0
_MOST_LABELS = 128  # in one unit, since a long search can be cut only between units
_FEW_LETTERS = 20
# Punctuation that stands alone is attached to the word before it if it is within this many
# characters of that word's start.
_JUST_BEFORE = 100


@dataclass(slots=True)
class Unit:
    """A part of a word. Without labels it is a wildcard, which fits any speech."""

    part: Part
    word: int  # the word's index
    boundary_cost: float  # of a gap or a skip at the boundary before this unit
    is_romanised: bool


class SpelledText(NamedTuple):
    text: str
    words: list[tuple[int, str]]  # the offset and text of each
    units: list[Unit]


def spell(text: str, speller: Speller, greedy: Greedy, as_model_writes: bool) -> SpelledText:
    """Split a text into words and units, and give each unit its labels.

    With `as_model_writes`, a part that also occurs in the greedy transcript takes its labels from
    that transcript.
    """
    words = list(speller.words(text))
    units = list(_units(text, words, speller))
    if as_model_writes:
        units = _respelled(units, greedy)
    if any(len(unit.part.labels) > _MOST_LABELS for unit in units):
        units = [piece for unit in units for piece in _shortened(unit)]
    return SpelledText(text, words, units)


def _units(text: str, words: list[tuple[int, str]], speller: Speller) -> Iterator[Unit]:
    # A model without a full stop in its vocabulary writes abbreviations out, such as MISTER for
    # "Mr.", so for that model they become wildcards.
    spells_abbreviations = speller.alphabet.has(".")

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
        # Punctuation that stands alone, such as a closing quotation mark, can be a unit. It does
        # not count as the previous word, or the next word would not see a full stop before it.
        if not (is_punctuation and 0 < offset - previous < _JUST_BEFORE):
            previous = offset


def _respelled(units: list[Unit], greedy: Greedy) -> list[Unit]:
    """Give each part that occurs in the greedy transcript the labels that it has there.

    This decides what the text alone cannot: how a subword model splits the part into tokens, each
    letter's case and form, and optional diacritics. If the part occurs equally often in the
    transcript and in the text, the transcript's spellings are used in order. Otherwise the
    speller's labels are kept if the transcript ever has them, and are replaced by the transcript's
    commonest spelling if it does not.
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


def units_of_words(units: list[Unit], first: int, last: int) -> range:
    """The indices of the units that belong to the words `first` to `last`, inclusive."""
    word_of = attrgetter("word")
    start = bisect.bisect_left(units, first, key=word_of)
    return range(start, bisect.bisect_right(units, last, key=word_of))


def check_script(units: list[Unit]) -> None:
    """Refuse a text whose words the vocabulary mostly cannot spell.

    They would all be wildcards, so the text would fit any recording. Numbers, symbols and
    abbreviations do not count as such words.
    """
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
