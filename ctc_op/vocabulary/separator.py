"""How a vocabulary shows where words begin or end: by a token between them, or by an affix."""

from __future__ import annotations

import re
from collections.abc import Sequence

from ctc_op._core.arrays import Array
from ctc_op.vocabulary.tokens import Tokens

SENTENCEPIECE, BYTE_LEVEL, WORDPIECE = "▁", "Ġ", "##"
CONTINUES_WORD, ENDS_WORD = "@@", "</w>"  # subword-nmt's suffixes, in its output and in its codes
SUFFIXES = (CONTINUES_WORD, ENDS_WORD)
_AFFIXES = (SENTENCEPIECE, BYTE_LEVEL, WORDPIECE, *SUFFIXES, "|", " ")

NAMED_SPACE = re.compile(r"(?i)[<\[]space[>\]]")
_BAR = "|"
_OTHER_SPACES = (" ", "<sp>", "<spc>", SENTENCEPIECE, BYTE_LEVEL, ENDS_WORD)
# The tokens that character-level n-gram models use for a space.
SPACES_IN_MODELS = (_BAR, SENTENCEPIECE, "<space>", "<sp>", "_")
_AMPLE_FRAMES = 8


def subword_affix(texts: Sequence[str], least_share: float = 0) -> str | None:
    """The commonest affix in `texts`, or None unless more than `least_share` of them have it."""
    counts = {affix: sum(_has_affix(text, affix) for text in texts) for affix in _AFFIXES}
    affix = max(counts, key=counts.__getitem__)
    return affix if counts[affix] > least_share * len(texts) else None


def _has_affix(text: str, affix: str) -> bool:
    """Whether the token is a subword with this affix.

    A run of symbols such as "###" or "||" does not count, since any vocabulary may have one.
    """
    if affix not in text:
        return False
    rest = text.removesuffix(affix) if affix in SUFFIXES else text.removeprefix(affix)
    return rest != text and any(c.isalnum() or not (c.isascii() or c in affix) for c in rest)


def separator_candidates(tokens: Tokens) -> list[str]:
    """The possible separators: one, or a space token and "|" if only scores can tell which."""
    if affix := subword_affix(tokens.ordinary):
        return [affix]
    if named := [text for text in tokens.texts if text and NAMED_SPACE.fullmatch(text)]:
        return named[:1]
    texts = set(tokens.texts)
    if "ġ" in texts and len(texts) < 256:  # Then Ġ is a letter of Maltese.
        texts.discard(BYTE_LEVEL)
    spaces = [space for space in _OTHER_SPACES if space in texts][:1]
    if {"{", "}"} <= texts and (spaces or "\\" in texts):
        # With braces the vocabulary probably covers all of ASCII, so "|" is an ordinary symbol.
        return spaces or [" "]
    return spaces + ([_BAR] if _BAR in texts or not spaces else [])


def choose_separator(tokens: Tokens, candidates: list[str], wins: Array | None) -> str | None:
    """The separator, or None if it is in doubt. `wins` is as for `choose_blank`."""
    if len(candidates) == 1:
        return candidates[0]
    if wins is None:
        return None
    spaces, bars = _wins_of(tokens, candidates, wins)
    if spaces or not bars:
        return candidates[0]
    # Only "|" was emitted. A speech model would use it only to divide words. But a model that has
    # digits may be an OCR model reading a line such as "A|B", so the doubt remains.
    return None if any(map(str.isdigit, tokens.ordinary)) else _BAR


def is_separator_evident(tokens: Tokens, candidates: list[str], wins: Array) -> bool:
    """Whether the frames so far settle the separator, so that no more need be examined."""
    spaces, bars = _wins_of(tokens, candidates, wins)
    return spaces > 0 or (
        bars >= _AMPLE_FRAMES and bool(choose_separator(tokens, candidates, wins))
    )


def _wins_of(tokens: Tokens, candidates: list[str], wins: Array) -> list[int]:
    return [int(wins[c : c + 1].sum()) for c in map(tokens.texts.index, candidates)]


def objection_to(separator: str, tokens: Tokens) -> str | None:
    """An error message if no token has the user's separator but some have another, else None."""
    if not separator or _is_used(separator, tokens):
        return None
    usual = separator_candidates(tokens)[0]
    if not _is_used(usual, tokens):
        return None
    return f"separator is {separator!r}, but no token has that; pass separator={usual!r}"


def _is_used(separator: str, tokens: Tokens) -> bool:
    has_it = str.endswith if separator in SUFFIXES else str.startswith
    return any(has_it(text, separator) for text in tokens.texts if text)
