from pathlib import Path

import pytest
import srt

ARPA = r"""\data\
ngram 1=5

\1-grams:
-9 <unk>
-99 <s>
-1 </s>
-1 GOOD
-1 MORNING

\end\
"""


def test_what_is_said_is_printed_or_saved(command, recording):
    recording("GOOD|MORNING|" + "_" * 20 + "THANK|YOU|")
    assert command("transcribe a.wav").out == "GOOD MORNING THANK YOU\n"
    assert command("transcribe a.wav --output a.srt").out == ""
    cues = srt.parse(Path("a.srt").read_text("utf-8"))
    assert [(cue.start.total_seconds(), cue.end.total_seconds(), cue.content) for cue in cues] == [
        (0, 1.12, "GOOD MORNING"),
        (3.3, 4.12, "THANK YOU"),
    ]


@pytest.mark.parametrize(
    ("flags", "heard"),
    [
        ("", "MURNING"),
        ("--lm a.arpa", "MORNING"),
        ("--hotword Morning --hotword x", "MORNING"),
        ("--lexicon words.txt", "MORNING"),
    ],
)
def test_a_language_model_a_hotword_or_a_lexicon_settles_a_close_call(
    command, recording, flags, heard
):
    recording("GOOD|MURNING|", confused=("U", "O"))
    Path("a.arpa").write_text(ARPA)
    Path("words.txt").write_bytes("good\r\n\r\nMorning\r\n".encode("utf-16"))
    assert command(f"transcribe a.wav {flags}").out == f"GOOD {heard}\n"


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("spelling", ["g o o d |", "▁goo d", "_goo d"])
def test_the_spellings_in_a_lexicon_are_not_words(command, recording, spelling, line_end):
    recording("GOOD|D|", confused=("D", "<pad>"))
    Path("words.txt").write_bytes(f"morning\tm o r n i n g |{line_end}good {spelling}".encode())
    assert command("transcribe a.wav --lexicon words.txt").out == "GOOD\n"


def test_the_weight_and_the_bonus_reach_the_decoder(command, recording):
    recording("GOOD|MORNING|", confused=("|", "<pad>"))
    assert command("transcribe a.wav --word-bonus -3").out == "GOODMORNING\n"
    Path("a.arpa").write_text(
        ARPA.replace("ngram 1=5", "ngram 1=6").replace("-1 GOOD", "-1 GOOD\n-0.1 GOODMORNING")
    )
    assert command("transcribe a.wav --lm a.arpa --lm-weight 0.01").out == "GOOD MORNING\n"
    assert command("transcribe a.wav --lm a.arpa --lm-weight 3").out == "GOODMORNING\n"


def test_silence_is_said_to_be_silence(command, recording):
    recording("___")
    assert "No speech was heard" in command("transcribe a.wav -o a.vtt -o a.TextGrid").err
    assert Path("a.vtt").read_text().split() == ["WEBVTT"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--lexicon b.txt", "b.txt"),
        ("--lm b.arpa", "b.arpa"),
        ("--lm a.txt", "a.txt"),
        ("--hotword R2D2", "R2D2"),
    ],
)
def test_a_bad_language_model_or_hotword_is_named(command, flags, message):
    assert message in command(f"transcribe a.wav {flags} -o a.srt", status=1).err
    assert not Path("a.srt").exists()
