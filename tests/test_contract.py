"""The tables of contract.py, through the NumPy API, the graph and warp-ctc's C interface."""

import contextlib
from dataclasses import replace

import numpy as np
import pytest

import ctc_op
from tests.contract import ANSWERS, KINDS, REFUSALS, assert_accurate, of_kind, random_problem
from tests.front_ends import (
    GRAPH_NAMES,
    NUMPY_NAMES,
    call,
    through_graph,
    through_numpy,
    through_warpctc,
)

FROM_LOGITS = [name for name, answer in ANSWERS.items() if answer.problem.from_logits]


def expected_warning(answer):
    if not answer.infeasible or answer.problem.zero_infinity:
        return contextlib.nullcontext()
    n = answer.infeasible[0]
    pattern = f"utterance {n} has {answer.problem.frame_counts[n]} frames and needs"
    return pytest.warns(ctc_op.InfeasibleWarning, match=pattern)


@pytest.mark.parametrize("name", ANSWERS)
def test_numpy_gives_the_stated_answer(name, instruction_set):
    answer = ANSWERS[name]
    with expected_warning(answer):
        costs, gradients = through_numpy(answer.problem)
    answer.check(costs, gradients)
    with expected_warning(answer):
        np.testing.assert_array_equal(call(ctc_op.ctc_loss, answer.problem), costs)


@pytest.mark.parametrize("name", ANSWERS)
def test_float64_keeps_the_same_contract(name, instruction_set):
    problem = ANSWERS[name].problem.astype(np.float64)
    # A float64 near 1e9 is itself only good to 1e-7, in the reference as anywhere.
    tolerance = 1e-6 if "-1e9" in name or "-3e6" in name else None
    with expected_warning(ANSWERS[name]):
        assert_accurate(problem, *through_numpy(problem), tolerance)


@pytest.mark.parametrize("name", FROM_LOGITS)
def test_the_graph_gives_the_stated_answer(name):
    with expected_warning(ANSWERS[name]):
        ANSWERS[name].check(*through_graph(ANSWERS[name].problem))


@pytest.mark.parametrize(
    "name", [name for name in FROM_LOGITS if not ANSWERS[name].problem.zero_infinity]
)
def test_warpctc_gives_the_stated_answer_but_too_short_costs_nothing(name):
    costs, gradients = through_warpctc(ANSWERS[name].problem)
    if name in ("too short", "more labels than frames", "labels but no frames"):
        assert costs[0] == 0
        costs[0] = np.inf
    ANSWERS[name].check(costs, gradients)


@pytest.mark.parametrize("shape", [(40, 9, 5), (300, 40, 5000), (5000, 300, 29)], ids=str)
@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_score_is_accurate(kind, shape, instruction_set):
    answer = of_kind(kind, *shape)
    answer.check(*through_numpy(answer.problem))


@pytest.mark.parametrize("kind", list(KINDS)[:7])
def test_fifty_thousand_frames_are_accurate(kind):
    answer = of_kind(kind, 50_000, 60, 8)
    answer.check(*through_numpy(answer.problem))


@pytest.mark.parametrize("name", REFUSALS)
@pytest.mark.parametrize(
    ("front_end", "names"),
    [
        (through_numpy, NUMPY_NAMES),
        (through_graph, GRAPH_NAMES),
        (through_warpctc, GRAPH_NAMES | {"frame_counts": "utt_lens"}),
    ],
    ids=["numpy", "graph", "warpctc"],
)
def test_a_refusal_names_the_argument_the_utterance_and_the_value(name, front_end, names):
    problem, field, pattern = REFUSALS[name]
    with pytest.raises(ValueError, match=f"^{names[field]}.*{pattern}"):
        front_end(problem)


def check_fractions_as_percentages(device, zero_infinity):
    def costs(percentages):
        given = replace(problem, frame_counts=np.array(percentages))
        return through_graph(given, device, length_unit="percent")[0]

    problem = random_problem(300, 2, 5, 2, ragged=False, zero_infinity=zero_infinity)
    problem.labels[:] = [1, 2]
    with pytest.raises(ValueError, match=r"^uttlens_pct .*fractions.*utterance 1 gets 1 .*by 100"):
        costs([1.0, 0.6])
    assert (costs([1.0, 0.7]) > 0).all()  # Both are long enough.
    if zero_infinity:
        assert costs([2.0, 0.6])[1] == 0


@pytest.mark.parametrize("zero_infinity", [False, True])
def test_fractions_in_place_of_percentages_are_refused(zero_infinity):
    check_fractions_as_percentages("cpu", zero_infinity)


@pytest.mark.parametrize("name", REFUSALS)
def test_a_refusal_writes_nothing(name):
    problem, _, pattern = REFUSALS[name]
    out = np.full_like(problem.scores, 7)
    with pytest.raises(ValueError, match=pattern):
        call(ctc_op.ctc_loss_and_grad, problem, out=out)
    assert (out == 7).all()
