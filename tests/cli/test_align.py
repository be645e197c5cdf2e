import errno
import io
import json
import os
import re
import shutil
import sys
from pathlib import Path

import pytest
import srt

from ctc_op.speech import read_audio
from tests.speech.recordings import write, write_tracks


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


def test_a_rows_offset_counts_the_samples_that_a_loader_decodes(command):
    command("align a.wav a.txt -o plain.jsonl")
    samples = read_audio("a.wav")
    write(Path("a.mkv"), {4: samples[:48_000], 9: samples[48_000:]}, 16_000, video_seconds=13)
    command("align a.mkv a.txt -o late.jsonl -o late.ctm")
    assert Path("late.ctm").read_text().splitlines()[-2].split()[2] == "11.100"
    plain, late = (
        [[row["offset"], row["duration"]] for row in map(json.loads, path.read_text().splitlines())]
        for path in (Path("plain.jsonl"), Path("late.jsonl"))
    )
    assert late == [pytest.approx(row, abs=0.001) for row in plain]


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
    monkeypatch.setattr("ctc_op.speech.network.Network.logits", None)
    monkeypatch.setattr("ctc_op.alignment.text._MOST_CHARACTERS", 20)
    assert "the limit is 20" in command("align a.wav a.txt", status=1).err


def test_a_recording_past_the_limit_is_refused_before_the_model_loads(command):
    write(Path("a.mkv"), {0: read_audio("a.wav"), 86_400: read_audio("a.wav")}, 16_000)
    for line in ["align a.mkv a.txt", "transcribe a.mkv"]:
        said = command(f"{line} --model ./missing", status=1).err
        assert "a.mkv is longer than the limit of 23.3 hours" in said


@pytest.mark.parametrize("line", ["align a.wav a.txt", "transcribe a.wav"])
def test_a_recording_that_is_cut_short_gives_what_it_has_and_an_error(command, line):
    Path("a.wav").write_bytes(Path("a.wav").read_bytes()[:90_000])
    assert "error: a.wav is cut short" in command(f"{line} -o a.srt", status=1).err
    assert "dear friends" in Path("a.srt").read_text("utf-8").lower()


def test_another_track_can_be_chosen_but_not_for_a_training_set(command):
    from tests.speech.tones import speak

    write_tracks(Path("a.mkv"), [speak("ONE|")[None], speak("TWO|")[None]], rate=16_000)
    assert command("transcribe a.mkv").out == "ONE\n"
    assert command("transcribe a.mkv --track 1").out == "TWO\n"
    assert "-map 0:a:1" in command("transcribe a.mkv --track 1 -o a.jsonl", status=1).err


@pytest.mark.parametrize("name", ["config.json", "vocab.json"])
def test_no_output_overwrites_a_file_of_the_model(command, model, monkeypatch, name):
    snapshot = Path("cache/models--some--model/snapshots", "0" * 40)
    shutil.copytree(model, snapshot)
    (snapshot.parents[1] / "refs").mkdir()
    (snapshot.parents[1] / "refs" / "main").write_text(snapshot.name)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", os.path.abspath("cache"))
    for line in [f"align a.wav a.txt --model {snapshot}", "transcribe a.wav --model some/model"]:
        assert "would be overwritten" in command(f"{line} -o {snapshot / name}", status=1).err
    assert (snapshot / name).read_bytes() == Path(model, name).read_bytes()


def test_a_cue_that_is_out_of_order_is_not_called_unspoken(command):
    cues = [(1, "Good morning, dear friends."), (6, "Thank you"), (3, "We never wrote this down")]
    Path("old.srt").write_text("".join(f"00:00:0{s},0 --> 00:00:0{s},9\n{t}\n\n" for s, t in cues))
    assert command("align a.wav old.srt").err.startswith("No word was unspoken.")


def test_a_texts_control_characters_do_not_reach_the_terminal(command):
    Path("a.txt").write_text("Good morning\a, dear friends.\n\nNobody \x1b[2Jsaid that.")
    printed, said = command("align a.wav a.txt")
    assert "morning,\n" in printed
    assert "Nobody [2Jsaid that.\n" in said


def test_nor_do_those_of_subtitles(command, monkeypatch):
    Path("a.srt").write_text("1\n00:01:00,000 --> 00:01:01,000\nGood morning\a\n")
    assert "\a" in command("align a.wav a.srt").out
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert "Good morning\n" in command("align a.wav a.srt").out


def test_a_text_that_is_not_unicode_needs_its_encoding(command):
    Path("a.txt").write_bytes("Good morning, déar friends".encode("mac-roman"))
    assert "--encoding" in command("align a.wav a.txt", status=1).err
    assert "déar" in command("align a.wav a.txt --encoding mac-roman").out


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("b.wav a.txt", "b.wav: No such file"),
        ("a.wav b.txt", "b.txt: No such file"),
        ("a.txt a.txt", "a.txt is damaged, or is not audio"),
        ("a.txt a.wav", "of a.wav is not utf-8 text"),
        ("a.wav bad.srt -o a.srt", "bad.srt has no cue"),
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
        ("a.wav a.txt --track 1", "a.wav has no sound track 1; it has 0 ("),
        ("a.wav a.txt --language fra", "it has no adapters for languages"),
        ("a.wav german.srt -o a.srt -o a.json", "0% of the text of german.srt was heard"),
        ("a.wav a.txt --device abacus", "cannot use the device abacus"),
    ],
)
def test_bad_input_is_named_and_nothing_is_written(command, line, message):
    Path("empty.json").write_text("{}")
    Path("bad.srt").write_text("Good\nmorning")
    Path("srt.txt").write_text("1\n00:00:01,000 --> 00:00:02,000\nGood morning")
    Path("a.ass").write_text("[Script Info]\nTitle: Good morning")
    Path("german.srt").write_text("1\n00:00:01,000 --> 00:00:02,000\nVielen Dank, liebe Leute")
    Path("said").write_text("Good morning")
    Path("other.txt").write_text("Quite unlike it.")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert message in command(f"align {line}", status=1).err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before
