"""Frames for the units that a vocabulary cannot spell.

The search shows what speech lies between their neighbours. It cannot share that among several such
units, nor between them and a gap, since any frame fits all of those. Lengths and pauses decide.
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

_LETTERS_PER_INITIAL = 3  # roughly, when an abbreviation such as kg is said in full
_FEWEST_FRAMES = 0.25  # of speech for each letter, even with subword tokens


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
        """The frames of speech in its own frames, and in the gaps before, in and after it."""
        places = placed.lattice.boundaries[[run.start, run.stop]] + [0, 1]
        start, end = np.searchsorted(path.places, places.astype(path.places.dtype))
        own = np.concatenate(frames[run.start : run.stop])
        in_gaps = start + np.flatnonzero(is_untranscribed[start:end])
        return np.union1d(own[path.is_speech[own]], in_gaps)

    is_timed = np.array([len(own) > 0 for own in frames])
    is_wildcard = np.array([not unit.part.labels for unit in units])
    # The search skips a long list of numbers, since a gap takes their speech for less. They were
    # spoken if their neighbours were, and if there is enough speech between those.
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
        if len(speech) > most:  # The rest is speech that the text leaves out.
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
    """About how many letters it is said with."""
    factor = _LETTERS_PER_INITIAL if may_be_abbreviation(wildcard.part.text) else 1
    return factor * wildcard.part.letters


def _frames_per_letter(units: list[Unit], frames: list[Array]) -> float:
    """How many frames of labels a letter has, in the spelled units that were spoken."""
    spoken = [i for i, unit in enumerate(units) if unit.part.labels and len(frames[i])]
    letters = sum(units[i].part.letters for i in spoken)
    return sum(len(frames[i]) for i in spoken) / letters if letters else math.inf


def _without_silent_wildcards_beside_skips(
    units: list[Unit], frames: list[Array], is_speech: Array
) -> list[Array]:
    """A wildcard also fits silence. Next to skipped words of its sentence, it is skipped too."""
    frames = frames.copy()
    pairs = [(i - 1, i) for i in range(1, len(units)) if units[i].boundary_cost]
    for neighbour, i in [*pairs, *(pair[::-1] for pair in reversed(pairs))]:
        if not (units[i].part.labels or len(frames[neighbour]) or is_speech[frames[i]].any()):
            frames[i] = NO_FRAMES
    return frames


def _may_be_faint(run: range, units: list[Unit], frames: list[Array], is_speech: Array) -> bool:
    """Whether wildcards with no speech under them may have been said, and missed by the model.

    That is not believed of a whole sentence, such as a page number, nor beside skipped words. A
    number takes long to say, so it is believed only if the model also missed a word beside it.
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
    """Whether the wildcards go with the word before them, and not with the one after.

    They stay with their sentence, or else with the word that `speech` comes closer to.
    """
    back, ahead = (0.0, -math.inf), (0.0, -math.inf)
    if run.start > 0 and len(frames[run.start - 1]):
        back = units[run.start].boundary_cost, frames[run.start - 1][-1] - speech[0]
    if run.stop < len(units) and len(frames[run.stop]):
        ahead = units[run.stop].boundary_cost, speech[-1] - frames[run.stop][0]
    return back >= ahead


def _longest_pause(speech: Array, lowest: int, highest: int) -> int:
    """Of the cuts from `lowest` to `highest`, the one where the frames lie furthest apart."""
    return lowest + int(np.diff(speech[lowest - 1 : highest + 1]).argmax())


def _share(speech: Array, sizes: list[int]) -> list[Array]:
    """Cut `speech` at pauses, into pieces in about these proportions. Each gets a frame or more."""
    cuts, scale = [0], len(speech) / sum(sizes)
    for i, total in enumerate(itertools.accumulate(sizes[:-1])):
        allowed = cuts[-1] + 1, len(speech) - (len(sizes) - 1 - i)
        near = scale * np.array([total - sizes[i] / 2, total + sizes[i + 1] / 2])
        cuts.append(_longest_pause(speech, *near.astype(int).clip(*allowed).tolist()))
    return np.split(speech, cuts[1:])
