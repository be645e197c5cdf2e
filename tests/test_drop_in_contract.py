"""What all the adapters owe: the tables of contract.py, and the bits that NumPy gives."""

import re
from dataclasses import replace

import numpy as np
import pytest

from tests.contract import (
    ANSWERS,
    KINDS,
    REFUSALS,
    assert_accurate,
    assert_same_bits,
    of_kind,
    random_problem,
)
from tests.drop_ins import (
    ALPHABETS,
    DTYPES,
    feasible_problem,
    through_jax,
    through_paddle,
    through_torch,
)
from tests.front_ends import NUMPY_NAMES, through_graph, through_numpy
from tests.programs import run_python

FRONT_ENDS = {"torch": through_torch, "jax": through_jax, "paddle": through_paddle}
TORCH_NAMES = NUMPY_NAMES | {"labels": "targets", "label_counts": "target_lengths"}


def require_rounding_to_nearest(front_end, dtype):
    if front_end is through_paddle and dtype == np.float16:
        paddle = pytest.importorskip("paddle")
        if paddle.to_tensor(1.0009).astype("float16").item() == 1:
            pytest.skip("this Paddle's own cast to float16 rounds towards zero")


def front_end_of(framework):
    pytest.importorskip(framework)
    return FRONT_ENDS[framework]


@pytest.fixture(params=FRONT_ENDS)
def front_end(request):
    return front_end_of(request.param)


@pytest.mark.parametrize(
    ("framework", "name"),
    [
        (framework, name)
        for framework in FRONT_ENDS
        for name, answer in ANSWERS.items()
        if answer.problem.from_logits or framework == "torch"
    ],
)
@pytest.mark.filterwarnings("ignore::ctc_op.InfeasibleWarning")
def test_the_stated_answer(framework, name):
    answer = ANSWERS[name]
    costs, gradients = front_end_of(framework)(answer.problem)
    if framework == "paddle" and not answer.problem.zero_infinity:
        problem = answer.problem
        unmasked = replace(problem, scores=np.zeros_like(problem.scores))
        is_too_short = (unmasked.reference[0] == np.inf) & ~np.isnan(costs)
        assert not costs[is_too_short].any()
        costs[is_too_short] = np.inf
    answer.check(costs, gradients)


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_score_is_accurate(front_end, kind):
    answer = of_kind(kind, 300, 40, 29)
    answer.check(*front_end(answer.problem))


@pytest.mark.parametrize(
    ("framework", "name"),
    [
        (framework, name)
        for framework in FRONT_ENDS
        for name, (_, field, _) in REFUSALS.items()
        if framework != "jax" or not field.endswith("counts")  # paddings are no lengths
    ],
)
def test_a_refusal_names_the_argument_the_utterance_and_the_value(framework, name):
    problem, field, pattern = REFUSALS[name]
    names = TORCH_NAMES if framework == "torch" else NUMPY_NAMES
    with pytest.raises(ValueError, match=f"^{names[field]}.*{pattern}") as refusal:
        front_end_of(framework)(problem)
    assert isinstance(refusal.value, RuntimeError) == (framework == "torch")


@pytest.mark.parametrize("classes", ALPHABETS)
@pytest.mark.parametrize("dtype", DTYPES)
def test_the_bits_are_numpys(front_end, dtype, classes):
    require_rounding_to_nearest(front_end, dtype)
    problem = random_problem(90, 20, classes, 9, blank=2).astype(dtype)
    results = front_end(problem)
    assert_accurate(problem, *results)
    assert_same_bits(results, through_numpy(problem))


@pytest.mark.parametrize("penalty", [0, 0.05, -2])
def test_the_bits_are_the_graphs_with_any_delay_penalty(front_end, penalty):
    problem = random_problem(90, 20, 29, 9, delay_penalty=penalty)
    assert_accurate(problem, *front_end(problem))
    assert_same_bits(front_end(problem), through_numpy(problem))
    assert_same_bits(front_end(problem), through_graph(problem))


@pytest.mark.parametrize("classes", ALPHABETS)
@pytest.mark.parametrize("dtype", DTYPES)
def test_the_gradient_is_rounded_once_after_the_adjoint(front_end, dtype, classes):
    require_rounding_to_nearest(front_end, dtype)
    problem = feasible_problem(classes).astype(dtype)
    problem.scores[..., 0] += 9  # the other classes' gradients are subnormal in float16
    wide = np.float64 if dtype == np.float64 else np.float32
    weights = np.array([30000, -3, 0, 0.37], wide)
    expected = through_numpy(problem.astype(wide))[1] * weights[:, None]
    np.testing.assert_array_equal(front_end(problem, weights)[1], expected.astype(dtype))


@pytest.mark.parametrize("classes", ALPHABETS)
def test_padding_and_impossible_targets_stay_zero_under_any_adjoint(front_end, classes):
    problem = replace(feasible_problem(classes), frame_counts=np.array([2, 11, 19, 15]))
    _, gradients = front_end(problem, np.array([np.nan, np.inf, 1, 1], np.float32))
    assert not gradients[:, 0].any()
    assert not gradients[11:, 1].any()
    assert np.isinf(gradients[:11, 1]).all()


@pytest.mark.parametrize("penalty", [np.nan, np.inf, -101])
def test_a_delay_penalty_past_its_limit_is_refused(front_end, penalty):
    with pytest.raises(ValueError, match=f"delay_penalty must be from -100 to 100, not {penalty}"):
        front_end(feasible_problem(delay_penalty=penalty))


@pytest.mark.parametrize(
    ("framework", "old"), [("torch", "2.4.1+cpu"), ("paddle", "2.6.2"), ("jax", "0.5.3")]
)
def test_a_framework_that_is_too_old_is_refused_in_a_sentence(framework, old):
    pytest.importorskip(framework)
    code = f"""
import {framework}
{framework}.__version__ = "{old}"
try:
    import ctc_op.{framework}
except ImportError as error:
    print(error)
"""
    assert re.fullmatch(
        rf"ctc-op needs \w+ [\d.]+ or later, but {re.escape(old)} is installed\n", run_python(code)
    )
