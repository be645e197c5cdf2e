"""The tables of tests/contract.py on the GPU."""

import numpy as np
import pytest

from ctc_op._core.library import lib
from tests.contract import (
    ANSWERS,
    KINDS,
    REFUSALS,
    assert_accurate,
    assert_same_bits,
    of_kind,
    random_problem,
)
from tests.front_ends import GRAPH_NAMES, through_graph
from tests.gpu.front_ends import Resident, through_cuda, through_warpctc
from tests.test_contract import FROM_LOGITS, check_fractions_as_percentages, expected_warning

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize("name", ANSWERS)
def test_the_kernels_give_the_stated_answer(name, runtime):
    answer = ANSWERS[name]
    resident = Resident(runtime, answer.problem).queue()
    costs, gradients = resident.results()
    answer.check(costs, gradients)
    is_infeasible = np.isin(
        runtime.download(resident.outcomes), [lib.CTC_OP_TOO_SHORT, lib.CTC_OP_MASKED]
    )
    assert np.flatnonzero(is_infeasible).tolist() == answer.infeasible
    assert_same_bits(through_cuda(runtime, answer.problem, with_gradients=False), [costs])


@pytest.mark.parametrize("name", ANSWERS)
def test_float64_keeps_the_same_contract(name, runtime):
    problem = ANSWERS[name].problem.astype(np.float64)
    tolerance = 1e-6 if "-1e9" in name or "-3e6" in name else None  # as on the CPU
    assert_accurate(problem, *through_cuda(runtime, problem), tolerance)


@pytest.mark.parametrize("name", FROM_LOGITS)
def test_the_graph_gives_the_stated_answer(name):
    with expected_warning(ANSWERS[name]):
        ANSWERS[name].check(*through_graph(ANSWERS[name].problem, "gpu"))


@pytest.mark.parametrize("name", [n for n in FROM_LOGITS if not ANSWERS[n].problem.zero_infinity])
def test_warpctc_gives_the_stated_answer_but_too_short_costs_nothing(name, runtime):
    costs, gradients = through_warpctc(runtime, ANSWERS[name].problem)
    is_too_short = name in ("too short", "more labels than frames", "labels but no frames")
    assert not (is_too_short and costs[0])
    ANSWERS[name].check(np.float32([np.inf]) if is_too_short else costs, gradients)


@pytest.mark.parametrize("shape", [(40, 9, 5), (300, 40, 5000), (5000, 300, 29)], ids=str)
@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_score_is_accurate(kind, shape, runtime):
    answer = of_kind(kind, *shape)
    answer.check(*through_cuda(runtime, answer.problem))


@pytest.mark.parametrize("kind", list(KINDS)[:7])
def test_fifty_thousand_frames_are_accurate(kind, runtime):
    answer = of_kind(kind, 50_000, 60, 8)
    answer.check(*through_cuda(runtime, answer.problem))


@pytest.mark.parametrize("name", REFUSALS)
def test_the_graph_refuses_in_the_same_words_as_on_the_cpu(name):
    problem, field, pattern = REFUSALS[name]
    with pytest.raises(ValueError, match=f"^{GRAPH_NAMES[field]}.*{pattern}") as on_gpu:
        through_graph(problem, "gpu")
    with pytest.raises(ValueError, match=pattern) as on_cpu:
        through_graph(problem, "cpu")
    assert str(on_gpu.value) == str(on_cpu.value)


@pytest.mark.parametrize("zero_infinity", [False, True])
def test_fractions_in_place_of_percentages_are_refused(zero_infinity):
    check_fractions_as_percentages("gpu", zero_infinity)


@pytest.mark.parametrize("value", [-1, -(2**63), 2**32 + 1, 2**63 - 1, 41])
@pytest.mark.parametrize("field", ["labels", "frame_counts", "label_counts"])
def test_a_refused_utterance_is_nan_and_leaves_the_others_alone(field, value, runtime):
    problem = random_problem(40, 9, 7, 3, ragged=False)
    expected = through_cuda(runtime, problem)
    getattr(problem, field)[1] = value
    resident = Resident(runtime, problem).queue()
    costs, gradients = resident.results()
    assert runtime.download(resident.outcomes).tolist() == [0, lib.CTC_OP_REFUSED, 0]
    assert np.isnan(costs[1])
    assert np.isnan(gradients[:, 1]).all()
    assert_same_bits([costs[::2], gradients[:, ::2]], [expected[0][::2], expected[1][:, ::2]])


@pytest.mark.parametrize("count", [-1, 20, 2**63 - 1])
def test_a_bad_count_refuses_all_concatenated_labels_from_there_on(count, runtime):
    problem = random_problem(40, 9, 7, 3, ragged=False)
    labels, problem.label_counts[1] = problem.flat_labels, count
    (costs,) = through_cuda(runtime, problem, labels=labels, with_gradients=False)
    assert np.isnan(costs).tolist() == [False, True, True]
