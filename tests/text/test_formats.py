"""Each file is read back by a parser that is not ours."""

import csv
import html
import json
import os
from pathlib import Path

import pytest
import srt
import webvtt
from praatio import textgrid

from ctc_op import align_text
from ctc_op.text.transcript import FORMATS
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
    assert second.end.total_seconds() == pytest.approx(awkward.words[-1].end)


@pytest.mark.parametrize("markup", ["<b>", "</b>", "{\\b}", "\\N", "0:0:1,0 --> 0:0:2,0"])
def test_srt_keeps_players_from_reading_markup(markup, tmp_path):
    (cue,) = cues(aligned("SAY|B|NOW", f"say {markup} now"), tmp_path)
    assert markup not in cue.content
    assert cue.content.replace("\u2060", "") == f"say {markup} now"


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
    for (name, channel, start, length, text, confidence), word in zip(
        rows, timed(awkward), strict=True
    ):
        assert (name, channel, text) == ("my_talk", "1", word.text)
        numbers = float(start), float(start) + float(length), float(confidence)
        assert numbers == pytest.approx(word[2:], abs=1e-3)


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
    ],
)
def test_cues_end_with_sentences_and_breaks_in_the_speech(spoken, text, expected, tmp_path):
    assert [cue.content for cue in cues(aligned(spoken, text), tmp_path)] == expected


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


@pytest.mark.parametrize("extension", FORMATS)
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
