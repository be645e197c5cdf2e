"""What we know of the world's letters: their cases, their marks, and which of them are said."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Set

APOSTROPHES = "'\u2019\u2018\u02bc\u00b4\uff07`"
_SPOKEN_SYMBOLS = "%&@#§°+=\u00d7÷±"  # and every currency's sign
_UNSPACED_SCRIPTS = ("CJK", "HIRAGANA", "KATAKANA", "THAI", "LAO", "KHMER", "MYANMAR")
# Hebrew's points and accents, Arabic's vowel marks and its stretching stroke, and Syriac's vowels.
_OPTIONAL_MARKS = re.compile(
    "[\u0591-\u05bd\u05bf\u05c1\u05c2\u05c4\u05c5\u05c7"
    "\u0610-\u061a\u0640\u064b-\u0652\u0656-\u065f\u0670\u06d6-\u06dc\u06df-\u06e4\u0730-\u074a]"
)
# Letters that Unicode does not decompose.
_PLAIN_LETTERS = str.maketrans(
    {"æ": "ae", "œ": "oe", "ø": "o", "ł": "l", "đ": "d", "\u0131": "i", "þ": "th"}
)
_ONE_FORM = str.maketrans(dict.fromkeys(APOSTROPHES, "'") | {"\u0131": "i"})
# Capitals lose the dot of i and the accents of Greek.
_LOST_IN_CAPITALS = re.compile("(?<=i)\u0307|(?<=[\u03b1-\u03c9])\u0301")


def is_attached(character: str) -> bool:
    """Whether it is an accent or another mark, or invisible."""
    return unicodedata.category(character) in ("Mn", "Mc", "Me", "Cf", "Cc")


def is_silent(character: str) -> bool:
    is_punctuation = unicodedata.category(character)[0] == "P" and character not in _SPOKEN_SYMBOLS
    return is_punctuation or character.isspace() or character in "|▁"


def is_spoken_symbol(character: str) -> bool:
    return character in _SPOKEN_SYMBOLS or unicodedata.category(character) == "Sc"


def is_unspaced(character: str) -> bool:
    return unicodedata.name(character, "").startswith(_UNSPACED_SCRIPTS)


def without_optional_marks(text: str) -> str:
    return _OPTIONAL_MARKS.sub("", text)


def width(text: str) -> int:
    """In columns: a Chinese character takes two, and an accent none."""
    if text.isascii():
        return len(text)
    return sum(
        2 if unicodedata.east_asian_width(c) in "WF" else not unicodedata.combining(c) for c in text
    )


def likeness(word: str) -> str:
    """Equal for two ways to write one word: in any case or normal form, with marks or without."""
    folded = unicodedata.normalize("NFD", word).casefold().translate(_ONE_FORM)
    return folded if folded.isascii() else _LOST_IN_CAPITALS.sub("", without_optional_marks(folded))


class Alphabet:
    """The characters of one model, and the nearest that they come to any others.

    Args:
        characters: those that its tokens hold whole.
        single_bytes: those that are tokens by themselves, and so can make up further letters.
    """

    def __init__(self, characters: Set[str], single_bytes: Set[int]) -> None:
        self.characters, self._bytes = set(characters), set(single_bytes)
        self._apostrophe = next((a for a in APOSTROPHES if a in characters), "")
        lower, upper = (sum(map(case, characters)) for case in (str.islower, str.isupper))
        self.usual_case = self._lower if upper < lower / 10 else str
        self.usual_case = self._upper if lower < upper / 10 else self.usual_case

        # Turkish pairs i with İ and I with a dotless i. A model of many languages has those letters
        # too, and one that was trained on Python's lower case has a loose dot instead.
        is_turkic = max(lower, upper) < 50 and "\u0307" not in characters
        self._to_lower = {ord("İ"): "i"} if "\u0307" not in characters else {}
        if is_turkic and "\u0131" in characters:
            self._to_lower[ord("I")] = "\u0131"
        self._dotted_capital = "İ" if is_turkic and "İ" in characters else "I"
        self._sharp_s = next((s for s in "ẞß" if s in characters), "SS")

        # NFC takes apart some letters that models have whole, as in Bengali and Hindi.
        normal = {unicodedata.normalize("NFC", c): c for c in characters}
        self._rejoined = {parts: c for parts, c in normal.items() if len(parts) > 1}

    def has(self, text: str) -> bool:
        """Whether it can write exactly this."""
        return self.characters.issuperset(text) or all(
            c in self.characters or self._has_bytes_of(c) for c in text
        )

    def fold(self, text: str) -> str | None:
        """The text as typed if it can be, and otherwise in its case, and its accents or none."""
        if self.characters.issuperset(text):
            return text
        normal = unicodedata.normalize("NFC", text)
        for parts, letter in self._rejoined.items():
            normal = normal.replace(parts, letter)
        if cased := self._first_writable(text, normal):
            return cased
        characters = [self._fold_character(character) for character in self.usual_case(normal)]
        return None if None in characters else "".join(filter(None, characters))

    def _fold_character(self, character: str) -> str | None:
        if character in APOSTROPHES and character not in self.characters:
            return self._apostrophe
        if self.has(character):
            return character
        decomposed = unicodedata.normalize("NFKD", character)
        bare = "".join(c for c in decomposed if not is_attached(c))
        composed = unicodedata.normalize("NFKC", character)
        plain = bare.casefold().translate(_PLAIN_LETTERS)
        return self._first_writable(character, composed, decomposed, bare, plain)

    def _first_writable(self, *forms: str) -> str | None:
        cased = (case(form) for form in forms for case in (str, self._lower, self._upper))
        return next(filter(self.characters.issuperset, cased), None)

    def _has_bytes_of(self, character: str) -> bool:
        """Only of a letter or a mark, since a model that has no digits says numbers in words."""
        is_letter = unicodedata.category(character)[0] in "LM"
        return is_letter and self._bytes.issuperset(character.encode())

    def _lower(self, text: str) -> str:
        return text.translate(self._to_lower).lower()

    def _upper(self, text: str) -> str:
        pieces = text.replace("i", self._dotted_capital).replace("ẞ", "ß").split("ß")
        return self._sharp_s.join(piece.upper() for piece in pieces)
