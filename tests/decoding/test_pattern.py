"""Holding the text to a regular expression."""

import contextlib
import itertools
import re
import sys
import warnings

import numpy as np
import pytest

from ctc_op import BeamDecoder
from tests.decoding.models import spoken

PLATE = r"[A-Z]{2}\d\d [A-Z]{3}"
VOCABULARY = [*"ABCX012 ", "<blank>"]


def texts_allowed(pattern, letters, frames):
    decoder = BeamDecoder(["<blank>", *letters], pattern=pattern, beam_width=9999, separator=" ")
    return {h.text for h in decoder.decode(np.zeros((frames, len(letters) + 1)), n_best=9999)}


def assert_agrees_with_re(pattern, letters, frames):
    allowed = texts_allowed(pattern, letters, frames)
    written = (
        "".join(c for c, _ in itertools.groupby(path)).replace("_", "")
        for path in itertools.product("_" + letters, repeat=frames)
    )
    texts = {" ".join(text.split()) for text in written}
    expected = {text for text in texts if re.fullmatch(pattern, text)}
    assert allowed == expected


@pytest.mark.parametrize(
    "pattern",
    [
        *[r"^\w+$", r"\W\D?", r"[^\W\d]{2}", r"(?i)É+?", re.compile("[É-]+", re.IGNORECASE)],
        *[re.compile(r"\w+", re.ASCII), r"(?P<n>\d)(?:-\d){,1}", r"\s*1\s*é?\s*", r"[]é]|x|"],
        *[r"\N{DIGIT ONE}\x2d?\u00e9*(?#w\)hy)", r"\A.{2,} .\Z", r"1{}|é{,}"],
    ],
)
def test_a_pattern_means_what_it_does_in_python(pattern):
    assert_agrees_with_re(pattern, "é1- ", 4)


def test_random_patterns_agree_with_python(rng):
    def pattern(depth):
        if depth == 0:
            return rng.choice(["a", "b", ".", "[ab]"])
        first, second = pattern(depth - 1), pattern(rng.integers(depth))
        joined = rng.choice([first + second, second + first, f"{first}|{second}", f"{first}|"])
        return f"({joined}){rng.choice(['', '', '?', '*', '+', '{0,2}', '{1,}'])}"

    for _ in range(100):
        assert_agrees_with_re(pattern(2), "ab", 6)


@pytest.mark.parametrize(
    ("said", "matching"),
    [
        ("AB12 CAB", "AB12 CAB"),
        ("XXAB12 CAB", "[ABX]{2}12 CAB"),
        ("AB1 CAB", r"AB\d\d CAB"),
        ("A12 C", r"(A.|.A)12 .*C.*"),
        ("AB12CAB", "AB12 CAB"),
        ("_" * 8, PLATE),
    ],
)
@pytest.mark.parametrize("beam_width", [1, 32])
def test_characters_are_added_or_left_out_however_sure_the_scores(said, matching, beam_width):
    tokens = [c.replace("_", "<blank>") for c in said]
    logits = np.repeat(spoken(tokens, VOCABULARY, sure=20, blank=-1), [1, 2] * len(said), axis=0)
    [best] = BeamDecoder(VOCABULARY, pattern=PLATE, beam_width=beam_width).decode(logits)
    assert re.fullmatch(PLATE, best.text)
    assert re.fullmatch(matching, best.text)


def test_too_few_frames_give_no_hypothesis():
    decoder = BeamDecoder(VOCABULARY, pattern=PLATE)
    assert [len(decoder.decode(np.zeros((frames, 9)))) for frames in (0, 7, 8)] == [0, 0, 1]


def test_byte_tokens_spell_whole_characters_that_match():
    vocabulary = ["<blank>", "▁", "a", *(f"<0x{byte:02X}>" for byte in range(256))]
    logits = spoken(["a", "<0xE4>", "<0xBA>", "<0xAD>", "<0xFF>"], vocabulary, sure=12)
    for pattern, text in ("a[京沪]", "a京"), (r"a\w", "a亭"), ("a", "a"):
        assert BeamDecoder(vocabulary, pattern=pattern).decode(logits)[0].text == text


def test_where_each_token_is_a_word_a_pattern_must_have_the_spaces():
    vocabulary = ["<blank>", *"京沪A1"]
    logits = spoken("京A1", vocabulary, sure=12)
    assert BeamDecoder(vocabulary, pattern=r"沪A\d").decode(logits)[0].text == "沪A1"
    spaced = BeamDecoder(vocabulary, separator="", pattern=r"沪 A \d")
    assert spaced.decode(logits)[0].text == "沪 A 1"
    with pytest.raises(ValueError, match="one space between tokens, with separator=''"):
        BeamDecoder(vocabulary, separator="", pattern=r"沪A\d")


def test_plates_all_match_and_four_in_five_are_right(shared_data):
    data = np.load(shared_data / "plates.npz")
    decoder = BeamDecoder(data["vocab"].tolist(), pattern=PLATE)
    found = decoder.decode(data["logits"], data["lengths"], batch_first=True)
    assert all(re.fullmatch(PLATE, best.text) for [best] in found)
    assert np.mean(data["texts"] == [best.text for [best] in found]) >= 0.81


@pytest.mark.parametrize(
    ("pattern", "message"),
    [
        (r"(A)\1", r"\\1 is not supported.* regular"),
        (r"(?P<a>A)(?P=a)", r"\(\?P= is not supported"),
        (r"A(?<!B)", r"\(\?<! is not supported"),
        (r"A\bB", r"\\b is not supported"),
        (r"A$|B", r"\$ is not supported"),
        (re.compile("A B", re.VERBOSE), "re.VERBOSE is not supported"),
        ("A{99999999999999999999}", "too large"),
        ("[A", "unterminated character set"),
        (r"[a-z]\d", r"can spell nothing that matches: it has no '\[a-z\]'"),
        ("A  B", "can spell nothing that matches: .*one space"),
        ("A{1000000000}", "too large: .* 1000 states"),
        ("A{600}B{600}", "too large"),
        ("[AB]*A[AB]{40}", "too large"),
    ],
)
def test_a_pattern_that_cannot_be_used_is_refused_by_cause(pattern, message):
    with pytest.raises(ValueError, match=f"^pattern: .*{message}"):
        BeamDecoder(VOCABULARY, pattern=pattern)


@pytest.mark.parametrize("share", [0.2, 2])  # too deep for interegular alone, and for `re` too
def test_groups_that_are_nested_past_pythons_recursion_limit_are_refused(share):
    depth = int(share * sys.getrecursionlimit())
    with pytest.raises(ValueError, match=r"^pattern: .*nested too deeply"):
        BeamDecoder(VOCABULARY, pattern="(" * depth + "A" + ")" * depth)


def test_a_pattern_needs_a_string_and_its_extra(monkeypatch):
    with pytest.raises(TypeError, match="pattern must be a regular expression as a string"):
        BeamDecoder(VOCABULARY, pattern=b"A")
    monkeypatch.setitem(sys.modules, "interegular", None)
    with pytest.raises(ImportError, match=r"pip install 'ctc-op\[pattern\]'"):
        BeamDecoder(VOCABULARY, pattern="A")


def test_a_string_of_special_characters_works_as_in_python_or_is_a_value_error(rng):
    parts = [*"ab()[]{}|*+?.^$-,\\012:#P<>=! ", "(?", "\\d", "\\x", "{1,", "(?i)"]
    usable = 0
    for _ in range(400):
        pattern = "".join(rng.choice(parts, rng.integers(1, 6)))
        with warnings.catch_warnings(), contextlib.suppress(ValueError):
            warnings.simplefilter("ignore", FutureWarning)  # which `re` gives for "[["
            assert_agrees_with_re(pattern, "ab1 ", 3)
            usable += 1
    assert usable > 20


def test_a_subword_far_below_the_likeliest_is_tried_if_only_it_matches():
    decoder = BeamDecoder(["<blk>", "▁a", "▁ab"], pattern="ab")
    assert [found.text for found in decoder.decode([[0.0, 12, 0]])] == ["ab"]
