"""`BeamDecoder.tuned`."""

import pickle
import re

import numpy as np
import pytest

from ctc_op import BeamDecoder
from ctc_op.decoding import word_errors
from tests.decoding.errors import edit_distance, word_error_rate
from tests.decoding.models import arpa_text, spoken, write

VOCABULARY = ["<pad>", "|", *"ACEHTU"]


@pytest.fixture
def decoder(tmp_path):
    unigrams = {("<unk>",): (-5, 0), ("THE",): (-1, 0), ("CAT",): (-1, 0), ("CUT",): (-2, 0)}
    return BeamDecoder(VOCABULARY, write(tmp_path, arpa_text([unigrams])), beam_width=7)


@pytest.fixture
def logits():
    """THE CUT, by two nats over THE CAT. The model needs a weight of 0.87 to overturn that."""
    logits = spoken("THE|CUT", VOCABULARY, sure=12)
    logits[10, VOCABULARY.index("A")] = 10
    return logits


def errors_of(decoder, clips, texts):
    found = decoder.decode(clips, batch_first=True)
    return word_error_rate(texts, [best.text for [best] in found])


@pytest.mark.parametrize("typed", ["THE CAT", "“The cat!”\n", "the—cät"])
def test_it_takes_texts_as_typed_and_leaves_the_first_decoder_as_it_was(typed, decoder, logits):
    tuned = decoder.tuned([logits], [typed], progress=False)
    for copy in tuned, pickle.loads(pickle.dumps(tuned)):
        assert copy.decode(logits)[0].text == "THE CAT"
        assert copy.lm_weight > 0.87
        assert "beam_width=7" in repr(copy)
    assert (decoder.lm_weight, decoder.decode(logits)[0].text) == (0.5, "THE CUT")


def test_weights_that_make_no_errors_are_kept(decoder, logits):
    tuned = decoder.tuned([logits], ["the cut"], progress=False)
    assert (tuned.lm_weight, tuned.word_bonus) == (decoder.lm_weight, decoder.word_bonus)


def test_without_a_model_it_finds_the_bonus():
    logits = spoken("A|CAT", VOCABULARY, sure=12)
    logits[2, 0] = 13  # The separator is missed.
    tuned = BeamDecoder(VOCABULARY).tuned([logits], ["a cat"], progress=False)
    assert tuned.decode(logits)[0].text == "A CAT"


def test_it_counts_characters_in_a_script_without_spaces(capsys):
    vocabulary = ["<pad>", *"今天气很好坏。 ok"]
    BeamDecoder(vocabulary).tuned([spoken("今天天气很坏 ok", vocabulary)], ["今天天气很好、OK。"])
    assert f"errors {1 / 7:.1%} before" in capsys.readouterr().err


def test_it_shows_progress_unless_told_not_to(decoder, logits, capsys):
    decoder.tuned([logits], ["the cat"], progress=False)
    assert capsys.readouterr() == ("", "")
    decoder.tuned([logits], ["the cat"])
    out, shown = capsys.readouterr()
    assert (out, shown.count("\r") > 5, shown[-1]) == ("", True, "\n")
    assert "errors 50.0% before, 0.0% with lm_weight=" in shown


def test_it_does_as_well_as_a_grid_within_150_decodings(parakeet, capsys):
    clips, texts = parakeet.clips[:25], parakeet.texts[:25]
    decoder = BeamDecoder(parakeet.vocab, parakeet.model)
    tuned = decoder.tuned(clips, texts)
    assert int(re.findall(r"Tuning: (\d+)", capsys.readouterr().err)[-1]) <= 150
    grid = (
        BeamDecoder(parakeet.vocab, parakeet.model, lm_weight=weight, word_bonus=bonus)
        for weight in (0.2, 0.5, 0.8)
        for bonus in (0, 1.5, 3)
    )
    assert errors_of(tuned, clips, texts) <= min(errors_of(other, clips, texts) for other in grid)


@pytest.mark.parametrize(
    ("logits", "texts", "error", "message"),
    [
        ([np.zeros((3, 8))], "the cat", TypeError, "texts must be a list of strings"),
        ([np.zeros((3, 8))], [None], TypeError, "texts must be strings, but one is None"),
        ([np.zeros((3, 8))], ["a", "a"], ValueError, "1 utterances, but texts has 2"),
        ([np.zeros((3, 8))], [" ?"], ValueError, "texts has no words"),
        ([], [], ValueError, "texts has no words"),
        (np.zeros((2, 2, 8)), ["a", "a"], TypeError, "logits must be a list"),
        ([np.zeros((3, 1, 8))], ["a"], ValueError, r"utterance 0 has shape \(3, 1, 8\)"),
        ([np.zeros((3, 5))], ["a"], ValueError, "8 tokens, but the scores have 5 classes"),
    ],
)
def test_a_bad_development_set_is_named(logits, texts, error, message, decoder):
    with pytest.raises(error, match=message):
        decoder.tuned(logits, texts)


def test_the_edit_distance_agrees_with_the_table(rng):
    for _ in range(300):
        a, b = (rng.choice(list("abc"), rng.integers(0, 80)).tolist() for _ in range(2))
        assert word_errors.edit_distance(a, b) == edit_distance(a, b)
