"""Which class is the blank: by the conventions of the toolkits, and then by the scores."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from ctc_op._core.arrays import Array
from ctc_op.vocabulary.tokens import Tokens, is_special, is_unknown

_BLANK = re.compile(r"(?i)[<\[](?:(?:ctc[-_]?)?bla?n?k|ctc)[>\]]")
_EPSILON = re.compile(r"(?i)[<\[]eps(?:ilon)?[>\]]")
_PADDING = re.compile(r"(?i)|[<\[]pad[>\]]")
# The unknown, start and end tokens. Some models also use one of them as the blank.
_OTHER_JOB = re.compile(r"(?i)unk|</?s>|[bes]os")
_PLACEHOLDERS = set("_-*^~#∅εϵ")  # what people write for the blank in a string of letters
_FAIRSEQ_START = ("<s>", "<pad>")  # fairseq's own models take <s> for the blank

# The blank is the likeliest class in many frames, which it is said to "win". To overrule the
# conventional blank, a candidate must win at least this share of the frames.
_LEAST_SHARE_OF_FRAMES = 0.25
# A candidate leads clearly if it wins over this many times as many frames as any other.
_LEAST_LEAD = 4
_AMPLE_FRAMES = 8


class BlankCandidates(NamedTuple):
    """The classes that the tokens allow to be the blank."""

    usual: int | None  # the one that a convention gives, if any does
    others: Sequence[int] = ()  # the rest, which are chosen only on the evidence of scores

    @property
    def all(self) -> list[int]:
        return [*self.others] if self.usual is None else [self.usual, *self.others]


def blank_candidates(tokens: Tokens, classes: int) -> BlankCandidates:
    """The classes that may be the blank. docs/vocabularies.md has these rules as a table."""
    texts, last = tokens.texts[:classes], classes - 1
    first = texts[0] if texts else None
    named, epsilons, paddings = (_matching(name, texts) for name in (_BLANK, _EPSILON, _PADDING))
    if 0 in named or 0 in epsilons or (first or "").lower() == "blank":
        return BlankCandidates(0)
    if named:
        return _only_one_of(named)
    if first is None:
        return BlankCandidates(0)
    if texts[:2] == _FAIRSEQ_START:
        return BlankCandidates(0, [1])
    if len(texts) == last and not epsilons and last - 1 not in paddings:
        if tokens.is_mapping and _may_stand_for_blank(first) and not is_unknown(first):
            return BlankCandidates(0, [last])
        return BlankCandidates(last, [0])

    if reused := epsilons or paddings:
        if 0 in reused:
            return BlankCandidates(0)
        if not _may_stand_for_blank(first):
            return _only_one_of(reused)
        # Padding that was appended to the vocabulary is usually the blank. But padding among the
        # first few special tokens may just be the tokenizer's default, and proves nothing.
        is_appended = len(reused) == 1 and reused[0] >= min(4, last)
        if is_appended and _OTHER_JOB.search(first):
            return BlankCandidates(reused[0], [0])
        return BlankCandidates(None, [0, *reused])

    without_token = [c for c, text in enumerate(texts) if text is None]
    if _may_stand_for_blank(first):
        at_end = [last] if 0 < last < len(texts) and _may_stand_for_blank(texts[last]) else []
        return BlankCandidates(0, sorted({*without_token, *at_end}))
    spare = without_token + ([last] if texts[last:] == ("_",) else [])
    if len(spare) == 1:
        return BlankCandidates(spare[0], [0])
    possible = (c for c, text in enumerate(texts) if _may_stand_for_blank(text))
    return BlankCandidates(None, sorted({0, last, *possible}))


def assumed_classes(tokens: Tokens, blank: int | None) -> int:
    """How many classes the model has, if nobody says: one more than the tokens, unless one of those
    looks like the blank.
    """
    texts = tokens.texts
    if blank is not None and blank >= 0:
        return max(len(texts), blank + 1)
    if not texts:
        return 1
    if blank == -1:
        return len(texts) + (not _looks_like_blank(texts[-1]))
    has_blank = (
        _looks_like_blank(texts[0])
        or texts[-1] == "_"
        or None in texts
        or any(_matching(name, texts) for name in (_BLANK, _EPSILON, _PADDING))
    )
    return len(texts) + (not has_blank)


def choose_blank(tokens: Tokens, candidates: BlankCandidates, wins: Array | None) -> int | None:
    """The blank, or None if it is in doubt. `wins` counts the frames in which each class is the
    likeliest, and is None without scores.
    """
    if wins is None or not candidates.others:
        return candidates.usual
    leader = _clear_leader(candidates, wins)
    if leader == candidates.usual and leader is not None:
        return leader
    if leader is not None and wins[leader] >= max(2, _LEAST_SHARE_OF_FRAMES * wins.sum()):
        return leader
    if candidates.usual is None and all(map(tokens.spells_nothing, candidates.others)):
        # No candidate writes any text, so a lead of even one frame is enough. If no candidate wins
        # any frame, the choice changes no word, and the first is taken.
        return leader if wins[candidates.all].any() else candidates.others[0]
    return candidates.usual


def is_blank_evident(tokens: Tokens, candidates: BlankCandidates, wins: Array) -> bool:
    """Whether the frames so far settle the blank, so that no more need be examined.

    A letter or a space can win many frames in a row, as in the margin of an image. So a leader
    settles it only if it is the conventional blank, or a class that writes no text.
    """
    leader = _clear_leader(candidates, wins)
    if leader is None or wins[leader] < _AMPLE_FRAMES:
        return False
    return leader == candidates.usual or tokens.spells_nothing(leader)


def _clear_leader(candidates: BlankCandidates, wins: Array) -> int | None:
    counts = sorted([(wins.item(c), c) for c in candidates.all], reverse=True)
    (most, leader), (second, _) = counts[:2]
    return leader if most > _LEAST_LEAD * second else None


def _only_one_of(classes: list[int]) -> BlankCandidates:
    return BlankCandidates(classes[0]) if len(classes) == 1 else BlankCandidates(None, classes)


def _matching(name: re.Pattern[str], texts: Sequence[str | None]) -> list[int]:
    return [c for c, text in enumerate(texts) if text is not None and name.fullmatch(text)]


def _may_stand_for_blank(text: str | None) -> bool:
    return not text or text in _PLACEHOLDERS or is_special(text) or text.lower() == "blank"


def _looks_like_blank(text: str | None) -> bool:
    return _may_stand_for_blank(text) and not _OTHER_JOB.search(text or "")
