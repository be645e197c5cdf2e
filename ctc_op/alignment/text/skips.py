"""A second search around each skip, in which skipping costs more for each label.

In the first search skips must be cheap, or a short recording could not be found in a whole book.
But then skipping a word is also cheaper than aligning it where the model recognised it badly. The
second search recovers such words. It aligns or skips the skipped words of each sentence as a whole,
since a few words of any sentence would fit by chance.
"""

from __future__ import annotations

import bisect
import itertools
import math
from collections.abc import Iterator

import numpy as np

from ctc_op._core.arrays import Array
from ctc_op.alignment.text.lattice import (
    BONUS,
    PROHIBITIVE,
    Lattice,
    Point,
    is_narrow,
    shorter_side,
)
from ctc_op.alignment.text.search import Path, Piece, Search

# The second search's cost for skipping a label, in nats. Aligning words to their own speech costs
# up to about 4 nats per label where the model recognises badly, and aligning them to silence or to
# other speech costs 5 to 16. The skip cost is set near the first of these figures. It is lower if
# the model emitted other labels in the skip's frames, since that shows it was recognising well
# there.
_SKIP_OVER_BLANKS, _SKIP_OVER_SPEECH = BONUS, 2.0
_NEIGHBOURS = 3  # how many spoken units on each side of a skip are aligned again with it
# If a second search is too large and must be cut, each piece has about this many labels or frames,
# whichever are fewer.
_PIECE = 2048


def with_skips_searched_again(
    path: Path, cuts: list[Point], lattice: Lattice, search: Search
) -> Path:
    """A copy of `path` in which the surroundings of each skip are aligned again.

    `cuts` are the first search's cuts. A second search that is too large may be cut there too.
    """
    leaves, enters = _between_spoken_units(path, lattice)
    skips = np.flatnonzero(leaves[:, 0] < enters[:, 0]).tolist()
    if not skips:
        return path

    is_untranscribed, last_index = path.is_untranscribed, len(leaves) - 1
    boundary_costs, skip_costs = lattice.boundary_costs.copy(), lattice.skip_costs.copy()
    for i in skips:
        first, last = Point(*leaves[i]), Point(*enters[i])
        boundary_costs[first.place + 1 : last.place] *= PROHIBITIVE
        places = np.arange(first.place, last.place)
        share = is_untranscribed[first.frame : last.frame].sum() / len(places)
        cost = np.interp(share, [0, 1], [_SKIP_OVER_BLANKS, _SKIP_OVER_SPEECH])
        # Raise the cost only near the two ends of a long skip. At most one label per frame can be
        # recovered, so "near" is as many labels as there are frames around the skip.
        frames = enters[min(last_index, i + _NEIGHBOURS), 1] - leaves[max(0, i - _NEIGHBOURS), 1]
        is_near_end = (places < first.place + frames) | (places >= last.place - frames)
        places = places[is_near_end & (lattice.leniency[places] > 0)]
        skip_costs[places] = cost * lattice.leniency[places]

    pieces: list[Piece] = []
    for i, j in _neighbourhoods(skips, last_index):
        on_path = np.stack([leaves[i : j + 1], enters[i : j + 1]], axis=1).reshape(-1, 2)
        points = [Point(*point) for point in on_path.tolist()]
        points += cuts[bisect.bisect(cuts, points[0]) : bisect.bisect_left(cuts, points[-1])]
        points = _narrow_pieces(sorted(points), lattice)
        # A skip may continue across a cut, so it pays no boundary cost there.
        boundary_costs[[point.place for point in points[1:-1]]] = 0
        pieces += itertools.pairwise(points)
    dearer = lattice._replace(boundary_costs=boundary_costs, skip_costs=skip_costs)
    revised = Path(*(array.copy() for array in path))
    for first, last in pieces:
        for array, part in zip(revised, search.best_path(dearer, (first, last)), strict=True):
            array[first.frame : last.frame] = part
    return revised


def _between_spoken_units(path: Path, lattice: Lattice) -> tuple[Array, Array]:
    """Two arrays of (place, frame) rows: where the path leaves a spoken unit, and enters the next.

    The first row of the first array is the start of the text, and the last row of the second is its
    end. Where the places of corresponding rows differ, the path skips the labels between them.
    """
    boundaries, end = lattice.boundaries, Point(len(lattice.labels), len(path.places))
    frames, counts = path.frames_between(boundaries)
    spoken = np.flatnonzero(np.diff(counts))
    leaves = np.column_stack([boundaries[spoken + 1], frames[counts[spoken + 1] - 1] + 1])
    enters = np.column_stack([boundaries[spoken], frames[counts[spoken]]])
    return np.vstack([Point(0, 0), leaves]), np.vstack([enters, end])


def _neighbourhoods(indices: list[int], highest: int) -> Iterator[tuple[int, int]]:
    """Yield the inclusive range within _NEIGHBOURS of each index, merging ranges that meet.

    `indices` must be increasing. The ranges are clipped to lie between 0 and `highest`.
    """
    for run in np.split(indices, 1 + np.flatnonzero(np.diff(indices) > 2 * _NEIGHBOURS)):
        yield max(0, run[0] - _NEIGHBOURS), min(highest, run[-1] + _NEIGHBOURS)


def _narrow_pieces(on_path: list[Point], lattice: Lattice) -> list[Point]:
    """The first and last of these points, with enough cuts between them to make each piece narrow.

    Where a long skip coincides with a long gap, `on_path` has no points to cut at, so evenly spaced
    points are used.
    """
    if is_narrow(on_path[0], on_path[-1]):
        return [on_path[0], on_path[-1]]
    kept, previous = on_path[:1], on_path[0]
    for first, last in itertools.pairwise(on_path):
        for point in _evenly(first, last, lattice):
            if shorter_side(kept[-1], point) > _PIECE and kept[-1] != previous:
                kept.append(previous)
            previous = point
    return [*kept, previous]


def _evenly(first: Point, last: Point, lattice: Lattice) -> list[Point]:
    """Points on the straight line from `first` to `last`, with `last` itself."""
    if is_narrow(first, last):
        return [last]
    places, frames = last.place - first.place, last.frame - first.frame
    count = math.ceil(2 * min(places, frames) / _PIECE)
    return [
        Point(
            lattice.boundary_before(first.place + places * i // count),
            first.frame + frames * i // count,
        )
        for i in range(1, count + 1)
    ]
