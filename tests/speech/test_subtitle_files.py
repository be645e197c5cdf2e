import itertools

import pytest

from ctc_op import align_text
from ctc_op.speech import Subtitles
from tests.text.test_align import LETTERS, said

pytest.importorskip("webencodings")
pysubs2 = pytest.importorskip("pysubs2")

# A letter takes 0.04 s, so ONE TWO is said from 2 to 2.26 s, and SIX from 6.28 to 6.38 s.
SPOKEN = "_" * 50 + "ONE|TWO" + "_" * 100 + "SIX" + "_" * 100

SRT = """\
1
00:01:00,000 --> 00:01:01,000
{\\an8}<font color="red">O</font>ne,
<i>two!</i>

2
00:01:05,000 --> 00:01:06,000
Six < > -

"""
VTT = """\
WEBVTT - a title

NOTE by nobody

STYLE
::cue { color: red }

first
00:01:00.000 --> 00:01:01.000 align:start line:0
<v Ann>One,</v>
<00:01:00.500><i>two!</i>

00:01:05.000 --> 00:01:06.000
Six &lt;&gt; {-}
"""


@pytest.fixture
def retime(tmp_path):
    def retime(source, extension=None, spoken=SPOKEN, encoding="utf-8"):
        (tmp_path / "old").write_bytes(source.encode(encoding))
        subtitles = Subtitles(tmp_path / "old")
        found = align_text(said(spoken, LETTERS), subtitles.text, LETTERS, frame_seconds=0.02)
        path = tmp_path / f"new{extension or subtitles.extension}"
        subtitles.save(found, path)
        return path.read_bytes().decode()

    return retime


def with_new_times(source, point):
    times = {"01:00.000": "00:02.000", "01:01.000": "00:02.800", "01:00.500": "00:02.400"}
    for old, new in (times | {"01:05.000": "00:06.280", "01:06.000": "00:07.080"}).items():
        source = source.replace(old.replace(".", point), new.replace(".", point))
    return source


@pytest.mark.parametrize(("source", "point"), [(SRT, ","), (VTT, ".")], ids=["srt", "vtt"])
@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("", ""),
        ("\n", "\r\n"),
        ("\n", "\r"),
        ("\n", "\r\r\n"),
        ("\n\n", "\n\n\n"),
        ("\n\n", "\n\n\ufeff"),
        ("</i>\n", "</i>\n "),
    ],
)
def test_only_the_times_change(retime, source, point, old, new):
    assert retime("\n" + source.replace(old, new), encoding="utf-16") == with_new_times(
        source, point
    )


def test_the_other_format_gets_the_tags_that_it_has_and_its_own_escapes(retime):
    assert retime(SRT, ".VTT").split("\n\n")[1:3] == [
        "00:00:02.000 --> 00:00:02.800\nOne,\n<i>two!</i>",
        "00:00:06.280 --> 00:00:07.080\nSix &lt; &gt; -",
    ]
    assert retime(VTT, ".srt").split("\n\n")[:2] == [
        "1\n00:00:02,000 --> 00:00:02,800\nOne,\n<i>two!</i>",
        "2\n00:00:06,280 --> 00:00:07,080\nSix <\u2060> \uff5b-\uff5d",
    ]


@pytest.mark.parametrize("markup", ["<br>", "<BR />", "\\N", "</v><v Bo>"])
def test_markup_that_breaks_a_line_does_so_in_the_other_format(retime, tmp_path, markup):
    source = f"1\n00:00:01,000 --> 00:00:02,000\n{{y:i}}<i.loud>one</i>{markup}two"
    assert retime(source, ".vtt").endswith("00:00:02.000 --> 00:00:02.800\n<i>one</i>\ntwo\n\n")
    assert Subtitles(tmp_path / "old").text.split() == ["one", "two"]


def file_of(*cues):
    file = pysubs2.SSAFile()
    file.extend(pysubs2.SSAEvent(round(1000 * s), round(1000 * e), text=t) for s, e, t in cues)
    return file.to_string("srt")


def cues_of(content):
    return [(e.start / 1000, e.end / 1000, e.text) for e in pysubs2.SSAFile.from_string(content)]


def test_cues_without_speech_move_with_their_neighbours(retime):
    right = [(0.5, 1.5, "♪"), (2, 2.26, "One two"), (4, 5, "♪ ♪"), (6.28, 6.38, "six"), (8, 9, "")]
    late = [(start + 30, end + 30, text) for start, end, text in right]
    assert cues_of(retime(file_of(*late))) == [
        (s, round(max(e, s + 0.8), 3), t) for s, e, t in right
    ]


def test_a_cue_without_speech_leaves_time_to_read_the_one_before(retime):
    cues = cues_of(retime(file_of((1, 2, "One two"), (2, 4, "[music]"), (6, 7, "six"))))
    assert cues[:2] == [(2, 2.8, "One two"), (2.8, 4.26, "[music]")]


@pytest.mark.parametrize("spoken", [SPOKEN, "ONE|TWO|SIX"], ids=["room", "no room"])
@pytest.mark.parametrize("step", [2, 0, -2])
def test_every_cue_has_a_place_in_order_whatever_its_old_times(retime, spoken, step):
    texts = ["♪", "Nobody said that.", "One two", "[music]", "Nor was this uttered.", "six", "♪"]
    old = [(30 + step * n, 30 + step * n + step / 2, text) for n, text in enumerate(texts)]
    cues = cues_of(retime(file_of(*old), spoken=spoken))
    assert [text for *_, text in cues] == texts
    assert all(start < end for start, end, _ in cues)
    assert all(a[1] <= b[0] for a, b in itertools.pairwise(cues))
    assert cues[5][0] == pytest.approx(0.04 * spoken.index("SIX"))


@pytest.mark.parametrize(
    "times",
    ["-00:00:05,000 -->", "00:01:05,000 \u2013>", "9" * 15 + ":01:05,000 -->"],
)
def test_times_that_are_not_valid_are_named(retime, times):
    with pytest.raises(ValueError, match=f"line 7 of .*old has times that are not valid: '{times}"):
        retime(SRT.replace("00:01:05,000 -->", times))


@pytest.mark.parametrize(
    "times",
    [
        "00: 01: 05,000 -> 00: 01: 06,000",
        "00:01:05, 000 --> 00:01:06, 000",
        "00:01:05,000 --&gt; 00:01:06,000",
        "00:01:05,000 \u2192 00:01:06,000",
        "00:01:05,000 -- 00:01:06,000",
        "\u200f00:01:05,000 --> 00:01:06,000",
        "00:O1:05,000 --> 00:01:06,000",
        "00:01:05,-50 --> 00:01:06,000",
    ],
)
def test_a_cue_with_garbled_times_does_not_become_text_of_the_one_before(retime, times):
    with pytest.raises(ValueError, match=r"line 7 of .*old has times that are not valid"):
        retime(SRT.replace("00:01:05,000 --> 00:01:06,000", times))
    assert f"\n{times}\n" in retime(SRT.replace("Six < > -", f"Six\n{times}"))


def test_a_line_past_the_limit_is_refused(retime):
    with pytest.raises(ValueError, match=r"line 8 of .* has 10001 characters; the limit is 10000"):
        retime(SRT.replace("Six < > -", "3" * 10_001))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("\n", "\n\n"),
        ("\n\n", "\n"),
        ("\n2\n", "\n"),
        (",000", ".000"),
        (",000", ""),
        ("00:01:", "01:"),
        (" --> ", "-->"),
    ],
)
def test_subrip_is_read_as_players_read_it(retime, old, new):
    assert retime(SRT.replace(old, new)) == retime(SRT)


@pytest.mark.parametrize(
    "header",
    [
        "WEBVTT\nKind: captions\nLanguage: en",
        "WEBVTT\nKind: captions\nStyle:\n::cue(c.red) { color: red }\n##",
        "WEBVTT\nX-TIMESTAMP-MAP=LOCAL:00:00:00.000,MPEGTS:900000",
        "WEBVTT\n\nRegion: id=top width=50% lines=2",
    ],
)
def test_any_header_of_webvtt_is_kept(retime, header):
    source = VTT.replace("WEBVTT - a title", header) + "\nNOTE the end\n"
    assert retime(source) == with_new_times(source, ".")


def test_a_title_above_the_cues_is_kept(retime):
    assert retime("My film\n\n" + SRT) == "My film\n\n" + retime(SRT)
    assert retime("My film\n\n" + SRT, ".vtt").startswith("WEBVTT\n\nNOTE My film\n\n00:00:02")
    assert retime("My film\n" + VTT) == retime(VTT).replace("first", "NOTE My film\n\nfirst")


def test_subrips_position_box_is_kept(retime):
    source = SRT.replace("06,000", "06,000  X1:80 X2:560 Y1:30 Y2:70")
    assert retime(source) == with_new_times(source, ",")


@pytest.mark.parametrize(
    "line",
    [
        "File --> Save",
        "10:30 --> lunch",
        "<Enter>",
        "<DOOR BANGS & DOG BARKS!>",
        "<I think so>",
        "cut&copy &copyright;",
        "C:\\new\\home\\Notes",
        "1999",
    ],
)
@pytest.mark.parametrize("header", ["", "WEBVTT\n\n"])
@pytest.mark.parametrize("extension", [".srt", ".vtt"])
@pytest.mark.parametrize("line_break", ["\n", "\n\n"])
def test_no_text_is_lost(retime, tmp_path, line, header, extension, line_break):
    first = f"00:01:00.000 --> 00:01:01.000\nOne two{line_break}{line}"
    retime(f"{header}{first}\n\n00:01:04.000 --> 00:01:05.000\nsix", extension)
    for name in ["old", f"new{extension}"]:
        text = Subtitles(tmp_path / name).text.replace("\u2060", "")
        assert text == f"One two\n{line}\n\nsix\n\n"


def test_an_arrow_in_webvtt_is_escaped_since_it_would_end_the_cue(retime):
    assert "\nSix --&gt; &lt;" in retime(VTT.replace("Six", "Six -->"))


def test_what_cannot_be_saved_is_refused(retime, tmp_path):
    with pytest.raises(ValueError, match=r"not as '\.ctm'"):
        retime(SRT, ".ctm")
    with pytest.raises(ValueError, match=r"only 0% of the text of .*old was heard"):
        retime(file_of((1, 2, "Nobody said that.")), spoken="___")
    other = align_text(said("ONE", LETTERS), "one", LETTERS)
    with pytest.raises(ValueError, match="not of these subtitles"):
        Subtitles(tmp_path / "old").save(other, tmp_path / "new.srt")
    assert [path.name for path in tmp_path.iterdir()] == ["old"]


def test_times_in_frames_are_refused(tmp_path):
    (tmp_path / "a.srt").write_text(SRT)
    subtitles = Subtitles(tmp_path / "a.srt")
    with pytest.raises(ValueError, match="pass frame_seconds"):
        subtitles.retimed(align_text(said(SPOKEN, LETTERS), subtitles.text, LETTERS))
