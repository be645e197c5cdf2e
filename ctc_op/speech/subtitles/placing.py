"""A new start and end for every cue."""

from __future__ import annotations

import bisect
import itertools
from collections.abc import Iterable, Iterator

import numpy as np

from ctc_op.speech.subtitles import time_map
from ctc_op.speech.subtitles.matches import Match
from ctc_op.speech.subtitles.script import ADJACENT, Script
from ctc_op.speech.subtitles.time_map import TOLERANCE, Anchor, TimeMap
from ctc_op.transcript.cues import SHORTEST_CUE, Cue, hold
from ctc_op.transcript.text_alignment import TextAlignment

_SHORTEST = 0.002  # in seconds; editors drop a cue that has no length
# A match is trusted without support from its neighbours only if it has this many letters. A shorter
# cue, such as "Thank you", may have matched the wrong speech.
_CERTAIN_LETTERS = 12


def place(
    script: Script, heard: dict[int, Match], found: TextAlignment
) -> list[tuple[float, float]]:
    """The new start and end of each cue, in file order.

    If a map from the old times fits the matches, it places the cues that have no reliable match.
    Otherwise unmatched cues are spread between their matched neighbours.
    """
    anchors = [
        Anchor(cue.start, match.start, cue.end, match.end, index, _is_certain(match))
        for index, match in heard.items()
        if match.clear_letters and match.has_start and (cue := script.cues[index]).start < cue.end
    ]
    # If a cue's first line was not recognised, the cue began earlier than its match, so it is a
    # poor anchor. But if half or more of the anchors are like that, their first lines are probably
    # translations, which are not spoken, and all anchors are kept.
    from_first_line = [anchor for anchor in anchors if not heard[anchor.cue].skips_first_line]
    if len(from_first_line) > len(anchors) / 2:
        anchors = from_first_line
    if fitted := time_map.fit(anchors, script.cues):
        cues = _along_map(script, heard, fitted, found)
    else:
        cues = _in_sequence(script, heard, found)
    return [(cue.start, cue.end) for cue in cues]


def _is_certain(match: Match) -> bool:
    return match.is_whole and match.clear_letters >= _CERTAIN_LETTERS


def _along_map(
    script: Script, heard: dict[int, Match], fitted: TimeMap, found: TextAlignment
) -> list[Cue]:
    old = script.cues
    trusted = {i: match for i, match in heard.items() if i in fitted.cues or _is_certain(match)}
    starts = [
        trusted[i].start if i in trusted else max(0.0, fitted(cue.start))
        for i, cue in enumerate(old)
    ]
    # An untrusted cue, such as a translation, keeps its old duration, scaled by the rate. A trusted
    # cue with the same old times must do so too, so that both disappear together.
    shared = {(cue.start, cue.end) for i, cue in enumerate(old) if i not in trusted}
    ends_with_speech = {
        i
        for i, match in trusted.items()
        if match.is_whole and i not in script.rolling and (old[i].start, old[i].end) not in shared
    }
    spoken = [Cue(starts[i], trusted[i].end if i in trusted else 0, "") for i in range(len(old))]
    held = list(hold(spoken, found.untranscribed, found.duration))

    by_time = sorted(range(len(old)), key=lambda i: (old[i].start, starts[i]))
    old_starts = [old[i].start for i in by_time]
    cues = []
    for i, (cue, start) in enumerate(zip(old, starts, strict=True)):
        if i in ends_with_speech:
            end = held[i].end
        else:
            length = fitted.rate * (cue.end - cue.start) if cue.start < cue.end else SHORTEST_CUE
            end = start + length if start > 0 or i in trusted else fitted(cue.start) + length
            end = max(end, spoken[i].end)

        # Find the first cue that started after this one ended, in the original file. This cue must
        # not overlap it now. If the two were adjacent, keep them so, unless this cue ends with its
        # speech or would have to grow by TOLERANCE or more.
        at = max(bisect.bisect_left(old_starts, cue.end), bisect.bisect(old_starts, cue.start))
        if at < len(old) and (following := starts[by_time[at]]) >= start:
            gap = old_starts[at] - cue.end
            if gap < ADJACENT and i not in ends_with_speech and following - end < TOLERANCE:
                end = following - gap
            end = min(end, following)
        cues.append(Cue(start, max(end, start + _SHORTEST), cue.text))
    return cues


def _in_sequence(script: Script, heard: dict[int, Match], found: TextAlignment) -> list[Cue]:
    """Place matched cues at their words' times, and the others between their neighbours."""
    # No map fits, so the old times are unreliable. A match at the position that a cue's old time
    # gave it, rather than at its place in the file, therefore counts only if it is certain.
    positions = list(script.in_file_order)
    heard = {
        i: m for i, m in heard.items() if m.position == positions[i] or _is_certain(m)
    } or heard
    for i, match in heard.items():
        positions[i] = match.position
    order = sorted(range(len(positions)), key=positions.__getitem__)
    old = [script.cues[i] for i in order]
    timed = {
        at: Cue(heard[i].start, heard[i].end, old[at].text)
        for at, i in enumerate(order)
        if i in heard
    }
    placed = list(_without_overlaps(_fill_in(old, timed, found.duration)))
    new = dict(zip(order, hold(placed, found.untranscribed, found.duration), strict=True))
    return [new[i] for i in range(len(old))]


def _fill_in(old: list[Cue], timed: dict[int, Cue], duration: float) -> Iterator[Cue]:
    """Yield all cues in order, spreading each run of untimed ones between its timed neighbours."""
    for before, after in itertools.pairwise([-1, *timed, len(old)]):
        start = timed[before].end if before in timed else 0.0
        end = timed[after].start if after in timed else duration
        # Find the interval that these cues had in the original file. At either end of the file,
        # estimate it from the offset of the one neighbour that there is.
        first = old[before].end if before in timed else min(old[0].start, old[after].start - end)
        last = old[after].start if after in timed else max(old[-1].end, first + end - start)
        read_by = timed[before].start + SHORTEST_CUE if before in timed else 0.0
        for cue in _spread(old[before + 1 : after], (first, last), (start, end)):
            # Delay the cue by up to half its duration, so that the last timed cue can be read.
            yield cue._replace(start=max(cue.start, min(read_by, (cue.start + cue.end) / 2)))
        if after in timed:
            yield timed[after]


def _spread(cues: list[Cue], old: tuple[float, float], new: tuple[float, float]) -> Iterator[Cue]:
    """Move cues from the interval `old` to the interval `new`, never making a cue longer.

    Their times are scaled linearly if they were in order. Otherwise the cues are spaced evenly.
    """
    times = np.array([old[0], *(time for cue in cues for time in (cue.start, cue.end)), old[1]])
    if (np.diff(times) < 0).any() or old[0] == old[1]:
        times = np.repeat(np.arange(len(cues) + 1), 2)
    moved = np.interp(times[1:-1], times[[0, -1]], new).reshape(-1, 2)
    for cue, (start, end) in zip(cues, moved.tolist(), strict=True):
        yield Cue(start, min(end, start + cue.end - cue.start), cue.text)


def _without_overlaps(cues: Iterable[Cue]) -> Iterator[Cue]:
    end = 0.0
    for cue in cues:
        start = max(cue.start, end)
        end = max(cue.end, start + _SHORTEST)
        yield Cue(start, end, cue.text)
