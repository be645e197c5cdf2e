"""A text as the search sees it. native/text/lattice.h defines the states and the moves."""

from __future__ import annotations

import itertools
import math
from typing import NamedTuple

import numpy as np

from ctc_op._core.arrays import Array
from ctc_op.alignment.text.units import BETWEEN_SENTENCES, Unit
from ctc_op.vocabulary.letters import width

_SKIP_COST_PER_CHARACTER = 0.1
# The skip costs for `all_spoken`. They are so high that a path skips only if there are too few
# frames for the text, and then skips as few labels as it can.
_FORCED_SKIP, _FORCED_SKIP_PER_LABEL = 1e5, 50.0
PROHIBITIVE = 1000  # a factor on boundary costs that keeps skips and gaps out of sentences
# Both are in nats per label. A lenient search rewards each label that it aligns with BONUS, so that
# it follows the text through speech that the model recognises badly. skips.py explains the value
# and uses the same one, so probes and windows follow any speech that a whole search would keep.
# Probes and windows accept a lenient path only if its mean deficit is at most MOST_DEFICIT.
BONUS, MOST_DEFICIT = 3.5, 4.5
# A factor on the bonus of romanised words. In a language that it does not know, a model is unsure
# of every frame, so even a wrong text has small deficits.
_ROMANISED_LENIENCY = 0.4
# A search takes time in proportion to its frames times its labels. A piece is "narrow" if either
# count is at most this, so that the time is linear in the other count. Otherwise it is "wide".
_NARROW = 8192


class Costs(NamedTuple):
    """In nats: to begin a skip or a gap, and for each frame of speech that no label explains."""

    skip: float = 16.0
    gap: float = 12.0
    gap_frame: float = 2.5
    # This is higher than `gap_frame`. Otherwise a wildcard would absorb any untranscribed speech
    # beside it, to avoid the cost of beginning a gap.
    wildcard_frame: float = 3.0


class Lattice(NamedTuple):
    """A text's L labels and its L + 1 places, of which place i is the one before label i."""

    labels: Array  # The blank stands for a wildcard, which fits any speech.
    boundaries: Array  # the places between units, with both ends of the text
    boundary_costs: Array  # of a gap at each place, or a skip from or to it; inf inside a unit
    skip_costs: Array  # of skipping each label
    costs: Costs
    # For each label, a factor on BONUS: normally 1, less if it is romanised, and 0 for a wildcard.
    leniency: Array

    def boundary_before(self, place: float) -> int:
        """The last boundary that is not after `place`."""
        return int(self.boundaries[np.searchsorted(self.boundaries, int(place), "right") - 1])

    def lenient(self) -> Lattice:
        """A copy that rewards each aligned label with a bonus, by adding that to its skip cost."""
        return self._replace(skip_costs=self.skip_costs + BONUS * self.leniency)


class Point(NamedTuple):
    """A point of a path: it is at `place` just before `frame`."""

    place: int
    frame: int


def shorter_side(first: Point, last: Point) -> int:
    """The frames or the labels between these points, whichever are fewer."""
    return min(last.place - first.place, last.frame - first.frame)


def is_narrow(first: Point, last: Point) -> bool:
    """Whether the lattice between these points can be searched whole in linear time."""
    return shorter_side(first, last) <= _NARROW


def make_lattice(units: list[Unit], blank: int, all_spoken: bool = False) -> Lattice:
    spellings = [unit.part.labels or (blank,) for unit in units]
    labels = np.fromiter(itertools.chain.from_iterable(spellings), np.int32)
    sizes = np.fromiter(map(len, spellings), np.int64)
    boundaries = np.append(0, sizes.cumsum())
    boundary_costs = np.full(len(labels) + 1, np.inf, np.float32)
    boundary_costs[boundaries] = [*(unit.boundary_cost for unit in units), BETWEEN_SENTENCES]

    # The default costs suit a model of letters. With longer tokens a sentence has fewer non-blank
    # frames, so aligning it would gain less than the skips and gaps around it cost. Beginning a
    # skip or a gap is therefore made cheaper, by a factor of up to 2.
    spelled = "".join(unit.part.text for unit in units if unit.part.labels)
    letters_per_label = width(spelled) / max(1, int(np.count_nonzero(labels != blank)))
    costs, divisor = Costs(), min(max(1.0, math.sqrt(letters_per_label)), 2.0)
    costs = costs._replace(skip=costs.skip / divisor, gap=costs.gap / divisor)
    if all_spoken:
        skip_costs = np.full(len(labels), _FORCED_SKIP_PER_LABEL)
        costs = costs._replace(skip=_FORCED_SKIP)
    else:
        characters = np.array([len(unit.part.text) for unit in units])
        skip_costs = np.repeat(_SKIP_COST_PER_CHARACTER * characters / sizes, sizes)
    factors = np.array(
        [_ROMANISED_LENIENCY if unit.is_romanised else 1 for unit in units], np.float32
    )
    leniency = np.repeat(factors, sizes) * (labels != blank)
    return Lattice(labels, boundaries, boundary_costs, skip_costs, costs, leniency)
