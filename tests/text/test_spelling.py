import numpy as np
import pytest

import ctc_op
from ctc_op import BeamDecoder, align_text
from tests.text.test_align import LETTERS, said


@pytest.mark.parametrize(
    ("typed", "written"),
    [
        ("\u09dfা", "\u09dfা"),  # NFC would take these two apart.
        ("\u09af\u09bcা", "\u09dfা"),
        ("\u095bरा", "\u095bरा"),
        ("Irmak İzmir", "\u0131rmak|izmir"),
        ("\u0131rmak izmir", "IRMAK|İZMİR"),
        ("India", "india"),
        ("Straße", "STRAßE"),
        ("Straße", "STRASSE"),
        ("ΟΔΟΣ", "οδος"),
        ("οδός", "ΟΔΟΣ"),
        ("كَتَبَ", "كتب"),
        ("كتب", "كَتَبَ"),
        ("שָׁלוֹם", "שלום"),
        ("שלום", "שָׁלוֹם"),
        ("\u064a\u0643", "\u06cc\u06a9"),  # Persian, typed with the Arabic yeh and kaf
        ("Łódź Ærø Ħal Guðrún", "LODZ|AERO|HAL|GUDRUN"),
        ("O\u2019Brien café Jean-Luc", "O'BRIEN|CAFE|JEAN|LUC"),
    ],
)
def test_texts_and_hotwords_are_spelled_as_the_model_writes(typed, written):
    vocabulary = ["<pad>", *sorted(set(written) | {"|"})]
    logits = said(written, vocabulary)
    found = align_text(logits, typed, vocabulary)
    assert min(word.confidence for word in found.words) > 0.99
    assert found.untranscribed == []
    plain, hot = (BeamDecoder(vocabulary, hotwords=h).decode(logits)[0] for h in ([], [typed]))
    assert plain.text == hot.text == written.replace("|", " ")
    assert hot.score > plain.score + 1


@pytest.mark.parametrize("tokens", [["don", "'", "t"], ["don", "##'t"], ["don't"]])
def test_wordpiece_may_or_may_not_divide_a_word_at_its_apostrophe(tokens):
    vocabulary = ["[PAD]", *tokens, "##'", "##t", "##s"]
    [word] = align_text(said(tokens, vocabulary), "Don't", vocabulary).words
    assert word[2:] == (0, 2 * len(tokens) - 1, pytest.approx(1, abs=1e-3))


def test_a_decoding_is_saved_as_subtitles(tmp_path):
    BeamDecoder(LETTERS).decode(said("_" * 25 + "GOOD|DAY"))[0].timed(0.02).save(tmp_path / "a.srt")
    _, times, text = (tmp_path / "a.srt").read_text().strip().splitlines()
    assert (times[:12], text) == ("00:00:01,000", "GOOD DAY")


def test_probabilities_passed_to_the_loss_as_their_logarithms_are_refused():
    weights = np.exp(said("HI"))
    with pytest.raises(ValueError, match="their logarithm"):
        ctc_op.ctc_loss(weights / weights.sum(axis=1, keepdims=True), [11, 12], from_logits=False)
