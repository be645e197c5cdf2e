"""A line's confidence shows whether its numbers were said."""

import numpy as np
import pytest

from ctc_op import align_text
from tests.text.test_align import LETTERS, said


def line_over(spoken, typed):
    """The aligned line that has `typed` where the speech has `spoken`, between two plain words."""
    [line] = align_text(said(f"OK|{spoken}|OK"), f"OK {typed} OK", LETTERS).lines
    return line


@pytest.fixture
def aligned(shared_data):
    data = np.load(shared_data / "numbers_speech.npz")
    return lambda *change: align_text(
        data["logits"], str(data["text"]).replace(*change or ("", "")), data["vocab"]
    )


def test_correct_lines_with_numbers_and_abbreviations_are_sure(aligned):
    found = aligned()
    assert (found.unspoken, found.untranscribed) == ([], [])
    assert min(line.confidence for line in found.lines) > 0.8


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("final score", "final 1999 score"),
        ("farmers.", "farmers 5."),
        ("hard year", "hard 1999"),
        ("very hard", "7 hard"),
        ("missing", "$20"),
        ("1984", "1066"),
        ("2019", "2018"),
        ("15%", "50%"),
        ("42.", "43."),
    ],
)
def test_a_line_with_a_number_that_was_not_said_is_the_least_sure(right, wrong, aligned):
    assert wrong in min(aligned(right, wrong).lines, key=lambda line: line.confidence).text


@pytest.mark.parametrize(
    ("spoken", "right", "wrong"),
    [
        ("A|HUNDRED|AND|FIVE", "105", "907"),
        ("SEVEN|O'CLOCK", "7:00", "9:30"),
        ("TWENTY|FIRST", "21st", "38th"),
        ("TWELVE|THOUSAND|FIVE|HUNDRED", "12,500", "12"),
        ("FOUR|FOUR|TWO|NINE|ONE", "44291", "88356"),
        ("TWENTY|SIX", "\u0662\u0666", "\u0664\u0669"),
        ("NEUNZEHNHUNDERTVIERUNDACHTZIG", "1984", "2011"),
        ("QUATRE|VINGT|DIX|SEPT", "97", "63"),
        ("SOROK|VOSEM", "48", "19"),
    ],
)
def test_numbers_are_checked_in_their_usual_forms_and_in_other_languages(spoken, right, wrong):
    sure, unsure = line_over(spoken, right), line_over(spoken, wrong)
    assert sure.confidence > 0.8
    assert unsure.confidence < 0.6


@pytest.mark.parametrize(
    ("spoken", "right", "wrong"),
    [
        ("TWO|HUNDRED", "200", "100"),
        ("SIX|THOUSAND", "6,000", "1,000"),
        ("TWENTY|ONE", "21", "20"),
        ("SIXTY", "60", "6"),
        ("MINUS|FIVE", "-5", "5"),
        ("TWO|THOUSAND|AND|THREE", "2003", "2000"),
        ("THE|TWENTY|FIFTH|OF", "25", "5"),
    ],
)
def test_a_number_that_is_only_a_part_of_what_was_said_is_less_sure(spoken, right, wrong):
    sure, unsure = line_over(spoken, right), line_over(spoken, wrong)
    assert sure.confidence > 0.95
    assert unsure.confidence < 0.8


@pytest.mark.parametrize(
    ("spoken", "right", "wrong"),
    [
        ("TWENTY|ONE|DOLLARS", "$21", "$20"),
        ("SIXTY|DOLLARS", "$60", "$6"),
        ("TWELVE|DOLLARS|FIFTY", "$12.50", "$12"),
        ("TWO|HUNDRED|POUNDS", "\xa3200", "\xa3100"),
        ("ONE|HUNDRED|AND|TWENTY|ONE|EUROS", "\u20ac121", "\u20ac120"),
        ("FORTY|FIVE|PER|CENT", "45%", "5%"),
        ("FIVE|HUNDRED|KILOS", "500 kg", "5 kg"),
        ("SIXTY|TWO|MILES|PER|HOUR", "62 mph", "60 mph"),
        ("TWENTY|FIVE|MILLION|DOLLARS", "$25m", "$5m"),
        ("QUATRE|VINGT|DIX|SEPT|POUR|CENT", "97%", "90%"),
        ("ZWEIHUNDERTVIERUNDACHTZIG|EURO", "284 \u20ac", "184 \u20ac"),
    ],
)
def test_a_symbol_or_a_unit_hides_no_wrong_number(spoken, right, wrong):
    sure, unsure = line_over(spoken, right), line_over(spoken, wrong)
    assert sure.confidence > 0.95
    assert unsure.confidence < 0.8


@pytest.mark.parametrize(
    ("spoken", "typed"),
    [
        ("TEN|STONE", "10 st"),
        ("ONE|SECOND", "1s"),
        ("FIVE|THOUSAND|DOLLARS", "$5k"),
        ("TWO|NINETEEN|FORTY", "II, 1940"),
    ],
)
def test_a_unit_that_sounds_like_a_number_is_not_taken_for_a_wrong_one(spoken, typed):
    [line] = align_text(said(f"OK|{spoken}|OK"), f"OK {typed} OK", LETTERS).lines
    assert line.confidence > 0.9


def test_a_symbol_hides_no_wrong_number_from_a_model_that_writes_digits():
    vocabulary = [*LETTERS, *"0123456789$"]
    logits = said("OK|$1520|OK", vocabulary)
    [sure], [unsure] = (
        align_text(logits, f"OK {n} OK", vocabulary).lines for n in ("$1520", "$20")
    )
    assert sure.confidence > 0.95
    assert unsure.confidence < 0.8


@pytest.mark.parametrize(
    ("typed", "right", "wrong"),
    [
        ("25-year-old", "TWENTY|FIVE|YEAR|OLD", "TWENTY|FIVE|AND|A|HALF|YEAR|OLD"),
        ("$20\u2014then", "TWENTY|DOLLARS|THEN", "TWENTY|DOLLARS|NOBODY|WROTE|THIS|THEN"),
        ("2/day", "TWO|PER|DAY", "TWO|OR|THREE|PER|DAY"),
        ("$5-a-day", "FIVE|DOLLARS|A|DAY", "FIVE|THOUSAND|DOLLARS|A|DAY"),
    ],
)
def test_words_that_are_joined_to_a_number_hide_no_speech(typed, right, wrong):
    [sure], [unsure] = (
        align_text(said(f"OK|{spoken}|OK"), f"OK {typed} OK", LETTERS).lines
        for spoken in (right, wrong)
    )
    assert sure.confidence > 0.95
    assert unsure.confidence < 0.6


@pytest.mark.parametrize("wrong", ["$5 million", "$25 billion"])
def test_an_amount_whose_currency_is_said_last_is_checked_too(wrong):
    spoken = "TWENTY|FIVE|MILLION|DOLLARS"
    sure, unsure = line_over(spoken, "$25 million"), line_over(spoken, wrong)
    assert unsure.confidence < 0.8 < sure.confidence
