"""Counting errors, for tests and benchmarks."""

import re

PUNCTUATION = re.compile(r"[^\w\s']")


def edit_distance(a, b):
    previous = range(len(b) + 1)
    for i, x in enumerate(a):
        current = [i + 1]
        for y, diagonal, above in zip(b, previous, previous[1:], strict=False):
            current.append(min(diagonal + (x != y), above + 1, current[-1] + 1))
        previous = current
    return previous[-1]


def word_error_rate(truths, texts):
    """Letter case and punctuation do not count."""
    return _error_rate(truths, texts, lambda text: PUNCTUATION.sub("", text.lower()).split())


def character_error_rate(truths, texts):
    return _error_rate(truths, texts, list)


def _error_rate(truths, texts, split):
    pairs = [(split(truth), split(text)) for truth, text in zip(truths, texts, strict=True)]
    return sum(edit_distance(*pair) for pair in pairs) / sum(len(truth) for truth, _ in pairs)
