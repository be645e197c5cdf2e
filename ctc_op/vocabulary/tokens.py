"""The forms in which users give a model's tokens, and which tokens are special."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence, Set
from numbers import Integral
from typing import Any, TypeAlias

Token: TypeAlias = str | bytes | None
TokensLike: TypeAlias = (
    Sequence[Token]
    | Mapping[str, int]
    | Mapping[bytes, int]
    | Mapping[int, str]
    | Mapping[int, bytes]
)

BYTE_TOKEN = re.compile(r"<0x([0-9A-Fa-f]{2})>")
_IN_BRACKETS = re.compile(r"<.+>(?<!</w>)|\[.+\]")
_UNKNOWN = re.compile(r"(?i)\Wunk\w*\W")
# The limit for tokens given as a mapping. It is expanded into a list, so one huge class number
# would otherwise exhaust the memory.
_MOST_CLASSES = 2**22
_FILE_EXTENSIONS = (".json", ".txt", ".model", ".vocab")
_FORMS = "a sequence of tokens, or a mapping from token to class as get_vocab() gives"


class Tokens:
    """The token of each class, before anything is known about their roles.

    Attributes:
        given: each class's token as the user gave it, or None if the class has none.
        texts: the same as strings. Bytes that are not UTF-8 become lone surrogates, as with
            errors="surrogateescape", so that nothing is lost.
        ordinary: the texts that are neither special nor empty.
        is_mapping: whether they came as a mapping. It states each token's class, so it may leave
            any class out without shifting the others.
    """

    def __init__(self, tokens: TokensLike) -> None:
        self.given = _in_class_order(tokens)
        self.texts = tuple(
            token.decode(errors="surrogateescape") if isinstance(token, bytes) else token
            for token in self.given
        )
        self.ordinary = [text for text in self.texts if text and not is_special(text)]
        self.is_mapping = isinstance(tokens, Mapping)

    def __len__(self) -> int:
        return len(self.given)

    def as_argument(self) -> Any:
        """Plain data from which the same `Tokens` can be made again."""
        if self.is_mapping:
            return {c: token for c, token in enumerate(self.given) if token is not None}
        return self.given

    def spells_nothing(self, label: int) -> bool:
        """Whether the class has no token, an empty one or a special one."""
        text = self.texts[label] if label < len(self) else None
        return not text or is_special(text)

    def text_of(self, label: int) -> str:
        """The token of a class that must have one."""
        if label >= len(self):
            raise ValueError(f"vocabulary has {len(self)} tokens, but a label is {label}")
        if (text := self.texts[label]) is None:
            raise ValueError(f"vocabulary has no token for class {label}")
        return text


def unread_file(given: TokensLike, tokens: Tokens) -> str | None:
    """An error message if the user passed a file's name or its raw lines as tokens, else None."""
    if isinstance(given, str) and given.lower().endswith(_FILE_EXTENSIONS):
        return f"vocabulary is {given!r}, which names a file. Read it, and pass {_FORMS}"
    lines = [text for text in tokens.texts[:-1] if text]  # The last line may have no line break.
    if len(lines) > 1 and all(text.endswith("\n") for text in lines):
        return "vocabulary: every token ends in a line break. Split the file with splitlines()"
    if len(lines) > 1 and all(text.split()[1:] == [str(c)] for c, text in enumerate(lines)):
        return "vocabulary: every token ends in its class's number. Pass each line's first word"
    return None


def is_special(token: str) -> bool:
    """Whether it is a name in brackets, such as <unk>, [PAD] or <|zh|>, rather than some text."""
    return token[:1] in "<[" and bool(_IN_BRACKETS.fullmatch(token)) and not BYTE_TOKEN.match(token)


def is_unknown(token: str) -> bool:
    """Whether it is the special token that stands for text which the vocabulary cannot spell."""
    return _UNKNOWN.fullmatch(token) is not None


def _in_class_order(tokens: Any) -> tuple[Token, ...]:
    if isinstance(tokens, Mapping):
        tokens = _listed(tokens)
    elif isinstance(tokens, Set) or not isinstance(tokens, Iterable):
        # This also refuses a dict's keys(), since those of get_vocab() are not in class order.
        raise TypeError(f"vocabulary must be {_FORMS}, not a {type(tokens).__name__}")
    return tuple(_as_token(token, label) for label, token in enumerate(tokens))


def _as_token(token: Any, label: int) -> Token:
    """Converts subclasses, such as NumPy's strings, so that a pickle holds plain data."""
    if isinstance(token, str):
        return str(token)
    if isinstance(token, bytes):
        return bytes(token)
    if token is not None:
        raise TypeError(f"vocabulary: the token of class {label} is {token!r}, not str or bytes")
    return None


def _listed(mapping: Mapping[Any, Any]) -> list[Any]:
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
