"""BeamDecoder's arguments, and its life among threads and processes."""

import math
import multiprocessing
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from ctc_op import BeamDecoder, greedy_decode
from tests.decoding.models import arpa_text, random_ngrams, spoken, write
from tests.enumeration import log_softmax

VOCABULARY = list("_|ABC")


@pytest.fixture
def model(rng, tmp_path):
    return write(tmp_path, arpa_text(random_ngrams(rng, ["A", "AB", "CAB", "BA"], 3)))


@pytest.fixture
def decoder(model):
    return BeamDecoder(VOCABULARY, model, hotwords=["CC"])


@pytest.fixture
def logits(rng):
    return 3 * rng.standard_normal((80, 9, 5)).astype(np.float32)


def test_a_batch_gives_what_its_utterances_give_alone(decoder, logits):
    lengths = [80, 0, 1, 33, 79, 80, 5, 60, 2]
    expected = [decoder.decode(logits[:length, n], n_best=3) for n, length in enumerate(lengths)]
    for n, length in enumerate(lengths):
        logits[length:, n] = np.nan
    for threads in 1, 2, 5:
        assert decoder.decode(logits, lengths, n_best=3, threads=threads) == expected
    for given in logits.swapaxes(0, 1), np.asfortranarray(logits.swapaxes(0, 1)):
        assert decoder.decode(given, lengths, batch_first=True, n_best=3) == expected
    assert decoder.decode(logits[:, :0]) == []


def test_a_list_of_utterances_needs_no_lengths(decoder, logits):
    rows = [logits[:33, 0], logits[:0, 1], logits[:, 2].astype(np.float16), logits[:1, 3]]
    expected = [decoder.decode(row.astype(np.float32), n_best=2) for row in rows]
    found = decoder.decode(rows, batch_first=True, n_best=2)
    assert found == expected
    assert [best.frames for best, *_ in found] == [33, 0, 80, 1]
    assert decoder.decode([rows[0]] * 2, batch_first=True, n_best=2) == [expected[0]] * 2
    with pytest.raises(ValueError, match=r"different lengths: .* pass batch_first=True"):
        decoder.decode(rows)
    with pytest.raises(ValueError, match=r"different lengths: .* no input_lengths"):
        decoder.decode(rows, [1, 0, 1, 1], batch_first=True)
    with pytest.raises(ValueError, match=r"utterance 1 has shape \(80, 4\), not \[T, 5\]"):
        decoder.decode([rows[0], rows[2][:, :4]], batch_first=True)
    with pytest.raises(ValueError, match=r"utterance 1 has shape \(\), not \[T, 5\]"):
        decoder.decode([rows[0], None], batch_first=True)
    assert decoder.decode([], batch_first=True) == []


def test_no_frames_read_as_no_words():
    [best] = BeamDecoder(VOCABULARY).decode(np.zeros((0, 5)), n_best=4)
    assert (best.text, best.labels.tolist(), best.score, best.words) == ("", [], 0, [])


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
def test_every_form_of_scores_reads_alike(dtype, decoder, logits, instruction_set):
    dtype = pytest.importorskip("ml_dtypes").bfloat16 if dtype == "bfloat16" else dtype
    scores = logits[:, 0].astype(dtype)
    [best] = decoder.decode(scores)
    [expected] = decoder.decode(log_softmax(scores), from_logits=False)
    assert best.labels.tolist() == expected.labels.tolist()
    assert best.score == pytest.approx(expected.score, abs=1e-4)


def test_log_probabilities_are_taken_as_they_stand(decoder, logits):
    scores = log_softmax(logits[:, 0])
    [plain], [raised] = (decoder.decode(scores + x, from_logits=False) for x in (0, 2))
    assert raised.ctc_score == pytest.approx(plain.ctc_score + 2 * len(scores))


@pytest.mark.parametrize("from_logits", [True, False])
def test_nan_is_refused_as_greedy_decode_refuses_it(from_logits, decoder, logits, instruction_set):
    logits[[70, 50, 3], [4, 4, 8], 2] = np.nan
    with pytest.raises(ValueError, match="utterance 4 has NaN in frame 50") as greedy:
        greedy_decode(logits)
    with pytest.raises(ValueError, match=f"^{greedy.value}$"):
        decoder.decode(logits, from_logits=from_logits, threads=2)


@pytest.mark.parametrize("from_logits", [True, False])
@pytest.mark.parametrize("frame", [[0, math.inf, 0, 0, 0], [-math.inf] * 5, [-1e30] * 5])
def test_a_frame_without_probabilities_is_refused(frame, from_logits, decoder, logits):
    logits[7, 1] = frame
    with pytest.raises(ValueError, match=r"utterance 1 has \+inf, or nothing but -inf, in frame 7"):
        decoder.decode(logits, from_logits=from_logits)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"beam_width": 0}, ValueError, "beam_width must be from 1 to 1048576, not 0"),
        ({"beam_width": 10**9}, ValueError, "beam_width must be from 1 to 1048576"),
        ({"beam_width": 2.5}, TypeError, "beam_width must be an integer"),
        ({"beam_threshold": -10}, ValueError, "beam_threshold must be from 0 to inf"),
        ({"class_threshold": math.nan}, ValueError, "class_threshold must be from 0 to inf"),
        ({"lm_weight": -1}, ValueError, "lm_weight must be from 0"),
        ({"word_bonus": math.inf}, ValueError, "word_bonus must be from"),
        ({"word_bonus": "1"}, TypeError, "word_bonus must be a number"),
        ({"blank": -2}, ValueError, "blank must be a class, or -1"),
        ({"language_model": 3}, TypeError, "language_model must be a LanguageModel or a path"),
        ({"language_model": "no such file"}, FileNotFoundError, "no such file"),
        ({"lm_unit": "letters"}, ValueError, "lm_unit must be 'word', 'token' or None"),
        ({"unknown_word_penalty": math.inf}, ValueError, "inf needs a model"),
        ({"lexicon": "words.txt"}, TypeError, "lexicon must be a list"),
        ({"lexicon": [b"AB"]}, TypeError, "lexicon must be strings"),
        ({"lexicon": ["", " "]}, ValueError, "lexicon: it has no words"),
        ({"lexicon": ["cad"]}, ValueError, "lexicon: 'cad' has 'D', which the vocabulary lacks"),
        ({"hotwords": "CAB"}, TypeError, "hotwords must be a list"),
        ({"hotwords": [7]}, TypeError, "hotwords must be strings"),
        ({"hotwords": ["a cad"]}, ValueError, "'a cad' has 'D', which the vocabulary lacks"),
        ({"hotwords": {"A": math.nan}}, ValueError, "the bonus of 'A' must be from"),
    ],
)
def test_a_bad_setting_is_named(options, error, message):
    with pytest.raises(error, match=message):
        BeamDecoder(VOCABULARY, **options)


def test_a_bad_call_is_named(decoder, logits):
    with pytest.raises(ValueError, match="vocabulary has 5 tokens, but the scores have 4 classes"):
        decoder.decode(logits[..., :4])
    with pytest.raises(ValueError, match="utterance 0 has length 81"):
        decoder.decode(logits, [81] * 9)
    with pytest.raises(ValueError, match="n_best must be from 1"):
        decoder.decode(logits, n_best=0)
    with pytest.raises(ValueError, match="blank is 5, but logits has 5 classes"):
        BeamDecoder(VOCABULARY, blank=5).decode(logits)


def test_a_class_without_a_token_spells_nothing():
    [best] = BeamDecoder({"_": 0, "A": 2}).decode(spoken("A|CA", VOCABULARY))
    assert (best.text, best.labels.tolist()) == ("AA", [2, 1, 4, 2])
    assert [word[:3] for word in best.words] == [("AA", 0, 7)]


@pytest.mark.parametrize(
    ("vocabulary", "advice"),
    [
        ("_|123", "model.arpa: the vocabulary can spell almost none of the model's words, .* 'A'"),
        ("_ ABC", "no token has that; pass separator=' '"),
    ],
)
def test_a_model_or_separator_that_does_not_fit_is_refused(vocabulary, advice, model):
    with pytest.raises(ValueError, match=advice):
        BeamDecoder(vocabulary, model, separator="|")


@pytest.mark.parametrize("vocabulary", ["_|AB", "_ABC", ["<pad>", "|A", "BC"]])
def test_a_model_that_fits_in_part_is_not_warned_of(vocabulary, model):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        BeamDecoder(vocabulary, model)


def test_threads_can_share_a_decoder(decoder, logits):
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(decoder.decode, logits.swapaxes(0, 1))) == decoder.decode(logits)


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize(
    "method", sorted({*multiprocessing.get_all_start_methods()} - {"forkserver"})
)
def test_a_decoder_works_in_a_pool_of_processes(method, decoder, logits):
    expected = decoder.decode(logits, threads=2)
    with multiprocessing.get_context(method).Pool(1) as pool:
        assert pool.map(decoder.decode, [logits, logits[:, 3]], 1) == [expected, expected[3]]
