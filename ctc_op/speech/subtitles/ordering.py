"""Which of a list of times are in order."""

from __future__ import annotations

import bisect
from collections.abc import Sequence


def longest_ordered(times: Sequence[float]) -> list[int]:
    """The indices of a longest subsequence that never decreases, by patience sorting."""
    # tails[n] is the index of the smallest time that ends a subsequence of length n + 1.
    tails: list[int] = []
    previous: list[int] = []
    for index, time in enumerate(times):
        length = bisect.bisect(tails, time, key=times.__getitem__)
        previous.append(tails[length - 1] if length else -1)
        tails[length : length + 1] = [index]

    indices = tails[-1:]
    while indices and previous[indices[-1]] >= 0:
        indices.append(previous[indices[-1]])
    return indices[::-1]
