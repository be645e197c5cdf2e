"""Which frames each unit of a text is said in."""

from __future__ import annotations

import itertools
from typing import NamedTuple

import numpy as np

from ctc_op._core.arrays import Array
from ctc_op.alignment.text.anchors import cuts_at_anchors
from ctc_op.alignment.text.greedy import Greedy
from ctc_op.alignment.text.lattice import Lattice, Point, make_lattice
from ctc_op.alignment.text.probes import Probes
from ctc_op.alignment.text.search import IN_LABEL, Path, Search
from ctc_op.alignment.text.skips import with_skips_searched_again
from ctc_op.alignment.text.units import Unit
from ctc_op.alignment.text.windows import Windows

NO_FRAMES = np.empty(0, np.int64)


class Placement(NamedTuple):
    units: list[Unit]  # all units of the text, including any that were not searched
    # For each unit, the frames of its labels. Empty if the unit was skipped or not searched.
    frames: list[Array]
    searched: list[int]  # the indices of the units that the lattice has
    lattice: Lattice
    path: Path
    classes: Array  # for each frame, the class of the text's label, or else the blank
    blank: int


def place(
    units: list[Unit], is_searched: Array, search: Search, greedy: Greedy, all_spoken: bool
) -> Placement:
    searched = np.flatnonzero(is_searched).tolist()
    lattice = make_lattice([units[i] for i in searched], search.blank, all_spoken)
    path = _best_path(lattice, search, greedy, all_spoken)

    on_labels, counts = path.frames_between(lattice.boundaries)
    frames = [NO_FRAMES] * len(units)
    for i, (first, last) in zip(searched, itertools.pairwise(counts.tolist()), strict=True):
        if first < last:
            frames[i] = on_labels[first:last]
    labels = np.append(lattice.labels, search.blank)
    classes = labels[np.where(path.states == IN_LABEL, path.places, -1)]
    return Placement(units, frames, searched, lattice, path, classes, search.blank)


def _cuts(lattice: Lattice, probes: Probes, greedy: Greedy, all_spoken: bool) -> list[Point]:
    """Points that the path must go through, from the start of the lattice to its end."""
    end = Point(len(lattice.labels), len(greedy.path))
    cuts = [Point(0, 0), *cuts_at_anchors(lattice, greedy), end]
    if all_spoken:  # A probe skips to its passage, and `all_spoken` makes skips too costly.
        return cuts
    return sorted(cuts + [cut for piece in itertools.pairwise(cuts) for cut in probes.cuts(*piece)])


def _best_path(lattice: Lattice, search: Search, greedy: Greedy, all_spoken: bool) -> Path:
    probes = Probes(lattice, search, greedy)
    cuts = _cuts(lattice, probes, greedy, all_spoken)
    windows = Windows(lattice, search, greedy, probes, all_spoken)

    def through(points: list[Point], may_jump: bool = True) -> Path:
        paths = [p for piece in itertools.pairwise(points) for p in windows.paths(*piece, may_jump)]
        path = Path(*map(np.concatenate, zip(*paths, strict=True)))
        return path if all_spoken else with_skips_searched_again(path, points, lattice, search)

    path = through(cuts)
    # If the text is repetitive, one passage that is out of order can mislead the cuts, or a
    # window's jump to a later passage. Most of the speech then ends up untranscribed. In that case,
    # search again without the cuts, and if that fails too, without jumps.
    if (len(cuts) > 2 or windows.jumps) and not path.explains_most_speech:
        for may_jump in True, False:
            uncut = through([cuts[0], cuts[-1]], may_jump)
            if uncut.explains_most_speech:
                return uncut
    return path
