"""Lexicons and closed models, with the default beam."""

import math

import numpy as np
import pytest

from ctc_op import BeamDecoder, ctc_loss
from tests.decoding.errors import PUNCTUATION, word_error_rate
from tests.decoding.models import arpa_text, spoken, write

VOCABULARY = ["<pad>", "|", *"AFGHILNOT"]
WORDS = ["LIGHT", "ON", "OFF"]


@pytest.fixture(params=["lexicon", "inf", "1e4", "no <unk>"])
def closed(request, tmp_path):
    """Makes a decoder that is held to some words, in each way that there is."""

    def make(vocabulary, words):
        if request.param == "lexicon":
            return BeamDecoder(vocabulary, lexicon=iter(words))
        has_unk = request.param != "no <unk>"
        unigrams = {(word,): (-2, 0) for word in [*["<unk>"] * has_unk, *sorted(set(words))]}
        options = {"unknown_word_penalty": float(request.param)} if has_unk else {}
        return BeamDecoder(vocabulary, write(tmp_path, arpa_text([unigrams])), **options)

    return make


@pytest.mark.parametrize("sure", [6, 25])
def test_a_letter_far_below_the_thresholds_is_tried_if_the_likeliest_is_forbidden(closed, sure):
    logits = spoken("LIAHT|OFF", VOCABULARY, sure=sure)
    [best] = closed(VOCABULARY, WORDS).decode(logits)
    assert [word[:3] for word in best.words] == [("LIGHT", 0, 9), ("OFF", 12, 17)]


def test_an_utterance_that_is_cut_inside_a_word_ends_in_whole_words(closed):
    logits = spoken("ON|LIG", VOCABULARY, sure=15)[:-1]
    assert closed(VOCABULARY, WORDS).decode(logits)[0].text == "ON"


def test_noisy_speech_is_held_to_its_own_words(closed, noisy):
    words = " ".join(noisy.texts).split()
    found = closed(noisy.vocab, words).decode(noisy.clips, batch_first=True)
    texts = [best.text for [best] in found]
    assert set(" ".join(texts).split()) <= set(words)
    assert word_error_rate(noisy.texts, texts) <= 0.155


def test_speech_about_something_else_is_held_to_three_words(closed, noisy):
    found = closed(noisy.vocab, WORDS).decode(noisy.clips, batch_first=True)
    assert set(" ".join(best.text for [best] in found).split()) <= set(WORDS)


def test_a_model_without_unk_is_held_to_its_words_even_at_a_low_weight(tmp_path):
    model = write(tmp_path, arpa_text([{(word,): (-2, 0) for word in WORDS}]))
    decoder = BeamDecoder(VOCABULARY, model, lm_weight=0.1)
    assert decoder.decode(spoken("LIAHT", VOCABULARY, sure=12))[0].text == "LIGHT"


def test_subwords_are_held_to_a_lexicon_and_keep_their_punctuation(printed):
    words = {word.strip(".,?") for word in " ".join(printed.texts).split()}
    found = BeamDecoder(printed.vocab, lexicon=words).decode(printed.clips, batch_first=True)
    texts = [best.text for [best] in found]
    assert {word.strip(".,?") for word in " ".join(texts).split()} <= words
    assert word_error_rate(printed.texts, texts) <= 0.05
    assert len(PUNCTUATION.findall(" ".join(texts))) >= 52


def test_an_allowed_class_is_found_among_thousands_that_are_likelier(rng):
    vocabulary = [*(chr(0x4E00 + c) for c in range(3000)), "<blank>"]
    logits = rng.standard_normal((3, len(vocabulary)))
    logits[:, -1], logits[1, 7] = [9, -30, 9], -9
    assert BeamDecoder(vocabulary, lexicon=[vocabulary[7]]).decode(logits)[0].labels.tolist() == [7]


@pytest.mark.parametrize("constraint", [{"lexicon": WORDS}, {"pattern": "ON|OFF"}])
@pytest.mark.parametrize("said", ["OF", "HAT|ON"])
def test_there_is_no_hypothesis_if_nothing_allowed_fits(constraint, said):
    decoder = BeamDecoder(VOCABULARY, **constraint)
    impossible, fine = (np.where(spoken(text, VOCABULARY), 0, -np.inf) for text in (said, "ON"))
    nothing, [best] = decoder.decode([impossible, fine], batch_first=True, n_best=3)
    assert (nothing, best.text) == ([], "ON")
    stream = decoder.stream()
    stream.feed(impossible)
    assert (stream.settled, stream.finish(), stream.text) == ([], [], "")


def test_entries_are_spelled_as_hotwords_are_and_the_unspellable_are_left_out():
    with pytest.warns(UserWarning, match="'2nd' has '2', .* left out, 2 in all"):
        decoder = BeamDecoder(VOCABULARY, lexicon=["\ufefflight\r\n", "\n", "2nd", "on-off", "ox"])
    assert decoder.decode(spoken("OFF|LIAHT|ON", VOCABULARY))[0].text == "OFF LIGHT ON"


@pytest.mark.parametrize("options", [{"unknown_word_penalty": math.inf}, {"lexicon": WORDS}])
def test_a_hotword_joins_a_closed_model_and_a_lexicon(options, tmp_path):
    model = write(tmp_path, arpa_text([{(word,): (-1, 0) for word in WORDS}]))
    logits = spoken("FIGHT", VOCABULARY, sure=12)
    for hotwords, text in ([], "LIGHT"), (["fight"], "FIGHT"):
        decoder = BeamDecoder(VOCABULARY, model, hotwords=hotwords, **options)
        assert decoder.decode(logits)[0].text == text


@pytest.mark.parametrize(
    ("text", "lexicon"),
    [
        ("Bring the ladder. A ring", "bring ring the ladder a"),
        ("die Nord-Süd-Bahn fährt.", "die Nord Süd Bahn fährt"),
        ("«Well-known, well.", "well known"),
        ("วันนี้อากาศดี", "วันนี้ อากาศ ดี"),
        ("请用Python运行。", "请 用 Python 运行"),
    ],
)
def test_a_clear_text_of_listed_words_is_left_as_it_is(text, lexicon):
    vocabulary = ["<blank>", *sorted(set(text + lexicon + " .,"))]
    [best] = BeamDecoder(vocabulary, lexicon=lexicon.split()).decode(spoken(text, vocabulary))
    assert best.text == text


def test_a_word_that_is_listed_with_a_capital_keeps_it():
    vocabulary = ["<blank>", *" Rrome"]
    logits = spoken("rome", vocabulary)
    assert BeamDecoder(vocabulary, lexicon=["Rome"]).decode(logits)[0].text == "Rome"


def test_a_hotword_that_is_suppressed_does_not_join_the_lexicon():
    decoder = BeamDecoder(VOCABULARY, lexicon=WORDS, hotwords={"fight": -1})
    assert decoder.decode(spoken("FIGHT", VOCABULARY, sure=12))[0].text == "LIGHT"


@pytest.mark.parametrize("pattern", [None, "[0-9/]+"])
@pytest.mark.parametrize("missed", range(10))
def test_the_search_widens_if_it_would_end_with_no_text(missed, pattern):
    dates = [f"{d:02}/{m:02}/{y}" for d in range(1, 29) for m in range(1, 13) for y in (2018, 2019)]
    vocabulary, date = ["<blank>", *"0123456789/"], "14/10/2019"
    logits = spoken(date[:missed] + date[missed + 1 :], vocabulary, sure=7)
    exact = BeamDecoder(vocabulary, lexicon=dates, beam_threshold=math.inf, beam_width=5000)
    decoder = BeamDecoder(vocabulary, lexicon=dates, pattern=pattern)
    [best], [expected] = decoder.decode(logits), exact.decode(logits)
    assert best.text in dates
    assert -ctc_loss(logits, best.labels) > expected.score - 1
    stream = decoder.stream()
    for frame in logits:
        stream.feed(frame[None])
    assert stream.finish() == [best]


def test_silence_stays_empty_under_a_lexicon():
    logits = spoken(["<pad>"] * 20, VOCABULARY)
    assert BeamDecoder(VOCABULARY, lexicon=WORDS).decode(logits)[0].text == ""
