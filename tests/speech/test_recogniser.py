import json
import pickle
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

from ctc_op.speech import Recogniser
from tests.programs import ROOT, require, run_python
from tests.test_docs import blocks
from tests.wav2vec2 import TOKENS, small_model, torch, transformers

soundfile = pytest.importorskip("soundfile")


def noise(rng, seconds):
    return rng.uniform(-1, 1, round(seconds * 16_000)).astype(np.float32), 16_000


@pytest.fixture
def folder(model, tmp_path):
    return shutil.copytree(model, tmp_path / "model")


@pytest.mark.parametrize(("adapters", "seconds"), [(0, 0.02), (1, 0.04)])
def test_the_length_of_a_frame_is_the_models_own(folder, rng, adapters, seconds):
    small_model(add_adapter=adapters > 0, num_adapter_layers=adapters).save_pretrained(folder)
    found = Recogniser(str(folder), "cpu")
    assert (found.frame_seconds, found.vocabulary, found.blank) == (seconds, TOKENS, 31)
    logits = found.logits(noise(rng, 41))
    assert len(logits) == pytest.approx(41 / seconds, abs=1)


@pytest.mark.parametrize(
    ("tokens", "separator"),
    [
        (TOKENS[4:-1], "|"),
        ([chr(0x4E00 + i) for i in range(27)], "|"),
        ([mark + letter for mark in ("▁", "|") for letter in "abcdefghijklmn"][:27], "▁"),
    ],
)
def test_the_separator_is_read_from_the_vocabulary(folder, tokens, separator):
    vocabulary = [*TOKENS[:4], *tokens, TOKENS[-1]]
    (folder / "vocab.json").write_text(json.dumps({t: i for i, t in enumerate(vocabulary)}))
    assert Recogniser(str(folder), "cpu").separator == separator


def test_a_delimiter_that_the_tokenizer_names_is_the_separator(folder, monkeypatch):
    vocabulary = {token.replace("|", "/"): c for c, token in enumerate(TOKENS)}
    (folder / "vocab.json").write_text(json.dumps(vocabulary))
    tokenizer = transformers.Wav2Vec2CTCTokenizer(folder / "vocab.json", word_delimiter_token="/")
    monkeypatch.setattr(transformers.AutoTokenizer, "from_pretrained", lambda name: tokenizer)
    assert Recogniser(folder, "cpu").separator == "/"


def test_the_blank_is_the_one_of_the_models_loss_and_not_the_tokenizers_padding(folder, rng):
    network = small_model()
    network.config.pad_token_id = 0
    with torch.no_grad():
        network.lm_head.weight.zero_()
        network.lm_head.bias.copy_(15 * torch.eye(len(TOKENS))[0])
    network.save_pretrained(folder)
    found = Recogniser(folder, "cpu")
    assert (found.blank, found.transcribe(noise(rng, 1)).text) == (0, "")


@pytest.mark.parametrize("seconds", [19.99, 20, 20.01, 36, 36.01, 53])
def test_pieces_fit_a_macs_convolutions_and_join_without_a_seam(
    model, recording, monkeypatch, rng, seconds
):
    lengths, forward = [], transformers.Wav2Vec2ForCTC.forward

    def measured(self, input_values, **_):
        lengths.append(input_values.shape[1])
        return forward(self, input_values)

    monkeypatch.setattr(transformers.Wav2Vec2ForCTC, "forward", measured)
    classes = rng.integers(len(TOKENS), size=3000)
    samples = np.repeat(classes / 100, 320)[: round(seconds * 16_000)]
    heard = Recogniser(model, "cpu").logits((samples, 16_000)).argmax(axis=1)
    np.testing.assert_array_equal(heard, classes[: (len(samples) - 400) // 320 + 1])
    assert max(lengths) / 5 <= 65_536


def test_it_aligns_and_transcribes_a_path_or_samples(model, recording):
    recording("GOOD|MORNING|")
    recogniser = Recogniser(model, "cpu")
    for audio, path in [("a.wav", str(Path("a.wav").absolute())), (soundfile.read("a.wav"), None)]:
        for found in [recogniser.align(audio, "Good morning!"), recogniser.transcribe(audio)]:
            assert [word[2:4] for word in found.words] == [(0, 0.32), (0.5, pytest.approx(1.12))]
            assert found.audio == path


def test_a_pickle_holds_the_arguments_and_opens_in_another_folder(model, monkeypatch, rng):
    monkeypatch.chdir(Path(model).parent)
    recogniser, audio = Recogniser(Path(model).name), noise(rng, 1)
    pickled = pickle.dumps(recogniser)
    assert len(pickled) < 200 + len(model)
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


def test_a_model_that_is_not_fine_tuned_is_refused(folder):
    transformers.Wav2Vec2Model(small_model().config).save_pretrained(folder)
    with pytest.raises(ValueError, match="has no CTC layer"):
        Recogniser(str(folder), "cpu")


@pytest.mark.parametrize("is_terminal", [True, False])
def test_only_a_terminal_gets_a_progress_bar(model, monkeypatch, capsys, is_terminal):
    found = Recogniser(model, "cpu", progress=True)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
    found.logits((np.zeros(48_000), 16_000))
    assert ("listening: 100%" in capsys.readouterr().err) == is_terminal


@pytest.mark.parametrize("family", ["Hubert", "Wav2Vec2Bert"])
def test_wav2vec2s_relatives_are_loaded(folder, rng, family):
    config = getattr(transformers, f"{family}Config")(
        vocab_size=len(TOKENS), hidden_size=16, num_hidden_layers=1, num_attention_heads=2
    )
    config.conv_dim = [8] * 7
    transformers.AutoModelForCTC.from_config(config).save_pretrained(folder)
    if family == "Wav2Vec2Bert":  # It hears filter banks, not samples.
        tokenizer = transformers.Wav2Vec2CTCTokenizer.from_pretrained(folder)
        extractor = transformers.SeamlessM4TFeatureExtractor()
        transformers.Wav2Vec2BertProcessor(extractor, tokenizer).save_pretrained(folder)
    found = Recogniser(str(folder), "cpu")
    assert found.frame_seconds == 0.02
    assert found.logits(noise(rng, 1)).shape == (49, len(TOKENS))
