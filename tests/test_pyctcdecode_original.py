"""The drop-in beside the real pyctcdecode."""

import gzip
import json

import numpy as np
import pytest

from ctc_op import pyctcdecode as ours
from tests.decoding.errors import word_error_rate
from tests.decoding.models import arpa_text, random_ngrams, spoken, write
from tests.test_pyctcdecode import CONVENTIONS

pytest.importorskip("kenlm")
theirs = pytest.importorskip("pyctcdecode")

WORDS = ["AB", "BA", "CAB", "ABBA"]


@pytest.fixture
def arpa(rng, tmp_path):
    return str(write(tmp_path, arpa_text(random_ngrams(rng, WORDS, 3))))


def saved(decoder, folder):
    folder.mkdir()
    decoder.save_to_dir(str(folder))
    return str(folder)


def assert_same_beam(found, expected):
    """The text, the words' frames and the scores, which agree if the utterance is clear."""
    assert (len(found), found[0], found[-3]) == (len(expected), expected[0], expected[-3])
    assert found[-2:] == pytest.approx(expected[-2:], abs=1e-3)


@pytest.mark.parametrize(("labels", "path", "_"), CONVENTIONS)
def test_labels_are_read_and_saved_alike(labels, path, _, tmp_path):
    """But for two differences: pyctcdecode makes "##" a blank, and ends a word after "▁⁇▁"."""
    labels = [label for label in labels if label != "##"]
    path = [c for c in path if c != labels.index("<unk>")] if "▁" in labels else path
    logits = 20 * np.eye(max(len(labels), max(path) + 1))[path]
    results = []
    for library in ours, theirs:
        decoder = library.build_ctcdecoder(labels)
        saved(decoder, folder := tmp_path / library.__name__)
        results.append((json.loads((folder / "alphabet.json").read_text()), decoder.decode(logits)))
    assert results[0] == results[1]


@pytest.mark.parametrize("dtype", [np.float32, np.int64])
@pytest.mark.parametrize(
    ("labels", "tokens"),
    [
        (["<pad>", "|", "A", "B", "C"], "CAB|AB|ABBA"),
        (["▁A", "▁C", "A", "B", "AB", "<unk>", ""], ["▁C", "AB", "▁A", "B", "▁A", "B", "B", "A"]),
    ],
)
@pytest.mark.parametrize(("saver", "loader"), [(ours, theirs), (theirs, ours)])
def test_each_loads_the_others_folder(saver, loader, labels, tokens, dtype, arpa, tmp_path):
    built = saver.build_ctcdecoder(labels, arpa, WORDS, 0.3, 0.75, -7.0)
    loaded = loader.BeamSearchDecoderCTC.load_from_dir(saved(built, tmp_path / "saved"))
    blank = labels.index("" if "" in labels else "<pad>")
    logits = spoken(tokens, labels, sure=30, blank=blank).astype(dtype)
    assert loaded.decode(logits) == "CAB AB ABBA"
    assert_same_beam(loaded.decode_beams(logits)[0], built.decode_beams(logits)[0])


def test_transformers_way_to_pyctcdecode_works_with_either(arpa, rng, tmp_path):
    """The calls are those of "Migrating to pyctcdecode". The repository is in a local cache."""
    from tests.wav2vec2 import TOKENS, save_small_model, torch, transformers

    cached = tmp_path / "models--us--ours"
    (cached / "refs").mkdir(parents=True)
    (cached / "refs" / "main").write_text(commit := "a" * 40)
    (snapshot := cached / "snapshots" / commit).mkdir(parents=True)
    save_small_model(snapshot)
    theirs.build_ctcdecoder(TOKENS, arpa, WORDS).save_to_dir(str(snapshot))
    local = {"cache_dir": str(tmp_path), "local_files_only": True}

    model = transformers.AutoModelForCTC.from_pretrained("us/ours", **local)
    processor = transformers.Wav2Vec2Processor.from_pretrained("us/ours", **local)
    audio = list(rng.uniform(-1, 1, (2, 8000)))
    with torch.no_grad():
        logits = model(**processor(audio, sampling_rate=16_000, return_tensors="pt")).logits.numpy()
    for row, text in zip(logits, ["CAB|AB|ABBA", "BA"], strict=True):  # as if it were trained
        row[: 2 * len(text)] += spoken(text, TOKENS, sure=30, blank=-1)
        row[2 * len(text) :] = -100
    utterances = [row[(row != -100).all(axis=-1)] for row in logits]

    results = []
    for library in ours, theirs:
        patterns = {"allow_patterns": ["language_model/*", "alphabet.json"]}
        decoder = library.BeamSearchDecoderCTC.load_from_hf_hub("us/ours", **patterns, **local)
        decoder.reset_params(alpha=0.5, beta=1.0)
        results.append(decoder.decode_beams_batch(None, utterances, beam_width=50))
    assert [beams[0][0] for beams in results[0]] == ["CAB AB ABBA", "BA"]
    for found, expected in zip(*results, strict=True):
        assert_same_beam(found[0], expected[0])


def test_noisy_speech_has_as_few_errors(shared_data, tmp_path):
    arpa = str(write(tmp_path, gzip.decompress((shared_data / "english.arpa.gz").read_bytes())))
    with np.load(shared_data / "noisy_speech.npz") as data:
        labels, texts = data["vocab"].tolist(), data["texts"].tolist()[:12]
        clips = [data[f"logits_{n}"].astype(np.float32) for n in range(len(texts))]
    found, expected = (
        library.build_ctcdecoder(labels, arpa).decode_batch(None, clips, beam_width=32)
        for library in (ours, theirs)
    )
    assert word_error_rate(texts, found) <= word_error_rate(texts, expected) + 0.02
    assert word_error_rate(expected, found) < 0.06
