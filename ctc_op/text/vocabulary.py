"""The only code that reads a vocabulary: what each class writes, the blank and the separator."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence, Set
from numbers import Integral
from typing import Any, TypeAlias

from ctc_op._cached import cached_property
from ctc_op._warnings import warn
from ctc_op.text.letters import is_unspaced

VocabularyLike: TypeAlias = Sequence[str | None] | Mapping[str, int] | Mapping[int, str]

SENTENCEPIECE, BYTE_LEVEL, WORDPIECE = "▁", "Ġ", "##"
_SEPARATORS = ("|", " ", "<space>", SENTENCEPIECE, BYTE_LEVEL, WORDPIECE)

# The names of a blank, surest first. Padding is the blank wherever nothing else is.
_BLANK_NAMES = (r"[<\[](?:ctc[-_]?)?bla?n?k[>\]]", r"[<\[]eps(?:ilon)?[>\]]", r"|[<\[]pad[>\]]")
_STAND_INS = set("_-*^~#∅εϵ")  # for a blank, in a string of letters
_OTHER_ROLE = re.compile(r"(?i)unk|</?s>|[bes]os")  # Some models reuse such a marker as the blank.
_FAIRSEQ = ("<s>", "<pad>")  # Its first tokens. Its own models take <s> for the blank.
_MARKER, _BYTE = re.compile(r"<.+>|\[.+\]"), re.compile(r"<0x([0-9A-Fa-f]{2})>")

# Byte-level BPE writes a visible byte as its Latin-1 character, and the others from U+0100 on.
_HIDDEN_BYTES = [*range(33), *range(127, 161), 173]
_BYTE_OF = {chr(256 + _HIDDEN_BYTES.index(b) if b in _HIDDEN_BYTES else b): b for b in range(256)}

_MOST_CLASSES = 2**22  # Of a mapping, where one stray number would otherwise take all memory.
_FORMS = "a sequence of tokens, or a mapping from token to class as get_vocab() gives"


class Vocabulary:
    """A model's tokens. docs/vocabularies.md gives the rules by which they are read.

    Args:
        vocabulary: the token of each class, in order, or a mapping from token to class (or from
            class to token). A class that a mapping leaves out, or whose token is None, is a gap.
        separator: a token that is or starts with this begins a word. With "", each token is a
            word. With "##", the tokens that do not start with it begin a word. None works it out.
        blank: the blank's class, or -1 for the last. None works it out, in `blank_of`.

    Attributes:
        tokens: each class's token as given; None for a gap.
        pieces: the UTF-8 bytes that each class adds to a word. They may be part of a character.
        begins_word: whether each class ends the word before it.
    """

    def __init__(
        self, vocabulary: VocabularyLike, separator: str | None = None, blank: int | None = None
    ) -> None:
        if not isinstance(separator, str | None):
            raise TypeError(f"separator must be a string, not {separator!r}")
        if isinstance(blank, bool) or not (blank is None or hasattr(blank, "__index__")):
            raise TypeError(f"blank must be an integer, not {blank!r}")
        if blank is not None and (blank := int(blank)) < -1:
            raise ValueError(f"blank must be a class, or -1 for the last, not {blank}")
        self.tokens, self.blank = _tokens(vocabulary), blank
        self._names_its_classes = isinstance(vocabulary, Mapping)
        self._blanks: dict[int, int] = {}  # for each number of classes
        self._plain = [token for token in self.tokens if token and not _is_marker(token)]
        self.separator = self._choose_separator() if separator is None else separator
        readings = [self._read(token or "") for token in self.tokens]
        self.pieces = tuple(piece for piece, _ in readings)
        self.begins_word = tuple(begins for _, begins in readings)

    def __len__(self) -> int:
        return len(self.tokens)

    @property
    def given(self) -> VocabularyLike:
        """The tokens, in a form that reads the same again."""
        if self._names_its_classes:
            return {c: token for c, token in enumerate(self.tokens) if token is not None}
        return self.tokens

    def token(self, label: int) -> str:
        """The token of a class that must have one."""
        if label >= len(self):
            raise ValueError(f"vocabulary has {len(self)} tokens, but a label is {label}")
        token = self.tokens[label]
        if token is None:
            raise ValueError(f"vocabulary has no token for class {label}")
        return token

    def is_special(self, label: int) -> bool:
        """Whether the class is a gap, or a marker such as <unk> or [PAD], and so spells nothing."""
        token = self.tokens[label] if label < len(self) else None
        return token is None or (token != self.separator and _is_marker(token))

    def is_byte(self, label: int) -> bool:
        """Whether the class is one such as <0x41>, for the characters that have no token."""
        return _BYTE.fullmatch(self.token(label)) is not None

    def text(self, labels: Iterable[int]) -> str:
        """What the labels of one word write. Bytes that make no character become U+FFFD."""
        return b"".join([self.pieces[label] for label in labels]).decode(errors="replace")

    def words(self, labels: Sequence[int]) -> list[tuple[str, list[int]]]:
        """The words that `labels` spell: each one's text, and where in `labels` its pieces are."""
        for label in sorted(set(labels), reverse=True):
            self.token(label)
        groups: list[list[int]] = [[]]
        for position, label in enumerate(labels):
            if self.begins_word[label]:
                groups.append([])
            if self.pieces[label]:
                groups[-1].append(position)
        return [(self.text(labels[p] for p in group), group) for group in groups if group]

    def blank_of(self, classes: int) -> int:
        """The blank of scores with this many classes. Refuses a vocabulary that is not theirs.

        It may go on with markers, which tokenizers add without telling the model. It may stop
        short of a last class that is the blank, and a mapping may stop anywhere.
        """
        if classes not in self._blanks:
            blank = self._find_blank(classes) if self.blank is None else self.blank
            blank = classes - 1 if blank == -1 else blank
            is_short = len(self) < classes - (blank == classes - 1) and not self._names_its_classes
            if is_short or not all(map(self.is_special, range(classes, len(self)))):
                raise ValueError(
                    f"vocabulary has {len(self)} tokens, but the scores have {classes} classes"
                )
            self._blanks[classes] = blank
        return self._blanks[classes]

    @property
    def apparent_blank(self) -> int | None:
        """The class that no spelling may use, as far as that is known without any scores."""
        if self.blank not in (None, -1):
            return self.blank
        blank = 0 if self.blank is None else len(self) - 1
        return blank if self.tokens and self.tokens[blank] in _STAND_INS else None

    def rival_blank(self, classes: int) -> int | None:
        """A class that only the scores can rule out as the blank, in place of `blank_of`'s."""
        blank = self.blank_of(classes)
        if self.blank is not None:
            return None
        if blank == 0:
            return 1 if self.tokens[:2] == _FAIRSEQ else None
        # A list that lacks the blank may lack it at the front.
        return 0 if blank == len(self) or self.is_special(0) else None

    def _find_blank(self, classes: int) -> int:
        """Class 0 wherever that can be right, with a warning if another class is as likely."""
        tokens, last = self.tokens[:classes], classes - 1
        first = tokens[0] if tokens else None
        blanks, epsilons, pads = (_classes_named(name, tokens) for name in _BLANK_NAMES)
        others = blanks or epsilons or pads
        if first is None or 0 in others or 0 in epsilons or first.lower() == "blank":  # PaddleOCR's
            return 0
        if tokens[:2] == _FAIRSEQ and not blanks:
            return 0
        may_be_first = not blanks and (first in _STAND_INS or _is_marker(first) or first == "")
        if len(tokens) == last and not (blanks or epsilons) and last - 1 not in pads:  # NeMo, OCR
            return 0 if may_be_first and self._names_its_classes and "unk" not in first else last
        if not others and not may_be_first:
            others = [c for c, t in enumerate(tokens) if t is None or (c, t) == (last, "_")]
        if others and (not may_be_first or (_OTHER_ROLE.search(first) and others[0] > 3)):
            if len(others) > 1:
                raise ValueError(
                    f"the blank could be class {others[0]} or {others[1]}: pass blank= to say which"
                )
            return others[0]
        if others:
            advice = f"If it is {tokens[others[0]]!r}, pass blank={others[0]}; if not, blank=0"
            warn(f"class 0, {first!r}, is taken for the blank. {advice}")
        elif not may_be_first:
            warn(f"no token is named as a blank is, so {first!r} is taken for it: pass blank=")
        return 0

    @cached_property
    def subword_mark(self) -> str | None:
        """The mark that over a tenth of the tokens start with, if there is one."""
        counts = {
            mark: sum(token.startswith(mark) and token != mark for token in self._plain)
            for mark in _SEPARATORS
        }
        mark = max(counts, key=counts.__getitem__)
        return mark if counts[mark] > len(self._plain) / 10 else None

    def _usual_separator(self) -> str | None:
        return self.subword_mark or next(filter(self._uses, _SEPARATORS), None)

    def advice_on_separator(self) -> str | None:
        """What to pass, if the separator that was given is another vocabulary's."""
        if self._uses(self.separator) or not (usual := self._usual_separator()):
            return None
        return f"No token starts with {self.separator!r}: pass separator={usual!r}."

    def _uses(self, separator: str) -> bool:
        """Whether some token is or starts with it. Ġ alone is a letter of Maltese."""
        found = {token for token in self.tokens if token and token.startswith(separator)}
        return bool(found - {BYTE_LEVEL} if "ġ" in self._plain and len(self) < 256 else found)

    def _choose_separator(self) -> str:
        if not self.subword_mark and {"|", " "} <= set(self._plain):
            if {"{", "}"} <= set(self._plain):  # It has all of ASCII, so the bar is only a sign.
                return " "
            warn("the vocabulary has both '|' and ' ', and '|' divides its words: pass separator=")
        return self._usual_separator() or "|"

    @cached_property
    def is_unspaced(self) -> bool:
        """Whether most tokens are of a script that is written without spaces."""
        return sum(is_unspaced(token[-1]) for token in self._plain) > len(self._plain) / 2

    @cached_property
    def _is_byte_level(self) -> bool:
        """Whether its characters stand for bytes: then some are a character's later bytes."""
        characters = set("".join(self._plain))
        if self.separator != BYTE_LEVEL or not characters <= _BYTE_OF.keys():
            return False
        high = [_BYTE_OF[c] for c in characters if _BYTE_OF[c] >= 0x80]
        return min(high, default=0) < 0xC0

    def _read(self, token: str) -> tuple[bytes, bool]:
        """A token's piece, and whether it begins a word."""
        begins = token.startswith(self.separator) != (self.separator == WORDPIECE)
        text = token.removeprefix(self.separator)
        if not self.separator and self.is_unspaced:  # A separator must not come out as a word.
            text = text.lstrip(f"| {SENTENCEPIECE}")
        if byte := _BYTE.fullmatch(text):
            piece = bytes.fromhex(byte[1])
        elif self._is_byte_level and not _is_marker(text):
            piece = bytes(_BYTE_OF[character] for character in text)
        else:
            return text.encode(errors="replace"), begins and bool(token or not self.separator)
        continues_character = piece[:1] and 0x80 <= piece[0] < 0xC0 and text == token
        return piece.lstrip(), piece[:1].isspace() or (begins and not continues_character)


def _is_marker(token: str) -> bool:
    return token[:1] in "<[" and bool(_MARKER.fullmatch(token)) and not _BYTE.fullmatch(token)


def _classes_named(name: str, tokens: Sequence[str | None]) -> list[int]:
    matches = re.compile(name, re.IGNORECASE).fullmatch
    return [c for c, token in enumerate(tokens) if token is not None and matches(token)]


def _tokens(vocabulary: Any) -> tuple[str | None, ...]:
    if isinstance(vocabulary, Mapping):
        vocabulary = _in_class_order(vocabulary)
    elif isinstance(vocabulary, Set) or not isinstance(vocabulary, Iterable):
        # A dict's keys() is a set too, and get_vocab()'s are in no useful order.
        raise TypeError(f"vocabulary must be {_FORMS}, not a {type(vocabulary).__name__}")
    tokens = tuple(vocabulary)
    for label, token in enumerate(tokens):
        if token is not None and not isinstance(token, str):
            raise TypeError(f"vocabulary: the token of class {label} is {token!r}, not a string")
    return tuple(None if token is None else str(token) for token in tokens)


def _in_class_order(mapping: Mapping[Any, Any]) -> list[Any]:
    is_by_class = all(isinstance(key, Integral) for key in mapping)
    tokens: dict[int, Any] = {}
    for key, value in mapping.items():
        token, label = (value, key) if is_by_class else (key, value)
        if isinstance(label, bool) or not isinstance(label, Integral):
            raise TypeError(
                f"vocabulary: the class of {token!r} is a {type(label).__name__}, not an integer"
            )
        if not 0 <= int(label) < _MOST_CLASSES:
            raise ValueError(
                f"vocabulary: the class of {token!r} is {label}, outside 0 to {_MOST_CLASSES - 1}"
            )
        if tokens.setdefault(int(label), token) != token:
            raise ValueError(
                f"vocabulary: {tokens[int(label)]!r} and {token!r} both have class {label}"
            )
    return [tokens.get(label) for label in range(max(tokens, default=-1) + 1)]
