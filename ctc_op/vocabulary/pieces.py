"""From labels to text: what each class writes, and how the pieces group into words."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from ctc_op._cached import cached_property
from ctc_op.vocabulary.scripts import has_unspaced, word_starts
from ctc_op.vocabulary.separator import (
    BYTE_LEVEL,
    CONTINUES_WORD,
    ENDS_WORD,
    NAMED_SPACE,
    SENTENCEPIECE,
    WORDPIECE,
)
from ctc_op.vocabulary.tokens import BYTE_TOKEN, Tokens, is_special

# Byte-level BPE writes a visible byte as its Latin-1 character, and the others from U+0100 on.
_HIDDEN_BYTES = [*range(33), *range(127, 161), 173]
_BYTE_OF = {chr(256 + _HIDDEN_BYTES.index(b) if b in _HIDDEN_BYTES else b): b for b in range(256)}


class Piece(NamedTuple):
    """What a class adds to a text."""

    text: bytes  # in UTF-8, without its affix. It may be only a part of a character
    begins_word: bool = False  # whether a space comes before it, unless it is the first
    ends_word: bool = False  # whether a space comes after it, unless it is the last
    is_special: bool = False  # whether it is a token such as <unk>, which is no part of any word


_NO_TOKEN = Piece(b"")


class Pieces:
    """The piece of each class, for one choice of the separator."""

    def __init__(self, tokens: Tokens, separator: str) -> None:
        self.tokens, self.separator = tokens, separator
        # True if separator="" and most tokens are in a script without spaces, such as Chinese.
        # Decoded text then has a space between all tokens, which subtitles must leave out.
        self.is_spaced_out = not separator and (
            sum(has_unspaced(text[-1]) for text in tokens.ordinary) > len(tokens.ordinary) / 2
        )
        self._is_byte_level = separator == BYTE_LEVEL and _stand_for_bytes(tokens)
        self._pieces = [self._read(text) if text else _NO_TOKEN for text in tokens.texts]

    def __len__(self) -> int:
        return len(self._pieces)

    def __iter__(self) -> Iterator[Piece]:
        return iter(self._pieces)

    def __getitem__(self, label: int) -> Piece:
        return self._pieces[label] if label < len(self._pieces) else _NO_TOKEN

    @cached_property
    def has_partial_characters(self) -> bool:
        """Whether some pieces are bytes that only make a character together with others."""
        return any(piece.text.decode(errors="ignore").encode() != piece.text for piece in self)

    @cached_property
    def _plain_pieces(self) -> list[tuple[bytes, bool, bool, bool]]:
        """The pieces as plain tuples, which Python unpacks several times as fast as named ones."""
        return [piece[:] for piece in self._pieces]

    @cached_property
    def _has_unspaced(self) -> bool:
        whole = b"".join(piece.text for piece in self).decode(errors="ignore")
        return bool(self.separator) and (self.has_partial_characters or has_unspaced(whole))

    def joined(self, labels: Iterable[int]) -> str:
        """What the labels of one word write. Bytes that make no character become U+FFFD."""
        return b"".join([self[label].text for label in labels]).decode(errors="replace")

    def text(self, labels: Iterable[int]) -> str:
        """What the labels write, with one space wherever their tokens have a word boundary."""
        text, is_in_word = bytearray(), False
        for piece in map(self.__getitem__, labels):
            is_in_word &= not piece.begins_word
            if piece.text:
                text += piece.text if is_in_word or not text else b" " + piece.text
                is_in_word = True
            is_in_word &= not piece.ends_word
        return text.decode(errors="replace")

    def words(self, labels: Sequence[int]) -> list[tuple[str, list[int]]]:
        """The words that `labels` spell: each one's text, and where in `labels` its pieces are.

        In a script without spaces, words are split at every token boundary that `word_starts`
        allows.
        """
        pieces, count = self._plain_pieces, len(self._pieces)
        groups: list[tuple[bytes, list[int]]] = []
        positions: list[int] = []
        word = b""
        for position, label in enumerate(labels):
            text, begins, ends, is_special = pieces[label] if label < count else _NO_TOKEN
            if begins and positions:
                groups.append((word, positions))
                word, positions = b"", []
            if text and not is_special:
                word += text
                positions.append(position)
            if ends and positions:
                groups.append((word, positions))
                word, positions = b"", []
        if positions:
            groups.append((word, positions))
        if self._has_unspaced:
            groups = [part for group in groups for part in self._split_by_script(*group, labels)]
        return [(word.decode(errors="replace"), positions) for word, positions in groups]

    def _split_by_script(
        self, run: bytes, positions: list[int], labels: Sequence[int]
    ) -> Iterator[tuple[bytes, list[int]]]:
        text = run.decode(errors="surrogateescape")
        edges = itertools.pairwise([0, *word_starts(text), len(text)])
        sizes = (len(text[start:end].encode(errors="surrogateescape")) for start, end in edges)
        word_ends = set(itertools.accumulate(sizes))  # in bytes
        start = end = first = 0
        for last, position in enumerate(positions, 1):
            end += len(self._pieces[labels[position]].text)
            if end in word_ends:
                yield run[start:end], positions[first:last]
                start, first = end, last

    def _read(self, token: str) -> Piece:
        separator = self.separator
        if NAMED_SPACE.fullmatch(token):
            return Piece(b"", begins_word=True)
        if is_special(token) and token != separator:
            return Piece(token.encode(errors="surrogateescape"), True, True, is_special=True)
        text, begins, ends = _without_affix(token, separator)
        if self.is_spaced_out:  # A separator must not come out as a word.
            text = text.lstrip(f"|{SENTENCEPIECE}")
        if byte := BYTE_TOKEN.fullmatch(text):
            coded, spaces = bytes.fromhex(byte[1]), None
        elif self._is_byte_level and not is_special(text):
            coded, spaces = bytes(_BYTE_OF[character] for character in text), None
        else:
            coded, spaces = text.encode(errors="surrogateescape"), b" "
        if text == token and coded and 0x80 <= coded[0] < 0xC0:
            # A UTF-8 continuation byte is in the middle of a character, so it cannot begin a word.
            begins = False
        starts_with_space, inner = coded.lstrip(spaces) != coded, coded.strip(spaces)
        ends_with_space = bool(inner) and coded.rstrip(spaces) != coded
        return Piece(inner, begins or starts_with_space, ends or ends_with_space)


def _without_affix(token: str, separator: str) -> tuple[str, bool, bool]:
    """A token's text, and whether it begins and whether it ends a word.

    With ## and @@, a word boundary is shown by the absence of the affix. Those tokenizers, and the
    ones that use </w>, also put a boundary around each Chinese character. The text has no space
    there, so such boundaries are ignored.
    """
    if separator == WORDPIECE:
        text = token.removeprefix(separator)
        return text, text == token and not has_unspaced(text[:1]), False
    if separator == CONTINUES_WORD:
        text = token.removesuffix(separator)
        return text, False, text == token and not has_unspaced(text[-1:])
    if separator == ENDS_WORD:
        text = token.removesuffix(separator)
        return text, False, text != token and not has_unspaced(text[-1:])
    if separator == SENTENCEPIECE:
        return token.replace(separator, " "), False, False
    return token.removeprefix(separator), token.startswith(separator), False


def _stand_for_bytes(tokens: Tokens) -> bool:
    """Whether each character of the tokens stands for a byte, as in byte-level BPE.

    Accented Latin letters are in that alphabet too, but would all stand for UTF-8 lead bytes. So if
    any byte is outside ASCII, at least one must be a continuation byte.
    """
    characters = set("".join(tokens.ordinary))
    if not characters <= _BYTE_OF.keys():
        return False
    high = [_BYTE_OF[c] for c in characters if _BYTE_OF[c] >= 0x80]
    return min(high, default=0) < 0xC0
