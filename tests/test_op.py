"""The CTC op in a graph, on the CPU transformer."""

import itertools
from dataclasses import replace

import numpy as np
import pytest

import ctc_op.graph as ng
from ctc_op import CTC, InfeasibleWarning, ctc
from ctc_op.reference import ctc_ref
from ctc_op.transformers import make_transformer, register_kernel
from ctc_op.transformers.ctc_cpu import CTCKernel
from tests.contract import assert_accurate, assert_same_bits, random_problem
from tests.front_ends import ctc_graph, through_graph, through_numpy

PROBLEM = random_problem(20, 5, 7, 3)
REC, N, V = ng.make_axis(20, "REC"), ng.make_axis(3, "N"), ng.make_axis(7)


def evaluate(results, inputs, values):
    with make_transformer() as transformer:
        return transformer.computation(results, *inputs)(*values)


def test_it_describes_five_tensors():
    costs, inputs, _ = ctc_graph(PROBLEM)
    assert isinstance(costs, CTC)
    assert costs.tensor_description().axes == (N,)
    assert [td.axes for td in costs.call_info()] == [op.axes for op in (*inputs, inputs[0])]


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_concatenated_labels_may_have_spare_room(dtype):
    problem = PROBLEM.astype(dtype)
    labels = np.append(problem.flat_labels, [-1] * 9).astype(np.int32)
    assert_accurate(problem, *through_graph(problem, labels=labels))


@pytest.mark.parametrize(
    "percentages",
    [
        np.array([100, 99, 57], "u1"),
        np.float32([150, 149, 43]) / 150 * 100,
        np.array([1e2, 0, 33.3]),
    ],
)
def test_percentages_agree_with_the_reference(percentages):
    problem = random_problem(150, 0, 4, 3)
    costs, gradients = through_graph(
        replace(problem, frame_counts=percentages), length_unit="percent"
    )
    expected = ctc_ref(problem.scores, [], percentages, [0] * 3)
    np.testing.assert_allclose(costs, expected[0], rtol=1e-6)
    np.testing.assert_allclose(gradients, expected[1], atol=1e-5)


def test_the_derivative_follows_the_incoming_adjoint():
    costs, inputs, values = ctc_graph(PROBLEM)
    weights = np.float32([2, 0, -5])
    derivatives = [
        ng.deriv(ng.sum(-3 * costs, out_axes=()), inputs[0]),
        ng.deriv(costs, inputs[0], error=ng.constant(weights, [N])),
        ng.deriv(ng.mean(costs * costs), inputs[0]),
    ]
    true_costs, true_gradients = PROBLEM.reference
    factors = np.full(3, -3), weights, 2 * true_costs / 3
    for actual, factor in zip(evaluate(derivatives, inputs, values), factors, strict=True):
        np.testing.assert_allclose(actual, true_gradients * factor[:, None], atol=5e-5)


def test_a_float16_gradient_is_rounded_after_its_adjoint():
    problem = replace(PROBLEM, scores=(6 * PROBLEM.scores).astype(np.float16))
    costs, inputs, values = ctc_graph(problem)
    gradients = evaluate(ng.deriv(1024 * costs, inputs[0]), inputs, values)
    expected = 1024 * through_numpy(problem.astype(np.float32))[1]
    assert_same_bits([gradients], [expected.astype(np.float16)])


def test_float16_percentages_are_refused_even_by_a_wider_placeholder():
    problem = replace(PROBLEM, frame_counts=np.float32([100, 90, 80]))
    costs, inputs, values = ctc_graph(problem, length_unit="percent")
    with pytest.raises(TypeError, match="too coarse"):
        evaluate(costs, inputs, [*values[:2], values[2].astype(np.float16), values[3]])


@pytest.mark.parametrize(("held", "fed"), [("f4", "f4"), ("f4", "f8"), ("f8", "f4")])
def test_float32_percentages_are_refused_where_they_can_lose_a_frame(held, fed):
    def cost(frames, held, fed):
        activs = ng.constant(np.zeros((frames, 1, 2)), [ng.make_axis(frames, "REC"), one, two])
        percentages = ng.placeholder([one], held)
        op = ctc(activs, ng.constant([1], [one]), percentages, ng.constant([0], [one]))
        return evaluate(op, [percentages], [np.array([100 * (frames - 1) / frames], fed)])[0]

    one, two = ng.make_axis(1, "N"), ng.make_axis(2)
    assert cost(2**16, held, fed) == pytest.approx((2**16 - 1) * np.log(2), rel=1e-9)
    assert cost(2**16 + 1, "f8", "f8") == pytest.approx(2**16 * np.log(2), rel=1e-9)
    with pytest.raises(TypeError, match=r"float32, which is too coarse.* Pass float64"):
        cost(2**16 + 1, held, fed)


def test_a_gradient_only_computation_is_never_stale():
    costs, inputs, values = ctc_graph(PROBLEM)
    step = make_transformer().computation(ng.deriv(costs, inputs[0]), *inputs)
    first, second = step(*values), step(-values[0], *values[1:])
    assert_same_bits([first], through_numpy(PROBLEM)[1:])
    assert_same_bits([second], through_numpy(replace(PROBLEM, scores=-values[0]))[1:])


def test_a_loss_only_computation_has_no_gradient_buffer():
    costs, inputs, values = ctc_graph(PROBLEM)
    ng.deriv(costs, inputs[0])
    step = make_transformer().computation(costs, *inputs)
    assert_accurate(PROBLEM, step(*values))
    [kernel] = step._plan.kernels
    assert kernel.tensor_view_from_td(costs.call_info()[4]).tensor is None


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_the_axes_may_come_in_any_order(order):
    activs = ng.placeholder([(REC, N, V)[i] for i in order])
    lbls = ng.constant(PROBLEM.labels.T, [ng.make_axis(5), N])
    counts = ng.constant(PROBLEM.frame_counts, [N]), ng.constant(PROBLEM.label_counts, [N])
    costs = ctc(activs, lbls, *counts, length_unit="frames")
    actual = evaluate([costs, ng.deriv(costs, activs)], [activs], [PROBLEM.scores.transpose(order)])
    expected = through_numpy(PROBLEM)
    assert_same_bits(actual, (expected[0], expected[1].transpose(order)))


def test_a_refused_step_changes_no_variable_and_the_next_one_works():
    costs, inputs, values = ctc_graph(PROBLEM)
    steps = ng.variable([])
    counted = [ng.assign(steps, steps + 1), costs]
    step = make_transformer().computation(counted, *inputs)
    with pytest.raises(ValueError, match="lbls: utterance 0 has 0"):
        step(values[0], 0 * values[1], *values[2:])
    count, cost_values = step(*values)
    assert count == 1
    assert_accurate(PROBLEM, cost_values)


def test_only_the_first_derivative_with_respect_to_activs_exists():
    costs, inputs, _ = ctc_graph(replace(PROBLEM, frame_counts=np.ones(3)))
    with pytest.raises(NotImplementedError, match="CTC has no second derivative"):
        ng.deriv(ng.deriv(costs, inputs[0]), inputs[0])
    with pytest.raises(ValueError, match="only with respect to activs"):
        ng.deriv(costs, inputs[2])


@pytest.mark.parametrize(
    ("error", "pattern", "change"),
    [
        (TypeError, "activs must be a graph op", {"activs": PROBLEM.scores}),
        (TypeError, "activs must be float32", {"activs": ng.placeholder([REC, N, V], "i4")}),
        (ValueError, "axis named REC", {"activs": ng.placeholder([ng.make_axis(20), N, V])}),
        (ValueError, "axis named REC", {"activs": ng.placeholder([REC, N])}),
        (ValueError, "lbls must have one axis", {"lbls": ng.placeholder([REC, V])}),
        (ValueError, "lbl_lens must have one value", {"lbl_lens": ng.placeholder([V])}),
        (TypeError, "too coarse", {"uttlens_pct": ng.placeholder([N], "float16")}),
        (ValueError, "length_unit", {"length_unit": "seconds"}),
        (TypeError, "blank must be an integer", {"blank": None}),
    ],
)
def test_a_wrong_graph_is_refused_as_it_is_built(error, pattern, change):
    good = {"activs": ng.placeholder([REC, N, V]), "lbls": ng.placeholder([REC])}
    good |= {"uttlens_pct": ng.placeholder([N]), "lbl_lens": ng.placeholder([N])}
    with pytest.raises(error, match=pattern):
        ctc(**good | change)


def test_an_utterance_with_no_path_and_all_padding_stay_zero_under_an_infinite_adjoint():
    problem = replace(PROBLEM, frame_counts=np.array([2, 12, 20]))
    costs, inputs, values = ctc_graph(problem)
    with pytest.warns(InfeasibleWarning):
        gradient = evaluate(ng.deriv(ng.sum(costs * costs), inputs[0]), inputs, values)
    true_costs, true_gradients = problem.reference
    assert not gradient[:, 0].any()
    expected = 2 * true_costs[1:, None] * true_gradients[:, 1:]
    np.testing.assert_allclose(gradient[:, 1:], expected, atol=1e-4)


def test_an_adjoint_that_is_known_beforehand_scales_the_gradient():
    costs, inputs, values = ctc_graph(PROBLEM)
    weights = ng.placeholder([N])
    derivative = ng.deriv(ng.mean(weights * costs), inputs[0])
    step = make_transformer().computation(derivative, *inputs, weights)
    for given in np.float32([[3, 0, -6], [6, 3, 3]]):
        expected = through_numpy(PROBLEM)[1] * (np.float32(1 / 3) * given)[:, None]
        np.testing.assert_array_equal(step(*values, given), expected)


def test_the_plain_gradient_stays_plain_beside_a_weighted_one():
    costs, inputs, values = ctc_graph(PROBLEM)
    plain, doubled = evaluate([costs.grads, ng.deriv(2 * costs, inputs[0])], inputs, values)
    assert_same_bits([plain, doubled / 2], [through_numpy(PROBLEM)[1]] * 2)


def test_two_losses_may_weight_each_other():
    first, inputs, values = ctc_graph(PROBLEM)
    second = ctc(2 * inputs[0], *inputs[1:], length_unit="frames")
    gradient = evaluate(ng.deriv(first * second, inputs[0]), inputs, values)
    a, da = PROBLEM.reference
    b, db = replace(PROBLEM, scores=2 * PROBLEM.scores).reference
    np.testing.assert_allclose(gradient, b[:, None] * da + 2 * a[:, None] * db, atol=1e-4)


def test_a_strangers_kernel_still_gets_the_adjoint_applied():
    class Theirs(CTC):
        pass

    @register_kernel(Theirs, "cpu")
    class OnesKernel(CTCKernel):
        def execute(self):
            self.grads[...] = 1

        def check(self):
            pass

    _, inputs, values = ctc_graph(PROBLEM)
    assert (evaluate(ng.deriv(5 * Theirs(*inputs), inputs[0]), inputs, values) == 5).all()
