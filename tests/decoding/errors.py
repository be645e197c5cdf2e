"""Counting word errors, for tests and benchmarks."""

import re

MARK = re.compile("[.,?]")


def edit_distance(a, b):
    previous = range(len(b) + 1)
    for i, x in enumerate(a):
        current = [i + 1]
        for y, diagonal, above in zip(b, previous, previous[1:], strict=False):
            current.append(min(diagonal + (x != y), above + 1, current[-1] + 1))
        previous = current
    return previous[-1]


def word_error_rate(truths, texts):
    """Punctuation is left out."""
    pairs = [
        [MARK.sub("", text).split() for text in two] for two in zip(truths, texts, strict=True)
    ]
    return sum(edit_distance(*pair) for pair in pairs) / sum(len(truth) for truth, _ in pairs)
