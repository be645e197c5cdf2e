"""Writes a word with the fewest tokens, so that no call needs the model's own tokenizer."""

from __future__ import annotations

import math
from collections.abc import Sequence

from ctc_op.vocabulary.pieces import Pieces

# A penalty, in tokens, so high that the choice is made only if there is no other.
_LAST_RESORT = 1000


class Tokeniser:
    """Splits words into the tokens of the classes in `usable`.

    If two classes have the same text and word boundaries, the earlier one in `usable` is used.

    Attributes:
        space: the class that divides words and writes nothing itself, if there is one.
        longest: the most bytes in a piece.
        has_subwords: whether any token has several characters, or has both text and a word
            boundary.
    """

    def __init__(self, pieces: Pieces, usable: Sequence[int]) -> None:
        self._classes = max(usable, default=0) + 1
        # Maps a piece's text, and then its (begins_word, ends_word), to its class.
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

        Ties go to tokens with lower class numbers, since tokenizers list their common tokens first.
        `follows_space` says whether the first token should be one that begins a word. A token costs
        one extra for each word boundary that it wrongly has or lacks. If `is_exact`, a token that
        would add or lose a space in the decoded text is only a last resort.
        """
        if not self.has_subwords:
            found = [self._labels.get(character.encode()) for character in word]
            if all(found):
                return [labels[False, False] for labels in found if labels]
        target = word.encode()
        extra_space = _LAST_RESORT if is_exact else 1
        missing_space = _LAST_RESORT if is_exact and self.space is None else 1
        # Summed over a whole word, this stays below the cost of one token.
        tie_break = 1 / (self._classes * max(len(target), 1))
        # best[n] describes the cheapest way to write the first n bytes: its cost, its last label,
        # and the offset at which that label starts.
        best = [(0.0, 0, 0), *[(math.inf, 0, 0)] * len(target)]
        for start in range(len(target)):
            for end in range(start + 1, min(len(target), start + self.longest) + 1):
                wanted = follows_space and start == 0, end == len(target)
                for boundaries, label in self._labels.get(target[start:end], {}).items():
                    cost = best[start][0] + 1 + label * tie_break
                    for has, wants in zip(boundaries, wanted, strict=True):
                        cost += 0 if has == wants else extra_space if has else missing_space
                    best[end] = min(best[end], (cost, label, start))
        labels, end = [], len(target)
        while end and best[-1][0] < math.inf:
            _, label, end = best[end]
            labels.append(label)
        return labels[::-1]
