"""Each file is read back by a parser that is not ours."""

import csv
import dataclasses
import html
import json
import os
import pickle
import re
import unicodedata
from pathlib import Path

import pytest
import srt
import webvtt
from praatio import textgrid

from ctc_op import TextAlignment, TextWord, align_text
from tests.text.test_align import LETTERS, said

AWKWARD = 'He said "café" --> x < y & z &lt; "".\r\n\r\n\r\nThen \u2014 1842'
AWKWARD_CUES = ['He said "café" --> x < y & z &lt; "".', "Then \u2014 1842"]


def aligned(spoken, text, vocabulary=LETTERS, frame_seconds=0.02, **options):
    logits = said(spoken, vocabulary)
    return align_text(logits, text, vocabulary, frame_seconds=frame_seconds, **options)


@pytest.fixture
def awkward():
    return aligned("WELL|NOW|HE|SAID|CAFE|X|Y|AND|Z|AND|LT|THEN|EIGHTEEN__", AWKWARD)


def timed(found):
    return [word for word in found.words if word.start is not None]


def cues(found, tmp_path):
    found.save(tmp_path / "a.srt")
    return list(srt.parse((tmp_path / "a.srt").read_text("utf-8")))


def test_srt_holds_the_typed_text(awkward, tmp_path):
    first, second = cues(awkward, tmp_path)
    assert [first.content, second.content] == AWKWARD_CUES
    assert (first.index, first.start.total_seconds()) == (1, pytest.approx(0.36))
    assert first.end.total_seconds() == pytest.approx(timed(awkward)[-3].end)


@pytest.mark.parametrize("extension", [".srt", ".vtt"])
@pytest.mark.parametrize(
    "markup",
    [
        "<b>",
        "</b>",
        "<3>",
        "{\\b}",
        "{maybe}",
        "\\N",
        "0:0:1,0 --> 0:0:2,0",
        "00:01.000 or 00:02.000",
    ],
)
def test_players_show_text_that_looks_like_markup(markup, extension, tmp_path):
    av, pysubs2 = pytest.importorskip("av"), pytest.importorskip("pysubs2")
    path, text = tmp_path / f"a{extension}", f"say {markup} now"
    words = [TextWord(text, 0, 1.0, 2.0, 1.0)]
    TextAlignment(text, words, [], [], 3.0).save(path)

    def shown(text):
        return unicodedata.normalize("NFKC", text).replace("\u2060", "")

    [event] = pysubs2.load(str(path))
    assert (event.start, event.end) == (1000, 2000)
    if extension == ".vtt":  # pysubs2 knows neither its escapes, nor that its braces are text.
        assert shown(html.unescape(event.text)) == text
        return
    assert shown(event.plaintext) == text
    with av.open(path) as container:
        [[in_ffmpeg]] = filter(None, (packet.decode() for packet in container.demux()))
    assert shown(in_ffmpeg.dialogue.decode()) == text


def test_vtt_holds_the_typed_text(awkward, tmp_path):
    awkward.save(str(tmp_path / "a.VTT"))
    captions = webvtt.read(str(tmp_path / "a.VTT"))
    assert [html.unescape(caption.text) for caption in captions] == AWKWARD_CUES
    assert captions[0].start == "00:00:00.360"
    assert (tmp_path / "a.VTT").read_text("utf-8").count("-->") == 2


def test_ctm_has_six_fields_for_each_spoken_word(awkward, tmp_path):
    awkward.save(tmp_path / "my talk.ctm")
    lines = (tmp_path / "my talk.ctm").read_text("utf-8").splitlines()
    rows = csv.reader(lines, delimiter=" ", quoting=csv.QUOTE_NONE)
    bare = ["He", "said", "café", "x", "y", "&", "z", "&lt", "Then", "1842"]
    for (name, channel, start, length, text, confidence), word, expected in zip(
        rows, timed(awkward), bare, strict=True
    ):
        assert (name, channel, text) == ("my_talk", "1", expected)
        numbers = float(start), float(start) + float(length), float(confidence)
        assert numbers == pytest.approx(word[2:], abs=1e-3)


def test_ctm_keeps_the_punctuation_inside_a_word_and_the_marks_at_its_end(tmp_path):
    typed = ["“It's,”", "(ill-disposed).", "50%!", "नमस्ते।"]
    words = [TextWord(text, 0, 1.0, 2.0, 1.0) for text in typed]
    TextAlignment("", words, [], [], 3.0).save(tmp_path / "a.ctm")
    saved = (tmp_path / "a.ctm").read_text("utf-8").split()[4::6]
    assert saved == ["It's", "ill-disposed", "50%", "नमस्ते"]


def test_jsonl_has_a_row_for_each_spoken_line(tmp_path):
    found = aligned("ONE|TWO|SIX", ' One "two"\r\n\r\nNobody said that.\nsix')
    found.save(tmp_path / "talk.jsonl")
    rows = list(map(json.loads, (tmp_path / "talk.jsonl").read_bytes().splitlines()))
    confidences = [row.pop("confidence") for row in rows]
    assert confidences == [line.confidence for line in found.lines[::2]]
    assert rows == [
        {"audio_filepath": "talk.wav", "offset": 0, "duration": 0.29, "text": 'One "two"'},
        {"audio_filepath": "talk.wav", "offset": 0.29, "duration": 0.15, "text": "six"},
    ]


def test_a_text_grid_has_tiers_that_cover_the_recording(awkward, tmp_path):
    awkward.save(tmp_path / "a.TextGrid")
    grid = textgrid.openTextgrid(str(tmp_path / "a.TextGrid"), True, reportingMode="error")
    words, rest = (grid.getTier(name).entries for name in ("words", "untranscribed"))
    assert [tuple(e) for e in words if e.label] == [
        (pytest.approx(w.start), pytest.approx(w.end), w.text) for w in timed(awkward)
    ]
    assert [e[:2] for e in rest if e.label] == [pytest.approx(awkward.untranscribed[0])]
    assert [0, *(e.end for e in words)] == [
        *(e.start for e in words),
        pytest.approx(awkward.duration),
    ]


def test_json_holds_everything(awkward, tmp_path):
    awkward.save(tmp_path / "a.json")
    saved = json.loads((tmp_path / "a.json").read_bytes())
    assert saved["text"] == AWKWARD
    assert saved["words"] == [word._asdict() for word in awkward.words]
    assert saved["untranscribed"] == [list(stretch) for stretch in awkward.untranscribed]


@pytest.mark.parametrize(
    ("spoken", "text", "expected"),
    [
        (
            "MR|LEE|CAME|SO|DID|I|THEN",
            "\ufeffMr. Lee came. So did I. Then",
            ["Mr. Lee came.", "So did I.", "Then"],
        ),
        ("WHY|SHE|ASKED|NO", '"Why?" she asked.\n- No !', ['"Why?" she asked.', "- No !"]),
        ("OUI|NON", "« Oui. » « Non. »", ["« Oui. »", "« Non. »"]),
        ("ONE|TWO", "one\nnever uttered two", ["one", "two"]),
        ("ONE|AND|THEN|TWO", "one two", ["one", "two"]),
        ("ONE" + "_" * 50 + "TWO|SIX", "one two\nsix", ["one", "two six"]),
        ("ONE|TWO|SIX", "AL: one two\nBO: six", ["AL: one two", "BO: six"]),
        ("ONE|TWO", "AL: one [laughs]\nBO: two", ["AL: one [laughs]", "BO: two"]),
        ("ONE|TWO", "One. [laughs] Two.", ["One.", "[laughs] Two."]),
    ],
)
def test_cues_end_with_sentences_and_breaks_in_the_speech(spoken, text, expected, tmp_path):
    assert [cue.content for cue in cues(aligned(spoken, text), tmp_path)] == expected


@pytest.mark.parametrize(
    ("spoken", "text", "end"),
    [
        ("NO" + "_" * 40 + "YES", "No. Yes.", 0.8),
        ("NO" + "_" * 8 + "YES" + "_" * 40, "No. Yes.", 0.4),
        ("NO" + "_" * 8 + "WHAT|IS|THAT|THEN" + "_" * 40, "No.", 0.4),
        ("NO" + "_" * 8, "No.", 0.4),
    ],
    ids=["silence", "next cue", "other speech", "the end"],
)
def test_a_short_cue_stays_up_as_far_as_the_silence_allows(spoken, text, end, tmp_path):
    assert cues(aligned(spoken, text), tmp_path)[0].end.total_seconds() == end


def test_cues_break_where_the_text_does(tmp_path):
    def read(text):
        spoken = "|".join(text.upper().replace(",", "").split())
        return [cue.content for cue in cues(aligned(spoken, text), tmp_path)]

    verse = "we sailed away\nfar out, on the wide and windy sea"
    assert read(verse) == [verse]
    long_line = "we sailed away far out on the wide and windy sea at dawn"
    assert read(f"{long_line}\nand then we came back")[1:] == ["and then we came back"]


@pytest.mark.parametrize("frame_seconds", [0.02, 0.2])
def test_a_long_sentence_is_cut_into_readable_cues(frame_seconds, tmp_path):
    text = "it went on and on, without ever coming to anything like an end " * 40
    found = aligned(text.upper().replace(",", "").replace(" ", "|"), text, LETTERS, frame_seconds)
    read = cues(found, tmp_path)
    assert " ".join(cue.content for cue in read).split() == text.split()
    for cue in read:
        lines = cue.content.splitlines()
        assert len(lines) <= 2
        assert max(map(len, lines)) <= 42
        assert 0.5 < (cue.end - cue.start).total_seconds() <= 7


def test_cues_add_no_spaces_to_a_script_without_them(tmp_path):
    found = aligned(
        "你好世界" * 8, "你好。「世界" + "你好世界" * 7 + "」", ["_", *"你好世界"], separator=""
    )
    first, second = cues(found, tmp_path)
    assert (first.content, second.content.replace("\n", "")) == ("你好。", found.text[3:])
    assert max(map(len, second.content.splitlines())) <= 21


def test_times_go_past_an_hour(tmp_path):
    (cue,) = cues(aligned("_A", "a", frame_seconds=1830.0004), tmp_path)
    assert cue.start.total_seconds() == 3660.001


@pytest.mark.parametrize("extension", TextAlignment.EXTENSIONS)
def test_a_failed_save_leaves_the_folder_as_it_was(extension, awkward, tmp_path, monkeypatch):
    path = tmp_path / f"a{extension}"
    aligned("", "").save(path)
    before, write_bytes = path.read_bytes(), Path.write_bytes

    def fill_the_disk(self, content):
        write_bytes(self, content[:10])
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", fill_the_disk)
    with pytest.raises(OSError, match=f"No space.*{path.name}"):
        awkward.save(path)
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], before)


def test_a_bad_path_is_named(awkward, tmp_path):
    with pytest.raises(ValueError, match=r"a\.doc must end in one of \.srt"):
        awkward.save(tmp_path / "a.doc")
    with pytest.raises(FileNotFoundError, match=r"a\.srt"):
        awkward.save(tmp_path / "missing" / "a.srt")


@pytest.mark.skipif(os.name != "posix", reason="links and modes")
def test_saving_keeps_a_link_and_the_files_mode(awkward, tmp_path):
    (tmp_path / "real").touch(0o600)
    (tmp_path / "a.srt").symlink_to("real")
    awkward.save(tmp_path / "a.srt")
    assert (tmp_path / "real").read_text("utf-8").startswith("1\n")
    assert (tmp_path / "real").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("extension", [e for e in TextAlignment.EXTENSIONS if e != ".json"])
def test_times_in_frames_are_not_saved_as_seconds(extension, tmp_path):
    with pytest.raises(ValueError, match="pass frame_seconds"):
        aligned("HI", "hi", frame_seconds=None).save(tmp_path / f"a{extension}")
    assert list(tmp_path.iterdir()) == []


def test_highlighting_adds_a_timestamp_before_each_word_and_changes_nothing_else(awkward, tmp_path):
    awkward.save(tmp_path / "plain.vtt")
    awkward.save(tmp_path / "a.vtt", highlight_words=True)
    timestamp, times = re.compile(r"<00:00:(\d\d\.\d{3})>"), []
    content = (tmp_path / "a.vtt").read_text("utf-8")
    assert timestamp.sub("", content) == (tmp_path / "plain.vtt").read_text("utf-8")
    for caption in webvtt.read(str(tmp_path / "a.vtt")):
        own = list(map(float, timestamp.findall(caption.raw_text)))
        in_order = [float(caption.start[6:]), *own, float(caption.end[6:])]
        assert in_order == sorted(set(in_order))
        times += own
    assert times == pytest.approx([word.start for word in timed(awkward)], abs=0.0011)
    assert "<00:00:00.480>said <" in content


def test_only_webvtt_can_highlight_words(awkward, tmp_path):
    with pytest.raises(ValueError, match=r"only for \.vtt"):
        awkward.save(tmp_path / "a.srt", highlight_words=True)


def test_a_pickle_names_only_the_package_and_keeps_everything(awkward):
    found = dataclasses.replace(awkward.refined(), audio="talk.wav")
    content = pickle.dumps([found, found.lines, found.words])
    assert b"ctc_op." not in content
    copy, lines, words = pickle.loads(content)
    assert (copy, copy.words, copy.lines) == (found, words, lines)
    assert copy.words[0].text == "He"
    assert (copy.frame_seconds, copy.audio) == (0.02, "talk.wav")
    assert copy.path.tolist() == found.path.tolist()
