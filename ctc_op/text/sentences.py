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
# Up to three words and a colon at the start of a line. Prose has lower case after its first word.
_CAPITAL, _NAME = r"[A-Z\u00c0-\u00de\u0391-\u03a9\u0400-\u042f]", r"[\w.'-]{0,20}"
_SPEAKER = rf"^[^\w\n\[]{{0,8}}[^\W\d_]{_NAME}(?: (?:#?\d+|{_CAPITAL}{_NAME})){{0,2}}:(?!\S)"
_DIRECTION = r"(?<!\S)[^\w\s]{0,4}\[[^\[\]]{1,200}\](?!\w)"
_ASIDE = re.compile(f"{_SPEAKER}|{_DIRECTION}", re.MULTILINE)


def asides(text: str) -> Iterator[tuple[int, int]]:
    """The start and end of each speaker's label, such as "SPEAKER 2:", and each [direction]."""
    return (match.span() for match in _ASIDE.finditer(text.replace("\r", "\n")))


def is_abbreviation(word: str) -> bool:
    """Whether it is said otherwise than it is spelled, like Mr, VIII, or Ltd with no vowel."""
    return _ABBREVIATION.fullmatch(word) is not None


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
    """`word` includes everything up to `next_word`, such as a closing quote and the spaces."""
    if line_breaks(word) > 1:
        return True
    if not _STOP.search(word[-64:]) or _NO_STOP.fullmatch(word):
        return False
    # In '"Why?" she asked' the sentence goes on. A text in lower case has only its full stops.
    return not next_word[:1].islower() or bool(re.search(r"(?<!\.)[.!?]\s*$", word[-64:]))
