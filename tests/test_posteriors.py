import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ctc_op
from ctc_op import reference
from tests.enumeration import log_softmax, valid_paths


def by_enumeration(logits, labels, blank):
    paths, log_probabilities = valid_paths(log_softmax(logits), labels, blank)
    begun = np.cumsum((paths != blank) & (np.diff(paths, prepend=blank) != 0), axis=1)
    is_on_label = (paths != blank)[..., None] & (begun[..., None] == 1 + np.arange(len(labels)))
    weights = np.exp(log_probabilities)
    return np.tensordot(weights / weights.sum(), is_on_label, 1)


@pytest.mark.parametrize("labels", [[], [1], [1, 1], [1, 0, 1], [0, 0, 1, 1]])
def test_they_equal_the_enumeration_of_all_paths(instruction_set, rng, labels):
    logits = 2 * rng.standard_normal((7, 3))
    expected = by_enumeration(logits, labels, 2)
    for dtype, tolerance in (np.float64, 1e-12), (np.float32, 1e-6):
        found = ctc_op.posteriors(logits.astype(dtype), labels, blank=-1)
        assert (found.shape, found.dtype) == (expected.shape, dtype)
        assert_allclose(found, expected, atol=tolerance)
    found = ctc_op.posteriors(log_softmax(logits), labels, blank=2, from_logits=False)
    assert_allclose(found, expected, atol=1e-12)


@pytest.mark.parametrize("scale", [1, 20, 1e5])
def test_summed_by_class_they_are_the_gradient_of_a_long_utterance(instruction_set, rng, scale):
    logits = (scale * rng.standard_normal((2000, 9))).astype(np.float32)
    labels = rng.integers(1, 9, 400)
    _, gradient = reference.ctc_ref(logits[:, None], labels, [100], [400])
    expected = np.exp(log_softmax(logits)) - gradient[:, 0]
    found = ctc_op.posteriors(logits, labels) @ np.eye(9)[labels]
    assert_allclose(found[:, 1:], expected[:, 1:], atol=1e-5)


def test_a_batch_gives_each_utterance_its_own_shape_and_bits(rng):
    logits, lengths = rng.standard_normal((4, 300, 30)).astype(np.float16), [300, 0, 41, 250]
    labels = [rng.integers(1, 30, count) for count in (100, 0, 7, 33)]
    logits[2, 41:] = np.nan
    found = ctc_op.posteriors(logits, labels, lengths, batch_first=True, threads=2)
    for n, length in enumerate(lengths):
        assert found[n].shape == (length, len(labels[n]))
        assert_array_equal(found[n], ctc_op.posteriors(logits[n, :length], labels[n]))
    assert ctc_op.posteriors(np.zeros((5, 0, 3)), []) == []


def test_no_path_gives_zeros_and_a_warning_and_nan_gives_nan():
    logits = np.zeros((2, 2, 3))
    logits[0, 1, 2] = np.nan
    with pytest.warns(ctc_op.InfeasibleWarning, match="utterance 0 has 2 frames and needs 3"):
        too_short, undefined = ctc_op.posteriors(logits, [[1, 1], [1]])
    assert_array_equal(too_short, np.zeros((2, 2)))
    assert np.isnan(undefined).all()


def test_a_bad_label_or_length_gets_the_losss_error():
    with pytest.raises(ValueError, match="has 0 at position 1, which is the blank"):
        ctc_op.posteriors(np.zeros((5, 3)), [1, 0])
    with pytest.raises(ValueError, match="input_lengths: utterance 0 has length -1"):
        ctc_op.posteriors(np.zeros((5, 3)), [1], [-1])
