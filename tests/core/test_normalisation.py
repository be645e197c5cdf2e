"""Scores that are not the log-probabilities they were said to be."""

import ml_dtypes
import numpy as np
import pytest

import ctc_op
from ctc_op.reference import ctc_ref
from tests.contract import TWO_FRAMES, random_problem

PROBLEM = random_problem(40, 6, 500, 5)
TRANSCRIPTS = PROBLEM.labels, PROBLEM.frame_counts, PROBLEM.label_counts
ADVICE = "from_logits=True.* take their logarithm.* unnormalized=True"

pytestmark = pytest.mark.usefixtures("instruction_set")


def log_softmax(logits):
    shifted = logits - logits.max(-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(-1, keepdims=True))


def loss_of(scores):
    return ctc_op.ctc_loss(scores, *TRANSCRIPTS, from_logits=False, zero_infinity=True)


UNNORMALISED = {
    "logits": PROBLEM.scores,
    "small logits": PROBLEM.scores / 100,
    "large logits": PROBLEM.scores * 30,
    "low logits": PROBLEM.scores - 20,
    "zeros": PROBLEM.scores * 0,
    "masked logits": np.where(np.arange(500) % 7 == 6, -np.inf, PROBLEM.scores),
    "probabilities": np.exp(log_softmax(PROBLEM.scores)),
    "normalised over time": log_softmax(PROBLEM.scores.swapaxes(0, 2)).swapaxes(0, 2),
    "normalised over a long time": log_softmax(PROBLEM.scores) - np.log(5),
}


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.float16, ml_dtypes.bfloat16])
@pytest.mark.parametrize("name", UNNORMALISED)
def test_unnormalised_scores_are_refused_before_anything_is_written(name, dtype):
    scores = UNNORMALISED[name].astype(dtype)
    out = np.ones_like(scores)
    with pytest.raises(ValueError, match=f"^logits .*{ADVICE}"):
        ctc_op.ctc_loss_and_grad(scores, *TRANSCRIPTS, from_logits=False, out=out)
    assert (out == 1).all()


def test_unnormalised_scores_get_their_true_derivative_on_request():
    options = {"from_logits": False}
    found = ctc_op.ctc_loss_and_grad(PROBLEM.scores, *TRANSCRIPTS, unnormalized=True, **options)
    expected = ctc_ref(PROBLEM.scores, *TRANSCRIPTS, length_unit="frames", **options)
    for a, b in zip(found, expected, strict=True):
        np.testing.assert_allclose(a, b, rtol=1e-6, atol=1e-6)


def test_logits_may_look_like_probabilities():
    assert ctc_op.ctc_loss(TWO_FRAMES, [1, 2]) == pytest.approx(2.4628584)


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.float16, ml_dtypes.bfloat16])
@pytest.mark.parametrize("padding", [0, 5, np.nan])
def test_rounding_and_padding_are_accepted(dtype, padding):
    scores = log_softmax(3 * PROBLEM.scores).astype(dtype)
    scores[np.arange(40)[:, None] >= PROBLEM.frame_counts] = padding
    assert np.isfinite(loss_of(scores)).all()


@pytest.mark.parametrize("padding", [0, -1, -100, -np.inf])
def test_padding_that_the_lengths_do_not_leave_out_is_accepted(padding):
    scores = log_softmax(PROBLEM.scores)
    scores[2:] = padding
    assert not np.isnan(loss_of(scores)).any()


@pytest.mark.parametrize("offset", [0, 40, 100])
@pytest.mark.parametrize("seed", range(20))
def test_a_log_softmax_computed_in_bfloat16_is_accepted(offset, seed):
    normal = np.random.default_rng(seed).standard_normal(PROBLEM.scores.shape)
    logits = (3 * normal + offset).astype(ml_dtypes.bfloat16)
    log_sums = np.logaddexp.reduce(logits.astype(np.float64), -1, keepdims=True)
    scores = logits - log_sums.astype(ml_dtypes.bfloat16)
    assert np.isfinite([loss_of(scores), loss_of(scores.astype(np.float32))]).all()


@pytest.mark.parametrize("mask", [-np.inf, -3.4e38, -1e9, -1e4, -100, -30, np.log(1e-8)])
@pytest.mark.parametrize("where", [np.s_[..., 20:], np.s_[:]], ids=["classes", "frames"])
def test_masks_that_follow_the_log_softmax_are_accepted(mask, where):
    scores = log_softmax(PROBLEM.scores)
    scores[where] = mask
    assert not np.isnan(loss_of(scores)).any()


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_nan_and_overflow_give_nan_for_a_loss_scaler_to_find(value):
    scores = log_softmax(PROBLEM.scores)
    scores[..., 3] = value
    assert np.isnan(loss_of(scores)[PROBLEM.frame_counts > 0]).all()
