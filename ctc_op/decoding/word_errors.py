"""Counts the word errors of a decoded text, against a text as it was typed."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Sequence

from ctc_op.vocabulary.letters import Alphabet, is_punctuation, likeness
from ctc_op.vocabulary.scripts import word_starts
from ctc_op.vocabulary.tokens import is_special


def words_to_compare(text: str, alphabet: Alphabet) -> list[str]:
    """The text's words, without case, punctuation, or the accents that the model lacks.

    In a script without spaces each character is a word. Special tokens such as <|zh|> are dropped.
    """
    spoken = " ".join(itertools.filterfalse(is_special, text.split()))
    words = []
    for run in "".join(" " if is_punctuation(c) else c for c in spoken).split():
        for start, end in itertools.pairwise([0, *word_starts(run), len(run)]):
            word = run[start:end]
            words.append(likeness(alphabet.fold(word) or word).strip("'"))
    return list(filter(None, words))


def edit_distance(reference: Sequence[str], hypothesis: Sequence[str]) -> int:
    """The fewest substitutions, insertions and deletions, by Myers's bit-parallel algorithm (1999).

    It holds one column of the usual table as the differences between neighbouring rows: bit i of
    `rises` or `falls` is set if row i + 1 is one more or one less than row i. Python's integers
    then do a whole column in a few operations, so an utterance of an hour takes milliseconds.
    """
    rows_with: defaultdict[str, int] = defaultdict(int)
    for row, word in enumerate(reference):
        rows_with[word] |= 1 << row
    all_rows = (1 << len(reference)) - 1
    rises, falls = all_rows, 0
    for word in hypothesis:
        matches = rows_with[word]
        same_as_diagonal = (((matches & rises) + rises) ^ rises) | matches | falls
        # Where each row differs from the column before. Row 0 always grows by one.
        grows = (falls | ~(same_as_diagonal | rises)) << 1 | 1
        shrinks = (same_as_diagonal & rises) << 1
        rises = (shrinks | ~(same_as_diagonal | grows)) & all_rows
        falls = same_as_diagonal & grows & all_rows
    return len(hypothesis) + rises.bit_count() - falls.bit_count()
