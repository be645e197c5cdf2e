from pathlib import Path

import numpy as np
import pytest

from ctc_op._cli import main

SPOKEN = "GOOD|MORNING|DEAR|FRIENDS|WE|NEVER|WROTE|THIS|DOWN|THANK|YOU|"


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    from tests.wav2vec2 import save_small_model

    folder = tmp_path_factory.mktemp("model")
    save_small_model(folder)
    return str(folder)


@pytest.fixture
def recording(model, tmp_path, monkeypatch):
    """Writes a.wav, in which each letter takes 0.1 s, and makes the default model understand it.

    A frame's samples all hold its class. The model is real but for its forward pass, which reads
    them at wav2vec2's stride. Since the samples are no real sound, words keep their labels' times.
    """
    from tests.wav2vec2 import TOKENS, torch, transformers

    soundfile = pytest.importorskip("soundfile")

    scores = 12 * torch.eye(len(TOKENS))  # a row for each class that is said

    def forward(self, input_values, **_):
        classes = (100 * input_values[:, :-399:320]).round().long()
        return transformers.modeling_outputs.CausalLMOutput(logits=scores[classes])

    monkeypatch.setattr(transformers.Wav2Vec2ForCTC, "forward", forward)
    monkeypatch.setattr(
        transformers.Wav2Vec2FeatureExtractor,
        "zero_mean_unit_var_norm",
        staticmethod(lambda values, *_, **__: values),
    )
    monkeypatch.setattr("ctc_op.speech.DEFAULT_MODEL", model)
    monkeypatch.setattr("ctc_op.TextAlignment.refined", lambda self, audio: self)
    monkeypatch.chdir(tmp_path)

    def write(spoken=SPOKEN, confused=None):
        if confused:
            scores[tuple(map(TOKENS.index, confused))] = 11
        tokens = [t for letter in spoken for t in [letter.replace("_", "<pad>"), *["<pad>"] * 4]]
        soundfile.write("a.wav", np.repeat([TOKENS.index(t) / 100 for t in tokens], 320), 16_000)

    write()
    Path("a.txt").write_text(
        "Good morning, dear friends.\n\nNobody said that. Thank you \u2014", "utf-8"
    )
    return write


@pytest.fixture
def command(recording, capsys):
    """Runs `ctc-op`, and returns what it prints and what it says."""

    def command(line, status=0):
        capsys.readouterr()
        assert main(line.split()) == status
        return capsys.readouterr()

    return command
