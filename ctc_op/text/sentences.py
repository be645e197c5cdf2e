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
