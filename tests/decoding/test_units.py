"""What a model scores: words without their punctuation, tokens, or letters."""

import gzip
import re
import string

import pytest

from ctc_op import BeamDecoder
from tests.decoding.errors import PUNCTUATION, word_error_rate
from tests.decoding.models import LN_10, arpa_text, spoken, write
from tests.decoding.test_search import assert_words_are_the_best_paths

LETTERS = ["<pad>", "|", *string.ascii_lowercase]
CHINESE = [chr(0x4E00 + c) for c in range(30)]
RUSSIAN = [chr(0x430 + c) for c in range(32)]
PIECES = ["<pad>", "▁", *RUSSIAN, *(f"▁{a}{b}" for a in RUSSIAN for b in RUSSIAN)]


def unigrams(folder, words):
    return write(folder, arpa_text([{(word,): (-1, 0) for word in ["<unk>", *words]}]))


@pytest.mark.parametrize(
    ("vocabulary", "listed", "said", "unit", "scored"),
    [
        (LETTERS, LETTERS[1:], "de|f", None, 4),
        (LETTERS, LETTERS[2:], "de|f", None, 3),
        (LETTERS, LETTERS[1:], "de|f", "word", 2),
        (LETTERS, ["d", "e", "f"], "de|f", None, 2),
        (LETTERS[:9], list("cdef"), "de|f", "token", 3),
        (["<pad>", *CHINESE], CHINESE, CHINESE[:3], None, 3),
        # In NeMo's coding, so many classes reach past these letters.
        (PIECES, ["|", *RUSSIAN], [PIECES[40], PIECES[5], PIECES[50]], None, 7),
        (["<pad>", "de", "f", "##f"], ["de", "f"], ["de", "##f", "f"], None, 2),
    ],
)
def test_the_unit_is_worked_out_or_given(vocabulary, listed, said, unit, scored, tmp_path):
    free = {"word_bonus": 0, "unknown_word_penalty": 0, "unknown_letter_penalty": 0}
    decoder = BeamDecoder(vocabulary, unigrams(tmp_path, listed), lm_unit=unit, lm_weight=1, **free)
    [best] = decoder.decode(spoken(said, vocabulary, sure=20))
    assert best.ctc_score - best.score == pytest.approx(scored * LN_10)


@pytest.mark.parametrize("listed", [["|", *RUSSIAN], ["▁the", "▁a", "ing"]])
def test_a_model_of_other_tokens_is_refused(listed, tmp_path):
    with pytest.raises(ValueError, match="a model of other tokens than the vocabulary's"):
        BeamDecoder(LETTERS, unigrams(tmp_path, listed))


def read(decoder, printed):
    return [best for [best] in decoder.decode(printed.clips, batch_first=True)]


def test_a_model_of_words_leaves_the_punctuation_in(printed):
    texts = [best.text for best in read(BeamDecoder(printed.vocab, printed.model), printed)]
    assert word_error_rate(printed.texts, texts) <= 0.077
    assert 52 <= len(PUNCTUATION.findall(" ".join(texts))) <= 59


def test_a_model_of_tokens_reads_alike_as_written_and_in_nemos_coding(
    printed, shared_data, tmp_path
):
    path = shared_data / "pieces.arpa.gz"
    found = read(BeamDecoder(printed.vocab, path), printed)
    assert word_error_rate(printed.texts, [best.text for best in found]) <= 0.14
    for best, clip in zip(found, printed.clips, strict=True):
        assert [word.text for word in best.words] == best.text.split()
        assert_words_are_the_best_paths(best, clip, printed.vocab, -1, "▁")
    codes = {token: chr(100 + c) for c, token in enumerate(printed.vocab) if c}
    arpa = gzip.decompress(path.read_bytes()).decode()
    coded = re.sub(r"(?<=[\t ])\S+", lambda match: codes.get(match[0], match[0]), arpa)
    assert read(BeamDecoder(printed.vocab, write(tmp_path, coded)), printed) == found


@pytest.mark.parametrize("listed", [str.upper, str.lower])
@pytest.mark.parametrize("unit", ["word", "token"])
@pytest.mark.parametrize("text", ["we can go", "WE CAN GO", "We Can go"])
def test_a_model_in_one_case_scores_any_and_the_text_keeps_its_own(text, unit, listed, tmp_path):
    vocabulary = ["<pad>", " ", *sorted(set(text) - {" "})]
    words = listed("we can go").split() if unit == "word" else [*listed("wecango"), "|"]
    model = unigrams(tmp_path, words)
    decoder = BeamDecoder(vocabulary, model, lm_unit=unit, lm_weight=1, word_bonus=0)
    [best] = decoder.decode(spoken(text, vocabulary, sure=20))
    assert best.text == text
    assert best.ctc_score - best.score == pytest.approx((3 if unit == "word" else 9) * LN_10)


@pytest.mark.parametrize(("listed", "written"), [("STRASSE", "straße"), ("οδός", "ΟΔΟΣ")])
def test_a_word_matches_though_its_capitals_are_other_letters(listed, written, tmp_path):
    vocabulary = ["<pad>", " ", *sorted(set(written))]
    decoder = BeamDecoder(vocabulary, unigrams(tmp_path, [listed]), lm_weight=1, word_bonus=0)
    [best] = decoder.decode(spoken(written, vocabulary, sure=20))
    assert (best.text, best.ctc_score - best.score) == (written, pytest.approx(LN_10))


def test_a_model_of_chinese_characters_corrects_a_text_that_has_no_spaces(tmp_path):
    vocabulary = ["<pad>", " ", *CHINESE]
    logits = spoken([CHINESE[0], CHINESE[29], CHINESE[2]], vocabulary, sure=12)
    logits[2, vocabulary.index(CHINESE[1])] = 11
    [best] = BeamDecoder(vocabulary, unigrams(tmp_path, CHINESE[:25])).decode(logits)
    assert best.text == "".join(CHINESE[:3])
