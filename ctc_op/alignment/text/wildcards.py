"""Frames for the wildcards, which are the units that a vocabulary cannot spell.

The search finds the speech that lies between a wildcard's spelled neighbours. It cannot divide that
speech among several wildcards, or between a wildcard and a gap, since any frame fits each of them.
This module divides it by the wildcards' estimated lengths and by the pauses in the speech.
"""

from __future__ import annotations

import itertools
import math

import numpy as np

from ctc_op._core.arrays import Array
from ctc_op.alignment.text.placement import NO_FRAMES, Placement
from ctc_op.alignment.text.search import IN_GAP, IN_LABEL
from ctc_op.alignment.text.units import Unit
from ctc_op.transcript.sentences import may_be_abbreviation

# Roughly how many letters are spoken for each letter of an abbreviation, such as "kg".
_LETTERS_PER_INITIAL = 3
_FEWEST_FRAMES = 0.25  # the fewest frames of speech per spoken letter, even with subword tokens


def place_wildcards(placed: Placement, all_spoken: bool) -> Placement:
    """The placement with new frames for its wildcards, and with the path's states to match."""
    units, path = [placed.units[i] for i in placed.searched], placed.path
    if all(unit.part.labels for unit in units):
        return placed
    frames = [placed.frames[i] for i in placed.searched]
    frames_per_letter = _frames_per_letter(units, frames)
    frames = _without_silent_wildcards_beside_skips(units, frames, path.is_speech)

    states, is_untranscribed = path.states.copy(), path.is_untranscribed

    def speech_of(run: range) -> Array:
        """The speech frames of a run of wildcards, with those of gaps before, in and after it."""
        places = placed.lattice.boundaries[[run.start, run.stop]] + [0, 1]
        start, end = np.searchsorted(path.places, places.astype(path.places.dtype))
        own = np.concatenate(frames[run.start : run.stop])
        in_gaps = start + np.flatnonzero(is_untranscribed[start:end])
        return np.union1d(own[path.is_speech[own]], in_gaps)

    is_timed = np.array([len(own) > 0 for own in frames])
    is_wildcard = np.array([not unit.part.labels for unit in units])
    # The search skips a long list of numbers, because a gap takes their speech more cheaply than
    # wildcards do. Count such a run as spoken if the units on both sides of it were spoken, and
    # there is enough speech between them.
    for run in _runs(is_wildcard):
        if not is_timed[run].all() and is_timed[_neighbours(run, len(units))].all():
            letters = sum(_spoken_letters(units[i]) for i in run)
            is_timed[run] |= len(speech_of(run)) >= max(len(run), letters * _FEWEST_FRAMES)

    for run in _runs(is_wildcard & is_timed):
        first, last, speech = run.start, run.stop, speech_of(run)
        if not (len(speech) or all_spoken or _may_be_faint(run, units, frames, path.is_speech)):
            frames[first:last] = [NO_FRAMES] * len(run)
        if len(speech) < len(run):
            continue

        sizes = [_spoken_letters(units[i]) for i in run]
        most = max(len(run), frames_per_letter * (2 * sum(sizes) + 10))
        if len(speech) > most:  # There is too much speech, so the excess becomes untranscribed.
            states[np.concatenate(frames[first:last])] = IN_GAP
            if _goes_with_word_before(run, units, frames, speech):
                speech = speech[: _longest_pause(speech, len(run), int(most))]
            else:
                earliest, latest = len(speech) - int(most), len(speech) - len(run)
                speech = speech[_longest_pause(speech, earliest, latest) :]
        frames[first:last] = _share(speech, sizes)
        states[speech] = IN_LABEL

    all_frames = placed.frames.copy()
    for i, own in zip(placed.searched, frames, strict=True):
        all_frames[i] = own
    return placed._replace(frames=all_frames, path=path._replace(states=states))


def _runs(is_included: Array) -> list[range]:
    edges = np.flatnonzero(np.diff(is_included, prepend=False, append=False))
    return [range(first, last) for first, last in edges.reshape(-1, 2).tolist()]


def _neighbours(run: range, count: int) -> list[int]:
    return [i for i in (run.start - 1, run.stop) if 0 <= i < count]


def _spoken_letters(wildcard: Unit) -> int:
    """About how many letters the wildcard would have if it were written out as it is spoken."""
    factor = _LETTERS_PER_INITIAL if may_be_abbreviation(wildcard.part.text) else 1
    return factor * wildcard.part.letters


def _frames_per_letter(units: list[Unit], frames: list[Array]) -> float:
    """The mean number of label frames per letter, over the spelled units that were spoken."""
    spoken = [i for i, unit in enumerate(units) if unit.part.labels and len(frames[i])]
    letters = sum(units[i].part.letters for i in spoken)
    return sum(len(frames[i]) for i in spoken) / letters if letters else math.inf


def _without_silent_wildcards_beside_skips(
    units: list[Unit], frames: list[Array], is_speech: Array
) -> list[Array]:
    """Remove the frames of each wildcard that covers no speech and adjoins a skipped unit.

    A wildcard also fits silence, so the search may keep it while skipping the words around it. Only
    a neighbour in the same sentence counts.
    """
    frames = frames.copy()
    pairs = [(i - 1, i) for i in range(1, len(units)) if units[i].boundary_cost]
    for neighbour, i in [*pairs, *(pair[::-1] for pair in reversed(pairs))]:
        if not (units[i].part.labels or len(frames[neighbour]) or is_speech[frames[i]].any()):
            frames[i] = NO_FRAMES
    return frames


def _may_be_faint(run: range, units: list[Unit], frames: list[Array], is_speech: Array) -> bool:
    """Whether wildcards that cover no speech may still have been said, and missed by the model.

    The answer is no if they are a whole sentence, such as a page number, or if a neighbour was
    skipped. A number takes long to say and is hard to miss, so for a number the answer is yes only
    if the model also emitted nothing for one of its neighbours.
    """
    neighbours = _neighbours(run, len(units))
    is_sentence = not any(units[i].boundary_cost for i in (run.start, run.stop) if i < len(units))
    if is_sentence or not all(len(frames[i]) for i in neighbours):
        return False
    has_digits = any(character.isdigit() for i in run for character in units[i].part.text)
    return not has_digits or not all(is_speech[frames[i]].any() for i in neighbours)


def _goes_with_word_before(
    run: range, units: list[Unit], frames: list[Array], speech: Array
) -> bool:
    """Whether the wildcards take the start of `speech`, next to the word before, and not its end.

    They go with the spoken neighbour that is in the same word, or else in the same sentence. In a
    tie they go with the neighbour that is closer in time to `speech`.
    """
    back, ahead = (0.0, -math.inf), (0.0, -math.inf)
    if run.start > 0 and len(frames[run.start - 1]):
        back = units[run.start].boundary_cost, frames[run.start - 1][-1] - speech[0]
    if run.stop < len(units) and len(frames[run.stop]):
        ahead = units[run.stop].boundary_cost, speech[-1] - frames[run.stop][0]
    return back >= ahead


def _longest_pause(speech: Array, lowest: int, highest: int) -> int:
    """The i from `lowest` to `highest`, inclusive, with the longest pause before speech[i]."""
    return lowest + int(np.diff(speech[lowest - 1 : highest + 1]).argmax())


def _share(speech: Array, sizes: list[int]) -> list[Array]:
    """Split `speech` at pauses, roughly in proportion to `sizes`. No piece is empty."""
    cuts, scale = [0], len(speech) / sum(sizes)
    for i, total in enumerate(itertools.accumulate(sizes[:-1])):
        allowed = cuts[-1] + 1, len(speech) - (len(sizes) - 1 - i)
        near = scale * np.array([total - sizes[i] / 2, total + sizes[i + 1] / 2])
        cuts.append(_longest_pause(speech, *near.astype(int).clip(*allowed).tolist()))
    return np.split(speech, cuts[1:])
