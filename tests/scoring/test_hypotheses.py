"""`score_hypotheses` in both forms, and what it has in common with `PrefixScorer`."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ctc_op
from ctc_op import reference
from tests.enumeration import log_softmax
from tests.scoring.oracle import log, outputs_of, small_scores


def in_torch(logits, *arguments, **options):
    torch = pytest.importorskip("torch")
    from ctc_op.torch import score_hypotheses

    return score_hypotheses(torch.from_numpy(logits), *arguments, **options).numpy()


def by_prefixes(logits, hypotheses, **options):
    return ctc_op.PrefixScorer(logits, **options).complete(hypotheses)


both_forms = pytest.mark.parametrize("score", [ctc_op.score_hypotheses, in_torch])
all_scorers = pytest.mark.parametrize("score", [ctc_op.score_hypotheses, in_torch, by_prefixes])


@both_forms
@pytest.mark.parametrize("options", [{}, {"from_logits": False, "unnormalized": True}])
def test_scores_equal_the_enumeration_of_all_paths(score, options):
    for seed in range(18):
        logits, blank, hypotheses = small_scores(seed)
        outputs = outputs_of(logits if options else log_softmax(logits), blank)
        expected = log([outputs.get(tuple(labels), 0) for labels in hypotheses])
        for dtype, tolerance in (np.float64, 1e-12), (np.float32, 2e-6):
            found = score(logits.astype(dtype), hypotheses, blank=blank, **options)
            assert found.dtype == dtype
            assert_allclose(found, expected, atol=tolerance, rtol=tolerance)


@both_forms
@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_a_long_list_over_a_large_alphabet_with_large_logits(rng, score, dtype):
    logits = (1000 + 4 * rng.standard_normal((300, 2000))).astype(dtype)
    padded, lengths = rng.integers(1, 2000, (65, 60)), rng.integers(61, size=65)
    found = score(logits, padded, lengths)
    for h in 0, 17, 44:
        expected, _ = reference.ctc_ref(logits[:, None], padded[h], [100], [lengths[h]])
        assert_allclose(-found[h], expected[0], rtol=2e-7)
    assert_array_equal(found, score(logits, [r[:n] for r, n in zip(padded, lengths, strict=True)]))


@all_scorers
@pytest.mark.parametrize("from_logits", [True, False])
@pytest.mark.parametrize(
    ("cells", "value", "expected"),
    [
        (np.s_[2, 4], np.nan, np.nan),
        (np.s_[2, 4], np.inf, np.nan),
        (np.s_[2], -np.inf, -np.inf),
        (np.s_[2], -1e10, -np.inf),
        (np.s_[:, 1], -1e10, -np.inf),
    ],
)
def test_scores_without_an_answer_give_what_the_loss_does(
    rng, score, from_logits, cells, value, expected
):
    logits = log_softmax(rng.standard_normal((6, 5)))
    logits[cells] = value
    assert_array_equal(score(logits, [[1], [1, 2]], from_logits=from_logits), [expected] * 2)


@all_scorers
def test_bad_input_is_refused(score):
    logits = np.ones((6, 5))
    assert score(logits, []).shape == (0,)
    for error, message, arguments, options in [
        (ValueError, "1 has 0 at position 1, which is the blank", (logits, [[1], [2, 0]]), {}),
        (ValueError, "outside the 5 classes", (logits, [[5]]), {}),
        (ValueError, r"pass \[labels\]", (logits, [1, 2]), {}),
        (ValueError, r"must be one utterance, \[T, A\]", (logits[None], [[1]]), {}),
        (ValueError, "blank is 5", (logits, [[1]]), {"blank": 5}),
        (ValueError, "pass from_logits=True", (logits, [[1]]), {"from_logits": False}),
        (TypeError, "must be float32", (logits.astype(int), [[1]]), {}),
    ]:
        with pytest.raises(error, match=message):
            score(*arguments, **options)


@both_forms
def test_bad_lengths_are_refused(score):
    with pytest.raises(ValueError, match="lengths has 1 values, for 2 hypotheses"):
        score(np.ones((6, 5)), [[1], [2]], [1])
    with pytest.raises(ValueError, match=r"lengths: .* has length 2"):
        score(np.ones((6, 5)), np.ones((2, 1), int), [1, 2])


@all_scorers
def test_a_huge_common_offset_changes_nothing(score):
    logits = 16.0 * np.eye(4)[[0, 1, 1, 0, 2]] * [[1], [0], [1], [0], [1]]
    assert_allclose(score(logits + 2.0**56, [[1], [1, 2]]), score(logits, [[1], [1, 2]]))
