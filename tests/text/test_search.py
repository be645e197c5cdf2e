"""The native search, against Viterbi over a table of every transition."""

import ml_dtypes
import numpy as np
import pytest

from ctc_op._core.inputs import unlabelled_batch
from ctc_op._core.options import make_options
from ctc_op._core.views import view_of
from ctc_op.alignment.text.lattice import Costs, Lattice, Point
from ctc_op.alignment.text.search import IN_BLANK, IN_GAP, IN_LABEL, Search

SILENT = [1]


def table(labels, boundaries, skip_sums, costs):
    """The states, and the score of going from each to each, from the start, and to the end."""
    places = range(len(labels) + 1)
    states = [(i, IN_BLANK) for i in places] + [(i, IN_LABEL) for i in places[:-1]]
    states += [(i, IN_GAP) for i in places if boundaries[i] < np.inf]

    def travel(a, b):
        if a >= b:
            return 0 if a == b else -np.inf
        return -(costs.skip + boundaries[a] + boundaries[b] + skip_sums[b] - skip_sums[a])

    def move(old, new):
        if old == new:
            return 0
        reached = old[0] + (old[1] == IN_LABEL)
        if old[1] == new[1] == IN_LABEL and reached == new[0] and labels[old[0]] == labels[new[0]]:
            return -np.inf
        return travel(reached, new[0]) - (costs.gap + boundaries[new[0]] if new[1] == IN_GAP else 0)

    moves = np.array([[move(old, new) for new in states] for old in states], float)
    ends = np.array([travel(i + (kind == IN_LABEL), len(labels)) for i, kind in states], float)
    return states, moves, moves[0], ends


def emissions(scores, states, labels, boundaries, costs):
    scores = scores - scores.max(axis=1, keepdims=True)
    pause = scores[:, [0, *SILENT]].max(axis=1)

    def emit(i, kind):
        if kind == IN_BLANK:
            return pause if boundaries[i] < np.inf else scores[:, 0]
        if kind == IN_GAP:
            return np.maximum(pause, -costs.gap_frame)
        return scores[:, labels[i]] if labels[i] else np.maximum(pause, -costs.wildcard_frame)

    return np.stack([emit(*state) for state in states], axis=1)


def random_case(rng, frames, count, classes):
    """Speech that follows the labels, stalls, and jumps. All numbers are exact in floats."""
    labels = rng.choice([0, *range(2, classes)], count)
    boundaries = rng.choice([0, 0.5, 2, np.inf, np.inf, np.inf], count + 1)
    boundaries[[0, -1]] = 0
    steps = rng.choice([0, 1, count // 3], frames, p=[0.5, 0.5 - 0.5 / frames, 0.5 / frames])
    scores = -rng.integers(0, 24, (frames, classes)) / 4
    scores[rng.random(scores.shape) < 0.03] = -np.inf
    scores[np.arange(frames), np.append(labels, 0)[steps.cumsum().clip(0, count)]] = 2
    costs = Costs(*rng.integers(1, [40, 40, 12, 12]) / 4)
    return scores, labels, boundaries, rng.integers(0, 3, count + 1).cumsum() / 8, costs


def search(scores, labels, boundaries, skip_sums, costs, from_logits=True, end_costs=None):
    batch = unlabelled_batch(view_of(scores), None, make_options(from_logits=from_logits))
    lattice = Lattice(
        labels, np.flatnonzero(boundaries < np.inf), boundaries, np.diff(skip_sums), costs, None
    )
    whole = Point(0, 0), Point(len(labels), len(scores))
    return Search(batch, SILENT).best_path(lattice, whole, end_costs)


@pytest.mark.parametrize(
    ("frames", "count", "classes", "cases"),
    [
        (1, 3, 4, 10),
        (6, 0, 3, 5),
        (9, 5, 4, 60),
        (33, 17, 4, 20),
        (150, 90, 40, 4),
        (1100, 130, 9, 1),
    ],
)
@pytest.mark.parametrize("is_open_ended", [False, True])
def test_the_path_is_the_best_of_all(
    frames, count, classes, cases, is_open_ended, rng, instruction_set
):
    for _ in range(cases):
        scores, labels, boundaries, skip_sums, costs = case = random_case(
            rng, frames, count, classes
        )
        states, moves, starts, ends = table(labels, boundaries, skip_sums, costs)
        end_costs = rng.integers(0, 40, count + 1) / 4 if is_open_ended else None
        if is_open_ended:
            reached = [i + (kind == IN_LABEL) for i, kind in states]
            ends = np.maximum(ends - end_costs[-1], -end_costs[reached])
        emitted = emissions(scores, states, labels, boundaries, costs)
        best = starts + emitted[0]
        for row in emitted[1:]:
            best = (best[:, None] + moves).max(axis=0) + row

        found = search(*case, end_costs=end_costs)
        path = [states.index(state) for state in zip(found.places, found.states, strict=True)]
        own = starts[path[0]] + moves[path[:-1], path[1:]].sum() + ends[path[-1]]
        assert own + emitted[np.arange(frames), path].sum() == (best + ends).max()


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.float16, ml_dtypes.bfloat16])
@pytest.mark.parametrize("from_logits", [True, False])
def test_each_frame_has_its_labels_probability(dtype, from_logits, rng, instruction_set):
    scores, labels, *rest = random_case(rng, 80, 30, 37)
    found = search(scores.astype(dtype), labels, *rest, from_logits)
    np.testing.assert_array_equal(found.places, search(scores, labels, *rest).places)
    classes = np.append(labels, 0)[found.places] * (found.states == IN_LABEL)
    probabilities = np.exp(scores) / (
        np.exp(scores).sum(axis=1, keepdims=True) if from_logits else 1
    )
    expected = probabilities[np.arange(80), classes] * (classes > 0)
    np.testing.assert_allclose(found.probabilities, expected, rtol=1e-6)
    np.testing.assert_array_equal(found.is_speech, scores.argmax(axis=1) > 1)
