"""Hugging Face's Wav2Vec2ForCTC with our loss, and the example that fine-tunes it."""

import importlib
import json
import re
import shutil
import socket
import sys
from unittest import mock

import numpy as np
import pytest

from tests import programs

torch = pytest.importorskip("torch")
soundfile = pytest.importorskip("soundfile")

from ctc_op.speech import read_audio  # noqa: E402
from ctc_op.torch import ctc_loss  # noqa: E402
from tests.examples import record_gradients  # noqa: E402
from tests.wav2vec2 import save_small_model, small_model  # noqa: E402

TRANSCRIPTS = {"a": "Ten of clubs.", "b": "five, five", "c": "it's a queen"}


def assert_same_gradients(actual, expected):
    """To within float32's rounding of the largest: some are zero but for rounding."""
    largest = max(g.abs().max().item() for g in expected if g is not None)
    assert largest > 0
    torch.testing.assert_close(actual, expected, rtol=0, atol=1e-5 * largest)


@pytest.mark.parametrize("reduction", ["mean", "sum"])
def test_the_model_gives_the_same_loss_and_gradients_as_with_its_own(reduction):
    model = small_model(ctc_loss_reduction=reduction, ctc_zero_infinity=True)
    samples, labels = torch.randn(3, 4000), torch.randint(3, 30, (3, 5))
    labels[1, 2:] = -100
    mask = torch.arange(4000) < torch.tensor([[4000], [3000], [1000]])  # the last is too short

    def step():
        loss = model(samples, mask.long(), labels=labels).loss
        return loss, torch.autograd.grad(loss, list(model.parameters()))

    expected_loss, expected_gradients = step()
    with mock.patch("torch.nn.functional.ctc_loss", wraps=ctc_loss) as ours:
        loss, gradients = step()
    ours.assert_called_once()
    torch.testing.assert_close(loss, expected_loss)
    assert_same_gradients(gradients, expected_gradients)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A model, three recordings of noise, and their transcripts."""
    folder = tmp_path_factory.mktemp("wav2vec2")
    save_small_model(folder / "model")
    rng = np.random.default_rng(0)
    rows = []
    for (name, text), samples in zip(TRANSCRIPTS.items(), [9000, 12000, 7000], strict=True):
        soundfile.write(folder / f"{name}.wav", rng.uniform(-1, 1, samples), 16000)
        rows.append({"audio_filepath": f"{name}.wav", "duration": samples / 16000, "text": text})
    (folder / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return folder


@pytest.fixture
def example(monkeypatch):
    monkeypatch.syspath_prepend(record_gradients.EXAMPLE.parent)
    return importlib.import_module(record_gradients.EXAMPLE.stem)


def arguments_for(folder):
    return [folder / "rows.jsonl", "--model", folder / "model"]


def run(example, *arguments):
    with mock.patch.object(sys, "argv", ["finetune", *map(str, arguments)]):
        example.main()


def test_the_example_lowers_the_loss_and_saves_the_model(example, folder, tmp_path, capsys):
    run(example, *arguments_for(folder), "--learning-rate", 1e-2, "--output", tmp_path)
    run(example, *arguments_for(folder), "--model", tmp_path, "--steps", 1)
    losses = [float(line.split()[3]) for line in capsys.readouterr().out.splitlines()]
    assert len(losses) == 6
    assert (np.diff(losses) < 0).all()


def test_two_processes_give_the_gradients_of_one_on_the_whole_batch(example, folder, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    torchrun = ["torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    script = [record_gradients.__file__, tmp_path, *arguments_for(folder), "--steps=1"]
    loopback = "lo0" if sys.platform == "darwin" else "lo"
    printed = programs.run(
        *(sys.executable, "-m", *torchrun, f"--master-port={port}", *script),
        GLOO_SOCKET_IFNAME=loopback,
        CUDA_VISIBLE_DEVICES="",
        PYTHONPATH=str(programs.ROOT),
    )

    model = example.Wav2Vec2ForCTC.from_pretrained(folder / "model")
    model.freeze_feature_encoder()
    processor = example.Wav2Vec2Processor.from_pretrained(folder / "model")
    batch = [
        example.make_utterance(read_audio(folder / f"{name}.wav"), text, model.config, processor)
        for name, text in TRANSCRIPTS.items()
    ]
    loss = example.share_of_loss(model, processor, batch, model.config.pad_token_id)
    loss.backward()
    assert float(printed.split()[3]) == pytest.approx(loss.item(), abs=1e-4)
    for rank in range(2):
        gradients = torch.load(tmp_path / f"rank{rank}.pt")
        assert_same_gradients(gradients, [p.grad for p in model.parameters()])


@pytest.mark.parametrize("add_adapter", [False, True])
def test_the_frames_are_counted_as_the_model_gives_them(add_adapter, example, folder):
    model = small_model(add_adapter=add_adapter).eval()
    processor = example.Wav2Vec2Processor.from_pretrained(folder / "model")
    samples, frames, _ = example.make_utterance(
        read_audio(folder / "b.wav"), "a", model.config, processor
    )
    assert frames == model(torch.tensor(samples)[None]).logits.shape[1]


def test_a_recording_with_nan_or_a_run_that_diverges_saves_no_model(example, folder, tmp_path):
    samples, output = np.zeros(9000), ["--output", tmp_path / "tuned"]
    samples[70] = np.nan
    soundfile.write(tmp_path / "a.wav", samples, 16000, "FLOAT")
    with pytest.raises(SystemExit, match=r"a\.wav has samples that are NaN"):
        run(
            example,
            shutil.copy(folder / "rows.jsonl", tmp_path),
            "--model",
            folder / "model",
            *output,
        )
    with pytest.raises(SystemExit, match="not finite, so nothing was saved"):
        run(example, *arguments_for(folder), "--learning-rate", 1e30, *output)
    assert list(tmp_path.glob("tuned/*")) == []


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"text": ""}, "line 2 of .* is left out: the transcript has no words"),
        ({"text": "5"}, "line 2 of .* is left out: the model has no token for '5'"),
        ({"text": "o" * 14}, "line 2 of .* left out: it has 27 frames, but its text needs 28"),
        ({"confidence": 0.1}, "no row is left to train on"),
        ({"duration": None}, "line 2 of .* is not JSON with audio_filepath, duration and text"),
        ({"audio_filepath": "z.wav"}, r"No such file.*z\.wav"),
    ],
)
def test_an_unusable_row_is_named(example, folder, tmp_path, capsys, change, message):
    row = {"audio_filepath": str(folder / "a.wav"), "duration": 9000 / 16000, "text": "five"}
    (tmp_path / "a.jsonl").write_text("\r\n" + json.dumps(row | change) + "\r\n", "utf-8-sig")
    with pytest.raises(SystemExit) as stopped:
        run(example, tmp_path / "a.jsonl", "--model", folder / "model", "--min-confidence", 0.5)
    assert re.search(message, f"{capsys.readouterr().err}{stopped.value}")
