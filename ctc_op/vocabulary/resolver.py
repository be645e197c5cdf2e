"""Chooses a vocabulary's blank and separator, using scores where the tokens leave doubt."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from ctc_op._core.arrays import Array, as_numbers
from ctc_op._warnings import refuse
from ctc_op.vocabulary import blank as blanks
from ctc_op.vocabulary import separator as separators
from ctc_op.vocabulary.blank import BlankCandidates
from ctc_op.vocabulary.pieces import Pieces
from ctc_op.vocabulary.spelling import Encode, Speller
from ctc_op.vocabulary.tokens import Tokens, TokensLike, unread_file

# The scores are judged only at multiples of this many frames, so that the outcome does not depend
# on how a stream is chunked.
_BLOCK_FRAMES = 16
_MOST_FRAMES_FOR_BLANK, _MOST_FRAMES_FOR_SEPARATOR = 13 * _BLOCK_FRAMES, 256 * _BLOCK_FRAMES


class Roles(NamedTuple):
    """The choices that a list of tokens may leave open: class count, blank and separator."""

    classes: int
    blank: int
    separator: str


class Resolver:
    """Works out the `Roles` from the tokens and the user's arguments, which are `Vocabulary`'s.

    With `strict=False`, some errors become warnings, so that an object which an earlier release
    pickled still loads. See `refuse`.
    """

    def __init__(
        self,
        tokens: TokensLike,
        blank: int | None = None,
        separator: str | None = None,
        classes: int | None = None,
        strict: bool = True,
    ) -> None:
        if not isinstance(separator, str | None):
            raise TypeError(f"separator must be a string, not {separator!r}")
        self.blank, self.classes = _as_integer(blank, "blank"), _as_integer(classes, "classes")
        if self.blank is not None and self.blank < -1:
            raise ValueError(f"blank must be a class, or -1 for the last, not {blank}")
        if self.classes is not None and self.classes < 1:
            raise ValueError(f"classes must be at least 1, not {classes}")
        self.tokens, self._strict = Tokens(tokens), strict
        if advice := unread_file(tokens, self.tokens):
            refuse(advice, strict)
        if separator and (objection := separators.objection_to(separator, self.tokens)):
            refuse(objection, strict)
        self._separators = (
            separators.separator_candidates(self.tokens) if separator is None else [separator]
        )
        self._blanks: dict[int, BlankCandidates] = {}  # for each number of classes
        self._certain: dict[int, Roles | None] = {}  # likewise
        self._fitting: set[tuple[int, int]] = set()  # the classes and blanks that have been checked
        self._pieces: dict[str, Pieces] = {}  # for each separator
        self._spellers: dict[Roles, Speller] = {}

    @property
    def separator(self) -> str | None:
        """The separator, unless only scores can tell."""
        return self._separators[0] if len(self._separators) == 1 else None

    def arguments(self) -> dict[str, Any]:
        """Plain data from which it can be made again."""
        said = {"blank": self.blank, "separator": self.separator, "classes": self.classes}
        return {"tokens": self.tokens.as_argument(), **said}

    def pieces(self, separator: str) -> Pieces:
        if separator not in self._pieces:
            self._pieces[separator] = Pieces(self.tokens, separator)
        return self._pieces[separator]

    def speller(self, roles: Roles, encode: Encode | None = None) -> Speller:
        arguments = self.pieces(roles.separator), roles.classes, roles.blank
        if encode is not None:
            return Speller(*arguments, encode)
        if roles not in self._spellers:
            self._spellers[roles] = Speller(*arguments)
        return self._spellers[roles]

    def spells_alike(self, a: Roles, b: Roles) -> bool:
        """Whether `a` and `b` decode all labels to the same text, so they can share a decoder."""
        is_same_blank = a.blank == b.blank or all(
            self.tokens.spells_nothing(r.blank) for r in (a, b)
        )
        return a.separator == b.separator and is_same_blank

    def certain(self, classes: int) -> Roles | None:
        """The roles for this many classes, or None if they depend on the values of the scores."""
        if classes not in self._certain:
            is_open = self.needs_more_frames(classes, None)
            self._certain[classes] = None if is_open else self.resolve(classes)
        return self._certain[classes]

    def provisional(self, classes: int | None = None, wins: Array | None = None) -> Roles:
        """The best guess at the roles, for use until enough frames are seen. Doubt is no error."""
        classes = classes or self.classes or blanks.assumed_classes(self.tokens, self.blank)
        candidates = self._blank_candidates(classes)
        blank = blanks.choose_blank(self.tokens, candidates, wins)
        separator = separators.choose_separator(self.tokens, self._separators, wins)
        return Roles(
            classes,
            candidates.all[0] if blank is None else blank,
            self._separators[0] if separator is None else separator,
        )

    def resolve(self, classes: int | None = None, wins: Array | None = None) -> Roles:
        """The roles for scores with this many classes, or a ValueError that says what to pass.

        `wins` counts the frames in which each class is the likeliest.
        """
        is_assumed = classes is None and self.classes is None
        roles = self.resolve_without_blank(classes, wins)
        candidates = self._blank_candidates(roles.classes)
        if candidates.usual is None and blanks.choose_blank(self.tokens, candidates, wins) is None:
            refuse(self._doubt_about_blank(candidates), self._strict)
        if not is_assumed:
            self.check_fit(roles)
        return roles

    def resolve_without_blank(self, classes: int | None = None, wins: Array | None = None) -> Roles:
        """Like `resolve`, for callers that do not need the blank.

        Only doubt about the separator is an error, and `check_fit` is not called.
        """
        if separators.choose_separator(self.tokens, self._separators, wins) is None:
            space, bar = self._separators
            raise ValueError(
                f"the vocabulary has both {space!r} and {bar!r}, and either may divide its words: "
                f"pass separator={space!r} or separator={bar!r}"
            )
        return self.provisional(classes, wins)

    def check_fit(self, roles: Roles) -> None:
        """Refuse tokens that are not those of a model with these classes and this blank.

        There may be more tokens than classes if the extra ones are special tokens, which tokenizers
        add without enlarging the model. There may be one token fewer if the last class is the
        blank. A mapping may leave out any number of classes.
        """
        classes, blank, _ = roles
        if (classes, blank) in self._fitting:
            return
        count = len(self.tokens)
        sizes = f"vocabulary has {count} tokens, but the scores have {classes} classes"
        if self.classes not in (None, classes):
            raise ValueError(
                f"vocabulary is for {self.classes} classes, but the scores have {classes}"
            )
        if blank == 0 and self.lacks_blank(classes):
            # The vocabulary has no entry for the blank, so a blank at class 0 would shift all its
            # tokens by one.
            raise ValueError(
                f"{sizes}, and class 0 looks like the blank. If it is, put a token for it first. "
                "If the blank is the last class, pass blank=-1"
            )
        is_short = count < classes - (blank == classes - 1) and not self.tokens.is_mapping
        if is_short or not all(map(self.tokens.spells_nothing, range(classes, count))):
            raise ValueError(sizes)
        if blank >= classes:
            raise ValueError(f"blank is {blank}, but logits has {classes} classes")
        self._fitting.add((classes, blank))

    def lacks_blank(self, classes: int) -> bool:
        """Whether the blank is presumed to be an extra last class, which has no token."""
        return self.blank is None and self._blank_candidates(classes).usual == len(self.tokens) > 0

    def needs_more_frames(self, classes: int, wins: Array | None) -> bool:
        """Whether scores should be looked at, beyond those that gave `wins`."""
        candidates, frames = self._blank_candidates(classes), 0 if wins is None else wins.sum()
        doubts_blank = bool(candidates.others) and frames < _MOST_FRAMES_FOR_BLANK
        doubts_separator = self.separator is None and frames < _MOST_FRAMES_FOR_SEPARATOR
        if wins is None:
            return doubts_blank or doubts_separator
        if doubts_blank and not blanks.is_blank_evident(self.tokens, candidates, wins):
            return True
        return doubts_separator and not separators.is_separator_evident(
            self.tokens, self._separators, wins
        )

    def _blank_candidates(self, classes: int) -> BlankCandidates:
        if classes not in self._blanks:
            if self.blank is not None:
                candidates = BlankCandidates(classes - 1 if self.blank == -1 else self.blank)
            elif classes <= 1:
                candidates = BlankCandidates(0)
            else:
                candidates = blanks.blank_candidates(self.tokens, classes)
            self._blanks[classes] = candidates
        return self._blanks[classes]

    def _doubt_about_blank(self, candidates: BlankCandidates) -> str:
        classes = candidates.all[:3] + candidates.all[3:][-1:]
        texts = [self.tokens.texts[c] if c < len(self.tokens) else None for c in classes]
        choice = " or ".join(f"{c} ({text!r})" for c, text in zip(classes, texts, strict=True))
        return f"the blank could be class {choice}: pass blank= to say which"


class Evidence:
    """Counts the likeliest class of the first frames, for as long as a resolver is in doubt.

    Attributes:
        wins: in how many frames each class was the likeliest, or None if none was looked at.
        is_complete: whether further frames would be ignored.
    """

    def __init__(self, resolver: Resolver, classes: int) -> None:
        self._resolver, self.classes, self._frames = resolver, classes, 0
        self.wins: Array | None = None
        self.is_complete = not resolver.needs_more_frames(classes, None)

    @property
    def may_change_roles(self) -> bool:
        """Whether more frames may lead to other roles than `provisional` gives now."""
        return self._resolver.separator is None or not self._resolver.lacks_blank(self.classes)

    def add(self, scores: Array) -> None:
        """Take the next [T, A] frames."""
        while len(scores) and not self.is_complete:
            block = scores[: _BLOCK_FRAMES - self._frames % _BLOCK_FRAMES]
            scores, self._frames = scores[len(block) :], self._frames + len(block)
            wins = np.bincount(as_numbers(block).argmax(axis=1), minlength=self.classes)
            self.wins = wins if self.wins is None else self.wins + wins
            if self._frames % _BLOCK_FRAMES == 0:
                self.is_complete = not self._resolver.needs_more_frames(self.classes, self.wins)

    def provisional(self) -> Roles:
        """The likeliest roles so far, among those that fit the number of classes."""
        roles = self._resolver.provisional(self.classes, self.wins)
        if self._resolver.lacks_blank(self.classes):
            # With no token for the blank, only the last class fits. If the scores point to class 0
            # instead, `resolve` reports that as an error.
            roles = roles._replace(blank=self.classes - 1)
        self._resolver.check_fit(roles)
        return roles

    def resolve(self) -> Roles:
        """The roles, if no more frames will come. Without any frames, no choice can be wrong."""
        if self.wins is None:
            return self.provisional()
        return self._resolver.resolve(self.classes, self.wins)


def _as_integer(value: Any, name: str) -> int | None:
    if isinstance(value, bool) or not (value is None or hasattr(value, "__index__")):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    return None if value is None else int(value)
