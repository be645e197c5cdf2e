"""The table of character properties that the native decoder uses instead of Unicode data."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Set

import numpy as np

from ctc_op._core.arrays import Array
from ctc_op._core.library import lib
from ctc_op.decoding.matching import Unscored
from ctc_op.vocabulary import letters, scripts
from ctc_op.vocabulary.spelling import Speller

# Byte tokens can write any character, so for them the properties of all these ranges are looked up.
# The rest of the Basic Multilingual Plane has only ideographs, Hangul and private-use characters,
# none of which is punctuation or has a case.
_NOTABLE_RANGES = (range(0x3400), range(0xA000, 0xAC00), range(0xFB00, 0x10000))


def flag_runs(speller: Speller, unscored: Unscored) -> tuple[Array, Array]:
    """The `ctc_op_character_flag`s of all code points, run-length encoded.

    Returns the first code point of each run, and each run's flags.
    """
    flags = np.zeros(scripts.UNSPACED_BLOCKS[-1][1] + 2, np.uint8)
    for first, last in scripts.UNSPACED_BLOCKS:
        flags[first : last + 1] = lib.CTC_OP_UNSPACED
    notable = [c for c in _writable(speller) if ord(c) + 1 < len(flags)]
    flags[list(map(ord, notable))] = list(map(_flags_of, notable))
    if unscored.unspaced:
        flags[flags & lib.CTC_OP_UNSPACED != 0] |= lib.CTC_OP_UNSCORED
    if unscored.digits:
        flags[[ord(c) for c in notable if c.isdigit()]] |= lib.CTC_OP_UNSCORED
    # If the hyphen is the vocabulary's only punctuation, it occurs only inside words, so it is not
    # flagged as punctuation.
    if set(filter(letters.is_punctuation, speller.alphabet.characters)) == {"-"}:
        flags[ord("-")] = lib.CTC_OP_HYPHEN
    if not speller.pieces.separator:  # Each token is one whole word.
        flags &= ~np.uint8(lib.CTC_OP_UNSPACED)
    starts = np.flatnonzero(np.append(True, flags[1:] != flags[:-1]))
    return starts, flags[starts]


def in_upper_case(speller: Speller, capitals: dict[int, str]) -> dict[int, str]:
    """Maps code points to their upper-case forms, for the writable characters that change.

    `capitals` is the table from `shared_capitals`, which is applied before `str.upper`.
    """
    forms = ((c, c.translate(capitals).upper()) for c in _writable(speller))
    return {ord(character): form for character, form in forms if form != character}


def _writable(speller: Speller) -> Set[str]:
    if speller.pieces.has_partial_characters:
        return {*speller.alphabet.characters, *map(chr, itertools.chain(*_NOTABLE_RANGES))}
    return speller.alphabet.characters


@functools.cache
def _flags_of(character: str) -> int:
    properties = {
        lib.CTC_OP_PUNCTUATION: letters.is_punctuation(character),
        lib.CTC_OP_HYPHEN: character in letters.HYPHENS,
        lib.CTC_OP_OPTIONAL_DIACRITIC: not letters.without_optional_diacritics(character),
        lib.CTC_OP_UNSPACED: scripts.has_unspaced(character),
        lib.CTC_OP_JOINS_PREVIOUS: scripts.joins_previous(character),
        lib.CTC_OP_JOINS_NEXT: scripts.joins_next(character),
    }
    return sum(flag for flag, is_set in properties.items() if is_set)
