import errno
import io
import json
import re
import sys
from pathlib import Path

import numpy as np
import pytest
import srt

from ctc_op.speech import read_audio


def test_words_are_printed_and_then_what_differs(command):
    printed, said = command("align a.wav a.txt")
    rows = [line.split() for line in printed.splitlines()]
    assert rows[:2] == [["start", "end", "confidence", "word"], ["0.00", "0.32", "1.00", "Good"]]
    assert rows[5] == ["-", "-", "-", "Nobody"]
    assert said.splitlines() == [
        "6 of 9 words were spoken.",
        "  unspoken, from line 3: Nobody said that.",
        "The text leaves out 2.3 s of speech.",
        "  untranscribed: 00:00:02.600 to 00:00:04.920",
    ]


def test_each_output_is_written(command):
    assert command("align a.wav a.txt -o a.srt --output a.json --picture a.svg").out == ""
    cues = srt.parse(Path("a.srt").read_text("utf-8"))
    assert [(cue.start.total_seconds(), cue.content) for cue in cues] == [
        (0, "Good morning, dear friends."),
        (5.1, "Thank you \u2014"),
    ]
    assert json.loads(Path("a.json").read_bytes())["words"][2]["start"] == pytest.approx(1.3)
    assert "untranscribed" in Path("a.svg").read_text("utf-8")


def test_a_long_recording_loses_no_frame_between_its_pieces(command, recording):
    recording("_" * 700 + "ONE|TWO|" * 40)
    Path("a.txt").write_text("One two. " * 40)
    said = command("align a.wav a.txt -o a.json --picture a.png").err
    starts = [word["start"] for word in json.loads(Path("a.json").read_bytes())["words"]]
    assert starts == pytest.approx([70 + 0.4 * i for i in range(80)])
    assert said.endswith("Saved a.png\nNo word was unspoken.\nNo speech is untranscribed.\n")


def test_a_videos_subtitles_are_re_timed(command):
    from tests.speech.recordings import write

    write(Path("a.mkv"), {2: read_audio("a.wav")}, 16_000, video_seconds=9)
    texts = ["<i>Good morning,</i>\ndear friends.", "Nobody said that.", "Thank you!"]
    Path("old.SRT").write_text(
        "".join(f"{n}\n00:01:0{n},000 --> 00:01:0{n},900\n{t}\n\n" for n, t in enumerate(texts))
    )
    printed, said = command("align a.mkv old.SRT")
    cues = list(srt.parse(printed))
    assert [cue.content.strip() for cue in cues] == texts
    assert [cue.start.total_seconds() for cue in cues[::2]] == [2, 7.1]
    assert "unspoken, from cue 2: Nobody said that.\n" in said
    command("align a.mkv old.SRT -o new.srt -o new.vtt -o new.ctm")
    assert Path("new.srt").read_text().strip() == printed.strip()
    assert "00:00:07.100 --> 00:00:07.920\nThank you!" in Path("new.vtt").read_text()
    assert Path("new.ctm").read_text().split()[2:5] == ["2.000", "0.320", "Good"]


def test_subtitles_that_are_redirected_are_utf_8_in_any_locale(command, monkeypatch):
    Path("old.srt").write_text("1\n00:01:00,000 --> 00:01:01,000\n♪ Good morning\n", "utf-8")
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(file := io.BytesIO(), "cp1252"))
    command("align a.wav old.srt")
    assert "♪ Good morning" in file.getvalue().decode()


def test_a_training_set_names_the_recording(command):
    command("align a.wav a.txt -o train.jsonl")
    rows = list(map(json.loads, Path("train.jsonl").read_bytes().splitlines()))
    assert [row["audio_filepath"] for row in rows] == [str(Path("a.wav").absolute())] * 2
    assert [row["offset"] for row in rows] == [0, 5.01]


def test_all_spoken_is_suggested_only_where_there_was_time(command, recording):
    Path("a.txt").write_text("Good morning. Nobody could hear what came after that. Thank you.")
    recording("GOOD|MORNING|THANK|YOU|")
    assert "--all-spoken" not in command("align a.wav a.txt").err
    recording("GOOD|MORNING|" + "_" * 30 + "THANK|YOU|")
    assert "add --all-spoken" in command("align a.wav a.txt").err
    printed, said = command("align a.wav a.txt --all-spoken")
    assert "-" not in printed
    assert said == "No word was unspoken.\nNo speech is untranscribed.\n"
    recording("_" * 50)
    assert "add --all-spoken" in command("align a.wav a.txt", status=1).err


@pytest.mark.parametrize(
    ("line", "result"),
    [
        ("align a.wav a.txt -o a.srt -o a.ctm", "1.00  dear"),
        ("align a.wav a.txt -o a.ctm --picture a.svg", "1.00  dear"),
        ("transcribe a.wav -o a.srt -o a.ctm", "DEAR FRIENDS"),
    ],
)
def test_an_output_that_fails_costs_neither_the_others_nor_the_result(
    command, monkeypatch, line, result
):
    write_bytes = Path.write_bytes

    def write_only_ctm(path, content):
        if not content.startswith(b"a 1 "):
            raise OSError(errno.ENOSPC, "No space left on device")
        write_bytes(path, content)

    monkeypatch.setattr(Path, "write_bytes", write_only_ctm)
    printed, said = command(line, status=1)
    assert result in printed
    assert re.search(r"error: a\.s..: No space left", said)
    assert sorted(path.name for path in Path().iterdir()) == ["a.ctm", "a.txt", "a.wav"]


def test_a_text_past_the_limit_is_refused_before_the_model_runs(command, monkeypatch):
    monkeypatch.setattr("ctc_op.speech.network.Network.hear", None)
    monkeypatch.setattr("ctc_op.alignment.text._MOST_CHARACTERS", 20)
    assert "the limit is 20" in command("align a.wav a.txt", status=1).err


def test_a_recording_past_the_limit_is_refused_before_the_model_runs(command, monkeypatch):
    monkeypatch.setattr("ctc_op.speech.network.Network.hear", None)
    a_day = np.broadcast_to(np.float32(0), 24 * 3600 * 16_000)
    monkeypatch.setattr("ctc_op.speech.recogniser.read_audio", lambda *_: a_day)
    for line in ["align a.wav a.txt", "transcribe a.wav"]:
        assert "4320000 frames; the limit is" in command(line, status=1).err


def test_a_texts_control_characters_do_not_reach_the_terminal(command):
    Path("a.txt").write_text("Good morning\a, dear friends.\n\nNobody \x1b[2Jsaid that.")
    printed, said = command("align a.wav a.txt")
    assert "morning,\n" in printed
    assert "Nobody [2Jsaid that.\n" in said


def test_a_text_that_is_not_unicode_is_warned_of_or_named(command):
    Path("a.txt").write_bytes("Good morning, déar friends".encode("mac-roman"))
    assert command("align a.wav a.txt").err.startswith("warning: a.txt is not Unicode")
    assert "déar" in command("align a.wav a.txt --encoding mac-roman").out


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("b.wav a.txt", "b.wav: No such file"),
        ("a.wav b.txt", "b.txt: No such file"),
        ("a.txt a.txt", "a.txt is damaged, or is not audio"),
        ("a.txt a.wav", "a.wav is not text"),
        ("a.wav bad.srt -o a.srt", "bad.srt has a line that belongs to no valid cue: 'Good'"),
        ("a.wav srt.txt -o a.srt", "srt.txt holds subtitles"),
        ("a.wav a.ass -o a.srt", "a.ass holds subtitles; only a .srt or .vtt"),
        ("a.wav empty.json", "empty.json has no words"),
        ("a.wav other.txt -o a.srt", "no word of other.txt is heard"),
        ("a.wav a.txt -o a.srt -o a.doc", "a.doc must end in one of .srt"),
        ("a.wav a.txt -o missing/a.srt", "a.srt: No such file"),
        ("a.wav empty.json -o empty.json", "would be overwritten"),
        ("a.wav a.txt --picture a.doc", "a.doc must end in one of"),
        ("a.wav said --picture said", "would be overwritten"),
        ("a.wav a.txt --picture missing/a.png", "a.png: No such file"),
        ("a.wav a.txt --model ./missing", "no such folder"),
        ("a.wav a.txt --model .", "cannot load the model ."),
        ("a.wav a.txt --device abacus", "cannot use the device abacus"),
    ],
)
def test_bad_input_is_named_and_nothing_is_written(command, line, message):
    Path("empty.json").write_text("{}")
    Path("bad.srt").write_text("Good\nmorning")
    Path("srt.txt").write_text("1\n00:00:01,000 --> 00:00:02,000\nGood morning")
    Path("a.ass").write_text("[Script Info]\nTitle: Good morning")
    Path("said").write_text("Good morning")
    Path("other.txt").write_text("Quite unlike it.")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert message in command(f"align {line}", status=1).err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before
