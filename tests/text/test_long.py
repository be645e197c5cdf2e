import numpy as np
import pytest

from ctc_op import align_text
from ctc_op.alignment.text import anchors, lattice
from ctc_op.alignment.text.search import Search
from tests.text.damage import load_clips
from tests.text.long import CHAPTER_DAMAGE, long_case
from tests.text.test_align import LETTERS, said


@pytest.fixture
def search_whole(monkeypatch):
    """Turns off every cut, for the rest of a test."""

    def search_whole():
        monkeypatch.setattr(anchors, "_WHOLE_CELLS", np.inf)
        monkeypatch.setattr(lattice, "_NARROW", np.inf)

    return search_whole


@pytest.fixture
def pieces(monkeypatch):
    """The labels and the frames of each piece that a test's calls search."""
    sizes, run = [], Search.best_path

    def record(self, lattice, piece, *arguments):
        first, last = piece
        sizes.append((last.place - first.place, last.frame - first.frame))
        return run(self, lattice, piece, *arguments)

    monkeypatch.setattr(Search, "best_path", record)
    return sizes


@pytest.mark.parametrize("damage", CHAPTER_DAMAGE)
def test_cutting_a_long_recording_changes_no_time(damage, pieces, shared_data, rng, search_whole):
    clips, vocabulary = load_clips(shared_data / "noisy_speech.npz")
    case = long_case(clips, 40_000, damage, rng)
    in_pieces = align_text(case.logits, case.text, vocabulary)
    assert max(frames for _, frames in pieces) < 10_000
    search_whole()
    whole = align_text(case.logits, case.text, vocabulary)
    assert max(frames for _, frames in pieces) == len(case.logits)
    assert in_pieces == whole
    assert case.on_time(whole) > 0.99


@pytest.mark.parametrize(
    ("spoken", "typed"),
    [("ABAC", "ABC"), ("ABC", "ABAC"), ("ABCD", "ACBD"), ("AAAA", "AAAA"), ("AB", "CD")],
)
def test_repeated_and_moved_passages_get_as_many_times_as_the_whole_search_gives(
    spoken, typed, rng, monkeypatch, search_whole
):
    vocabulary = [*map(chr, range(0x4E00, 0x4F00)), "<blank>"]  # no spaces, and the blank last
    passages = {name: rng.integers(256, size=rng.integers(1200, 1600)) for name in "ABCD"}
    labels = np.concatenate([passages[name] for name in spoken])
    logits = 12 * np.eye(257, dtype=np.float32)[np.stack([labels, 0 * labels + 256], 1).ravel()]
    text = "\n".join("".join(vocabulary[c] for c in passages[name]) for name in typed)
    monkeypatch.setattr(anchors, "_WHOLE_CELLS", 0)
    unspoken = len(align_text(logits, text, vocabulary, separator="").unspoken)
    search_whole()
    assert unspoken == len(align_text(logits, text, vocabulary, separator="").unspoken)


@pytest.mark.parametrize("places", [[0], [1500], [3000], [200, 2800]])
def test_searching_only_part_of_a_book_changes_no_time(places, shared_data, rng, search_whole):
    clips, vocabulary = load_clips(shared_data / "noisy_speech.npz")
    lines = rng.choice([word for clip in clips for word in clip.words], (3000, 10)).tolist()
    for place, clip in zip(places, clips, strict=False):
        lines.insert(place, clip.words)
    logits = np.concatenate([clip.logits for clip in clips[: len(places)]])
    book = "\n".join(map(" ".join, lines))
    found = align_text(logits, book, vocabulary)
    assert [i for i, line in enumerate(found.lines) if line.end] == places
    search_whole()
    assert found == align_text(logits, book, vocabulary)


def test_a_clip_is_found_in_a_text_of_over_a_million_letters():
    book = "Incomprehensibly uncharacteristic.\n" * 17_000
    found = align_text(
        said("GOOD|MORNING|FRIENDS"), f"{book}Good morning, friends.\n{book}", LETTERS
    )
    assert [word.text for word in found.words if word.end] == ["Good", "morning,", "friends."]


CHANT = "BREATHE IN SLOWLY AND LET THE EVENING SETTLE OVER THE QUIET WATER\n"


def prose(lines, seed):
    rng = np.random.default_rng(seed)
    words = ["".join(rng.choice(LETTERS[4:], rng.integers(2, 7))) + "E" for _ in range(10 * lines)]
    return "".join(" ".join(words[i : i + 10]) + "\n" for i in range(0, len(words), 10))


def misheard(text, share, rng):
    """The scores of a model that prefers a random letter to this share of the text's."""
    logits = said("|".join(text.split()))
    frames = 2 * np.flatnonzero(rng.random(len(logits) // 2) < share)
    logits[frames, rng.integers(4, len(LETTERS), len(frames))] = 14
    return logits


def faint(text, share, rng):
    """The scores of a model that prefers the blank to this share of the text's letters."""
    logits = misheard(text, 0, rng)
    missed = 2 * np.flatnonzero(rng.random(len(logits) // 2) < share)
    logits[missed, 0] = rng.uniform(13, 21, len(missed))
    return logits


@pytest.mark.parametrize(
    ("spoken", "typed", "unspoken"),
    [
        (CHANT * 200, CHANT * 200, 0),
        (CHANT * 300, CHANT * 320, 240),
        (prose(100, 1) + CHANT * 300, CHANT * 300, 0),
        (CHANT * 300, prose(100, 1) + CHANT * 300, 1000),
        (prose(20, 1) * 20, prose(20, 1) * 20, 0),
        (CHANT * 500 + prose(100, 1), prose(100, 1) + CHANT * 500, 1000),
        (prose(100, 1) + CHANT * 500, CHANT * 500 + prose(100, 1), 1000),
    ],
    ids=["same", "fewer", "introduction", "preface", "paragraph", "moved back", "moved ahead"],
)
def test_a_line_that_repeats_loses_no_repetition(spoken, typed, unspoken, rng):
    assert len(align_text(misheard(spoken, 0.03, rng), typed, LETTERS).unspoken) == unspoken


def test_speech_without_anchors_gets_the_times_of_the_whole_search(pieces, rng, search_whole):
    first, left_out, not_spoken, last = (prose(150, seed) for seed in range(4))
    logits, text = misheard(first + left_out + last, 0.5, rng), first + not_spoken + last
    in_pieces = align_text(logits, text, LETTERS)
    assert max(map(min, pieces)) <= 8192
    search_whole()
    assert in_pieces.words == align_text(logits, text, LETTERS).words
    assert [word.text for word in in_pieces.unspoken] == not_spoken.split()


@pytest.mark.parametrize("all_spoken", [False, True])
@pytest.mark.parametrize("kind", ["silence", "another text", "one word", "one line"])
def test_no_text_makes_the_search_quadratic(kind, all_spoken, pieces, rng):
    spoken, text = {
        "silence": ("_" * 30_000, prose(400, 1)),
        "another text": (prose(500, 0), prose(400, 1)),
        "one word": (prose(500, 0), "ABCDE" * 4000),
        "one line": (CHANT * 400, CHANT * 400),
    }[kind]
    logits = misheard(spoken, 0, rng)
    found = align_text(logits, text, LETTERS, all_spoken=all_spoken)
    assert sum(labels * frames for labels, frames in pieces) < 12_000 * len(logits)
    if all_spoken or kind == "one line":
        assert found.unspoken == []
    elif kind != "one word":
        assert len(found.unspoken) > 0.99 * len(found.words)


def test_a_long_list_of_numbers_is_spoken():
    found = align_text(said("ONE|TWO|SIX|______" * 40), "1 2 6\n" * 40, LETTERS)
    assert (found.unspoken, found.untranscribed) == ([], [])
    assert [line.start for line in found.lines] == list(range(0, 40 * 36, 36))


def test_a_long_recording_in_an_echoing_hall_keeps_its_words(shared_data):
    data = np.load(shared_data / "hard_speech.npz")
    logits, text = np.tile(data["hall"], (50, 1)), f"{data['hall_text']}\n" * 50
    found = align_text(logits, text, data["vocab"])
    assert len(found.unspoken) < 0.005 * len(found.words)


def test_faint_speech_is_found_after_a_long_passage_that_was_not_spoken(rng):
    first, not_spoken, last = prose(150, 0), prose(100, 1), prose(250, 2)
    found = align_text(faint(first + last, 0.5, rng), first + not_spoken + last, LETTERS)
    assert [word.text for word in found.unspoken] == not_spoken.split()


@pytest.mark.parametrize(
    ("first", "not_spoken", "last"),
    [
        (prose(200, 0), prose(100, 1), prose(300, 2)),
        (prose(25, 5) * 6, "", prose(25, 5) * 14),
        (prose(25, 5) * 6, prose(100, 1), prose(25, 5) * 14),
    ],
    ids=["a passage not spoken", "repeated", "both"],
)
def test_very_faint_speech_keeps_about_as_many_words_as_in_the_whole_search(
    first, not_spoken, last, rng, search_whole
):
    logits, text = faint(first + last, 0.7, rng), first + not_spoken + last
    in_pieces = align_text(logits, text, LETTERS)
    search_whole()
    whole = align_text(logits, text, LETTERS)
    assert len(in_pieces.unspoken) <= len(whole.unspoken) + 0.02 * len(whole.words)
    passage = in_pieces.words[len(first.split()) :][: len(not_spoken.split())]
    assert sum(word.start is not None for word in passage) <= 0.005 * len(passage)


def test_a_hoarse_speaker_who_repeats_himself_is_found_after_a_long_preface(shared_data):
    data, preface = np.load(shared_data / "hard_speech.npz"), prose(100, 1)
    logits, text = np.tile(data["hoarse"], (50, 1)), f"{data['hoarse_text']}\n" * 50
    found = align_text(logits, preface + text, data["vocab"])
    assert [word.text for word in found.unspoken] == preface.split()
