"""A typed text's sentence ends and abbreviations, as far as its letters and punctuation show."""

from __future__ import annotations

import re
from collections.abc import Iterator

_STOP = re.compile(r"[.!?…。\uff01\uff1f\u061f\u06d4।]\W*$")
_TITLES = "Mrs?|Ms|Dr|Prof|St|vs"
_NO_STOP = re.compile(rf"\W*(?:{_TITLES}|(?:\w\.)*[^\W\dI])\.\s*", re.IGNORECASE)
_ABBREVIATION = re.compile(
    rf"(?i:{_TITLES}|etc)|k[gm]|[cm]m|[IVX]{{2,}}|(?![AEIOUY])[A-Z](?:(?![aeiouy])[a-z])+"
)
_WITHOUT_VOWELS = re.compile(r"(?i)[b-df-hj-np-tv-xz]+|oz")
_DIRECTION = r"(?:[\[\u3010][^\[\]\u3010\u3011]{1,200}[\]\u3011])+"
# A direction in parentheses at the start of a line, as in subtitles for the deaf: "(DOOR SLAMS)".
_IN_PARENTHESES = re.compile(r"(?m)^[- ]*(\([^()\n]{4,40}\))")
# A speaker's label begins a line. It is up to three words and a colon, as in "Dr. Brown (on TV):",
# or in Chinese and Japanese a few characters and a wide colon. A name is not matched with \w,
# which excludes combining marks.
_NAME = r"[^\s:,;!?()\[\]]{1,20}"
_SPEAKER = re.compile(
    rf"(?m)^(?:{_DIRECTION})?[^\w\n\[]{{0,8}}(?=[^\W\d_])(?P<label>\w{{1,6}}\uff1a|"
    rf"{_NAME}(?P<later_words>(?: {_NAME}){{0,2}})(?: \([^()\n]{{1,30}}\))?[ \xa0]?:(?!\S))"
)


def asides(text: str) -> Iterator[tuple[int, int]]:
    """The start and end of each speaker's label, such as "SPEAKER 2:", and each [direction]."""
    text = text.replace("\r", "\n")
    for match in _SPEAKER.finditer(text):
        # A label's later words are capitalised or numbers. In ordinary prose before a colon, they
        # are in lower case.
        later_words = (match["later_words"] or "").split()
        if all(word[0].isupper() or word.lstrip("#").isdigit() for word in later_words):
            yield match.span("label")
    yield from (match.span() for match in re.finditer(_DIRECTION, text))
    yield from (match.span(1) for match in _IN_PARENTHESES.finditer(text) if match[1].isupper())


def is_abbreviation(word: str) -> bool:
    """Whether a word is not pronounced as it is spelled, like Mr, VIII, or the vowelless Ltd."""
    return _ABBREVIATION.fullmatch(word) is not None


def is_latin_abbreviation(word: str) -> bool:
    """Whether a word, with its punctuation, is e.g. or i.e.

    These are mostly spoken as English words: "for example" and "that is".
    """
    return re.fullmatch(r"(?i)\W*(?:e\.g|i\.e)\W*", word) is not None


def may_be_abbreviation(word: str) -> bool:
    """Whether a word is an abbreviation, or looks like one because it has no vowel, like mph."""
    return is_abbreviation(word) or _WITHOUT_VOWELS.fullmatch(word) is not None


def line_breaks(between: str) -> int:
    return len(f"{between}.".splitlines()) - 1


def typed_lines(text: str) -> Iterator[tuple[int, str]]:
    """The offset and text of each line that is not empty, without the spaces around it."""
    offset = 0
    for line in text.splitlines(keepends=True):
        if stripped := line.strip():
            yield offset + line.index(stripped), stripped
        offset += len(line)


def ends_sentence(word: str, next_word: str) -> bool:
    """Whether a sentence ends between `word` and `next_word`.

    `word` includes everything up to `next_word`, such as a closing quote and the spaces.
    """
    if line_breaks(word) > 1:
        return True
    if not _STOP.search(word[-64:]) or _NO_STOP.fullmatch(word):
        return False
    # Before a word in lower case the sentence usually continues, as in '"Why?" she asked'. But a
    # text may be all in lower case, so a full stop, ! or ? that only spaces follow ends the
    # sentence anyway, unless it is part of an ellipsis.
    return not next_word[:1].islower() or bool(re.search(r"(?<!\.)[.!?]\s*$", word[-64:]))
