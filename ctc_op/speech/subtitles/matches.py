"""What the aligner found for each cue, and whether that can be relied on."""

from __future__ import annotations

import bisect
import itertools
import statistics
from collections.abc import Iterable
from typing import NamedTuple

from ctc_op.speech.subtitles.script import Script
from ctc_op.transcript.cues import LONGEST_PAUSE
from ctc_op.transcript.sentences import typed_lines
from ctc_op.transcript.text_alignment import TextAlignment
from ctc_op.transcript.words import TextWord, spoken

# A line is "clear" if the mean probability of its letters reaches a threshold, normally _CLEAR. A
# wrong line that is forced onto speech gets about 0.25, and a right one in an echoing room about
# 0.35. So the lower threshold for hard speech cannot judge a single line. It is used only if less
# than half of the text passes _CLEAR, and the share _MOST passes the lower one.
_CLEAR, _CLEAR_IN_HARD_SPEECH, _MOST = 0.5, 0.25, 2 / 3
# Wrong text forced onto clear speech can also reach _CLEAR_IN_HARD_SPEECH, but its
# `TextLine.confidence` is very low, because the model is sure of other letters. So the lower
# threshold is used only if the median confidence of the timed lines is above this value.
_FORCED = 0.05
# Re-timing is refused unless this share of the letters is in clear lines. It is low enough for
# subtitles that show two or three languages at once, of which only one is spoken.
_LEAST_SHARE_HEARD = 0.2


class Match(NamedTuple):
    """When a cue was spoken, going by its clear lines, or by all its lines if none is clear.

    Attributes:
        position: the position in the `Script` at which the cue was aligned.
        clear_letters: how many letters its clear lines have.
        has_start: whether the first word of the lines that were used has a time.
        skips_first_line: whether the cue's first line is not among the lines that were used.
        is_whole: whether all its lines are clear, its first and last words have times, and there is
            no long pause between its words.
    """

    start: float
    end: float
    position: int
    clear_letters: int
    has_start: bool
    skips_first_line: bool
    is_whole: bool


class _Line(NamedTuple):
    """The words of a line that have something to pronounce."""

    words: list[TextWord]
    letters: int
    confidence: float


def find(script: Script, found: TextAlignment, name: str) -> dict[int, Match]:
    """Map the index of each cue that has a timed word to its match. `name` is for errors."""
    lines_at, positions = _lines_at(script, found), best_positions(script, found)
    lines = [line for position in positions.values() for line in lines_at[position]]
    is_hard = _share(lines, _CLEAR) < 0.5 and _share(lines, _CLEAR_IN_HARD_SPEECH) >= _MOST
    is_hard = (
        is_hard and statistics.median(line.confidence for line in found.lines if line.end) > _FORCED
    )
    threshold = _CLEAR_IN_HARD_SPEECH if is_hard else _CLEAR
    if (share := _share(lines, threshold)) < _LEAST_SHARE_HEARD:
        raise ValueError(
            f"only {share:.0%} of the text of {name} was heard clearly, which is too little to "
            "re-time it. Are the subtitles, the sound track and the model in the same language?"
        )
    matches = {cue: _match(lines_at[at], at, threshold) for cue, at in positions.items()}
    return {cue: match for cue, match in matches.items() if match}


def best_positions(script: Script, found: TextAlignment) -> dict[int, int]:
    """For each cue, its best-aligned position in the script. A tie goes to the file's order."""
    scores = [0.0] * len(script.order)
    for *_, word in spoken(found.words):
        scores[script.position_at(word.offset)] += len(word.text) * word.confidence
    best = dict(enumerate(script.in_file_order))
    for position, cue in enumerate(script.order):
        best[cue] = max(best[cue], position, key=scores.__getitem__)
    return best


def _lines_at(script: Script, found: TextAlignment) -> list[list[_Line]]:
    """The lines at each position of the script."""
    unspoken = {word.offset for word in found.unspoken}
    sayable = [word for word in found.words if word.start is not None or word.offset in unspoken]
    offsets = [offset for offset, _ in typed_lines(script.text)]
    lines_at: list[list[_Line]] = [[] for _ in script.order]
    for _, group in itertools.groupby(sayable, lambda word: bisect.bisect(offsets, word.offset)):
        words = list(group)
        # A word that cannot be spelled, such as a number, has a time but no confidence to judge by.
        judged = [word for word in words if word.start is None or word.confidence > 0]
        total = sum(_letters([word]) * word.confidence for word in judged)
        line = _Line(words, _letters(words), total / max(1, _letters(judged)))
        lines_at[script.position_at(words[0].offset)].append(line)
    return lines_at


def _letters(words: Iterable[TextWord]) -> int:
    return sum(character.isalnum() for word in words for character in word.text)


def _share(lines: list[_Line], threshold: float) -> float:
    clear = sum(line.letters for line in lines if line.confidence >= threshold)
    return clear / max(1, sum(line.letters for line in lines))


def _match(lines: list[_Line], position: int, threshold: float) -> Match | None:
    clear = [line for line in lines if line.confidence >= threshold]
    words = [word for line in clear or lines for word in line.words]
    if not (timed := list(spoken(words))):
        return None
    has_start, has_end = (word.start is not None for word in (words[0], words[-1]))
    letters = sum(line.letters for line in clear)
    # A long pause inside a cue suggests that a word at its edge matched the same word elsewhere.
    has_pause = any(b[0] - a[1] > LONGEST_PAUSE for a, b in itertools.pairwise(timed))
    is_whole = has_start and has_end and len(clear) == len(lines) and not has_pause
    skips_first_line = words[0] is not lines[0].words[0]
    start, end = timed[0][0], timed[-1][1]
    return Match(start, end, position, letters, has_start, skips_first_line, is_whole)
