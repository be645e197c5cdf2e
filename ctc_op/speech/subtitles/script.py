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
_BLINK = 0.25  # in seconds; editors put a gap of a few frames even into a caption that grows
_CUES_BACK = 3  # A sign or a translation may stand between two cues of rolling captions.


class Script:
    """The text to align for some cues.

    Attributes:
        cues: as they were given, without markup.
        rolling: the indices of the cues that show a line of an earlier cue, or whose line a later
            cue shows.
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
    """Where a cue goes in the text: after the file's cues up to `rank`, and then by `time`."""

    rank: float
    time: float
    cue: int


def _places_by_time(cues: list[Cue]) -> Iterator[_Place]:
    """A second place for each cue whose time contradicts the file's order.

    Either can be right: the cue may have been added at the end of the file, or its time be wrong.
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
    """The cues that show again what an earlier cue showed, though it is not said again.

    People do repeat themselves. So repeats count only in a chain, in which each cue continues an
    earlier one, and only if its text somewhere scrolls up or stays on the screen.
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
    """The length of the earlier cue's last lines, if the later cue begins with them."""
    lines, text = _lines(earlier).split("\n"), _lines(later).replace("\n", " ")
    for first in range(max(0, len(lines) - 4), len(lines)):  # Captions roll in up to four rows.
        tail = " ".join(lines[first:])
        following = text[len(tail) : len(tail) + 1]
        if text.startswith(tail) and not (following.isascii() and following.isalnum()):
            return len(tail)
    return 0


def _lines(cue: Cue) -> str:
    return "\n".join(line.strip() for line in cue.text.split("\n"))
