"""Whether the speech that a number was aligned to is that number.

The greedy transcript of the speech is compared with the ways to say the number, which come from
Unicode's CLDR. Both are romanised, so the comparison works for any script and any tokens.
"""

from __future__ import annotations

import functools
import itertools
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from ctc_op.vocabulary.letters import is_spoken_symbol, romanise

_NUMBER = re.compile(r"\d{1,3}(?:[,.]\d{3})+(?!\d)|\d+")
# Matches the words after which British English says "and", in a number's name without spaces.
_BEFORE_AND = re.compile(r"hundred(?!th$|thousand|[mb]illion|$)|thousand(?!th$|.*hundred|$)")
_MOST_DIGITS = 15  # A longer number is said digit by digit.
_NUMBERS_TO_TELL_A_LANGUAGE = 8
# A language fits only if the transcript lacks at most this fraction of the numbers' letters.
_MOST_SHARE_MISSING = 0.3
_LETTERS_BY_CHANCE = 12
_LONGEST_NAME = 100  # letters of a number that is written as one word
_LARGE_POWERS = (10**3, 10**6, 10**9, 10**12)
_UNREAD_NUMERAL = re.compile(r"[IVX]{2,}|[\u00bc-\u00be\u2150-\u2189]")  # Roman, or a fraction


class Match(NamedTuple):
    """How many letters of a number's closest spoken form a transcript has, and lacks."""

    found: int
    missing: int

    @property
    def score(self) -> int:
        return self.found - 2 * self.missing

    @property
    def share_missing(self) -> float:
        return self.missing / max(1, self.found + self.missing)


def letters_of(text: str) -> str:
    return "".join(filter(str.isalnum, romanise(text))).lower()


def match(word: str, written: str, language: str) -> Match:
    """Compare each number in a typed word with the transcript `written`, and sum the results.

    `written` must be normalised by `letters_of`.
    """
    matches = []
    for number in _NUMBER.findall(word):
        digits = "".join(str(int(digit)) for digit in number if digit.isdigit())
        ways = _ways_to_say(digits, language) + ([digits] if digits in written else [])
        found = ((_common_letters(way, written), len(way)) for way in ways)
        matches.append(max((Match(n, size - n) for n, size in found), key=lambda m: m.score))
    return _total(matches)


def other_letters(word: str, language: str) -> int:
    """Roughly the most letters that a word's spoken form may have besides its numbers' names."""
    numbers, rest = len(_NUMBER.findall(word)), _NUMBER.sub("", word)
    if language == "en":  # In English, a comma between thousands is not spoken.
        word = re.sub(r",(?=\d{3}(?!\d))", "", word)
    joints = len(re.findall(r"(?:\d\W|^\W*[-\u2212.])\d|\d/", word))  # "point", "minus", "per"
    symbols, letters = sum(map(is_spoken_symbol, rest)), sum(map(str.isalnum, rest))
    # Other languages get three spare letters per number, for small words such as "and". Spare
    # letters can hide a wrong number, such as "two hundred" for 100, so English gets none:
    # `_with_small_words` lists its small words explicitly.
    small_words = 0 if language == "en" else 3 * numbers
    return small_words + 6 * joints + 12 * symbols + 6 * letters


def surplus_letters(typed: Sequence[str], written: Sequence[str], language: str) -> int:
    """How many letters of number words the transcript `written` has beyond the `typed` numbers.

    A symbol or a unit of measure may be spoken as any words except number words. So "$20" does not
    match "twenty-one dollars", where "one" is surplus.
    """
    text = " ".join(typed)
    if not _NUMBER.search(text) or _UNREAD_NUMERAL.search(text):
        return 0
    # A unit can itself be said with a power of ten, as in "pour cent" for % or "million" for m.
    hundred = () if "%" in text else (100,)
    large_powers = () if any(map(str.isalpha, text)) else _LARGE_POWERS
    names = _parts_of_names(language, hundred + large_powers)
    said = letters_of("".join(word for word in written if _is_made_of(_folded(word), names)))
    return max(0, len(said) - sum(match(word, said, language).found for word in typed))


def is_large_power(word: str) -> bool:
    """Whether it is English for a thousand, a million, a billion or a trillion."""
    return letters_of(word) in _parts_of_names("en", _LARGE_POWERS) - _parts_of_names("en", ())


def language_of(words: Sequence[tuple[str, str]]) -> str:
    """The language that the numbers are said in, from pairs of a typed word and its transcript.

    It is English, unless English fits badly and another language fits well.
    """
    words = [pair for pair in words if pair[1] and _NUMBER.search(pair[0])]
    sample = words[:: 1 + len(words) // _NUMBERS_TO_TELL_A_LANGUAGE]

    def total(language: str) -> Match:
        return _total([match(word, written, language) for word, written in sample])

    def fits_well(found: Match) -> bool:
        """A stricter test than for English: among so many languages, one may fit by chance."""
        spare = _MOST_SHARE_MISSING * (found.found + found.missing - _LETTERS_BY_CHANCE)
        return found.missing <= max(0, spare)

    if total("en").share_missing <= _MOST_SHARE_MISSING:
        return "en"
    from unicode_rbnf import RbnfEngine

    totals = {language: total(language) for language in RbnfEngine.get_supported_languages()}
    fitting = [language for language, found in totals.items() if fits_well(found)]
    return max(fitting, key=lambda language: totals[language].score, default="en")


def _total(matches: list[Match]) -> Match:
    return Match(sum(m.found for m in matches), sum(m.missing for m in matches))


def _ways_to_say(digits: str, language: str) -> list[str]:
    def plain(numbers: Sequence[str]) -> str:
        return "".join(_names(int(number), language)[0] for number in numbers)

    ways = [plain(digits)]
    if len(digits) <= _MOST_DIGITS:
        ways += _names(int(digits), language)
    if len(digits) > 1 and digits[0] == "0":  # Leading zeros may go unsaid, as in 7:00.
        ways.append(plain(digits.lstrip("0")))
    if len(digits) in (3, 4):  # "two twenty-one", "twenty nineteen"
        ways.append(plain([digits[:-2], digits[-2:]]))
    if 2 < len(digits) <= _MOST_DIGITS and re.fullmatch(r"1(\d\d|(\d\d\d)+)", digits):
        ways.append(plain([digits]).removeprefix(plain("1")))  # "a hundred"
    return [form for way in ways for form in _with_small_words(way)] if language == "en" else ways


def _with_small_words(way: str) -> list[str]:
    """An English number's name, and its variants with "a", "and", "the" and "of".

    CLDR does not have forms such as "a hundred and five" or "the fifth of".
    """
    with_and = _BEFORE_AND.sub(r"\g<0>and", way)
    forms = [way, with_and, f"the{with_and}", f"the{with_and}of"]
    takes_a = way.startswith(("hundred", "thousand", "million", "billion", "trillion"))
    return [*forms, f"a{way}", f"a{with_and}"] if takes_a else forms


@functools.lru_cache(maxsize=2**14)
def _names(number: int, language: str) -> tuple[str, ...]:
    """The letters of a number as a cardinal, an ordinal and a year, in all grammatical forms."""
    purposes = "CARDINAL", "ORDINAL", "YEAR"
    names = [name for purpose in purposes for name in _spelled_out(number, language, purpose)]
    return tuple(dict.fromkeys(filter(None, map(letters_of, names)))) or (str(number),)


@functools.cache
def _parts_of_names(language: str, powers: tuple[int, ...]) -> frozenset[str]:
    """The words that numbers' names are made of: those for 0 to 99, and for these powers of ten.

    Each is given both in the language's script and romanised. Ordinals are left out, since "second"
    is also a unit of measure.
    """

    def cardinals(number: int) -> list[str]:
        return [_folded(name) for name in _spelled_out(number, language, "CARDINAL")]

    names = {name for number in range(100) for name in (str(number), *cardinals(number))}
    for power, count in itertools.product(powers, (1, 2)):  # for the singular and the plural
        pairs = itertools.product(cardinals(count * power), cardinals(count))
        names.update(name.removeprefix(factor) for name, factor in pairs)
    return frozenset({*names, *map(letters_of, names)} - {""})


def _is_made_of(word: str, names: frozenset[str]) -> bool:
    """Whether the word is one of the names, or several of them joined, as in German."""
    ends = [0]  # the lengths of the word's prefixes that are made of names
    for end in range(1, min(len(word), _LONGEST_NAME) + 1):
        if any(word[start:end] in names for start in ends):
            ends.append(end)
    return ends[-1] == len(word)


def _folded(text: str) -> str:
    return "".join(filter(str.isalnum, text)).casefold()


def _spelled_out(number: int, language: str, purpose: str) -> list[str]:
    """All grammatical forms of a number's name. `purpose` names a member of `FormatPurpose`."""
    from unicode_rbnf import FormatPurpose

    try:
        result = _engine(language).format_number(number, FormatPurpose[purpose])
    except Exception:
        # The library raises various types of exception if a language has no rule for this purpose.
        return []
    return [result.text, *result.text_by_ruleset.values()]


@functools.cache
def _engine(language: str) -> Any:
    from unicode_rbnf import RbnfEngine

    return RbnfEngine.for_language(language)


def _common_letters(first: str, second: str) -> int:
    """The length of their longest common subsequence, by Hyyrö's bit-parallel recursion."""
    positions: dict[str, int] = {}
    for i, letter in enumerate(first):
        positions[letter] = positions.get(letter, 0) | 1 << i
    unmatched = every = (1 << len(first)) - 1
    for letter in second:
        matched = unmatched & positions.get(letter, 0)
        unmatched = ((unmatched + matched) | (unmatched - matched)) & every
    return len(first) - unmatched.bit_count()
