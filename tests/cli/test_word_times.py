import json
import re
from pathlib import Path

import numpy as np
import pytest

from ctc_op import TextAlignment, align_text
from ctc_op.speech import read_audio
from tests.text.test_align import LETTERS, said

REFINED = TextAlignment.refined  # The `recording` fixture replaces it.
COMMANDS = ["align a.wav a.txt", "transcribe a.wav"]


@pytest.mark.parametrize("line", COMMANDS)
def test_times_are_refined_with_the_audio(line, command, recording, monkeypatch):
    monkeypatch.setattr(TextAlignment, "refined", REFINED)
    recording("__GOOD|DAY__")
    Path("a.txt").write_text("Good day")
    command(f"{line} -o a.json --highlight-words -o a.vtt")
    times = [(w["start"], w["end"]) for w in json.loads(Path("a.json").read_bytes())["words"]]

    logits = said("_" * 60)[:60]
    logits[::5] = said("__GOOD|DAY__")[::2]
    labels = align_text(logits, "Good day", LETTERS, frame_seconds=0.02)
    expected = labels.refined((read_audio("a.wav"), 16000))
    np.testing.assert_allclose(times, [word[2:4] for word in expected.words])
    assert expected.words not in (labels.words, labels.refined().words)
    assert re.search(rf"<00:00:0{times[1][0]:.3f}>day", Path("a.vtt").read_text(), re.IGNORECASE)


@pytest.mark.parametrize("line", COMMANDS)
def test_highlighting_needs_a_webvtt_output(line, command):
    assert "ends in .vtt" in command(f"{line} --highlight-words -o a.srt", status=1).err
    assert not Path("a.srt").exists()
