"""Subtitles that are out of step with a film, in the ways that real ones are."""

import numpy as np
import pytest

from ctc_op import align_text
from ctc_op.speech import Subtitles

pytest.importorskip("webencodings")
srt = pytest.importorskip("srt")

TOKENS = ["<pad>", *"|abcdefghijklmnopqrstuvwxyz"]
SYLLABLES = [consonant + vowel for consonant in "bdfgklmnprstv" for vowel in "aeiou"]
OLD_TIMES = {
    "late": lambda t: t + 7,
    "drifting": lambda t: 3 + t * 25 / 23.976,
    "advertisement": lambda t: t + (1 if t > 60 else 31),
    "cut scene": lambda t: 0.96 * t + (40 if t > 60 else 0),
}


def sentence(rng):
    return " ".join("".join(rng.choice(SYLLABLES, 2)) for _ in range(rng.integers(4, 7)))


@pytest.fixture
def film(rng):
    """Logits for 60 lines with a long pause after the first minute, and each line as a cue."""
    path, cues = [0] * 200, []
    for _ in range(60):
        if 2750 < len(path) < 5000:
            path += [0] * (5000 - len(path))
        start, line = len(path), sentence(rng)
        path += [c for letter in line.replace(" ", "|") for c in (TOKENS.index(letter), 0, 0, 0)]
        cues.append((0.02 * start, 0.02 * (len(path) - 3), line))
        path += [1] + [0] * rng.integers(10, 60)
    return 12.0 * np.eye(len(TOKENS), dtype=np.float32)[path + [0] * 200], cues


@pytest.fixture
def retime(film, tmp_path):
    def retime(cues, old_time=lambda t: t, all_spoken=False):
        """The new starts and ends of cues that a file has at `old_time` of their times."""
        blocks = []
        for *times, text in cues:
            start, end = (f"00:{t // 60:02.0f}:{t % 60:06.3f}" for t in map(old_time, times))
            blocks.append(f"{start} --> {end}\n{text}\n\n")
        (tmp_path / "a.vtt").write_text("WEBVTT\n\n" + "".join(blocks), "utf-8")
        subtitles = Subtitles(tmp_path / "a.vtt", in_spoken_order=all_spoken)
        options = {"frame_seconds": 0.02, "all_spoken": all_spoken}
        found = align_text(film[0], subtitles.text, TOKENS, **options)
        new = list(srt.parse(subtitles.retimed(found, ".srt")))
        assert [cue.content for cue in new] == [text for *_, text in cues]
        return np.array([(cue.start.total_seconds(), cue.end.total_seconds()) for cue in new])

    return retime


def assert_times(actual, cues, tolerance=0.02):
    np.testing.assert_allclose(actual, [cue[:2] for cue in cues], atol=tolerance)


each_fault = pytest.mark.parametrize("old_time", OLD_TIMES.values(), ids=OLD_TIMES)


@each_fault
@pytest.mark.parametrize("is_interleaved", [True, False])
def test_translations_signs_and_sounds_keep_their_places(
    film, retime, rng, old_time, is_interleaved
):
    spoken = film[1]
    others = [(start, end, sentence(rng)) for start, end, _ in spoken]
    others += [(start + 0.5, start + 4.5, "NO ENTRY") for start, _, _ in spoken[2:12:3]]
    others += [(1, 3, "♪"), (103, 103.5, "[door slams]"), (spoken[-1][1] + 1, 400, "THE END")]
    cues = sorted(spoken + others) if is_interleaved else spoken + others
    assert_times(retime(cues, old_time), cues)


@each_fault
def test_a_sound_before_a_jump_stays_with_its_scene(film, retime, old_time):
    end = max(end for _, end, _ in film[1] if end < 60)
    cues = sorted([*film[1], (end + 0.2, end + 1, "[sighs]"), (98, 99.5, "[knocks]")])
    assert_times(retime(cues, old_time), cues)


@each_fault
@pytest.mark.parametrize("rows", [2, 3])
def test_rolling_captions_stay_continuous(film, retime, old_time, rows):
    cues = []
    for scene in [[c for c in film[1] if c[0] < 60], [c for c in film[1] if c[0] > 60]]:
        lines, ends = [c[2] for c in scene], [*(c[0] for c in scene[1:]), scene[-1][1] + 0.5]
        for i, ((start, *_), end) in enumerate(zip(scene, ends, strict=True)):
            shown = lines[max(0, i + 1 - rows) : i + 1]
            cues += [
                (start, end - 0.01, "\n".join(shown)),
                (end - 0.01, end, "\n".join(shown[1 - rows :])),
            ]
    assert_times(retime(cues, old_time), cues)


def test_captions_that_grow_word_by_word_are_said_once(film, retime):
    cues = []
    for start, end, line in film[1]:
        words = line.split()
        edges = [*(start + 0.4 * np.arange(len(words))), end]
        cues += [(edges[i], edges[i + 1], " ".join(words[: i + 1])) for i in range(len(words))]
    assert_times(retime(cues, OLD_TIMES["drifting"]), cues)


def test_a_line_that_is_really_said_again_is_in_the_text_again(tmp_path):
    cues = [f"00:00:0{2 * i},000 --> 00:00:0{2 * i + 1},000\nRun!\n\n" for i in range(4)]
    (tmp_path / "a.srt").write_text("".join(cues))
    assert Subtitles(tmp_path / "a.srt").text == "Run!\n\n" * 4


@pytest.mark.parametrize("last", ["I do not know where", "I do not know\nwhere"])
def test_a_line_that_is_said_again_and_then_continued_does_not_roll(tmp_path, last):
    lines = ["I do not know", "Think", "I do not know", last]
    cues = [f"00:00:0{2 * i},000 --> 00:00:0{2 * i + 1},000\n{x}\n\n" for i, x in enumerate(lines)]
    (tmp_path / "a.srt").write_text("".join(cues))
    assert Subtitles(tmp_path / "a.srt").text == "\n\n".join(lines) + "\n\n"


def test_lines_that_scroll_up_are_said_once_even_with_pauses(tmp_path):
    lines = ["One", "One\nTwo", "Two\nThree"]
    cues = [f"00:00:0{2 * i},000 --> 00:00:0{2 * i + 1},000\n{x}\n\n" for i, x in enumerate(lines)]
    (tmp_path / "a.srt").write_text("".join(cues))
    assert Subtitles(tmp_path / "a.srt").text == "One\n\nTwo\n\nThree\n\n"


@each_fault
@pytest.mark.parametrize("order", ["one appended", "two speakers", "reversed", "shuffled"])
def test_cues_may_be_in_any_order(film, retime, rng, old_time, order):
    cues = film[1]
    cues = {
        "one appended": cues[:5] + cues[6:] + cues[5:6],
        "two speakers": cues[::2] + cues[1::2],
        "reversed": cues[::-1],
        "shuffled": [cues[i] for i in rng.permutation(len(cues))],
    }[order]
    assert_times(retime(cues, old_time), cues)


@pytest.mark.parametrize("all_spoken", [False, True])
@pytest.mark.parametrize("times", ["equal", "random", "reversed", "two discs", "one mistyped"])
def test_times_that_are_simply_wrong_do_no_harm(film, retime, rng, times, all_spoken):
    starts = np.array([start for start, *_ in film[1]])
    starts = {
        "equal": 0 * starts,
        "random": rng.uniform(0, 200, len(starts)),
        "reversed": starts[::-1],
        "two discs": starts % starts[30],
        "one mistyped": starts + 600 * (np.arange(len(starts)) == 7),
    }[times]
    cues = [(start, start + 2, text) for start, (*_, text) in zip(starts, film[1], strict=True)]
    assert_times(retime(cues, all_spoken=all_spoken), film[1])


def test_a_cue_that_was_not_heard_keeps_its_length_among_inexact_times(film, retime, rng):
    cues = [(s + (shift := rng.uniform(-0.2, 0.2)), e + shift, text) for s, e, text in film[1]]
    cues[10] = (cues[10][0], cues[10][0] + 1, sentence(rng))
    new = retime(cues, OLD_TIMES["drifting"])
    assert_times(np.delete(new, 10, axis=0), film[1][:10] + film[1][11:])
    assert new[10, 0] == pytest.approx(film[1][10][0], abs=0.4)
    assert new[10, 1] - new[10, 0] == pytest.approx(1, abs=0.01)


def test_a_cue_whose_first_line_was_not_heard_does_not_start_at_its_second(film, retime):
    cues = list(film[1])
    start, end, line = cues[10]
    cues[10] = (start, end, "quizzy\n" + line.split(maxsplit=1)[1])
    assert_times(retime(cues, OLD_TIMES["drifting"]), cues)


@each_fault
def test_each_cue_may_have_its_translation_above_it(film, retime, rng, old_time):
    cues = [(start, end, f"{sentence(rng)}\n{line}") for start, end, line in film[1]]
    assert_times(retime(cues, old_time), cues)


def test_the_cues_of_a_scene_that_was_cut_cover_no_speech(film, retime, rng):
    before, after = film[1][:5], film[1][5:]
    scene = [(after[0][0] + 3 * i, after[0][0] + 3 * i + 2, sentence(rng)) for i in range(6)]
    new = retime(before + scene + [(start + 20, end + 20, text) for start, end, text in after])
    assert_times(np.delete(new, range(5, 11), axis=0), film[1])
    assert (np.diff(new.ravel()) >= 0).all()


@pytest.mark.parametrize("all_spoken", [False, True])
@pytest.mark.parametrize("translation", ["Паром уходит на рассвете", "Ich weiss wirklich nicht"])
def test_subtitles_in_another_language_are_refused(film, retime, translation, all_spoken):
    cues = [(start, end, translation) for start, end, _ in film[1]]
    cues[3] = film[1][3]
    with pytest.raises(ValueError, match="was heard clearly, which is too little"):
        retime(cues, all_spoken=all_spoken)
