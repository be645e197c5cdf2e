"""Files and texts that are not ASCII. The wheels' tests run these on every system."""

import gzip
import json

import numpy as np
import pytest

import ctc_op
from tests.decoding.models import LN_10, arpa_text, probing_bytes

VOCABULARY = ["_", "|", "é", "ж", "字"]
NGRAMS = [
    {
        ("<unk>",): (-9, 0),
        ("<s>",): (-9, 0),
        ("</s>",): (-1, 0),
        ("é字",): (-1, 0),
        ("ж",): (-2, 0),
    },
    {("<s>", "é字"): (-0.5, 0)},
]
MODELS = {
    "модель.arpa": arpa_text(NGRAMS).encode(),
    "模型.arpa.gz": gzip.compress(arpa_text(NGRAMS).encode()),
    "modèle 🙂.bin": probing_bytes(NGRAMS),
}
LOGITS = 9 * np.eye(5, dtype=np.float32)[[0, 2, 4, 4, 1, 0, 3, 0]]


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "Übung 語").mkdir()
    return tmp_path / "Übung 語"


@pytest.mark.parametrize("name", MODELS)
def test_a_language_model_is_read_and_used(name, folder):
    (folder / name).write_bytes(MODELS[name])
    model = ctc_op.LanguageModel(folder / name)
    assert model.score("é字 ж") == pytest.approx(-3.5 * LN_10)
    assert ctc_op.BeamDecoder(VOCABULARY, model).decode(LOGITS)[0].text == "é字 ж"


def test_a_bad_model_is_named(folder):
    (folder / "плохая.arpa").write_bytes(b"no model")
    with pytest.raises(ValueError, match=r"Übung 語.плохая\.arpa"):
        ctc_op.LanguageModel(folder / "плохая.arpa")


@pytest.mark.parametrize("suffix", [".srt", ".vtt", ".ctm", ".TextGrid", ".json", ".jsonl"])
def test_an_aligned_text_is_saved_as_utf_8(suffix, folder):
    found = ctc_op.align_text(LOGITS, "é字 ж", VOCABULARY, frame_seconds=1.0)
    assert [(word.start, word.end) for word in found.words] == [(1, 2), (2, 4), (6, 7)]
    found.save(folder / f"字幕{suffix}")
    assert [path.name for path in folder.iterdir()] == [f"字幕{suffix}"]
    saved = (folder / f"字幕{suffix}").read_bytes().decode()
    assert set("é字ж") <= set(str(json.loads(saved)) if suffix == ".json" else saved)
