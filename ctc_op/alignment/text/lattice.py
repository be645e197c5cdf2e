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
# With these, a path skips only where the text cannot fit, and then as little as it can.
_FORCED_SKIP, _FORCED_SKIP_PER_LABEL = 1e5, 50.0
PROHIBITIVE = 1000  # a factor on boundary costs that keeps skips and gaps out of sentences
# In nats for each label: what a lenient search gives for spelling it, so that it follows speech
# which the model recognises badly, and the most that such speech costs. skips.py gives the scale,
# and uses the same bonus, so probes and windows follow any speech that a whole search would keep.
BONUS, MOST_DEFICIT = 3.5, 4.5
# A model is unsure throughout a language that it does not know, so there any text costs little.
_ROMANISED_LENIENCY = 0.4
# A search takes time in proportion to its frames times its labels. If either is at most this, the
# time is linear in the other.
_NARROW = 8192


class Costs(NamedTuple):
    """In nats: to begin a skip or a gap, and for each frame of speech that no label explains."""

    skip: float = 16.0
    gap: float = 12.0
    gap_frame: float = 2.5
    # Above a gap's, or a number would swallow any speech near it to save opening one.
    wildcard_frame: float = 3.0


class Lattice(NamedTuple):
    """A text's L labels and its L + 1 places, of which place i is the one before label i."""

    labels: Array  # The blank stands for a wildcard, which fits any speech.
    boundaries: Array  # the places between units, with both ends of the text
    boundary_costs: Array  # of a gap at each place, or a skip from or to it; inf inside a unit
    skip_costs: Array  # of skipping each label
    costs: Costs
    # For each label, a factor on what is given for spelling speech that is recognised badly.
    leniency: Array

    def boundary_before(self, place: float) -> int:
        """The last boundary that is not after `place`."""
        return int(self.boundaries[np.searchsorted(self.boundaries, int(place), "right") - 1])

    def lenient(self) -> Lattice:
        """With a bonus for each label that is spelled, which a skip over it forfeits."""
        return self._replace(skip_costs=self.skip_costs + BONUS * self.leniency)


class Point(NamedTuple):
    """A place that the path is at just before a frame."""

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

    # The default costs suit letters. With longer tokens a sentence has fewer frames of speech,
    # which would not pay for the skips and gaps around it. So those cost less, down to a half.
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
