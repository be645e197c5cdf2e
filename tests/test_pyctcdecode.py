"""The drop-in for pyctcdecode."""

import errno
import gzip
import json
import math
import pickle
import pickletools
import shutil
import signal
from unittest import mock

import numpy as np
import pytest

from ctc_op import ctc_loss
from ctc_op.pyctcdecode import BeamSearchDecoderCTC, build_ctcdecoder
from tests.decoding.models import LN_10, arpa_text, probing_bytes, spoken, write
from tests.decoding.tries import trie_bytes
from tests.enumeration import log_softmax
from tests.programs import run_python

LABELS = ["", " ", "a", "b"]
NGRAMS = [
    {("<unk>",): (-3, 0), ("<s>",): (-99, 0), ("</s>",): (-1, 0), ("ab",): (-0.5, 0)},
    {("ab", "ab"): (-0.25, 0)},
]


@pytest.fixture
def arpa(tmp_path):
    return str(write(tmp_path, arpa_text(NGRAMS)))


@pytest.fixture
def unsure():
    """Says "ab aa", but "ab ab" is 2 nats behind."""
    logits = spoken("ab aa", LABELS, sure=20)
    logits[8, 3] = 18
    return logits


CONVENTIONS = [
    (["a", " ", "b"], [0, 3, 0, 1, 2], "aa b"),
    (["<pad>", "<unk>", "|", "a", "_"], [3, 0, 3, 2, 1, 4], "aa ⁇_"),
    (["a", "|", " ", "_"], [0, 3, 0, 1, 2, 0], "aa| a"),
    (["a", "|", "[UNK]", "[PAD]"], [1, 0, 3, 0, 1, 3, 1, 2, 1], "aa ⁇"),
    (["<unk>", "▁", "▁a", "b", "_"], [2, 3, 5, 3, 1, 4, 0, 2], "abb _ ⁇ a"),
    (["[PAD]", "a", "##b", "b", "##"], [1, 2, 0, 2, 3, 1], "abb b a"),
]


@pytest.mark.parametrize(("labels", "path", "text"), CONVENTIONS)
@pytest.mark.filterwarnings("error")
def test_labels_follow_pyctcdecodes_conventions(labels, path, text):
    logits = 20 * np.eye(max(len(labels), max(path) + 1))[path]
    assert build_ctcdecoder(labels).decode(logits) == text


def test_a_mapping_is_read_by_its_classes_and_not_in_its_order(unsure):
    assert build_ctcdecoder({"b": 3, "a": 2, "<pad>": 0, "|": 1}).decode(unsure) == "ab aa"


def test_beams_have_pyctcdecodes_shape_and_scores(arpa, unsure):
    decoder = build_ctcdecoder(LABELS, arpa, alpha=0.4, beta=2.0)
    (text, state, frames, logit_score, lm_score), second = decoder.decode_beams(
        unsure, beam_prune_logp=-20.0
    )
    assert (text, state, frames) == ("ab ab", None, [("ab", (0, 3)), ("ab", (6, 9))])
    assert type(frames[0][1][0]) is int
    assert logit_score == pytest.approx(-ctc_loss(unsure, [2, 3, 1, 2, 3]), abs=1e-5)
    assert lm_score == pytest.approx(logit_score + 0.4 * LN_10 * (-0.5 - 0.25 - 1) + 2 * 2.0)
    assert second[0] == "ab aa"
    assert len(decoder.decode_beams(unsure, beam_prune_logp=-3.0)) == 1


def test_an_unknown_word_of_six_letters_costs_what_it_does_in_pyctcdecode(arpa):
    decoder = build_ctcdecoder(LABELS, arpa, unk_score_offset=-4.0, lm_score_boundary=False)
    [(*_, logit_score, lm_score)] = decoder.decode_beams(spoken("bababa", LABELS, sure=20))
    assert lm_score - logit_score == pytest.approx(0.5 * LN_10 * (-3 - 4) + 1.5)


def test_readings_with_one_text_are_one_beam():
    probabilities = np.array([[0, 0, 0.4, 0.6], [0.5, 0.5, 0, 0]])
    beams = build_ctcdecoder(LABELS).decode_beams(probabilities)
    assert [(text, math.exp(score)) for text, _, _, _, score in beams] == [
        ("b", pytest.approx(0.6)),
        ("a", pytest.approx(0.4)),
    ]


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_probabilities_and_their_logarithms_read_as_logits_do(dtype, arpa, unsure):
    decoder, log_probs = build_ctcdecoder(LABELS, arpa), log_softmax(unsure)
    for scores in log_probs, np.exp(log_probs):
        best = decoder.decode_beams(scores.astype(dtype))[0]
        assert best[4] == pytest.approx(decoder.decode_beams(unsure)[0][4], abs=1e-2)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int64, ">i4"])
def test_integers_read_as_floats_do(dtype, arpa, unsure):
    decoder = build_ctcdecoder(LABELS, arpa)
    assert decoder.decode_beams(unsure.astype(dtype)) == decoder.decode_beams(unsure.astype(float))
    one_hot = (unsure == 20).astype(dtype)  # which are probabilities
    assert decoder.decode_batch(None, [unsure.astype(dtype), one_hot]) == ["ab ab", "ab aa"]


def test_a_pickle_holds_public_classes_and_the_latest_weights(arpa, unsure):
    decoder = build_ctcdecoder(LABELS, arpa)
    decoder.reset_params(alpha=0.01, lm_score_boundary=False)
    pickled = pickle.dumps(decoder)
    assert pickle.loads(pickled).decode_beams(unsure) == decoder.decode_beams(unsure)
    texts = [text for _, text, _ in pickletools.genops(pickled) if isinstance(text, str)]
    assert "LanguageModel" in texts
    assert [text for text in texts if text.startswith("_")] == []


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs a timer's signal")
def test_a_signal_handler_may_decode_a_batch_during_another():
    program = """
import signal, numpy as np
from ctc_op.pyctcdecode import build_ctcdecoder
decoder, batch, texts = build_ctcdecoder(["", "a", "b"]), [9 * np.eye(3)] * 4, []

def handler(*_):
    texts.extend(decoder.decode_batch(None, batch))
    signal.setitimer(signal.ITIMER_REAL, 0.001 if len(texts) < 400 else 0)

signal.signal(signal.SIGALRM, handler)
handler()
while len(texts) < 400:
    assert decoder.decode_batch(None, batch) == ["ab"] * 4
print(*set(texts))
"""
    assert run_python(program, timeout=60, OMP_NUM_THREADS="2").split() == ["ab"]


def test_batches_give_what_single_calls_give(arpa, rng):
    decoder = pickle.loads(pickle.dumps(build_ctcdecoder(LABELS, arpa)))
    batch = [3 * rng.standard_normal((frames, 4)) for frames in (30, 0, 7, 50)]
    options = {"beam_width": 9, "hotwords": ["bb"]}
    assert decoder.decode_batch(None, iter([])) == []
    assert decoder.decode_batch(None, batch, **options) == [
        decoder.decode(logits, **options) for logits in batch
    ]
    assert decoder.decode_beams_batch(None, batch, **options) == [
        [(text, *rest) for text, _, *rest in decoder.decode_beams(logits, **options)]
        for logits in batch
    ]


def test_hotwords_and_weights_can_change_between_calls(arpa, unsure):
    decoder = build_ctcdecoder(LABELS, arpa)
    assert decoder.decode(unsure) == "ab ab"
    with pytest.warns(UserWarning, match="'xb' has 'x', which the vocabulary lacks"):
        assert decoder.decode(unsure, hotwords=["xb aa"]) == "ab aa"
    assert decoder.decode(unsure, hotwords=["aa"], hotword_weight=0.5) == "ab ab"
    decoder.reset_params(alpha=0.0)
    assert decoder.decode(unsure, hotwords=["aa"], hotword_weight=0.5) == "ab aa"


@pytest.fixture
def folder(tmp_path):
    write(tmp_path, "\ufeff" + json.dumps({"labels": LABELS, "is_bpe": False}), "alphabet.json")
    write(tmp_path, "{}", "config.json")
    (inner := tmp_path / "language_model").mkdir()
    attrs = {"alpha": 0.3, "beta": 0.25, "unk_score_offset": -7.0, "score_boundary": False}
    write(inner, json.dumps(attrs), "attrs.json")
    write(inner, "ab\n", "unigrams.txt")
    write(inner, probing_bytes(NGRAMS), "2gram.bin")
    write(inner, "", "._2gram.bin")
    return tmp_path


def test_a_saved_folder_is_loaded_with_its_weights(folder, unsure):
    built = build_ctcdecoder(
        LABELS, folder / "language_model/2gram.bin", None, 0.3, 0.25, -7, False
    )
    loaded = BeamSearchDecoderCTC.load_from_dir(str(folder))
    assert loaded.decode_beams(unsure) == built.decode_beams(unsure)
    (folder / "language_model").rename(folder / "elsewhere")
    assert BeamSearchDecoderCTC.load_from_dir(folder).decode(unsure) == "ab aa"


@pytest.mark.parametrize(
    ("name", "content", "saved_as"),
    [
        ("2gram.arpa", arpa_text(NGRAMS), "2gram.arpa"),
        ("2gram.binary", trie_bytes(NGRAMS), "2gram.binary"),
        ("2gram.arpa.gz", gzip.compress(arpa_text(NGRAMS).encode()), "model.bin"),
        ("attrs.json", probing_bytes(NGRAMS), "model.bin"),
    ],
    ids=range(4),
)
def test_a_saved_decoder_needs_only_its_folder(name, content, saved_as, unsure, tmp_path):
    decoder = build_ctcdecoder(LABELS, write(tmp_path, content, name))
    decoder.reset_params(alpha=np.float32(0.25), beta=2, lm_score_boundary=False)
    decoder.save_to_dir(saved := tmp_path / "new" / "decoder")
    expected = decoder.decode_beams(unsure)
    del decoder
    (tmp_path / name).unlink()
    assert BeamSearchDecoderCTC.load_from_dir(saved).decode_beams(unsure) == expected
    names = {"alphabet.json", "language_model", "attrs.json", "unigrams.txt", saved_as}
    assert {path.name for path in saved.rglob("*")} == names
    assert (saved / "language_model" / "unigrams.txt").read_text() == "ab\n"


def contents_of(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def test_a_save_that_fails_changes_nothing(arpa, folder):
    decoder, before = build_ctcdecoder(["a", "b", "|"], arpa), contents_of(folder)
    with pytest.raises(FileExistsError, match="language_model exists"):
        decoder.save_to_dir(folder)
    assert contents_of(folder) == before
    shutil.rmtree(folder / "language_model")
    before, full = contents_of(folder), OSError(errno.ENOSPC, "No space left")
    with mock.patch("shutil.copyfile", side_effect=full), pytest.raises(OSError, match="No space"):
        decoder.save_to_dir(folder)
    assert contents_of(folder) == before


def test_only_the_decoder_is_asked_of_the_hub(folder, unsure):
    hub = pytest.importorskip("huggingface_hub")
    with mock.patch.object(hub, "snapshot_download", return_value=str(folder)) as download:
        decoder = BeamSearchDecoderCTC.load_from_hf_hub("us/ours", revision="v2")
    wanted = ["alphabet.json", "language_model/*"]
    download.assert_called_once_with(
        "us/ours", cache_dir=None, revision="v2", allow_patterns=wanted
    )
    assert decoder.decode(unsure) == "ab ab"


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("alphabet.json", "{", r"alphabet\.json is not JSON"),
        ("alphabet.json", '{"labels": ["a"], "is_bpe": false}', "a list that has the blank"),
        ("alphabet.json", '{"labels": [""], "is_bpe": "false"}', '"is_bpe" must be true or false'),
        ("language_model/attrs.json", '{"alpha": "1"}', r'attrs\.json: "alpha" must be a number'),
        ("language_model/attrs.json", '{"alpha": 1}', r'attrs\.json has no "beta"'),
        ("language_model/3gram.arpa", "", r"one \.arpa, \.bin or \.binary file, but has"),
    ],
)
def test_a_damaged_folder_is_refused_by_cause(name, content, message, folder):
    write(folder, content, name)
    with pytest.raises(ValueError, match=message):
        BeamSearchDecoderCTC.load_from_dir(folder)


def test_the_padding_that_transformers_adds_is_not_decoded(unsure):
    decoder, padding = build_ctcdecoder(LABELS), np.full((9, 4), -100, np.float32)
    padded = np.concatenate([unsure, padding])
    assert decoder.decode_beams(padded) == decoder.decode_beams(unsure)
    assert decoder.decode_batch(None, [padded, padding]) == ["ab aa", ""]


def test_bad_arguments_are_named_as_the_caller_knows_them(arpa, unsure):
    decoder = build_ctcdecoder(LABELS, arpa)
    for call, message in [
        (lambda: build_ctcdecoder(["a", "b", "a"]), "duplicate entries, such as 'a'"),
        (lambda: build_ctcdecoder(["▁a", " "]), "no label may have a space"),
        (lambda: decoder.reset_params(alpha=-1.0), "alpha must be from 0"),
        (lambda: decoder.decode(unsure[None]), r"logits must be \[T, 4\]"),
        (lambda: decoder.decode(unsure[:, :3]), r"logits must be \[T, 4\]"),
        (lambda: decoder.decode_batch(None, [unsure, unsure * np.nan]), r"list\[1\]: it has NaN"),
        (lambda: decoder.decode(unsure, beam_prune_logp=10), "beam_prune_logp must be from -inf"),
        (lambda: decoder.decode(unsure, lm_start_state=object()), "lm_start_state is not"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
