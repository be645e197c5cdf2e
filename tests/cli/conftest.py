from pathlib import Path

import pytest

from ctc_op._cli import main

SPOKEN = "GOOD|MORNING|DEAR|FRIENDS|WE|NEVER|WROTE|THIS|DOWN|THANK|YOU|"


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    """The folder of a model that understands `tests.speech.tones.speak`."""
    from tests.speech.tones import save_model

    return save_model(tmp_path_factory.mktemp("model"))


@pytest.fixture
def recording(model, tmp_path, tmp_path_factory, monkeypatch):
    """Writes a.wav, in which each letter takes 0.1 s, and makes `model` the default one.

    Since the tones are not speech, words keep their labels' times.
    """
    from tests.speech.tones import save_model, speak

    soundfile = pytest.importorskip("soundfile")
    monkeypatch.setattr("ctc_op.speech.DEFAULT_MODEL", model)
    monkeypatch.setattr("ctc_op.TextAlignment.refined", lambda self, audio: self)
    monkeypatch.chdir(tmp_path)

    def write(spoken=SPOKEN, confused=None):
        if confused:
            other = save_model(tmp_path_factory.mktemp("confused"), confused)
            monkeypatch.setattr("ctc_op.speech.DEFAULT_MODEL", other)
        soundfile.write("a.wav", speak(spoken), 16_000)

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
