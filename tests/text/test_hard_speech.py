"""Speech that the model hears badly, and texts with more in them than what was said."""

import numpy as np
import pytest

from ctc_op import align_text, forced_align
from tests.text.damage import LINE_DAMAGE, rank_damaged_lines
from tests.text.test_align import LETTERS, heard, said


@pytest.fixture
def align(shared_data):
    data = np.load(shared_data / "hard_speech.npz")

    def align(name, text=None, **options):
        text = text or str(data[f"{name}_text"])
        return align_text(data[name], text, data["vocab"], frame_seconds=0.02, **options)

    return align


@pytest.mark.parametrize(("all_spoken", "most_lost"), [(False, 4), (True, 0)])
def test_a_hoarse_speaker_keeps_his_words(all_spoken, most_lost, align):
    assert len(align("hoarse", all_spoken=all_spoken).unspoken) <= most_lost


@pytest.mark.parametrize(("all_spoken", "share"), [(False, 0.75), (True, 0.9)])
def test_words_are_placed_in_an_echoing_hall(all_spoken, share, align, speech):
    clean = np.concatenate([speech[f"logits_{i}"] for i in range(5)])
    labels = np.concatenate([speech[f"labels_{i}"] for i in range(5)])
    truth = [0.02 * word.start for word in forced_align(clean, labels).words(speech["vocab"])]
    starts = np.array([word.start for word in align("hall", all_spoken=all_spoken).words], float)
    assert np.mean(abs(starts - truth) <= 0.2) >= share


def test_words_that_the_model_nearly_writes_are_spoken_but_those_over_silence_are_not():
    text, clear = "Good morning to all my dear friends", said("GOOD|MORNING|TO|ALL|MY|DEAR|FRIENDS")
    faint, silent = clear.copy(), clear.copy()
    faint[26:54, 0], silent[26:54] = 15, said("_" * 14)
    assert align_text(faint, text, LETTERS).unspoken == []
    assert [w.text for w in align_text(silent, text, LETTERS).unspoken] == text.split()[2:6]


def test_all_spoken_gives_a_time_to_every_word_that_can_be_said():
    found = align_text(
        said("GOOD|______FRIENDS___"), "Good - dear friends. 12", LETTERS, all_spoken=True
    )
    assert [word.text for word in found.words if word.end] == ["Good", "dear", "friends.", "12"]
    assert found.unspoken == []


def test_all_spoken_still_reports_speech_that_is_left_out():
    assert heard("WELL|THEN|GOOD|DAY", "Good day", all_spoken=True) == (
        ["GOOD", "DAY"],
        ["WELL|THEN"],
    )


def test_all_spoken_reports_the_words_for_which_there_are_no_frames():
    found = align_text(
        said("GOOD|DAY"), "Good day to absolutely everybody", LETTERS, all_spoken=True
    )
    assert found.unspoken
    assert [word for word in found.words if word.start is None] == found.unspoken


@pytest.mark.parametrize("all_spoken", [False, True])
@pytest.mark.parametrize(
    "aside",
    [
        *["AL:", "SPEAKER 2:", "Dr. Brown:", "- O'NEIL:", "O\u2019NEIL:", "MAN (on TV):", "AL :"],
        *["ИВАН:", "Jan Šimek:", "JOSE\u0301:", "राम:", "वक्ता 2:"],
        *["[door 7 slams]", "[music]\r\nAL:", "[00:01] AL:", "([sighs][coughs])"],
        "- (2 SHOTS)",
    ],
)
def test_labels_and_directions_take_no_speech_and_are_not_unspoken(aside, all_spoken):
    text, spoken = f"We were 7\n{aside} 9 came later", "WE|WERE|SEVEN|____NINE|CAME|LATER"
    found = align_text(said(spoken), text, LETTERS, all_spoken=all_spoken)
    assert (found.unspoken, found.untranscribed) == ([], [])
    words, _ = heard(spoken, text, all_spoken=all_spoken)
    assert words == ["WE", "WERE", "SEVEN", *[None] * len(aside.split()), "NINE", "CAME", "LATER"]


@pytest.mark.parametrize("text", ["Listen: good day", "[Listen] good day", "Listen [good day]"])
def test_what_only_looks_like_a_label_or_a_direction_is_spoken_if_it_is_heard(text):
    assert heard("LISTEN|GOOD|DAY", text) == (["LISTEN", "GOOD", "DAY"], [])


@pytest.mark.parametrize(
    "text", ["Nobody said this: good day", "Nobody[sic] good day", "(Nobody did) good day"]
)
def test_prose_and_parts_of_words_are_not_labels_or_directions(text):
    found = align_text(said("GOOD|DAY"), text, LETTERS)
    assert [word.text for word in found.unspoken] == text.split()[:-2]


def test_labels_and_directions_need_no_spaces_in_a_script_that_has_none():
    vocabulary, text = ["<pad>", *"你好再见他说"], "小明\uff1a你好[音乐]再见【笑】\n他说\uff1a好"
    logits = 12 * np.eye(7)[[1, 2, 0, 0, 3, 4, 0, 0, 5, 6, 2]]
    found = align_text(logits, text, vocabulary, separator="")
    assert "".join(word.text for word in found.words if word.end) == "你好再见他说好"
    assert (found.unspoken, found.untranscribed) == ([], [])


def test_a_label_is_not_pulled_into_a_song(align):
    found = align("song", "[music]\nAL: This is the acoustic corpus")
    assert [line.start for line in found.lines] == [None, pytest.approx(16.04)]
    assert found.unspoken == []


def test_a_numbered_speaker_does_not_steal_the_next_number(align):
    lines = "10 of clubs", "4, queen of clubs", "7 of clubs", "5, 5", "8 of spades, 4 of clubs"
    found = align("cards", "\n".join(f"SPEAKER {i % 2 + 1}: {s}" for i, s in enumerate(lines)))
    assert found.lines[-1].start == pytest.approx(9.18)


def test_each_line_that_is_not_empty_has_its_times():
    text = "  Good day\r\n\n\t\nNobody said all of this.\n...\nDear friends "
    lines = align_text(said("GOOD|DAY|DEAR|FRIENDS"), text, LETTERS).lines
    assert lines == [
        ("Good day", 0, 15, 1),
        ("Nobody said all of this.", None, None, 0),
        ("...", None, None, 0),
        ("Dear friends", 18, 41, 1),
    ]


@pytest.mark.parametrize(
    "line", ["my poor old friends", "my old friends", "my very dear old friends", "my dear old"]
)
def test_a_line_with_one_fault_is_less_sure_than_its_neighbours(line):
    logits = said("GOOD|DAY|________MY|DEAR|OLD|FRIENDS|________THANK|YOU")
    lines = align_text(logits, f"Good day\n{line}\nThank you", LETTERS).lines
    assert [line.confidence > 0.7 for line in lines] == [True, False, True]


@pytest.mark.parametrize("damage", LINE_DAMAGE)
@pytest.mark.parametrize("name", ["noisy_speech", "subword_ocr"])
def test_damaged_lines_rank_low(name, damage, shared_data, rng):
    data = np.load(shared_data / f"{name}.npz")
    logits = np.concatenate([data[f"logits_{i}"] for i in range(len(data["texts"]))])
    arguments = logits, data["texts"], data["vocab"], damage, rng
    assert np.mean([rank_damaged_lines(*arguments) for _ in range(12)]) >= 0.75


def test_a_subword_model_needs_no_tokenizer(shared_data):
    data = np.load(shared_data / "subword_ocr.npz")
    found = [align_text(data[f"logits_{i}"], t, data["vocab"]) for i, t in enumerate(data["texts"])]
    assert sum(len(each.unspoken) for each in found) <= 1
