"""From a transcript, as people type it, to labels."""

import importlib

import pytest

from tests.programs import ROOT

LETTERS = "|'ABCDEFGHIJKLMNOPQRSTUVWXYZ"


@pytest.fixture(autouse=True)
def examples(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples")


def spelled(text):
    vocabulary = {letter: i for i, letter in enumerate(LETTERS)}
    return "".join(
        LETTERS[i] for i in importlib.import_module("speech").to_labels(text, vocabulary)
    )


def test_a_transcript_is_spelled_as_people_type_it():
    typed = "\u2022 \u201cIt\u2019s a well-known caf\xe9,\u201d  she said\u2026 'Yes'\r\n"
    assert spelled(typed) == "IT'S|A|WELL|KNOWN|CAFE|SHE|SAID|YES|"


def test_a_full_width_apostrophe_is_one():
    assert spelled("it\uff07s") == "IT'S|"


@pytest.mark.parametrize("mark", ["[noise]", "[door slams]", "<unk>", "{breath}", "++UH++"])
def test_a_mark_is_not_a_word(mark):
    with pytest.warns(UserWarning, match="is left out"):
        assert spelled(f"ten {mark} of{mark}clubs") == "TEN|OF|CLUBS|"


@pytest.mark.parametrize(
    ("text", "pattern"),
    [
        ("pay $5 & 5", r"'\$', '5', '&';"),
        ("a < b > c", "'<', '>'"),
        ("ten ♣", "'♣'"),
        ("да", "'д'"),
        (" ?\n", "no words"),
    ],
)
def test_what_cannot_be_spelled_is_named(text, pattern):
    with pytest.raises(ValueError, match=pattern):
        spelled(text)
