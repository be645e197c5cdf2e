"""Text as people type it: from a file's bytes, and on to labels for training."""

from __future__ import annotations

import math
import os
import unicodedata
from pathlib import Path

from ctc_op._warnings import warn
from ctc_op.vocabulary.spelling import Speller
from ctc_op.vocabulary.vocabulary import VocabularyLike, resolver_of

_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
_ADVICE = "save it as UTF-8, or name its encoding with --encoding, such as mac-roman or cp1251"


def read_text(path: str | os.PathLike[str], encoding: str | None = None) -> str:
    """The file's text, which is Unicode or Windows-1252 unless `encoding` says otherwise.

    Nothing in a file tells one 8-bit encoding from another, so a warning shows what was read.
    """
    import charset_normalizer

    data = Path(path).read_bytes()
    if encoding:
        try:
            return data.decode(encoding).removeprefix("\ufeff")
        except (LookupError, UnicodeError) as error:
            raise ValueError(f"{path} cannot be read as {encoding}: {error}") from None
    # The list's order decides. The library's own ranking misjudges short texts that have symbols.
    readings = charset_normalizer.from_bytes(data, cp_isolation=_ENCODINGS, threshold=math.inf)
    read = min(readings, key=lambda reading: _ENCODINGS.index(reading.encoding), default=None)
    if read is None or "\0" in str(read):
        raise ValueError(f"{path} is not text in a known encoding; {_ADVICE}")
    if read.encoding == "cp1252":
        shown = ", ".join([repr(word[:30]) for word in str(read).split() if not word.isascii()][:5])
        message = f"{path} is not Unicode, and as cp1252 it has {shown}; if that is wrong, "
        warn(message + _ADVICE)
    return str(read)


def spell(text: str, vocabulary: VocabularyLike) -> list[int]:
    """The labels to train on for `text`. A separator that is a token follows each word.

    Case, accents and punctuation do not matter. Digits and symbols that the vocabulary lacks are a
    ValueError, since they are spoken and only the writer knows how.
    """
    resolver = resolver_of(vocabulary)
    speller = resolver.speller(resolver.resolve_without_blank())
    parts = [part for word in text.split() for part in speller.parts(word)]
    lacking = [c for c in dict.fromkeys(text) if _is_lacking(c, speller)]
    if lacking := lacking or [part.text for part in parts if not part.labels]:
        named = ", ".join(map(repr, lacking))
        raise ValueError(f"the model has no token for {named}; spell them out in letters")
    closing = [] if speller.space is None else [speller.space]
    return [label for part in parts for label in (*part.labels, *closing)]


def _is_lacking(character: str, speller: Speller) -> bool:
    # A bullet inside a word is what Mac Roman's ï becomes, if it is read as Windows-1252.
    is_symbol = character == "•" or unicodedata.category(character) in ("Sm", "So")
    is_said = (is_symbol and character != "|") or bool(speller.parts(character))
    return is_said and speller.alphabet.fold(character) is None
