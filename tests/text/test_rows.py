"""The rows of a training set."""

import dataclasses
import itertools
import json

import numpy as np
import pytest

from ctc_op import align_text
from tests.text.test_align import LETTERS, said


def rows_of(spoken, text):
    return align_text(said(spoken), text, LETTERS, frame_seconds=0.02).training_rows()


@pytest.mark.parametrize(
    ("spoken", "text", "expected"),
    [
        ("GOOD|DAY", "« Good day ! »", ["« Good day ! »"]),
        ("GOOD|DAY", "- AL : [coughs] Good day.", ["Good day."]),
        ("GOOD|DAY", "MAN (on TV): Good [ door slams ] day. [music]", ["Good day."]),
        ("GOOD|DAY", "Good day. Then she sold it quickly.", ["Good day."]),
        (
            "GOOD|DAY|MY|FRIENDS",
            "Good day to absolutely all my friends",
            ["Good day", "my friends"],
        ),
        ("GOOD|DAY|NOBODY|WROTE|THIS|FRIENDS", "Good day, friends", ["Good day,", "friends"]),
        ("WE|CAME|HOME", "We came home\u2014unfortunately", ["We came"]),
        ("WE|CAME|HOME|NOW", "We came[laughter] home now", ["We", "home now"]),
        (
            "WE|SAID|HELLO|NOBODY|WROTE|THIS|THEN|WENT|HOME",
            "We said hello\u2014then went home",
            ["We said", "went home"],
        ),
        (
            "WE|SAID|HELLO|THEN|WENT",
            "We said hello\u2014then went",
            ["We said hello\u2014then went"],
        ),
        ("", "Nobody said this.", []),
    ],
)
def test_a_row_holds_only_what_was_said(spoken, text, expected):
    assert [row.text for row in rows_of(spoken, text)] == expected


def test_rows_are_padded_up_to_half_of_the_way_to_other_speech():
    silence = "_" * 25
    spoken = f"{silence}ONE{silence}TWO____SIX____NOBODY|WROTE|THIS{silence}TEN_"
    times = [row[1:3] for row in rows_of(spoken, "one\ntwo\nsix\nten")]
    np.testing.assert_allclose(times, [(0.8, 1.3), (1.92, 2.31), (2.31, 2.59), (4.16, 4.52)])


def test_no_row_reaches_speech_that_is_left_out_inside_a_word():
    spoken = "ONE|HELLO|NOBODY|WROTE|THIS|THEN|TWO"
    one, two = rows_of(spoken, "one hello\u2014then two")
    assert one.end <= 0.04 * spoken.index("HELLO")
    assert two.start >= 0.04 * spoken.index("N|TWO")


def test_saved_rows_never_overlap(tmp_path):
    found = align_text(said("ONE|TWO|" * 200), "one\ntwo\n" * 200, LETTERS, frame_seconds=0.02)
    for each in found, found.refined():
        each.save(tmp_path / "a.jsonl")
        rows = list(map(json.loads, (tmp_path / "a.jsonl").read_text().splitlines()))
        assert len(rows) == 400
        assert all(a["offset"] + a["duration"] <= b["offset"] for a, b in itertools.pairwise(rows))


def test_rows_have_the_times_of_the_saved_file_if_the_track_starts_late(tmp_path):
    found = align_text(said("_" * 100 + "ONE" + "_" * 25), "one", LETTERS, frame_seconds=0.02)
    late = dataclasses.replace(found, _delays=[(1.5, 1.5)])
    late.save(tmp_path / "a.jsonl")
    [row], saved = late.training_rows(), json.loads((tmp_path / "a.jsonl").read_text())
    assert row.start == pytest.approx(found.words[0].start - 0.2 - 1.5)
    assert (saved["offset"], saved["duration"]) == pytest.approx((row.start, row.end - row.start))
