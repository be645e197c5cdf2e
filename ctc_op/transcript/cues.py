"""Spoken words as subtitles: a sentence at a time, in cues that are short enough to read."""

from __future__ import annotations

import bisect
import itertools
import re
import unicodedata
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ctc_op.transcript.sentences import ends_sentence, line_breaks
from ctc_op.transcript.words import Stretches, TextWord
from ctc_op.vocabulary.letters import width

LINE_WIDTH = 42  # in columns; a cue has up to two lines
SHORTEST_CUE, LONGEST_CUE, LONGEST_PAUSE = 0.8, 7.0, 1.5  # in seconds

_CLAUSE_END = re.compile(r"[,;:\u2013\u2014、\uff0c\uff1b\u060c]\W{0,4}$")
_NEW_SPEAKER = re.compile(r"[\r\n].*\w[:\uff1a]")


class Cue(NamedTuple):
    start: float
    end: float
    text: str


class _Unit(NamedTuple):
    """A spoken word with the punctuation around it, and with a space if one follows."""

    text: str
    start: float
    end: float
    ends_line: bool  # whether a line break follows it in the typed text


def make_cues(
    text: str, words: Sequence[TextWord], unspoken: Sequence[TextWord], untranscribed: Stretches
) -> list[list[Cue]]:
    """Group the spoken words into cues. Each cue is a list with one `Cue` for each of its words.

    A word's text includes its punctuation, and the space or line break after it.
    """
    offsets = {word.offset for word in unspoken}
    sayable = [word for word in words if word.start is not None or word.offset in offsets]
    return [cue for units in _sentences(text, sayable, untranscribed) for cue in _cut(units)]


def hold(cues: Sequence[Cue], untranscribed: Stretches, duration: float) -> Iterator[Cue]:
    """Extend each short cue to last SHORTEST_CUE, but not into other speech or past `duration`."""
    stops = sorted([*(cue.start for cue in cues), *(start for start, _ in untranscribed), duration])
    for cue in cues:
        stop = stops[min(bisect.bisect(stops, cue.start), len(stops) - 1)]
        yield cue._replace(end=max(cue.end, min(cue.start + SHORTEST_CUE, stop)))


def visible(text: str) -> str:
    """The text without control characters or byte-order marks, and with white space collapsed."""
    return re.sub(r"[\0-\x1f\x7f-\x9f\ufeff]", "", re.sub(r"\s+", " ", text))


def _sentences(text: str, words: list[TextWord], untranscribed: Stretches) -> Iterator[list[_Unit]]:
    """The spoken words, in groups that a cue must not span.

    A group ends at the end of a sentence, a long pause, a new speaker, an unspoken word, or
    untranscribed speech.
    """
    if not words:
        return
    cuts = [0, *(_cut_between(text, *pair) for pair in itertools.pairwise(words)), None]
    gaps = [start for start, _ in untranscribed]
    sentence: list[_Unit] = []
    for i, word in enumerate(words):
        if word.start is None or word.end is None:
            continue
        following = words[i + 1] if i + 1 < len(words) else None
        up_to_next = text[word.offset : following and following.offset]
        typed = visible(text[cuts[i] : cuts[i + 1]])
        sentence.append(_Unit(typed, word.start, word.end, line_breaks(up_to_next) > 0))
        without_direction = text[word.offset : cuts[i + 1]]
        if (
            following is None
            or following.start is None
            or following.start - word.end > LONGEST_PAUSE
            or bisect.bisect(gaps, word.start) != bisect.bisect(gaps, following.start)
            or ends_sentence(up_to_next, following.text)
            or ends_sentence(without_direction, following.text)
            or _NEW_SPEAKER.search(up_to_next)
        ):
            yield sentence
            sentence = []


def _cut_between(text: str, word: TextWord, following: TextWord) -> int:
    """The offset where the punctuation that closes `word` ends, and `following`'s begins."""
    end = word.offset + len(word.text)
    if line_breaks(between := text[end : following.offset]):
        return end + len(between.splitlines(keepends=True)[0])
    for at in range(end, following.offset):
        kind = unicodedata.category(text[at])
        if kind in ("Ps", "Pi") or text[at] in "¿¡":
            return at
        if kind == "Pd" and ends_sentence(text[word.offset : at], following.text):
            return at  # the dash of a new speaker
    return following.offset


def _cut(units: list[_Unit]) -> Iterator[list[Cue]]:
    """Split a sentence in two, recursively, until each piece fits in a cue.

    A split is preferred at a typed line break, the end of a clause or a pause, and near the middle.
    """
    start, end = units[0].start, units[-1].end
    ends = list(itertools.accumulate(width(unit.text) for unit in units))
    whole = _line(units)
    if len(units) == 1 or (end - start <= LONGEST_CUE and width(whole) <= LINE_WIDTH):
        yield _laid_out(units)
        return

    def merit(i: int) -> float:
        pause = min(units[i].start - units[i - 1].end, 0.5)
        imbalance = abs(2 * ends[i - 1] / ends[-1] - 1)
        ends_clause = bool(_CLAUSE_END.search(units[i - 1].text))
        return 2 * units[i - 1].ends_line + ends_clause + 2 * pause - 3 * imbalance**2

    cuts = sorted(range(1, len(units)), key=merit, reverse=True)
    if end - start <= LONGEST_CUE and width(whole) <= 2 * LINE_WIDTH + 1:
        # Try one cue of two lines. If the best split is at a typed line break, try only that split:
        # two cues divided there are better than one cue whose lines break elsewhere.
        for i in cuts[:1] if units[cuts[0] - 1].ends_line else cuts:
            if max(width(_line(units[:i])), width(_line(units[i:]))) <= LINE_WIDTH:
                yield _laid_out(units[:i], "\n") + _laid_out(units[i:])
                return
    yield from _cut(units[: cuts[0]])
    yield from _cut(units[cuts[0] :])


def _laid_out(line: list[_Unit], line_end: str = "") -> list[Cue]:
    """The units of one line, with single spaces between them and `line_end` after the last."""
    spaces = [
        " " if unit.text.endswith(" ") or following.text.startswith(" ") else ""
        for unit, following in itertools.pairwise(line)
    ]
    return [
        Cue(unit.start, unit.end, _line([unit]) + after)
        for unit, after in zip(line, [*spaces, line_end], strict=True)
    ]


def _line(units: list[_Unit]) -> str:
    return " ".join("".join(unit.text for unit in units).split())
