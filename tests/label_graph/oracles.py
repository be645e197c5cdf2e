"""What a label graph means, worked out without the library.

A reading is one path through a graph: its weight, its labels, and the gap weight at each of the
nodes before, between and after them, which is 0 where there is no gap.
"""

import itertools
from collections import defaultdict
from collections.abc import Mapping

import numpy as np


def readings_of_arcs(arcs, gaps=None):
    gaps, end = gaps or {}, max((arc[1] for arc in arcs), default=0)

    def from_node(node):
        if node == end:
            yield 1.0, (), (gaps.get(node, 0),)
        for source, target, label, *weight in arcs:
            for rest, labels, waits in from_node(target) if source == node else ():
                yield np.prod(weight) * rest, (label, *labels), (gaps.get(node, 0), *waits)

    return list(from_node(0))


def readings_of_slots(slots, gap_weight=0.5):
    def choices(slot):
        if slot is ... or isinstance(slot, int):
            return [((slot,), 1.0)]
        if isinstance(slot, Mapping):
            return slot.items()
        skips = [((), slot.count(()))] if () in slot else []  # There is one way to say nothing.
        return [(each, 1.0) for each in slot if each] + skips

    readings = []
    for chosen in itertools.product(*map(choices, slots)):
        labels, waits = [], [0]
        for item in (item for sequence, _ in chosen for item in sequence):
            if item is ...:
                waits[-1] = gap_weight
            else:
                labels.append(item)
                waits.append(0)
        readings.append((np.prod([weight for _, weight in chosen]), tuple(labels), tuple(waits)))
    return readings


def alignments(readings, frames, classes, blank=0):
    """Every way to share the frames among a reading's waits and labels.

    Yields the weight, the class that each frame shows, and [T, A] factors: a frame scores the sum
    of its classes' probabilities times these.
    """
    for weight, labels, waits in readings:
        rows = np.zeros((2 * len(labels) + 1, classes))
        rows[0::2] = np.array(waits)[:, None]
        rows[0::2, blank] = 1
        rows[np.arange(1, len(rows), 2), list(labels)] = 1
        shown = np.full(len(rows), blank)
        shown[1::2] = labels
        needed = set(range(1, len(rows), 2))
        needed |= {2 * i for i in range(1, len(labels)) if labels[i - 1] == labels[i]}
        for places in itertools.combinations_with_replacement(range(len(rows)), frames):
            if needed <= set(places):
                yield weight, shown[list(places)], rows[list(places)]


def by_enumeration(probabilities, readings, blank=0):
    """The likelihood, each frame's posterior over classes, and the best path."""
    total, occupancy, best = 0.0, np.zeros_like(probabilities), (0.0, None)
    for weight, shown, factors in alignments(readings, *probabilities.shape, blank):
        terms = factors * probabilities
        if probability := weight * terms.sum(1).prod():
            total += probability
            occupancy += probability * terms / terms.sum(1, keepdims=True)
            best = max(best, (probability, shown), key=lambda pair: pair[0])
    return total, occupancy / (total or 1), best


def cost_by_recursion(log_probs, arcs, gaps=None, combine=np.logaddexp):
    """For graphs too large to enumerate: node by node, in log space. The blank is 0."""
    gaps, frames = gaps or {}, len(log_probs)
    others = np.logaddexp.reduce(log_probs[:, 1:], axis=1)

    def run(entering, scores):
        """After each count of frames, the paths in a state that scores so in each frame."""
        totals = np.concatenate([[0], np.cumsum(scores.astype(np.longdouble))])
        inside = combine.accumulate(entering[:-1] - totals[:-1]) + totals[1:]
        return np.concatenate([[-np.inf], inside])

    arrived, leaving = defaultdict(list), defaultdict(list)
    arrived[0].append((None, np.concatenate([[0], np.full(frames, -np.inf)])))
    for source, *rest in arcs:
        leaving[source].append(rest)
    for node in range(max(arc[1] for arc in arcs) + 1):
        if not (arrivals := arrived.pop(node, None)):
            continue
        wait = log_probs[:, 0]
        if node in gaps:
            wait = np.logaddexp(wait, np.log(gaps[node]) + others)
        direct = combine.reduce([paths for _, paths in arrivals])
        waited = run(direct, wait)
        for target, label, *weight in leaving[node]:
            ways = [waited, *(paths for last, paths in arrivals if last != label)]
            entering = combine.reduce(ways) + np.log(np.prod(weight))
            arrived[target].append((label, run(entering, log_probs[:, label])))
    return -float(combine(direct[-1], waited[-1]))


def random_arcs(rng, nodes, classes, extra_arcs, longest=3, gap_share=0.3):
    """A chain with further arcs over it, some weighted; and gaps at some of its nodes."""
    ends = [(node, node + 1) for node in range(nodes - 1)]
    for source in rng.integers(0, nodes - 1, extra_arcs).tolist():
        ends.append((source, min(source + int(rng.integers(1, longest + 1)), nodes - 1)))
    arcs = [
        (*ends[i], int(rng.integers(1, classes)), *[rng.uniform(0.1, 3)][: rng.integers(2)])
        for i in rng.permutation(len(ends))
    ]
    gaps = {n: rng.choice([0.2, 0.5, 2.0]) for n in range(nodes) if rng.random() < gap_share}
    return arcs, gaps


def random_slots(rng, count, classes):
    def sequence():
        return tuple(rng.integers(1, classes, rng.integers(3)).tolist())

    makers = [
        lambda: ...,
        lambda: int(rng.integers(1, classes)),
        lambda: [sequence() for _ in range(rng.integers(1, 4))],
        lambda: {sequence(): rng.uniform(0.1, 3) for _ in range(rng.integers(1, 4))},
    ]
    return [makers[rng.integers(4)]() for _ in range(count)]
