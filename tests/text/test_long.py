import numpy as np
import pytest

from ctc_op import align_text
from ctc_op.alignment import anchors
from tests.text.damage import load_clips
from tests.text.long import CHAPTER_DAMAGE, long_case
from tests.text.test_align import LETTERS, said


@pytest.fixture
def cuts(monkeypatch):
    """The cuts that the calls of a test make."""
    made = []

    def find_cuts(*arguments):
        made.append(anchors.find_cuts(*arguments))
        return made[-1]

    monkeypatch.setattr("ctc_op.alignment.text.find_cuts", find_cuts)
    return made


@pytest.mark.parametrize("damage", CHAPTER_DAMAGE)
def test_cutting_a_long_recording_changes_no_time(damage, cuts, shared_data, rng, monkeypatch):
    clips, vocabulary = load_clips(shared_data / "noisy_speech.npz")
    case = long_case(clips, 40_000, damage, rng)
    in_pieces = align_text(case.logits, case.text, vocabulary)
    monkeypatch.setattr(anchors, "_WHOLE_CELLS", np.inf)
    whole = align_text(case.logits, case.text, vocabulary)
    assert len(cuts[0]) > 30
    assert cuts[1] == []
    assert in_pieces == whole
    assert case.on_time(whole) > 0.99


@pytest.mark.parametrize(
    ("spoken", "typed"),
    [("ABAC", "ABC"), ("ABC", "ABAC"), ("ABCD", "ACBD"), ("AAAA", "AAAA"), ("AB", "CD")],
)
def test_repeated_and_moved_passages_get_as_many_times_as_the_whole_search_gives(
    spoken, typed, rng, monkeypatch
):
    vocabulary = [*map(chr, range(0x4E00, 0x4F00)), "<blank>"]  # no spaces, and the blank last
    passages = {name: rng.integers(256, size=rng.integers(1200, 1600)) for name in "ABCD"}
    labels = np.concatenate([passages[name] for name in spoken])
    logits = 12 * np.eye(257, dtype=np.float32)[np.stack([labels, 0 * labels + 256], 1).ravel()]
    text = "\n".join("".join(vocabulary[c] for c in passages[name]) for name in typed)
    unspoken = []
    for cells in 0, np.inf:
        monkeypatch.setattr(anchors, "_WHOLE_CELLS", cells)
        unspoken.append(len(align_text(logits, text, vocabulary, separator="").unspoken))
    assert unspoken[0] == unspoken[1]


@pytest.mark.parametrize("places", [[0], [1500], [3000], [200, 2800]])
def test_searching_only_part_of_a_book_changes_no_time(places, shared_data, rng, monkeypatch):
    clips, vocabulary = load_clips(shared_data / "noisy_speech.npz")
    lines = rng.choice([word for clip in clips for word in clip.words], (3000, 10)).tolist()
    for place, clip in zip(places, clips, strict=False):
        lines.insert(place, clip.words)
    logits = np.concatenate([clip.logits for clip in clips[: len(places)]])
    book = "\n".join(map(" ".join, lines))
    found = align_text(logits, book, vocabulary)
    assert [i for i, line in enumerate(found.lines) if line.end] == places
    monkeypatch.setattr(anchors, "_WHOLE_CELLS", np.inf)
    assert found == align_text(logits, book, vocabulary)


def test_a_clip_is_found_in_a_text_of_over_a_million_letters():
    book = "Incomprehensibly uncharacteristic.\n" * 17_000
    found = align_text(
        said("GOOD|MORNING|FRIENDS"), f"{book}Good morning, friends.\n{book}", LETTERS
    )
    assert [word.text for word in found.words if word.end] == ["Good", "morning,", "friends."]
