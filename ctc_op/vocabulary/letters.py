"""Properties of characters: their cases, their diacritics, and which of them are spoken."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator, Set

from ctc_op._cached import cached_property

APOSTROPHES = "'\u2019\u2018\u02bc\u00b4\uff07`"
_SPOKEN_SYMBOLS = "%&@#§°+=\u00d7÷±"  # and every currency's sign
HYPHENS = "-\u2010\u2011"
# Hebrew's points and accents, Arabic's vowel signs and its stretching stroke, and Syriac's vowels.
_OPTIONAL_DIACRITICS = re.compile(
    "[\u0591-\u05bd\u05bf\u05c1\u05c2\u05c4\u05c5\u05c7"
    "\u0610-\u061a\u0640\u064b-\u0652\u0656-\u065f\u0670\u06d6-\u06dc\u06df-\u06e4\u0730-\u074a]"
)
# Two forms each of the letters yeh and kaf, which may stand in for one another. Arabic keyboards
# and encodings have the first of each pair, and Persian and Urdu ones the second.
_VARIANTS = {"\u064a": "\u06cc", "\u0643": "\u06a9"}
_VARIANTS |= {second: first for first, second in _VARIANTS.items()}
_FIRST_PHONETIC_LETTER = "\u0250"  # Before the IPA's block, every letter is an ordinary Latin one.
# A model supports a script if it has this many of its letters. Fewer are taken to be strays.
_FEW_LETTERS = 10
_ONE_FORM = str.maketrans(dict.fromkeys(APOSTROPHES, "'") | {"\u0131": "i"})
# Latin-1's visible characters, and typographers' dashes, quotation marks and ellipsis.
_ONE_COLUMN_EACH = re.compile("[ -~\xa0-\xac\xae-\xff\u2010-\u2027]*")
_ACCENTED_GREEK = "άέήίόύώ"
# The diacritics that text in capitals does not reliably show: the dot of i, and Greek accents.
_LOST_IN_CAPITALS = re.compile("(?<=i)\u0307|(?<=[\u03b1-\u03c9])\u0301")


def is_attached(character: str) -> bool:
    """Whether it is an accent or another combining character, or is invisible."""
    return unicodedata.category(character) in ("Mn", "Mc", "Me", "Cf", "Cc")


def is_silent(character: str) -> bool:
    """Whether it is white space, a separator, or punctuation that nobody says aloud."""
    is_punctuation = unicodedata.category(character)[0] == "P" and character not in _SPOKEN_SYMBOLS
    return is_punctuation or character.isspace() or character in "|▁"


def is_spoken_symbol(character: str) -> bool:
    return character in _SPOKEN_SYMBOLS or unicodedata.category(character) == "Sc"


def is_punctuation(character: str) -> bool:
    """Whether it is silent and no part of a word. An apostrophe is a part of its word."""
    return is_silent(character) and character not in APOSTROPHES


def without_optional_diacritics(text: str) -> str:
    return _OPTIONAL_DIACRITICS.sub("", text)


def width(text: str) -> int:
    """In columns: a Chinese character takes two, and an accent none."""
    if text.isascii() or _ONE_COLUMN_EACH.fullmatch(text):
        return len(text)
    from wcwidth import wcwidth

    return sum(max(0, wcwidth(character)) for character in text)


def romanise(text: str) -> str:
    """In ASCII, by a table that takes no account of the language or of neighbouring letters."""
    if text.isascii():
        return text
    from anyascii import anyascii

    return anyascii(text)


def _script_of(letter: str) -> str:
    """The first word of its name in Unicode, such as LATIN, CYRILLIC or CJK."""
    return unicodedata.name(letter, "").partition(" ")[0]


def likeness(word: str) -> str:
    """A key for comparing words that ignores case, Unicode normal form and optional diacritics."""
    folded = unicodedata.normalize("NFD", word).casefold().translate(_ONE_FORM)
    if folded.isascii():
        return folded
    return _LOST_IN_CAPITALS.sub("", without_optional_diacritics(folded))


def shared_capitals(first: Set[str], second: Set[str]) -> dict[int, str]:
    """A table that makes `text.translate(table).upper()` the same for a word in either alphabet.

    `str.upper` alone merges some letters, such as dotted and dotless i, and keeps others apart,
    such as Greek vowels with and without an accent. With the table, such a distinction is kept only
    if both alphabets make it.
    """

    def both_have(letters: str) -> bool:
        return not (first.isdisjoint(letters) or second.isdisjoint(letters))

    table = {"i": "İ"} if both_have("İ\u0131") else {"İ": "I"}
    table |= {"ß": "ẞ"} if both_have("ßẞ") else {"ẞ": "SS"}
    accented = _ACCENTED_GREEK + _ACCENTED_GREEK.upper()
    if not both_have(accented):
        table |= {letter: unicodedata.normalize("NFD", letter)[0] for letter in accented}
    return {ord(letter): capital for letter, capital in table.items()}


class Alphabet:
    """The characters that a model can write, and how to approximate other text with them.

    Args:
        characters: the characters that occur complete in the model's tokens.
        single_bytes: the byte values that have a token of their own. Further characters can be
            written as sequences of these.
        bytes_write_anything: whether those bytes may make up digits and symbols, and not only
            letters. A speech model that has no token for a digit says numbers in words.

    Attributes:
        has_both_cases: whether the model tells capitals from small letters.
        usual_case: a function that puts a text into the model's case, if it has only one.
    """

    def __init__(
        self, characters: Set[str], single_bytes: Set[int], bytes_write_anything: bool = False
    ) -> None:
        self.characters, self._bytes = set(characters), set(single_bytes)
        self._bytes_write_anything = bytes_write_anything
        self._apostrophe = next((a for a in APOSTROPHES if a in characters), "")
        lower, upper = (sum(map(case, characters)) for case in (str.islower, str.isupper))
        self.has_both_cases = min(lower, upper) >= max(lower, upper, 1) / 10
        self.usual_case: Callable[[str], str] = str
        if not self.has_both_cases and (lower or upper):
            self.usual_case = self._lower if lower > upper else self._upper

        # Turkish pairs i with İ, and I with a dotless i. Those rules apply only to a small
        # alphabet, since a multilingual model has the same letters. Nor do they apply if the model
        # has the combining dot that Python's `lower` makes of İ.
        is_turkic = max(lower, upper) < 50 and "\u0307" not in characters
        self._to_lower = {ord("İ"): "i"} if "\u0307" not in characters else {}
        if is_turkic and "\u0131" in characters:
            self._to_lower[ord("I")] = "\u0131"
        self._dotted_capital = "İ" if is_turkic and "İ" in characters else "I"
        self._sharp_s = next((s for s in "ẞß" if s in characters), "SS")

        # NFC decomposes some letters, as in Bengali and Hindi, that a model may have as single
        # characters. This table recomposes them.
        normal = {unicodedata.normalize("NFC", c): c for c in characters}
        self._rejoined = {parts: c for parts, c in normal.items() if len(parts) > 1}

    def has(self, text: str) -> bool:
        """Whether it can write exactly this."""
        return self.characters.issuperset(text) or all(
            c in self.characters or self._has_bytes_of(c) for c in text
        )

    def fold(self, text: str) -> str | None:
        """The closest form of `text` that the alphabet can write, or None if there is none.

        It tries the text itself, then the text in the model's letter case, and then also removes
        the accents that the model lacks.
        """
        if self.characters.issuperset(text):
            return text
        normal = unicodedata.normalize("NFC", text)
        for parts, letter in self._rejoined.items():
            normal = normal.replace(parts, letter)
        if cased := self._first_writable(text, normal):
            return cased
        characters = [self._fold_character(character) for character in self.usual_case(normal)]
        return None if None in characters else "".join(filter(None, characters))

    def romanised(self, text: str) -> str | None:
        """The text transliterated into this alphabet's Latin letters.

        Returns None if the text is already ASCII, has no letters, or uses a non-Latin script that
        the model has, or if the alphabet cannot write the transliteration.
        """
        scripts = {_script_of(character) for character in text if character.isalpha()}
        if text.isascii() or not scripts or scripts & self._other_scripts:
            return None
        return self.fold("".join(filter(str.isalnum, romanise(text))).lower()) or None

    @cached_property
    def _other_scripts(self) -> set[str]:
        """The scripts other than Latin that the alphabet supports."""
        counts = Counter(_script_of(c) for c in self.characters if c.isalpha())
        return {script for script, count in counts.items() if count >= _FEW_LETTERS} - {"LATIN"}

    def capitalised(self, word: str) -> str:
        """With its first letter in upper case, as at the start of a sentence."""
        first = next((i for i, character in enumerate(word) if character.isalnum()), 0)
        return word[:first] + self._upper(word[first : first + 1]) + word[first + 1 :]

    def _fold_character(self, character: str) -> str | None:
        if character in APOSTROPHES and character not in self.characters:
            return self._apostrophe
        if self.has(character):
            return character
        decomposed = unicodedata.normalize("NFKD", character)
        bare = "".join(c for c in decomposed if not is_attached(c))
        composed = unicodedata.normalize("NFKC", character)
        is_latin = bare.isalpha() and max(bare) < _FIRST_PHONETIC_LETTER
        plain = romanise(bare).lower() if is_latin else _VARIANTS.get(bare, bare.casefold())
        return self._first_writable(character, composed, decomposed, bare, plain)

    def _first_writable(self, *forms: str) -> str | None:
        cased = (text for form in forms for text in self._in_each_case(form))
        return next(filter(self.characters.issuperset, cased), None)

    def _in_each_case(self, text: str) -> Iterator[str]:
        yield text
        yield self._lower(text)
        # `upper` expands ß and ligatures into several capitals. Skip that for a model with both
        # cases, so that `_fold_character` expands them into small letters instead.
        if not (self.has_both_cases and len(text.upper()) > len(text)):
            yield self._upper(text)

    def _has_bytes_of(self, character: str) -> bool:
        kind = unicodedata.category(character)
        is_allowed = kind[0] in "LM" or (self._bytes_write_anything and kind != "Cs")
        return is_allowed and self._bytes.issuperset(character.encode())

    def _lower(self, text: str) -> str:
        return text.translate(self._to_lower).lower()

    def _upper(self, text: str) -> str:
        pieces = text.replace("i", self._dotted_capital).replace("ẞ", "ß").split("ß")
        return self._sharp_s.join(piece.upper() for piece in pieces)
