"""The public `Vocabulary`."""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from ctc_op._core.arrays import as_array
from ctc_op._stored import opened, stored
from ctc_op.vocabulary.pieces import Pieces
from ctc_op.vocabulary.resolver import Resolver
from ctc_op.vocabulary.tokens import Token, TokensLike


class Vocabulary:
    """A model's tokens, with its blank and its word boundaries. It never changes.

    Every call that takes tokens takes this too. docs/vocabularies.md has the rules by which the
    tokens are read. Where those leave the blank or the separator in doubt, a ValueError says what
    to pass.

    Args:
        tokens: the token of each class, as `str` or as `bytes` of UTF-8; or a mapping from token to
            class, as `get_vocab()` gives, or from class to token.
        blank: the blank's class; -1 is the last. By default it is worked out.
        separator: the token between words, or the affix of subwords, such as "▁" or "@@". With "",
            each token is a word, as phonemes are. By default it is worked out.
        classes: how many classes the model has. By default there is one for each token, and one
            more if no token looks like a blank.
    """

    __module__ = "ctc_op"

    def __init__(
        self,
        tokens: VocabularyLike,
        *,
        blank: int | None = None,
        separator: str | None = None,
        classes: int | None = None,
    ) -> None:
        self._resolver = resolver_of(tokens, blank, separator, classes)
        self._roles = self._resolver.resolve()

    @property
    def tokens(self) -> tuple[Token, ...]:
        """Each class's token as it was given, or None for a class that a mapping leaves out."""
        return self._resolver.tokens.given

    @property
    def blank(self) -> int:
        """The blank's class, for the calls that take no tokens, such as `greedy_decode`."""
        return self._roles.blank

    @property
    def separator(self) -> str:
        """The token between words, or the affix of subwords."""
        return self._roles.separator

    @property
    def classes(self) -> int:
        """How many classes the model has, with the blank."""
        return self._roles.classes

    def encode(self, text: str) -> list[int]:
        """The labels of a text as it was typed, in the vocabulary's letter case.

        Accents that the vocabulary lacks are left out, and punctuation that it lacks divides words.
        Any other character that it lacks is a ValueError. One of its special tokens, such as <unk>,
        is one label wherever it stands. A word of subwords gets the fewest tokens, which may not be
        the ones that the model's own tokenizer picks.
        """
        if not isinstance(text, str):
            raise TypeError(f"text must be a string, not a {type(text).__name__}")
        return self._resolver.speller(self._roles).encode(text)

    def decode(self, labels: ArrayLike) -> str:
        """The text of one utterance's labels, such as `greedy_decode` gives.

        Blanks write nothing, and repeated labels are not merged.
        """
        array = as_array(labels, "labels")
        if array.size and array.dtype.kind not in "iu":
            raise TypeError(f"labels must hold integers, not {array.dtype}")
        if array.ndim != 1:
            raise ValueError(f"labels must be one utterance's, but its shape is {array.shape}")
        if len(strays := array[(array < 0) | (array >= self.classes)]):
            hint = ". If the model has more, pass classes=" if strays[0] >= 0 else ""
            raise ValueError(
                f"vocabulary has {self.classes} classes, but a label is {strays[0]}{hint}"
            )
        return self._resolver.pieces(self.separator).text(array[array != self.blank].tolist())

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Vocabulary):
            return NotImplemented
        return (self.tokens, self._roles) == (other.tokens, other._roles)

    def __hash__(self) -> int:
        return hash((self.tokens, self._roles))

    def __getstate__(self) -> dict[str, Any]:
        return stored(**self._resolver.arguments())

    def __setstate__(self, state: dict[str, Any]) -> None:
        Vocabulary.__init__(self, **opened(state, "Vocabulary"))

    def __repr__(self) -> str:
        roles = f"blank={self.blank}, separator={self.separator!r}, classes={self.classes}"
        return f"Vocabulary({len(self.tokens)} tokens, {roles})"


VocabularyLike: TypeAlias = Vocabulary | TokensLike


def resolver_of(
    vocabulary: VocabularyLike,
    blank: int | None = None,
    separator: str | None = None,
    classes: int | None = None,
    strict: bool = True,
) -> Resolver:
    """The `Resolver` for a call's `vocabulary`, `blank`, `separator` and `classes` arguments.

    If `vocabulary` is already a `Vocabulary`, the other arguments must agree with it.
    """
    if not isinstance(vocabulary, Vocabulary):
        return Resolver(vocabulary, blank, separator, classes, strict)
    given = {"blank": blank, "separator": separator, "classes": classes}
    for name, value in given.items():
        own = getattr(vocabulary, name)
        if value not in (None, own) and (name, value, own) != ("blank", -1, vocabulary.classes - 1):
            raise ValueError(
                f"{name} is {value!r}, but the Vocabulary's is {own!r}: pass the same to both"
            )
    if blank is None or blank == vocabulary._resolver.blank:
        return vocabulary._resolver
    arguments = vocabulary._resolver.arguments()
    arguments["blank"] = blank
    return Resolver(**arguments)


def pieces_of_labels(
    vocabulary: VocabularyLike, labels: list[int], blank: int, separator: str | None
) -> Pieces:
    """The `Pieces` for a call that has labels but no scores.

    Only the classes in `labels` need have a token. If the separator is in doubt, the counts of the
    labels decide it, in place of scores.
    """
    resolver = resolver_of(vocabulary, blank, separator)
    for label in sorted(set(labels), reverse=True):
        resolver.tokens.text_of(label)
    counts = np.bincount(np.array(labels, np.int64))
    return resolver.pieces(resolver.resolve(wins=counts).separator)
