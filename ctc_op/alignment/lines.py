"""How well each line of a text fits its speech, to choose the lines that are fit to train on.

A mean over the line would hide one wrong word among many right ones, so its worst place counts:
the word and the pause beside it that the model finds least likely.
"""

from __future__ import annotations

import bisect
import itertools

import numpy as np

from ctc_op.alignment.items import Item
from ctc_op.alignment.search import Path
from ctc_op.transcript.sentences import typed_lines

_WORST_FRAME, _UNSPOKEN, _HALVING = 20.0, 100.0, 50.0  # in nats; the last halves a confidence
_PAUSE_WEIGHT = 4  # A model mishears a word more often than it hears one in a pause.
_REACH = 1.5  # in words: how far beyond a line's ends speech is taken to be missing from it


def line_confidences(text: str, offsets: list[int], items: list[Item], path: Path) -> list[float]:
    """One for each line that is not empty. `offsets` are those of the text's words."""
    beginnings = [offset for offset, _ in typed_lines(text)]
    confidences = [0.0] * len(beginnings)
    totals = np.append(0, np.minimum(path.deficits, _WORST_FRAME).cumsum(dtype=np.float64))
    by_line = itertools.groupby(items, lambda item: bisect.bisect(beginnings, offsets[item.word]))
    for number, group in by_line:
        frames = [item.frames for item in group]
        if edges := [edge for said in frames if len(said) for edge in (said[0], said[-1] + 1)]:
            reach = int(_REACH * (edges[-1] - edges[0]) / (len(edges) / 2))
            edges = [max(0, edges[0] - reach), *edges, min(len(totals) - 1, edges[-1] + reach)]
            costs = np.diff(totals[edges])  # of a pause, a word, a pause and so on
            costs[::2] *= _PAUSE_WEIGHT
            cost = (costs[1:] + costs[:-1]).max() + _UNSPOKEN * sum(not len(f) for f in frames)
            confidences[number - 1] = 0.5 ** float(cost / _HALVING)
    return confidences
