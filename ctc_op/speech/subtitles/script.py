"""From cues to the text that is spoken, which is what the aligner needs."""

from __future__ import annotations

import bisect
import itertools
from collections.abc import Iterator
from typing import NamedTuple

from ctc_op.speech.subtitles.ordering import longest_ordered
from ctc_op.transcript.cues import Cue

ADJACENT = 0.05  # in seconds; a viewer sees no gap between cues that are closer than this
_TOO_BRIEF_TO_SAY = 0.1  # in seconds
# In seconds. When a cue repeats the previous one and adds words, a shorter gap than this still
# counts as staying on screen, since subtitle editors put a few video frames between all cues.
_BLINK = 0.25
# How many earlier cues to search for repeated lines. Another cue, such as on-screen text or a
# translation, may stand between two cues of rolling captions.
_CUES_BACK = 3


class Script:
    """The text to align: the cues' texts one after another, each followed by an empty line.

    A "position" is an index into that sequence of texts. In rolling captions, each cue repeats the
    last lines of an earlier one. Those lines are spoken once, so the text has them once.

    Attributes:
        cues: the cues in file order, without markup.
        rolling: the indices of the cues that are part of rolling captions, because they repeat a
            line of an earlier cue or a later cue repeats one of theirs.
        order: the index of the cue at each position of the text. A cue may have two positions.
        in_file_order: for each cue, the position that the file's order gives it.
    """

    def __init__(self, cues: list[Cue], in_spoken_order: bool) -> None:
        self.cues = cues
        repeats = _rolling_repeats(cues)
        self.rolling = {*repeats, *(repeat.earlier for repeat in repeats.values())}
        places = [_Place(i, 0.0, i) for i in range(len(cues))]
        places = sorted(places if in_spoken_order else [*places, *_places_by_time(cues)])
        self.order = [place.cue for place in places]
        self.in_file_order = [at for at, place in enumerate(places) if place.rank == place.cue]

        skipped = {index: repeat.length for index, repeat in repeats.items()}
        texts = [_lines(cues[i])[skipped.get(i, 0) :].strip() + "\n\n" for i in self.order]
        self.text = "".join(texts)
        self._ends = list(itertools.accumulate(map(len, texts)))

    def position_at(self, offset: int) -> int:
        return bisect.bisect(self._ends, offset)


class _Place(NamedTuple):
    """The sort key for one appearance of a cue in the text.

    In file order, `rank` is the cue's own index. A rank of i + 0.5 puts the cue just after cue i,
    and `time` orders the cues that share such a rank.
    """

    rank: float
    time: float
    cue: int


def _places_by_time(cues: list[Cue]) -> Iterator[_Place]:
    """A second place for each cue whose time contradicts the file's order.

    The cue may have been appended to the file with a correct timestamp, or it may be in the right
    place with a wrong timestamp. Only the speech can tell which.
    """
    ordered = longest_ordered([cue.start for cue in cues])
    starts = [cues[i].start for i in ordered]
    for i in set(range(len(cues))).difference(ordered):
        if cues[i].start < cues[i].end:
            before = bisect.bisect(starts, cues[i].start)
            yield _Place((ordered[before - 1] if before else -1) + 0.5, cues[i].start, i)


class _Repeat(NamedTuple):
    """A cue begins with `length` characters that the cue with the index `earlier` ended with."""

    length: int
    earlier: int


def _rolling_repeats(cues: list[Cue]) -> dict[int, _Repeat]:
    """Find the cues that repeat text from an earlier cue, though it is not spoken again.

    Speakers also repeat themselves, so repeated text alone is not enough. Cues that repeat one
    another are linked into chains. A chain counts as rolling captions if one of its repeating cues
    is too brief to be spoken, or if it has several repeats and in one of them the text scrolls up
    or stays on the screen.
    """
    by_time = sorted(range(len(cues)), key=lambda i: cues[i].start)
    chain_of: dict[int, dict[int, _Repeat]] = {}
    chains = []
    for at, index in enumerate(by_time):
        recent = reversed(by_time[max(0, at - _CUES_BACK) : at])
        repeats = (_Repeat(_overlap(cues[earlier], cues[index]), earlier) for earlier in recent)
        if repeat := next((repeat for repeat in repeats if repeat.length), None):
            if repeat.earlier not in chain_of:
                chains.append(chain_of.setdefault(repeat.earlier, {}))
            chain_of[index] = chain_of[repeat.earlier]
            chain_of[index][index] = repeat
    return {i: repeat for chain in chains if _rolls(chain, cues) for i, repeat in chain.items()}


def _rolls(chain: dict[int, _Repeat], cues: list[Cue]) -> bool:
    if any(0 < cues[index].end - cues[index].start < _TOO_BRIEF_TO_SAY for index in chain):
        return True
    return len(chain) > 1 and any(
        _continues(cues[repeat.earlier], cues[index], repeat.length)
        for index, repeat in chain.items()
    )


def _continues(earlier: Cue, later: Cue, repeated: int) -> bool:
    """Whether the `repeated` characters scroll up, or stay on the screen between the cues."""
    if repeated < len(_lines(earlier)):
        return True
    gap = later.start - earlier.end
    stays = abs(gap) < ADJACENT if _lines(earlier) == _lines(later) else gap < _BLINK
    return stays and earlier.start < later.start


def _overlap(earlier: Cue, later: Cue) -> int:
    """How many characters at the start of `later` repeat the last whole lines of `earlier`."""
    lines, text = _lines(earlier).split("\n"), _lines(later).replace("\n", " ")
    for first in range(max(0, len(lines) - 4), len(lines)):  # Captions roll in up to four rows.
        tail = " ".join(lines[first:])
        following = text[len(tail) : len(tail) + 1]
        if text.startswith(tail) and not (following.isascii() and following.isalnum()):
            return len(tail)
    return 0


def _lines(cue: Cue) -> str:
    return "\n".join(line.strip() for line in cue.text.split("\n"))
