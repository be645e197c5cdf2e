"""Where a word may end in Chinese, Japanese, Thai, Lao, Khmer and Burmese, which have no spaces."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterator

from ctc_op.vocabulary.letters import is_attached, is_punctuation

# The first and last code point of each block.
UNSPACED_BLOCKS = (
    (0x0E00, 0x0EFF),  # Thai and Lao
    (0x1000, 0x109F),  # Burmese
    (0x1780, 0x17FF),  # Khmer
    (0x2E80, 0x2FDF),  # radicals
    (0x3000, 0x312F),  # Chinese and Japanese punctuation, kana and bopomofo
    (0x31F0, 0x31FF),  # more katakana
    (0x3400, 0x9FFF),  # ideographs
    (0xF900, 0xFAFF),  # compatibility ideographs
    (0xFF01, 0xFF20),  # full-width punctuation and digits, but not the Latin letters after them
    (0xFF5B, 0xFF9F),  # more of that punctuation, and half-width katakana
    (0x20000, 0x3FFFF),  # rare ideographs
)
_IN_BLOCKS = "".join(f"{chr(first)}-{chr(last)}" for first, last in UNSPACED_BLOCKS)
_UNSPACED = re.compile(rf"[{_IN_BLOCKS}](?<!\d)")  # A number is one word in any script.

# The Thai and Lao vowels that are written after their consonant, and are letters in Unicode; and
# the voicing marks of half-width katakana.
_TRAILING = set("\u0e30\u0e32\u0e33\u0e45\u0eb0\u0eb2\u0eb3\uff9e\uff9f")
# The Thai and Lao vowels that are written before their consonant; and the Burmese and Khmer signs
# that put the next consonant under this one.
_LEADING = set("\u0e40\u0e41\u0e42\u0e43\u0e44\u0ec0\u0ec1\u0ec2\u0ec3\u0ec4\u1039\u17d2")


def has_unspaced(text: str) -> bool:
    """Whether any of its characters is of a script that is written without spaces."""
    return not text.isascii() and _UNSPACED.search(text) is not None


def joins_previous(character: str) -> bool:
    """Whether the character cannot begin a word, like a diacritic or closing punctuation."""
    if is_punctuation(character):
        return unicodedata.category(character) not in ("Ps", "Pi")
    return is_attached(character) or character in _TRAILING


def joins_next(character: str) -> bool:
    """Whether the character cannot end a word, because it belongs to the next consonant."""
    return character in _LEADING


def word_starts(text: str) -> Iterator[int]:
    """The offsets, other than 0, at which a word may begin in a text that has no spaces.

    A word may begin before and after each character of an unspaced script, but the character keeps
    its diacritics and punctuation. `WordBoundaries` in native/decode/characters.h follows the same
    rule during a search.
    """
    if not has_unspaced(text):
        return
    has_letters = follows_unspaced = is_joined = False
    for offset, character in enumerate(text):
        is_unspaced, is_dependent = has_unspaced(character), joins_previous(character)
        if has_letters and not (is_joined or is_dependent) and (is_unspaced or follows_unspaced):
            yield offset
            has_letters = follows_unspaced = False
        is_letter = not is_punctuation(character)
        follows_unspaced = is_unspaced or (follows_unspaced and (is_dependent or not is_letter))
        has_letters |= is_letter
        is_joined = joins_next(character)
