"""The loss and forced alignment over graphs, against enumeration and the plain loss."""

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ctc_op
from ctc_op import LabelGraph
from tests.enumeration import log_softmax
from tests.label_graph import oracles

pytestmark = pytest.mark.usefixtures("instruction_set")


def small_case(seed):
    rng = np.random.default_rng(seed)
    if seed % 2:
        slots, weight = oracles.random_slots(rng, rng.integers(4), 4), rng.choice([0.5, 1.0, 3.0])
        graph = LabelGraph.from_slots(slots, weight)
        readings = oracles.readings_of_slots(slots, weight)
    else:
        arcs, gaps = oracles.random_arcs(rng, rng.integers(2, 5), 4, rng.integers(4))
        graph, readings = LabelGraph(arcs, gaps), oracles.readings_of_arcs(arcs, gaps)
    logits = 2 * rng.standard_normal((rng.integers(6), 4))
    logits[:, 1:][rng.random(logits[:, 1:].shape) < 0.1 * (seed % 3 == 0)] = -np.inf
    return logits, graph, readings


@pytest.mark.filterwarnings("ignore::ctc_op.InfeasibleWarning")
def test_small_graphs_equal_the_enumeration_of_their_paths():
    feasible = 0
    for seed in range(150):
        logits, graph, readings = small_case(seed)
        log_probs = log_softmax(logits)
        total, occupancy, (best, path) = oracles.by_enumeration(np.exp(log_probs), readings)
        feasible += total > 0
        cost = -np.log(total) if total else np.inf
        for dtype, tolerance in (np.float64, 1e-12), (np.float32, 3e-6):
            close = {"atol": tolerance, "rtol": tolerance, "err_msg": repr(graph)}
            found, gradient = ctc_op.ctc_loss_and_grad(logits.astype(dtype), graph)
            assert_allclose(found, cost, **close)
            assert_allclose(gradient, (np.exp(log_probs) - occupancy) * (total > 0), **close)
            assert ctc_op.ctc_loss(logits.astype(dtype), graph) == found
            given = log_probs.astype(dtype)
            found, gradient = ctc_op.ctc_loss_and_grad(given, graph, from_logits=False)
            assert_allclose(found, cost, **close)
            assert_allclose(gradient, -occupancy, **close)

        alignment = ctc_op.forced_align(logits, graph)
        assert_allclose(np.exp(alignment.score), best, rtol=1e-12)
        assert_array_equal(alignment.path, path if total else [])
    assert feasible > 90


@pytest.mark.parametrize("blank", [2, -1])
def test_any_class_may_be_the_blank(rng, blank):
    logits, slots = rng.standard_normal((5, 4)), [..., 0, [(1,), (0, 1), ()]]
    readings = oracles.readings_of_slots(slots)
    probabilities = np.exp(log_softmax(logits))
    total, occupancy, (_, path) = oracles.by_enumeration(probabilities, readings, blank % 4)
    cost, gradient = ctc_op.ctc_loss_and_grad(logits, LabelGraph.from_slots(slots), blank=blank)
    assert_allclose(cost, -np.log(total))
    assert_allclose(gradient, probabilities - occupancy, atol=1e-12)
    assert_array_equal(
        ctc_op.forced_align(logits, LabelGraph.from_slots(slots), blank=blank).path, path
    )


@pytest.mark.parametrize(
    ("frames", "labels", "classes", "scale"),
    [(17, 5, 3, 1), (400, 110, 32, 1), (300, 40, 700, 5), (3000, 900, 30, 10), (330, 300, 99, 30)],
)
def test_a_chain_is_the_plain_loss(rng, frames, labels, classes, scale):
    logits = (scale * rng.standard_normal((frames, classes))).astype(np.float32)
    chain = rng.integers(1, classes, labels)
    graph = LabelGraph.from_slots(chain)
    cost, gradient = ctc_op.ctc_loss_and_grad(logits.astype(np.float64), chain)
    for dtype, relative, absolute in (np.float64, 1e-13, 1e-11), (np.float32, 2e-7, 1e-5):
        found, found_gradient = ctc_op.ctc_loss_and_grad(logits.astype(dtype), graph)
        assert_allclose(found, cost, rtol=relative)
        assert_allclose(found_gradient, gradient, atol=absolute, rtol=0)
    plain, through_graph = ctc_op.forced_align(logits, chain), ctc_op.forced_align(logits, graph)
    assert_array_equal(through_graph.path, plain.path)
    assert_allclose(through_graph.log_probabilities, plain.log_probabilities, atol=1e-5)


@pytest.mark.parametrize(
    ("frames", "nodes", "extra_arcs", "longest", "scale"),
    [
        (40, 30, 60, 29, 1),
        (100, 150, 150, 4, 3),
        (700, 200, 20, 150, 1),
        (257, 300, 600, 40, 20),
        (3000, 150, 100, 3, 5),
    ],
)
def test_large_graphs_equal_a_recursion_in_log_space(
    rng, frames, nodes, extra_arcs, longest, scale
):
    arcs, gaps = oracles.random_arcs(rng, nodes, 12, extra_arcs, longest, gap_share=0.05)
    graph = LabelGraph(arcs, gaps)
    narrow = (scale * rng.standard_normal((frames, 12))).astype(np.float32)
    logits = narrow.astype(np.float64)

    def expected(scores, **options):
        return oracles.cost_by_recursion(log_softmax(scores), arcs, gaps, **options)

    cost, gradient = ctc_op.ctc_loss_and_grad(logits, graph)
    assert_allclose(cost, expected(logits), rtol=1e-12)
    step = 1e-5 * rng.standard_normal(logits.shape)
    difference = expected(logits + step) - expected(logits - step)
    assert_allclose((gradient * step).sum(), difference / 2, rtol=1e-5)

    narrow_cost, narrow_gradient = ctc_op.ctc_loss_and_grad(narrow, graph)
    assert_allclose(narrow_cost, cost, rtol=2e-7)
    assert_allclose(narrow_gradient, gradient, atol=1e-5, rtol=0)
    best = -expected(logits, combine=np.maximum)
    assert_allclose(ctc_op.forced_align(logits, graph).score, best, rtol=1e-12)


@pytest.mark.parametrize("weight", [1e-300, 1e-30, 1e30, 1e300])
def test_no_weight_underflows_or_overflows(rng, weight):
    logits = rng.standard_normal((200, 5)).astype(np.float32)
    labels = rng.integers(1, 5, 50).tolist()
    graph = LabelGraph.from_slots([{(label,): weight} for label in labels])
    plain, plain_gradient = ctc_op.ctc_loss_and_grad(logits.astype(np.float64), labels)
    cost, gradient = ctc_op.ctc_loss_and_grad(logits, graph)
    assert_allclose(cost, plain - 50 * np.log(weight), rtol=2e-7)
    assert_allclose(gradient, plain_gradient, atol=1e-5)


def test_a_loss_of_billions_is_finite():
    logits = np.zeros((50, 3), np.float32)
    logits[:, 1] = -1e9
    graph = LabelGraph.from_slots([[(1,), (1, 2)], 2, 1])
    cost, gradient = ctc_op.ctc_loss_and_grad(logits, graph)
    assert_allclose(cost, 2e9, rtol=1e-6)
    assert_allclose(gradient[:, 1].sum(), -2, rtol=1e-5)


def test_a_confident_model_keeps_its_small_gradient_in_a_gap():
    logits = np.array([[0, -12, -14], [-12, 0, -14], [-14, -12, 0]], np.float32)
    slots = [..., 1, ...]
    probabilities = np.exp(log_softmax(logits))
    _, occupancy, _ = oracles.by_enumeration(probabilities, oracles.readings_of_slots(slots))
    _, gradient = ctc_op.ctc_loss_and_grad(logits, LabelGraph.from_slots(slots))
    is_small = probabilities < 0.5
    assert_allclose(
        gradient[is_small], (probabilities - occupancy)[is_small], rtol=1e-3, atol=1e-11
    )


@pytest.fixture
def batch(rng):
    graphs = [LabelGraph(*oracles.random_arcs(rng, n, 9, n)) for n in (2, 70, 33, 120, 8)]
    return rng.standard_normal((300, 5, 9)).astype(np.float32), graphs, [7, 300, 129, 288, 16]


def test_the_bits_depend_on_neither_the_batch_nor_the_threads_nor_padding(batch):
    logits, graphs, lengths = batch
    for n, length in enumerate(lengths):
        logits[length:, n] = np.nan
    transposed = logits.swapaxes(0, 1).copy()
    for threads in 1, 2, 5:
        options = {"batch_first": True, "threads": threads}
        costs, gradient = ctc_op.ctc_loss_and_grad(transposed, graphs, lengths, **options)
        alignments = ctc_op.forced_align(transposed, graphs, lengths, **options)
        for n, length in enumerate(lengths):
            cost, alone = ctc_op.ctc_loss_and_grad(logits[:length, n], graphs[n])
            assert np.isfinite(cost)
            assert cost == costs[n]
            assert_array_equal(gradient[n, :length], alone)
            assert not gradient[n, length:].any()
            assert alignments[n].score == ctc_op.forced_align(logits[:length, n], graphs[n]).score


@pytest.mark.parametrize(("dtype", "step"), [(np.float16, 2**-11), (ml_dtypes.bfloat16, 2**-8)])
def test_half_precision_is_rounded_once(batch, dtype, step):
    logits, graphs, lengths = batch
    half = logits.astype(dtype)
    costs, gradient = ctc_op.ctc_loss_and_grad(half, graphs, lengths)
    exact_costs, exact = ctc_op.ctc_loss_and_grad(half.astype(np.float64), graphs, lengths)
    assert (costs.dtype, gradient.dtype) == (np.float32, dtype)
    assert_allclose(costs, exact_costs, rtol=1e-6)
    assert_allclose(gradient.astype(np.float64), exact, rtol=step, atol=2e-6)


def test_plain_sequences_may_stand_beside_graphs(rng):
    logits, labels = rng.standard_normal((9, 3, 4)), [[1, 1, 2], np.array([3]), []]
    mixed = [labels[0], LabelGraph.from_slots(labels[1]), labels[2]]
    assert_allclose(ctc_op.ctc_loss(logits, mixed), ctc_op.ctc_loss(logits, labels))


def test_an_utterance_without_an_answer_leaves_the_others_alone(rng):
    logits = rng.standard_normal((40, 4, 5)).astype(np.float32)
    logits[:, 1, 1:3], logits[33, 2, 4] = -np.inf, np.nan
    graphs, lengths = [LabelGraph.from_slots([[(1, 1), (2, 2, 1)], 3])] * 4, [3, 40, 40, 40]
    with pytest.warns(
        ctc_op.InfeasibleWarning, match="utterance 0 has 3 frames and needs 4; .*-inf"
    ):
        costs, gradient = ctc_op.ctc_loss_and_grad(logits, graphs, lengths)
    assert_array_equal(costs, [np.inf, np.inf, np.nan, ctc_op.ctc_loss(logits[:, 3], graphs[3])])
    assert not gradient[:, :2].any()
    assert np.isnan(gradient[:, 2]).all()
    assert not ctc_op.ctc_loss(logits, graphs, lengths, zero_infinity=True)[:2].any()
    with pytest.warns(ctc_op.InfeasibleWarning):
        scores = [found.score for found in ctc_op.forced_align(logits, graphs, lengths)]
    assert_array_equal(scores[:3], [-np.inf, -np.inf, np.nan])


def test_spans_are_those_of_the_chosen_alternatives():
    said = [4, 4, 0, 1, 0, 3, 3, 0, 3, 2, 4]
    graph = LabelGraph.from_slots([..., 1, [(2,), (3, 3)], [(1,), ()], 2, ...])
    found = ctc_op.forced_align(9 * np.eye(5)[said], graph)
    assert [span[:3] for span in found.spans] == [(1, 3, 4), (3, 5, 7), (3, 8, 9), (2, 9, 10)]


def test_log_probabilities_must_be_normalised(rng):
    logits, graph = 3 + rng.standard_normal((5, 4)), LabelGraph.from_slots([..., 1])
    with pytest.raises(ValueError, match="from_logits=True"):
        ctc_op.ctc_loss(logits, graph, from_logits=False)
    total, occupancy, _ = oracles.by_enumeration(
        np.exp(logits), oracles.readings_of_slots([..., 1])
    )
    cost, gradient = ctc_op.ctc_loss_and_grad(logits, graph, from_logits=False, unnormalized=True)
    assert_allclose(cost, -np.log(total))
    assert_allclose(gradient, -occupancy, atol=1e-12)


def test_logits_are_refused_even_if_a_graph_has_more_distinct_labels_than_frames(rng):
    graph = LabelGraph.from_slots([[(1 + 5 * i + j,) for j in range(5)] for i in range(10)])
    with pytest.raises(ValueError, match="from_logits=True"):
        ctc_op.ctc_loss(3 * rng.standard_normal((40, 100)), graph, from_logits=False)
