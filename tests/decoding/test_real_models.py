"""The default settings on the output of real models."""

import re

import numpy as np
import pytest

from ctc_op import BeamDecoder, Vocabulary, greedy_decode
from tests.decoding.errors import character_error_rate, word_error_rate
from tests.decoding.models import arpa_text, write


def read(decoder, clips):
    return [decoder.decode(clip)[0].text for clip in clips]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("name", "most"), [("parakeet", 0.335), ("noisy", 0.17), ("printed", 0.065)]
)
def test_a_model_of_english_lowers_the_word_errors(name, most, shared_data, request):
    data = request.getfixturevalue(name)
    plain, helped = (read(BeamDecoder(data.vocab, m), data.clips) for m in (None, data.model))
    assert word_error_rate(data.texts, helped) <= most < word_error_rate(data.texts, plain)
    assert len(" ".join(helped).split()) >= 0.97 * len(" ".join(plain).split())


@pytest.mark.parametrize("name", ["parakeet", "noisy", "printed", "paddle_ocr"])
def test_a_vocabulary_makes_text_of_greedy_labels_and_labels_of_text(name, shared_data, request):
    data = request.getfixturevalue(name)
    vocabulary = Vocabulary(data.vocab)
    assert vocabulary.classes == data.clips[0].shape[1]
    texts = [vocabulary.decode(greedy_decode(clip, blank=vocabulary.blank)) for clip in data.clips]
    assert character_error_rate(read(BeamDecoder(vocabulary), data.clips), texts) < 0.05
    written = [vocabulary.decode(vocabulary.encode(text)) for text in data.texts]
    assert word_error_rate(data.texts, written) == 0


@pytest.fixture(scope="module")
def vocabulary(paddle_ocr):
    return Vocabulary(paddle_ocr.vocab)


def lines_of(data, *kinds):
    chosen = [n for n, kind in enumerate(data.kinds) if kind in kinds]
    return [data.clips[n] for n in chosen], [data.texts[n] for n in chosen]


def errors(decoder, lines):
    clips, texts = lines
    return character_error_rate(texts, read(decoder, clips))


def test_a_model_of_english_helps_with_english_and_harms_nothing_else(paddle_ocr, vocabulary):
    plain, helped = BeamDecoder(vocabulary), BeamDecoder(vocabulary, paddle_ocr.model)
    assert errors(helped, lines_of(paddle_ocr, "en")) <= 0.08
    for kind in "zh", "ja", "date", "zhdate", "iban":
        lines = lines_of(paddle_ocr, kind)
        assert errors(helped, lines) <= errors(plain, lines), kind


def test_hotwords_lexicons_and_models_help_with_chinese_and_japanese(
    paddle_ocr, vocabulary, tmp_path
):
    lines = lines_of(paddle_ocr, "zh", "ja")
    words = sorted({word for text in lines[1] for word in re.findall(r"\w\w?", text)})
    model = write(tmp_path, arpa_text([{(word,): (-2.5, 0) for word in ["<unk>", *words]}]))
    plain = errors(BeamDecoder(vocabulary), lines)
    assert errors(BeamDecoder(vocabulary, hotwords=paddle_ocr.hotwords), lines) < 0.8 * plain
    assert errors(BeamDecoder(vocabulary, lexicon=words), lines) < 0.5 * plain
    assert errors(BeamDecoder(vocabulary, model), lines) < 0.5 * plain


@pytest.mark.parametrize(
    ("kind", "pattern"),
    [
        ("date", r"\d{4}-\d\d-\d\d"),
        ("zhdate", r"\d{4}年\d\d?月\d\d?日"),
        ("iban", r"DE[0-9]{2}( [0-9]{4}){4} [0-9]{2}"),
    ],
)
def test_a_pattern_lowers_the_errors_among_thousands_of_classes(
    kind, pattern, paddle_ocr, vocabulary
):
    decoder, lines = BeamDecoder(vocabulary, pattern=pattern), lines_of(paddle_ocr, kind)
    assert all(re.fullmatch(pattern, text) for text in read(decoder, lines[0]))
    assert errors(decoder, lines) < errors(BeamDecoder(vocabulary), lines)


def test_paddle_ocrs_own_probabilities_give_the_same_texts(paddle_ocr, vocabulary):
    decoder = BeamDecoder(vocabulary)
    probabilities = [np.exp(clip.astype(np.float32)) for clip in paddle_ocr.clips]
    assert read(decoder, probabilities) == read(decoder, paddle_ocr.clips)
