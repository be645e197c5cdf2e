import json
import pickle
import pickletools
import sys
from pathlib import Path

import numpy as np
import pytest

from ctc_op.speech import Recogniser, Recording
from tests.programs import ROOT, require, run_python
from tests.speech.tones import tones
from tests.test_docs import blocks
from tests.wav2vec2 import TOKENS, torch

soundfile = pytest.importorskip("soundfile")


def noise(rng, seconds):
    return rng.uniform(-1, 1, round(seconds * 16_000)).astype(np.float32), 16_000


@pytest.mark.parametrize("seconds", [19.99, 20, 20.01, 36, 36.01, 53])
def test_chunks_join_without_a_seam(model, rng, seconds):
    classes = rng.integers(len(TOKENS), size=3000)
    samples = tones(classes)[: round(seconds * 16_000)]
    heard = Recogniser(model, "cpu").logits((samples, 16_000)).argmax(axis=1)
    np.testing.assert_array_equal(heard, classes[: (len(samples) - 400) // 320 + 1])


@pytest.mark.parametrize(("capacity", "batches"), [(8, [8, 2, 1]), (3, [8, 4, 2, 2, 2, 2, 2, 1])])
def test_a_gpu_takes_as_many_chunks_at_once_as_fit(model, monkeypatch, rng, capacity, batches):
    monkeypatch.setattr("ctc_op.speech.network._BATCH_SIZES", {"cpu": 8})
    recogniser, shapes = Recogniser(model, "cpu"), []

    def fill_memory(_, inputs):
        shapes.append(inputs[0].shape)
        if len(inputs[0]) > capacity:
            raise torch.OutOfMemoryError

    recogniser._network.model.module.wav2vec2.register_forward_pre_hook(fill_memory)
    classes = rng.integers(len(TOKENS), size=170 * 50)
    heard = recogniser.logits((tones(classes), 16_000)).argmax(axis=1)
    np.testing.assert_array_equal(heard, classes[:-1])
    assert [size for size, _ in shapes] == batches
    assert max(samples for _, samples in shapes) / 5 <= 65_536  # a Mac's limit for convolutions


def test_it_aligns_and_transcribes_a_path_or_samples(model, recording):
    recording("GOOD|MORNING|")
    recogniser = Recogniser(model, "cpu")
    for audio, path in [("a.wav", str(Path("a.wav").absolute())), (soundfile.read("a.wav"), None)]:
        for found in [recogniser.align(audio, "Good morning!"), recogniser.transcribe(audio)]:
            assert [word[2:4] for word in found.words] == [(0, 0.32), (0.5, pytest.approx(1.12))]
            assert found.audio == path


def test_a_file_that_is_cut_short_is_used_only_on_request(model, recording):
    recording("GOOD|MORNING|")
    Path("a.wav").write_bytes(Path("a.wav").read_bytes()[:15_000])
    recogniser = Recogniser(model, "cpu")
    for call in recogniser.logits, recogniser.transcribe, lambda a: recogniser.align(a, "Good"):
        with pytest.raises(ValueError, match=r"a\.wav is cut short"):
            call("a.wav")
    assert recogniser.transcribe(Recording("a.wav", partial=True)).text == "GOOD"


def test_a_pickle_holds_the_arguments_and_opens_in_another_folder(model, monkeypatch, rng):
    monkeypatch.chdir(Path(model).parent)
    recogniser, audio = Recogniser(Path(model).name, dtype=torch.float16), noise(rng, 1)
    pickled = pickle.dumps(recogniser)
    assert len(pickled) < 250 + len(model)
    strings = {text for _, text, _ in pickletools.genops(pickled) if isinstance(text, str)}
    assert {text for text in strings if text.startswith("ctc_op")} == {"ctc_op.speech"}
    assert "format" in strings
    monkeypatch.chdir(model)
    np.testing.assert_array_equal(pickle.loads(pickled).logits(audio), recogniser.logits(audio))


def test_the_manuals_corpus_is_shared_among_processes(model, tmp_path, rng):
    require("datasets")
    [code] = [block for block in blocks("subtitles.md", "py") if "num_proc" in block]
    texts = ["Ten of clubs", "five", "Seven of hearts"]
    for n, text in enumerate(texts):
        soundfile.write(tmp_path / f"{n}.wav", *noise(rng, 2 + n))
        (tmp_path / f"{n}.txt").write_text(text)
    # Two threads, so that a forked worker would hang if it used its parent's.
    code = code.replace("Recogniser(", f"Recogniser({model!r}, ").replace('"corpus"', '"."')
    run_python(code, cwd=tmp_path, timeout=300, OMP_NUM_THREADS="2", PYTHONPATH=str(ROOT))

    rows = map(json.loads, (tmp_path / "train.jsonl").read_text().splitlines())
    recogniser = Recogniser(model, "cpu")
    for n, (row, text) in enumerate(zip(rows, texts, strict=True)):
        [line] = recogniser.align(tmp_path / f"{n}.wav", text, all_spoken=True).lines
        assert (Path(row["audio_filepath"]).name, row["text"]) == (f"{n}.wav", text)
        assert row["offset"] == pytest.approx(line.start)


@pytest.mark.parametrize("is_terminal", [True, False])
def test_only_a_terminal_gets_a_progress_bar(model, monkeypatch, capsys, is_terminal):
    found = Recogniser(model, "cpu", progress=True)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
    found.logits((np.zeros(48_000), 16_000))
    assert ("listening: 100%" in capsys.readouterr().err) == is_terminal
