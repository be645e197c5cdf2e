"""Writes a word with the fewest tokens, so that no call needs the model's own tokenizer."""

from __future__ import annotations

import math
from collections.abc import Sequence

from ctc_op.vocabulary.pieces import Pieces

_LAST_RESORT = 1000  # a cost, in tokens


class Tokeniser:
    """`usable` are the classes that it may write with. Of two alike, it takes the earlier.

    Attributes:
        space: the class that divides words and writes nothing itself, if there is one.
        longest: the most bytes in a piece.
        has_subwords: whether a token can be more than a character without an affix.
    """

    def __init__(self, pieces: Pieces, usable: Sequence[int]) -> None:
        self._classes = max(usable, default=0) + 1
        # For each text, its class by whether the piece begins a word and whether it ends one.
        self._labels: dict[bytes, dict[tuple[bool, bool], int]] = {}
        for c in usable:
            text, begins, ends, _ = pieces[c]
            self._labels.setdefault(text, {}).setdefault((begins, ends), c)
        spaces = [c for c in usable if not pieces[c].text and any(pieces[c][1:])]
        own = [c for c in spaces if pieces.tokens.texts[c] == pieces.separator]
        self.space = next(iter(own + spaces), None)
        self.longest = max(map(len, self._labels), default=0)
        self.has_subwords = any(
            text and (len(text.decode(errors="replace")) > 1 or [*labels] != [(False, False)])
            for text, labels in self._labels.items()
        )

    def has_token(self, text: str) -> bool:
        return text.encode(errors="replace") in self._labels

    def labels(self, word: str, follows_space: bool = True, is_exact: bool = False) -> list[int]:
        """The fewest tokens that write the word, or none if it cannot be written.

        Among as few, it takes the earliest in the vocabulary, since tokenizers list their common
        tokens first. A token whose affix is wrong for its place counts as two. If `is_exact`, one
        that would change the text's spaces is used only where nothing else can be.
        """
        if not self.has_subwords:
            found = [self._labels.get(character.encode()) for character in word]
            if all(found):
                return [labels[False, False] for labels in found if labels]
        target = word.encode()
        extra_space = _LAST_RESORT if is_exact else 1
        missing_space = _LAST_RESORT if is_exact and self.space is None else 1
        best = [(0.0, 0, 0), *[(math.inf, 0, 0)] * len(target)]  # cost, last label, its start
        for start in range(len(target)):
            for end in range(start + 1, min(len(target), start + self.longest) + 1):
                wanted = follows_space and start == 0, end == len(target)
                for boundaries, label in self._labels.get(target[start:end], {}).items():
                    cost = best[start][0] + 1 + label / self._classes / 8
                    for has, wants in zip(boundaries, wanted, strict=True):
                        cost += 0 if has == wants else extra_space if has else missing_space
                    best[end] = min(best[end], (cost, label, start))
        labels, end = [], len(target)
        while end and best[-1][0] < math.inf:
            _, label, end = best[end]
            labels.append(label)
        return labels[::-1]
