"""Uses a first search to decide which asides were spoken, and which units to make wildcards."""

from __future__ import annotations

import bisect
import dataclasses
import functools
import itertools
import unicodedata
from operator import itemgetter

import numpy as np

from ctc_op._core.arrays import Array
from ctc_op.alignment.text import numbers
from ctc_op.alignment.text.greedy import Greedy
from ctc_op.alignment.text.placement import Placement
from ctc_op.alignment.text.units import SpelledText, Unit, units_of_words
from ctc_op.transcript.sentences import asides, may_be_abbreviation
from ctc_op.vocabulary.letters import is_silent, is_spoken_symbol, likeness
from ctc_op.vocabulary.spelling import Part, Speller

_NEAREST = 20  # how many units on each side of an aside are searched for a timed neighbour
# A spelling fits badly if its deficit exceeds this many nats per label. A correct spelling usually
# costs less, even where the model misrecognises the speech.
_MISFIT = 3.5
_LONGEST_ABBREVIATION = 4  # letters, as in "Sept"


def find_asides(spelled: SpelledText, speller: Speller) -> list[range]:
    """The range of units of each speaker's label, direction, and punctuation that stands alone.

    Brackets within a word, as in a[i], are not a direction. In a vocabulary where each token is a
    word, such as one of phonemes, a token such as "{" is not treated as punctuation.
    """
    text, words, units = spelled
    found = []
    for start, end in asides(text):
        first, last = (bisect.bisect(words, at, key=itemgetter(0)) - 1 for at in (start, end - 1))
        (offset, _), (last_offset, last_word) = words[first], words[last]
        if not any(map(str.isalnum, text[offset:start] + last_word[end - last_offset :])):
            found.append(units_of_words(units, first, last))
    if speller.marks_words:
        single = (i for i, unit in enumerate(units) if len(unit.part.labels) == 1)
        found += [range(i, i + 1) for i in single if _is_punctuation(units[i].part)]
    return found


def outside(spans: list[range], units: list[Unit]) -> Array:
    """For each unit, whether it is in none of the spans."""
    is_outside = np.ones(len(units), bool)
    is_outside[list(itertools.chain.from_iterable(spans))] = False
    return is_outside


def unheard(spans: list[range], placed: Placement, greedy: Greedy) -> list[range]:
    """The asides in `spans` that the greedy transcript lacks between their timed neighbours."""
    units, frames = placed.units, placed.frames

    def nearest(indices: range) -> int | None:
        return next(
            (i for i in indices[:_NEAREST] if units[i].part.labels and len(frames[i])), None
        )

    @functools.cache
    def written_between(start: int, end: int) -> tuple[set[str], set[int]]:
        texts = {likeness(part.text) for part in greedy.parts_between(start, end)}
        return texts, set(greedy.path[start:end].tolist())

    def is_heard(span: range) -> bool:
        """Whether the parts found in the greedy transcript make up over half of its characters."""
        before = nearest(range(span.start - 1, -1, -1))
        after = nearest(range(span.stop, len(units)))
        if before is None and after is None and len(span) < len(units):
            return False
        start = 0 if before is None else int(frames[before][-1]) + 1
        end = len(greedy.path) if after is None else int(frames[after][0])
        # If one side has no timed unit nearby, limit the frames on that side, so that the speech of
        # distant words is not mistaken for the aside.
        if before is None and span.start > _NEAREST:
            start = max(start, end - 100 * _NEAREST)
        if after is None and span.stop + _NEAREST < len(units):
            end = min(end, start + 100 * _NEAREST)
        texts, classes = written_between(start, end)
        balance = 0
        for part in (units[i].part for i in span):
            is_written = likeness(part.text) in texts or (
                _is_punctuation(part) and part.labels[0] in classes
            )
            balance += len(part.text) if is_written else -len(part.text)
        return balance > 0

    return [span for span in spans if not is_heard(span)]


def misfits_as_wildcards(placed: Placement, speller: Speller) -> list[Unit]:
    """The units, with a wildcard in place of each one whose spelling is doubtful and fits badly.

    A spelling is doubtful if the unit may be pronounced differently: a number, a symbol, a possible
    abbreviation or a lone romanised word. So "1984" keeps its labels if the model writes digits
    there, and "mph" keeps its labels if the model writes M, P and H.
    """
    units, revised, deficits = placed.units, placed.units.copy(), placed.path.deficits
    may_differ = functools.cache(_may_be_said_otherwise)

    def is_lone(i: int) -> bool:
        """Whether unit i has neighbours, and none of them is romanised.

        A lone word in another script, such as a name, may be spoken in translation.
        """
        neighbours = [*units[max(0, i - 1) : i], *units[i + 1 : i + 2]]
        return bool(neighbours) and not any(unit.is_romanised for unit in neighbours)

    for i in placed.searched:
        text, labels = units[i].part
        if not labels or not (may_differ(text) or (units[i].is_romanised and is_lone(i))):
            continue
        if not speller.marks_words and len(labels) == 1 and not text.isdigit():
            continue  # It is a phoneme.
        frames = placed.frames[i]
        if len(frames):
            is_misfit = deficits[frames[0] : frames[-1] + 1].sum() > _MISFIT * len(labels)
        else:
            # The unit was skipped. A number that is spelled in digits but said in words can make
            # the search skip its neighbours too, so a skipped number or symbol always becomes a
            # wildcard. An abbreviation does not have that effect, so inside a skipped passage it is
            # simply unspoken. It becomes a wildcard only if a neighbour was spoken, or if it
            # follows a wildcard, as in "5 mph".
            follows_number = i > 0 and not revised[i - 1].part.labels
            has_spoken_neighbour = any(map(len, placed.frames[max(0, i - 1) : i + 2]))
            is_misfit = not text.isalpha() or follows_number or has_spoken_neighbour
        if is_misfit:
            revised[i] = _as_wildcard(units[i])
    return revised


def with_longer_neighbours(units: list[Unit], placed: Placement, greedy: Greedy) -> list[Unit]:
    """The units, with a wildcard for each neighbour of a number that is said at greater length.

    Such a word's spelling fits well, but leaves the rest of its speech untranscribed. There are two
    kinds: an abbreviation such as "min" in "10 min", which the model writes as MINUTES, and the
    power of ten in "$5 million", after which the currency is said.
    """

    def written_at(i: int) -> list[str]:
        """The greedy transcript's words that begin within unit i, if that unit is spelled."""
        if not (0 <= i < len(units) and units[i].part.labels and len(frames := placed.frames[i])):
            return []
        return [likeness(part.text) for part in greedy.parts_between(frames[0], frames[-1] + 1)]

    def is_abbreviated(i: int) -> bool:
        # One more letter is more likely an ending, as in "5 day", or the model's mistake.
        return any(
            len(typed := likeness(units[i].part.text)) <= min(_LONGEST_ABBREVIATION, len(word) - 2)
            and word.startswith(typed)
            for word in written_at(i)
        )

    revised, is_amount = units.copy(), False
    for i, unit in enumerate(units):
        if unit.part.labels or not _is_number_or_symbol(unit.part.text):
            is_amount = False
            continue
        is_amount |= any(unicodedata.category(c) == "Sc" for c in unit.part.text)
        # A small word before a number, as in "in 1984", is an abbreviation only with a capital.
        if is_abbreviated(i - 1) and units[i - 1].part.text[0].isupper():
            revised[i - 1] = _as_wildcard(units[i - 1])
        precedes_power = is_amount and any(
            word == likeness(units[i + 1].part.text) and numbers.is_large_power(word)
            for word in written_at(i + 1)
        )
        if precedes_power or is_abbreviated(i + 1):
            revised[i + 1] = _as_wildcard(units[i + 1])
    return revised


def _as_wildcard(unit: Unit) -> Unit:
    return dataclasses.replace(unit, part=Part(unit.part.text, ()))


def _may_be_said_otherwise(text: str) -> bool:
    return may_be_abbreviation(text) or _is_number_or_symbol(text)


def _is_number_or_symbol(text: str) -> bool:
    return any(c.isdigit() or is_spoken_symbol(c) for c in text)


def _is_punctuation(part: Part) -> bool:
    return len(part.labels) == 1 and not part.text.isalnum() and all(map(is_silent, part.text))
