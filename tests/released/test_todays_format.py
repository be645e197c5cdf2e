"""What is pickled today names only documented modules, and says which format it is in."""

import io
import pickle

import numpy as np
import pytest

from ctc_op import _stored
from tests.released import record


def names_in(data):
    """The modules of ctc-op that a pickle needs."""
    modules = set()

    class Recorder(pickle.Unpickler):
        def find_class(self, module, name):
            modules.add(module)
            return super().find_class(module, name)

    Recorder(io.BytesIO(data)).load()
    return {module for module in modules if module.startswith("ctc_op")}


def assert_is_stable(value, monkeypatch):
    names = names_in(pickle.dumps(value))
    assert names
    assert names <= set(record.MODULES), value
    with monkeypatch.context() as later_release:
        later_release.setattr(_stored, "FORMAT", _stored.FORMAT + 1)
        data = pickle.dumps(value)
    with pytest.raises(ValueError, match="Upgrade ctc-op"):
        pickle.loads(data)


def test_decoders_and_alignments(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    objects = record.decoders() | record.alignments()
    for value in [*objects.values(), *objects["words"], objects["text"].words]:
        assert_is_stable(value, monkeypatch)


def test_pytorchs_modules(monkeypatch):
    pytest.importorskip("torch")
    from ctc_op.torch import CTCLoss, WarpCTCLoss

    for value in CTCLoss(), WarpCTCLoss():
        assert_is_stable(value, monkeypatch)


def test_paddles_layer(monkeypatch):
    pytest.importorskip("paddle")
    from ctc_op.paddle import CTCLoss

    assert_is_stable(CTCLoss(), monkeypatch)


def test_recordings_and_subtitles(tmp_path, monkeypatch):
    pytest.importorskip("webencodings")
    from ctc_op.speech import Recording, Subtitles
    from tests.speech.recordings import write

    (tmp_path / "a.srt").write_text("1\n00:00:01,000 --> 00:00:02,000\nHello\n")
    subtitles = Subtitles(tmp_path / "a.srt")
    recording = Recording(write(tmp_path / "a.mkv", {1: np.linspace(-1, 1, 48_000)}))
    for value in subtitles, recording:
        assert_is_stable(value, monkeypatch)
    (tmp_path / "a.srt").unlink()
    assert pickle.loads(pickle.dumps(subtitles)).text == "Hello\n\n"
    np.testing.assert_equal(vars(pickle.loads(pickle.dumps(recording))), vars(recording))
