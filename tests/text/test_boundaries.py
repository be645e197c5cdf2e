"""Refined times are those of the words' sounds."""

import numpy as np
import pytest

from ctc_op import TextAlignment, TextWord, align_text
from tests.text.test_align import LETTERS, said


def times_of(found):
    return np.array([word[2:4] for word in found.words], float)


def two_words(duration=2.0):
    words = [TextWord("a", 0, 0.54, 0.86, 1.0), TextWord("b", 2, 0.96, 1.3, 1.0)]
    return TextAlignment("a b", words, [], [], duration, 0.02)


@pytest.mark.parametrize(("with_audio", "limit"), [(False, 0.028), (True, 0.0225)])
def test_boundaries_are_near_those_that_people_labelled(with_audio, limit, shared_data):
    data, errors = np.load(shared_data / "timit_words.npz"), []
    for i, text in enumerate(data["texts"]):
        found = align_text(data[f"logits_{i}"], str(text), data["vocab"], frame_seconds=0.02)
        refined = found.refined((data[f"audio_{i}"], 16000) if with_audio else None)
        errors.extend(times_of(refined) - data[f"times_{i}"])
    assert np.abs(errors).mean() < limit
    assert abs(np.mean(errors, axis=0)).max() < 0.01


@pytest.mark.parametrize(("rate", "scale"), [(8000, 1e-4), (16000, 1), (44100, 30000)])
@pytest.mark.parametrize("truth", [(0.5, 0.88, 1.36), (0.47, 0.92, 1.44)])
def test_boundaries_move_to_where_the_sound_changes(truth, rate, scale):
    time = np.arange(2 * rate) / rate
    pitch = np.array([0, 500, 2000, 0])[np.searchsorted(truth, time)]
    refined = two_words().refined((scale * np.sin(2 * np.pi * pitch * time), rate))
    start, junction, end = truth
    np.testing.assert_allclose(times_of(refined), [[start, junction], [junction, end]], atol=0.015)


def test_a_long_recording_gives_the_boundaries_of_its_parts():
    time = np.arange(32000) / 16000
    sound = np.sin(
        2 * np.pi * np.array([0, 500, 2000, 0])[np.digitize(time, (0.5, 0.9, 1.4))] * time
    )
    words = [
        word._replace(start=word.start + at, end=word.end + at)
        for at in range(0, 50, 2)
        for word in two_words().words
    ]
    whole = TextAlignment("", words, [], [], 50.0, 0.02).refined((np.tile(sound, 25), 16000))
    expected = np.tile(times_of(two_words().refined((sound, 16000))), (25, 1))
    np.testing.assert_allclose(times_of(whole) % 2, expected, atol=1.5e-3)


@pytest.mark.parametrize("frame_seconds", [0.002, 0.02, 0.08, 0.5])
@pytest.mark.parametrize("sound", [None, "noise", "silence"])
def test_refined_words_keep_their_order_and_stay_in_the_recording(sound, frame_seconds, rng):
    logits = said("A|I|A|NOBODY|WROTE|THIS|GO_____ON|A")[:-1]
    found = align_text(logits, "a I - a go on a. Never said", LETTERS, frame_seconds=frame_seconds)
    samples = rng.normal(size=round(found.duration * 16000)) * (sound == "noise")
    refined = found.refined(sound and (samples, 16000))
    assert [w.start is None for w in refined.words] == [w.start is None for w in found.words]
    spans = [word[2:4] for word in refined.words if word.start is not None]
    spans[3:3] = refined.untranscribed
    edges = [0, *np.ravel(spans), found.duration]
    assert edges == sorted(edges)
    assert all(start < end for start, end in spans)


def test_a_result_without_words_can_be_refined():
    empty = TextAlignment("", [], [], [], 0.0, 0.02)
    assert empty.refined() == empty.refined((np.zeros(0), 16000)) == empty


@pytest.mark.parametrize(
    ("audio", "error", "pattern"),
    [
        ("talk.wav", TypeError, "read_audio"),
        ((np.zeros((32000, 2)), 16000), ValueError, "one channel"),
        ((np.zeros(32000), 0), ValueError, "positive"),
        ((np.zeros(32000), 44100), ValueError, "lasts 0.73 s, but the scores cover 2.00 s"),
        ((np.full(32000, np.nan), 16000), ValueError, "NaN"),
    ],
)
def test_audio_that_cannot_be_the_recording_is_refused(audio, error, pattern):
    with pytest.raises(error, match=pattern):
        two_words().refined(audio)


def test_frames_and_refined_times_cannot_be_refined():
    with pytest.raises(ValueError, match="pass frame_seconds"):
        align_text(said("HI"), "hi", LETTERS).refined()
    with pytest.raises(ValueError, match="already refined"):
        two_words().refined().refined()
