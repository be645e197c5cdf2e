"""The words in a lexicon's file: a list of words or phrases, or a pronouncing dictionary."""

from __future__ import annotations

import re
import unicodedata

_COMMENT = re.compile(r"^(;;;|#\s).*|\s#\s.*")  # as in CMUdict
_VARIANT = re.compile(r"(?<=.)\(\d+\)$")  # "read(2)" has the second pronunciation of "read"
_NOT_A_WORD = re.compile(r"<.+>|\[.+\]|!SIL")  # Kaldi's entries for noise and silence
_NUMBER = re.compile(r"[\d.]+(e-?\d+)?")  # a count, or the probability of a pronunciation
_PLACE_IN_WORD = re.compile(r"_[BIES]$")  # as in Kaldi's phone "AH_B"


def words_of(text: str) -> list[str]:
    """The words that a lexicon file lists.

    In a pronouncing dictionary only the first field of each line is a word, and the rest is its
    pronunciation. In a plain list every field is a word.
    """
    lines = filter(None, (_COMMENT.sub("", line.strip()) for line in text.splitlines()))
    rows = [line.split() for line in lines]
    is_dictionary = _is_dictionary([row for row in rows if len(row) > 1], len(rows))
    words = (w for row in rows for w in (row[:1] if is_dictionary or _is_spelled(row) else row))
    listed = [_VARIANT.sub("", word) for word in words if not _NOT_A_WORD.fullmatch(word)]
    # An all-capitals list, such as CMUdict, says nothing about the words' real case. Add their
    # lower-case forms too, since the model may write those.
    return listed + [word.lower() for word in listed] if "".join(listed).isupper() else listed


def _is_spelled(row: list[str]) -> bool:
    """Whether the row is a word followed by its tokens, as in flashlight's "cat c a t |"."""
    tokens = "".join(row[1:])
    return tokens.endswith("|") or tokens.strip("_▁") == row[0]


def _is_dictionary(rows: list[list[str]], line_count: int) -> bool:
    """Whether the rows are words followed by phones or counts, rather than phrases.

    `rows` are the lines that have several fields, out of `line_count` in all. One line can be
    ambiguous, as "vitamin C" is, so the whole file is judged. The later fields are taken for phones
    if they average under two letters, and there is at least one for every two letters of the words.
    They are also taken for phones if they are ASCII and the words mostly are not, as with pinyin.
    """
    if len(rows) <= 0.9 * line_count:
        return False
    phones = [field for row in rows for field in row[1:] if not _NUMBER.fullmatch(field)]
    if not phones:
        return len(rows) > 1
    in_words = _letters("".join(row[0] for row in rows if not _NOT_A_WORD.fullmatch(row[0])))
    in_phones = _letters("".join(_PLACE_IN_WORD.sub("", phone) for phone in phones))
    if in_phones.isascii() and sum(map(str.isascii, in_words)) < len(in_words) / 2:
        return True
    return len(in_phones) < 2 * len(phones) and len(phones) >= len(in_words) / 2


def _letters(text: str) -> str:
    """Only the letters, without digits, combining diacritics, or IPA's stress and length signs."""
    return "".join(c for c in text if unicodedata.category(c) in ("Lu", "Ll", "Lo"))
