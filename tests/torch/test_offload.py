"""The loss on a device without our kernels, where only compact scores reach the CPU."""

from contextlib import nullcontext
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
from tests.drop_ins import DTYPES, feasible_problem, through_torch, torch_arguments

torch = pytest.importorskip("torch")

from ctc_op.torch import ctc_loss  # noqa: E402
from tests.torch.other_device import Traffic, compact_route, lazy_device  # noqa: E402


def through_columns(problem, weights=None):
    with compact_route():
        return through_torch(problem, weights)


@pytest.mark.parametrize("name", ANSWERS)
def test_the_stated_answer(name):
    ANSWERS[name].check(*through_columns(ANSWERS[name].problem))


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_score_is_accurate(kind):
    answer = of_kind(kind, 300, 40, 5000)
    answer.check(*through_columns(answer.problem))


@pytest.mark.parametrize("from_logits", [True, False])
@pytest.mark.parametrize("dtype", DTYPES)
def test_every_dtype_is_accurate_with_a_delay_penalty(dtype, from_logits):
    problem = random_problem(40, 9, 300, 5, blank=2, from_logits=from_logits, delay_penalty=0.1)
    problem = problem.astype(dtype)
    assert_accurate(problem, *through_columns(problem))


@pytest.mark.parametrize(
    "row", [[3e38] * 4, [-1e10 + 1, -1e10 + 1, -1e10, -1e10], [-9e9, -9e9, -9e9, -1e10]]
)
def test_extreme_peaks_lose_nothing(row):
    problem = random_problem(3, 1, 4, 1).astype(np.float64)
    problem.labels[:], problem.scores[1, 0] = 1, row
    assert_accurate(problem, *through_columns(problem))


@pytest.mark.parametrize("name", REFUSALS)
def test_a_refusal_quotes_the_users_own_classes(name):
    problem, _, pattern = REFUSALS[name]
    with pytest.raises(ValueError, match=pattern):
        through_columns(problem)


def test_an_utterance_has_the_same_bits_in_any_batch():
    problem = random_problem(60, 40, 300, 4)
    costs, gradients = through_columns(problem)
    for n, frames in enumerate(problem.frame_counts):
        expected = costs[n : n + 1], gradients[:frames, n : n + 1]
        assert_same_bits(through_columns(problem.only(n)), expected)


def test_half_precision_is_rounded_once_after_the_adjoint():
    problem = feasible_problem(300).astype(np.float16)
    problem.scores[..., 0] += 9  # the other classes' gradients are subnormal in float16
    weights = np.array([30000, -3, 0, 0.37], np.float32)
    expected = problem.reference[1] * weights[:, None]
    error = np.abs(through_columns(problem, weights)[1] - expected)
    assert (error <= 2.0**-11 * 1.01 * np.abs(expected) + 2.0**-24).all()


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_padding_and_impossible_targets_stay_zero_under_any_adjoint(dtype):
    problem = replace(feasible_problem(300), frame_counts=np.array([2, 11, 19, 15])).astype(dtype)
    _, gradients = through_columns(problem, np.array([np.nan, np.inf, 1, 1], np.float32))
    assert not gradients[:, 0].any()
    assert not gradients[11:, 1].any()
    assert np.isinf(gradients[:11, 1]).all()


@pytest.mark.parametrize("reduction", ["none", "mean", "sum"])
@pytest.mark.parametrize(
    "form",
    [
        lambda x, y, t, n: (x, [row[:k] for row, k in zip(y, n, strict=True)], t, None, False),
        lambda x, y, t, n: (x.transpose(0, 1), y.int(), t.tolist(), n, True),
        lambda x, y, t, n: (x.mT.contiguous().mT.bfloat16(), y.flatten(), None, n, False),
        lambda x, y, t, n: (x[:, 0], y[0], None, None, False),
    ],
    ids=["list", "batch first", "strided and concatenated", "one utterance"],
)
def test_every_form_and_reduction_gives_what_the_cpu_does(form, reduction):
    logits, *rest = torch_arguments(feasible_problem(300))

    def step():
        *arguments, batch_first = form(logits, *rest)
        loss = ctc_loss(*arguments, 0, reduction, from_logits=True, batch_first=batch_first)
        return loss, torch.autograd.grad(loss, logits, torch.full_like(loss, 3))

    with compact_route():
        results = step()
    torch.testing.assert_close(results, step(), rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize(
    ("transform", "is_refused"),
    [
        (lambda x: x, 1),
        (lambda x: x - 20, 1),
        (lambda x: x.softmax(2), 1),
        (lambda x: x.log_softmax(2), 0),
        (lambda x: x.bfloat16().log_softmax(2), 0),
        (lambda x: x.log_softmax(2).index_fill(2, torch.arange(100, 300), -np.inf), 0),
    ],
    ids=["logits", "too low", "probabilities", "normalised", "rounded", "masked afterwards"],
)
def test_only_unnormalised_live_frames_are_refused(transform, is_refused):
    logits, *rest = torch_arguments(feasible_problem(300))
    scores = transform(logits.detach())
    scores[11:, 1] = scores[19:, 2] = scores[15:, 3] = 5
    refusal = pytest.raises(ValueError, match="unnormalized=True") if is_refused else nullcontext()
    with compact_route():
        with refusal:
            ctc_loss(scores, *rest)
        found = ctc_loss(scores, *rest, unnormalized=True)
    torch.testing.assert_close(found, ctc_loss(scores, *rest, unnormalized=True))


@pytest.mark.parametrize("from_logits", [True, False])
@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_a_real_device_moves_few_bytes_and_needs_no_float64(dtype, from_logits):
    problem = random_problem(100, 10, 3000, 4, from_logits=from_logits).astype(dtype)
    on_cpu = torch_arguments(problem)
    scores, *rest = (x.detach().to(lazy_device()) for x in on_cpu)
    with Traffic() as traffic:
        costs = ctc_loss(
            scores.requires_grad_(), *rest, 0, "none", from_logits=from_logits, unnormalized=True
        )
        with torch.no_grad():  # autograd's engine would hide the backward pass from Traffic
            gradient = costs.grad_fn(torch.ones_like(costs))
    assert 0 < traffic.bytes < scores.nbytes / 20
    assert torch.float64 not in traffic.dtypes
    assert_accurate(problem, costs.numpy(force=True), gradient.numpy(force=True))


def test_a_device_with_no_views_inside_an_operator_still_gets_its_gradient():
    problem = feasible_problem(300)
    scores, *rest = torch_arguments(problem, lazy_device())
    costs = ctc_loss(scores, *rest, 0, "none", from_logits=True)
    [gradient] = torch.autograd.grad(costs.sum(), scores, create_graph=True)
    assert_accurate(problem, costs.numpy(force=True), gradient.numpy(force=True))
