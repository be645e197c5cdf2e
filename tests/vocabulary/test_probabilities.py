"""Many OCR models output probabilities. Each call that takes a model's output reads them."""

import numpy as np
import pytest

from ctc_op import BeamDecoder, align_text, forced_align
from tests.decoding.models import spoken
from tests.enumeration import log_softmax

VOCABULARY = list("_|ABC")


@pytest.fixture
def log_probs(rng):
    return log_softmax(spoken("AB|CAB", VOCABULARY, rng, sure=4))


@pytest.mark.parametrize("from_logits", [True, False])
@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
def test_the_decoder_reads_them_in_any_layout_and_as_a_stream(dtype, from_logits, log_probs):
    dtype = pytest.importorskip("ml_dtypes").bfloat16 if dtype == "bfloat16" else dtype
    given, decoder = np.exp(log_probs).astype(dtype), BeamDecoder(VOCABULARY)
    [expected] = decoder.decode(log_probs)
    [best] = decoder.decode(given, from_logits=from_logits)
    assert (best.text, best.score) == ("AB CAB", pytest.approx(expected.score, abs=0.02))
    assert decoder.decode(given[:, None], from_logits=from_logits) == [[best]]
    rows = [given[:0], given, given[:3]]
    assert decoder.decode(rows, batch_first=True, from_logits=from_logits)[1] == [best]
    stream = decoder.stream(from_logits=from_logits)
    for chunk in given[:0], given[:1], given[1:]:
        stream.feed(chunk)
    assert stream.finish() == [best]


def test_both_aligners_read_them(log_probs):
    labels = [2, 3, 1, 4, 2, 3]
    found, expected = (forced_align(scores, labels) for scores in (np.exp(log_probs), log_probs))
    np.testing.assert_allclose(found.spans, expected.spans)
    found, expected = (
        [word[2:5] for word in align_text(scores, "ab cab", VOCABULARY).words]
        for scores in (np.exp(log_probs), log_probs)
    )
    np.testing.assert_allclose(found, expected)


def test_a_probability_of_zero_does_not_rule_a_label_out():
    assert forced_align(np.eye(5)[[2, 0, 3]], [2, 4]).spans[0][:3] == (2, 0, 1)


def test_frames_that_stop_being_probabilities_are_refused(log_probs):
    padded = np.pad(np.exp(log_probs), [(0, 2), (0, 0)])
    with pytest.raises(ValueError, match="frame 12 of utterance 0 does not sum to 1"):
        BeamDecoder(VOCABULARY).decode(padded)
    assert BeamDecoder(VOCABULARY).decode(padded[:, None], [12])[0][0].text == "AB CAB"
