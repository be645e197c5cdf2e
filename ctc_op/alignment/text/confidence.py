"""How well each line of a text fits its speech, to choose the lines that are fit to train on.

A mean over the line would hide one wrong word among many right ones. So a line's cost is that of
its worst pair of a word and an adjacent pause, plus a penalty for each unspoken unit. All costs are
in nats.
"""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ctc_op._core.arrays import Array
from ctc_op.alignment.text import numbers
from ctc_op.alignment.text.greedy import Greedy
from ctc_op.alignment.text.placement import Placement
from ctc_op.alignment.text.units import SpelledText, Unit, units_of_words
from ctc_op.transcript.sentences import typed_lines
from ctc_op.vocabulary.letters import likeness

_WORST_FRAME, _UNSPOKEN = 20.0, 100.0
_HALVING = 50.0  # the cost that halves a confidence
# A pause's cost is multiplied by this. Models often misrecognise a word but seldom emit labels in
# silence, so labels in a pause are stronger evidence that the text is wrong.
_PAUSE_WEIGHT = 4
# Speech just before or after a line may be a word that the line lacks. The pauses at a line's ends
# extend this far, as a multiple of the mean duration of its units.
_MARGIN = 1.5
# The cost of each letter by which the greedy transcript differs from a number's spoken form. A
# short number has few letters to get wrong, so a number costs at least _UNSPOKEN times the fraction
# of its letters that are missing.
_WRONG_LETTER = 12.0
# The cost of each typed letter of a wildcard, such as "kg". Unlike digits, letters cannot be
# checked against the speech.
_UNCHECKED_LETTER = 1.0
_LONGEST_CHECKED = 100  # in characters; a longer wildcard is not checked, and costs _UNSPOKEN
_LETTERS = re.compile(r"[^\W\d_]+")


class _WildWord(NamedTuple):
    """The consecutive wildcards of one word, and the frames that they span."""

    unit: int  # the index of the first wildcard
    text: str  # the word's text, without the parts that have labels
    line: int
    start: int
    end: int


def line_confidences(spelled: SpelledText, placed: Placement, greedy: Greedy) -> list[float]:
    """A confidence from 0 to 1 for each line of the text that is not empty."""
    beginnings = [offset for offset, _ in typed_lines(spelled.text)]
    offsets = [offset for offset, _ in spelled.words]
    line_of_word = (np.searchsorted(beginnings, offsets, "right") - 1).tolist()
    runs = list(_runs_of_wildcards(spelled, placed, line_of_word))
    totals = np.append(np.float32(0), _frame_costs(runs, placed)).cumsum(dtype=np.float64)
    unit_costs = np.zeros(len(placed.units))
    for unit, cost in _wildcard_costs(runs, greedy):
        unit_costs[unit] = cost

    confidences, units, frames = [0.0] * len(beginnings), placed.units, placed.frames
    for line, group in itertools.groupby(placed.searched, lambda i: line_of_word[units[i].word]):
        indices = list(group)
        if spoken := [i for i in indices if len(frames[i])]:
            edges = [edge for i in spoken for edge in (frames[i].item(0), frames[i].item(-1) + 1)]
            margin = int(_MARGIN * (edges[-1] - edges[0]) / len(spoken))
            edges = [max(0, edges[0] - margin), *edges, min(len(totals) - 1, edges[-1] + margin)]
            by_turns = np.diff(totals[edges])  # alternately the cost of a pause and of a unit
            by_turns[::2] *= _PAUSE_WEIGHT
            by_turns[1::2] += unit_costs[spoken]
            worst = (by_turns[1:] + by_turns[:-1]).max()
            cost = worst + _UNSPOKEN * (len(indices) - len(spoken))
            confidences[line] = 0.5 ** float(cost / _HALVING)
    return confidences


def _runs_of_wildcards(
    spelled: SpelledText, placed: Placement, line_of_word: list[int]
) -> Iterator[list[_WildWord]]:
    """Each run of wildcards that have times, with no other unit between them."""
    units, frames = placed.units, placed.frames

    def is_timed_wildcard(i: int) -> bool:
        return not units[i].part.labels and len(frames[i]) > 0

    for is_run, indices in itertools.groupby(placed.searched, is_timed_wildcard):
        if not is_run:
            continue
        run = []
        for word, group in itertools.groupby(indices, lambda i: units[i].word):
            own = list(group)
            start, end = int(frames[own[0]][0]), int(frames[own[-1]][-1]) + 1
            text = _without_spelled_parts(spelled.words[word][1], word, units)
            run.append(_WildWord(own[0], text, line_of_word[word], start, end))
        yield run


def _without_spelled_parts(text: str, word: int, units: list[Unit]) -> str:
    """`text`, which is that of word number `word`, with a space for each part that has labels.

    Such parts are aligned to their own frames. Removing them means that the wildcard in
    "25-year-old" may cover no more letters of the greedy transcript than that of a plain "25".
    """
    if len(text) > _LONGEST_CHECKED:
        return text
    own = (units[i].part for i in units_of_words(units, word, word))
    parts = {likeness(part.text) for part in own if part.labels}
    return _LETTERS.sub(lambda found: " " if likeness(found[0]) in parts else found[0], text)


def _frame_costs(runs: list[list[_WildWord]], placed: Placement) -> Array:
    """Each frame's cost, which is its deficit on the path, up to _WORST_FRAME.

    The frames of a wildcard cost nothing here, since `_wildcard_costs` judges them as a whole.
    """
    path = placed.path
    costs = np.minimum(path.deficits, _WORST_FRAME)
    # Speech that `place_wildcards` moved from a wildcard to a gap still has the wildcard's deficit
    # of 0, so it gets a fixed cost.
    costs[path.is_untranscribed & (costs == 0)] = _WORST_FRAME / 2
    for word in itertools.chain.from_iterable(runs):
        costs[word.start : word.end] = 0
    return np.asarray(costs)


def _wildcard_costs(runs: list[list[_WildWord]], greedy: Greedy) -> Iterator[tuple[int, float]]:
    """Yield a cost for each run of wildcards, with the index of the run's first unit.

    A run that spans several lines gets a cost for each line. The cost grows with the letters of a
    number's spoken form that the greedy transcript lacks, or with the letters that the transcript
    has in excess. A symbol or a unit of measure beside the number allows extra letters, unless they
    spell another number. The frames of a run are divided among its words only roughly, so each word
    is also compared with the speech of its neighbours in the run.
    """

    def written(first: _WildWord, last: _WildWord) -> str:
        return numbers.letters_of(greedy.text_between(first.start, last.end))

    checked = [
        (word, written(run[max(0, i - 1)], run[min(i + 1, len(run) - 1)]))
        for run in runs
        for i, word in enumerate(run)
        if len(word.text) <= _LONGEST_CHECKED
    ]
    language = numbers.language_of([(word.text, letters) for word, letters in checked])
    matches = {word: numbers.match(word.text, letters, language) for word, letters in checked}

    for run in runs:
        for _, group in itertools.groupby(run, lambda word: word.line):
            words = list(group)
            letters = len(written(words[0], words[-1]))
            if not letters or any(word not in matches for word in words):
                yield words[0].unit, _UNSPOKEN
                continue
            expected = sum(
                matches[word].found + numbers.other_letters(word.text, language) for word in words
            )
            said = [part.text for part in greedy.parts_between(words[0].start, words[-1].end)]
            surplus = numbers.surplus_letters([word.text for word in words], said, language)
            wrong = max(letters - expected, surplus, *(matches[word].missing for word in words))
            share = max(matches[word].share_missing for word in words)
            unchecked = sum(c.isalpha() for word in words for c in word.text)
            cost = max(_WRONG_LETTER * wrong, _UNSPOKEN * share) + _UNCHECKED_LETTER * unchecked
            yield words[0].unit, cost
