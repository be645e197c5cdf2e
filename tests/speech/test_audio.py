import os
import threading
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

from ctc_op.speech import read_audio
from tests.speech.recordings import CODECS, write

soundfile = pytest.importorskip("soundfile")

pytestmark = pytest.mark.filterwarnings("error")


def tone(rate, seconds=1):
    return np.sin(2 * np.pi * 440 * np.arange(seconds * rate) / rate)


def beep_after_a_second(rate=48_000):
    """Four seconds, with a little noise so that every part takes room in a file."""
    sound = np.concatenate([np.zeros(rate), 0.5 * tone(rate), np.zeros(2 * rate)])
    return sound + np.random.default_rng(0).normal(0, 0.003, len(sound))


def loud_seconds(samples):
    return np.flatnonzero(np.abs(samples) > 0.2) / 16_000


@pytest.mark.parametrize("levels", [[0.4], [0.2, 0.6], [0.8, 0.0] * 5])
def test_channels_are_averaged_and_resampled(tmp_path, levels):
    soundfile.write(tmp_path / "a.wav", np.outer(tone(44_100, 5), levels), 44_100)
    samples = read_audio(tmp_path / "a.wav")
    assert samples.dtype == np.float32
    np.testing.assert_allclose(samples[50:-50], 0.4 * tone(16_000, 5)[50:-50], atol=2e-3)


@pytest.mark.parametrize(
    "samples",
    [
        0.4 * tone(44_100, 2),
        np.outer(tone(44_100, 2), [0.2, 0.6]),
        np.outer([0.2, 0.6], tone(44_100, 2)).astype(np.float32),
        np.int16(0.4 * 2**15 * tone(44_100, 2)),
    ],
    ids=["mono", "channels last", "channels first", "integers"],
)
def test_samples_are_taken_as_libraries_give_them(samples):
    read = read_audio((samples, 44_100), 8000)
    np.testing.assert_allclose(read[50:-50], 0.4 * tone(8000, 2)[50:-50], atol=2e-3)


@pytest.mark.parametrize("extension", CODECS)
def test_each_format_keeps_its_times(tmp_path, extension):
    samples = read_audio(write(tmp_path / f"a{extension}", {0: beep_after_a_second()}))
    assert loud_seconds(samples)[[0, -1]] == pytest.approx([1, 2], abs=0.025)
    assert len(samples) / 16_000 == pytest.approx(4, abs=0.05)


@pytest.mark.parametrize(
    ("name", "video_seconds"),
    [("a.mp4", 9), ("a.mkv", 9), ("a.webm", 9), ("a.ts", 9), ("a.m4a", 0)],
)
def test_a_sound_track_that_starts_late_keeps_its_offset(tmp_path, name, video_seconds):
    path = write(tmp_path / name, {2: beep_after_a_second()}, video_seconds=video_seconds)
    assert loud_seconds(read_audio(path))[0] == pytest.approx(3, abs=0.025)


def test_a_hole_in_a_sound_track_does_not_move_what_follows(tmp_path):
    path = write(tmp_path / "a.mkv", {0: np.zeros(48_000), 3: beep_after_a_second()})
    assert loud_seconds(read_audio(path))[0] == pytest.approx(4, abs=0.005)


def test_the_rate_may_change_on_the_way(tmp_path):
    first = write(tmp_path / "a.ts", {0: beep_after_a_second(32_000)}, 32_000).read_bytes()
    second = write(tmp_path / "b.ts", {4.04: beep_after_a_second()}).read_bytes()
    (tmp_path / "c.ts").write_bytes(first + second)
    assert loud_seconds(read_audio(tmp_path / "c.ts"))[-1] == pytest.approx(6.04, abs=0.1)


@pytest.mark.parametrize("extension", [".wav", ".flac", ".mp3", ".mp4", ".mkv", ".webm"])
def test_a_file_that_is_cut_short_is_read_with_a_warning(tmp_path, extension):
    path = write(tmp_path / f"a{extension}", {0: beep_after_a_second()})
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 6 // 10])
    with pytest.warns(UserWarning, match=rf"a\{extension} is cut short"):
        assert loud_seconds(read_audio(path))[0] == pytest.approx(1, abs=0.025)


def test_a_length_that_is_only_guessed_draws_no_warning(tmp_path):
    sound = np.concatenate([np.zeros(5 * 48_000), beep_after_a_second()])  # Silence takes few bits.
    assert len(read_audio(write(tmp_path / "a.aac", {0: sound}))) >= 9 * 16_000


def test_reading_takes_little_more_memory_than_the_result(tmp_path):
    soundfile.write(tmp_path / "a.wav", np.zeros((48_000 * 120, 2), np.int16), 48_000)
    tracemalloc.start()
    try:
        size = read_audio(tmp_path / "a.wav").nbytes
        assert tracemalloc.get_traced_memory()[1] < 1.3 * size
    finally:
        tracemalloc.stop()


@pytest.mark.skipif(os.name != "posix", reason="colons and pipes")
def test_a_name_with_a_colon_and_a_pipe_are_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    content = write(Path("data:é.wav"), {0: beep_after_a_second()}).read_bytes()
    os.mkfifo("pipe")
    threading.Thread(target=Path("pipe").write_bytes, args=[content], daemon=True).start()
    np.testing.assert_array_equal(read_audio("pipe"), read_audio("data:é.wav"))


@pytest.mark.parametrize(
    ("samples", "message"),
    [([0.0] * 2000 + [np.inf], "NaN or infinite"), ([0.0] * 100, "less than 0.1 s"), ([], "less")],
)
def test_unusable_sound_is_named(tmp_path, samples, message):
    soundfile.write(tmp_path / "a.wav", samples, 16_000, "FLOAT")
    for audio in [tmp_path / "a.wav", (samples, 16_000)]:
        with pytest.raises(ValueError, match=message):
            read_audio(audio)


def test_a_file_without_sound_is_named(tmp_path):
    with pytest.raises(ValueError, match=r"a\.mp4 has no sound track"):
        read_audio(write(tmp_path / "a.mp4", {}, video_seconds=1))
    (tmp_path / "a.wav").write_text("no sound")
    with pytest.raises(ValueError, match=r"a\.wav is damaged, or is not audio"):
        read_audio(tmp_path / "a.wav")
    with pytest.raises(FileNotFoundError) as raised:
        read_audio(tmp_path / "b.wav")
    assert raised.value.filename == str(tmp_path / "b.wav")


@pytest.mark.parametrize("audio", [np.zeros(16_000), (16_000, np.zeros(16_000))])
def test_samples_need_their_rate_after_them(audio):
    with pytest.raises(TypeError, match="the samples and their rate"):
        read_audio(audio)
