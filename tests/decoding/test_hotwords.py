"""Words and phrases that the user expects."""

import numpy as np
import pytest

from ctc_op import BeamDecoder
from tests.decoding.errors import word_error_rate
from tests.decoding.models import arpa_text, spoken, write

VOCABULARY = list("_|ABCÉ")


def unsure(text, frame, other):
    """Logits of `text`, with `other` 3 nats behind in that frame."""
    logits = spoken(text, VOCABULARY, sure=12)
    logits[frame, VOCABULARY.index(other)] = 9
    return logits


@pytest.mark.parametrize("typed", ["CABÉ", " cabé ", "Cabe\N{COMBINING ACUTE ACCENT}"])
@pytest.mark.parametrize("listed", [["A", "CABA"], ["<unk>", "A", "CABA"]])
def test_a_hotword_outside_the_model_is_found_however_it_is_typed(typed, listed, tmp_path):
    model = write(tmp_path, arpa_text([{(word,): (-5, 0) for word in listed}]))
    logits = unsure("A|CABA", 10, "É")
    assert BeamDecoder(VOCABULARY, model).decode(logits)[0].text == "A CABA"
    decoder = BeamDecoder(VOCABULARY, model, hotwords=[typed, ""], hotword_bonus=2)
    assert decoder.decode(logits)[0].text == "A CABÉ"


def test_a_phrase_counts_only_whole_and_between_word_boundaries():
    decoder = BeamDecoder(VOCABULARY, hotwords=["AB CA"], hotword_bonus=1)
    [best] = decoder.decode(unsure("AB|CB", 8, "A"))
    assert (best.text, best.score - best.ctc_score) == ("AB CA", pytest.approx(4))
    for text in "BB|CB", "AB|CBC", "CAB|CB":
        [best] = decoder.decode(unsure(text, 2 * text.index("|") + 4, "A"))
        assert (best.text, best.score) == (text.replace("|", " "), best.ctc_score)


def test_a_hotword_is_found_before_a_comma():
    vocabulary = [*VOCABULARY, ",", "«"]
    logits = spoken("«AB,|CB,", vocabulary, sure=12)
    logits[12, vocabulary.index("A")] = 9
    assert BeamDecoder(vocabulary, hotwords=["ab ca"]).decode(logits)[0].text == "«AB, CA,"


@pytest.mark.parametrize("typed", ["كتب", "كَتَب"])
@pytest.mark.parametrize("said", ["كت", "كَتَ"])
def test_optional_diacritics_count_on_neither_side(typed, said):
    vocabulary = list("_|كتبمَ")
    logits = spoken(said + "م", vocabulary, sure=12)
    logits[-2, vocabulary.index("ب")] = 9
    assert BeamDecoder(vocabulary, hotwords=[typed]).decode(logits)[0].text == said + "ب"


@pytest.mark.parametrize("bonus", [5, 9])
@pytest.mark.parametrize("beam_width", [1, 32])
def test_half_of_a_heavy_hotword_replaces_nothing(bonus, beam_width):
    vocabulary = list("_|ACEILMNPRSTU")
    logits = spoken("PARCEL|SENT", vocabulary, sure=12)
    logits[[6, 8, 10], [vocabulary.index(letter) for letter in "LIA"]] = 11
    decoder = BeamDecoder(
        vocabulary, hotwords=["PARLIAMENT"], hotword_bonus=bonus, beam_width=beam_width
    )
    assert decoder.decode(logits)[0].text == "PARCEL SENT"


def test_a_negative_bonus_suppresses_a_word():
    decoder = BeamDecoder(VOCABULARY, hotwords={"AB": -5})
    assert decoder.decode(unsure("AB", 2, "C"))[0].text == "AC"


def test_where_each_token_is_a_word_a_hotword_is_a_run_of_them():
    decoder = BeamDecoder(VOCABULARY, separator="", hotwords=["BCA"], hotword_bonus=2)
    assert decoder.decode(unsure("ABCB", 6, "A"))[0].text == "A B C A"


def test_a_separator_that_would_hide_every_hotword_is_refused():
    with pytest.raises(ValueError, match="no token has that; pass separator=' '"):
        BeamDecoder("_ AB", separator="|", hotwords=["AB"])


def test_names_are_found_in_noisy_speech_and_the_rest_is_no_worse(noisy):
    plain, helped = (
        [decoder.decode(clip)[0].text for clip in noisy.clips]
        for hotwords in ([], noisy.hotwords)
        for decoder in [BeamDecoder(noisy.vocab, noisy.model, hotwords=hotwords)]
    )
    assert len(set(noisy.hotwords) & set(" ".join(helped).split())) >= 4
    assert word_error_rate(noisy.texts, helped) < word_error_rate(noisy.texts, plain)


@pytest.mark.parametrize(
    ("said", "hotword", "right", "rival"),
    [
        ("开往乌鲁木齐了", "乌鲁木齐", "木", "本"),
        ("駅前の喫茶店で", "喫茶店", "喫", "曜"),
        ("ไปเชียงใหม่กัน", "เชียงใหม่", "ช", "ซ"),
        ("ໄປວຽງຈັນກັນ", "ວຽງຈັນ", "ວ", "ອ"),
        ("ទៅភ្នំពេញហើយ", "ភ្នំពេញ", "ភ", "ក"),
        ("请用Python运行 ok", "Python", "P", "F"),
    ],
)
@pytest.mark.parametrize("as_bytes", [False, True])
def test_a_hotword_needs_no_spaces_in_a_script_without_them(said, hotword, right, rival, as_bytes):
    def tokens(text):
        return [bytes([byte]) for byte in text.encode()] if as_bytes else list(text)

    vocabulary = ["<blank>", *sorted({*tokens(said + rival + " ")})]
    heard = spoken(tokens(said.replace(right, rival)), vocabulary, sure=12)
    logits = np.maximum(heard, spoken(tokens(said), vocabulary, sure=11.5))
    assert BeamDecoder(vocabulary).decode(logits)[0].text == said.replace(right, rival)
    assert BeamDecoder(vocabulary, hotwords=[hotword]).decode(logits)[0].text == said
