import os
import threading
import tracemalloc
import warnings
from pathlib import Path

import numpy as np
import pytest

from ctc_op.speech import Recording, read_audio
from tests.speech.recordings import CODECS, av, write, write_tracks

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


@pytest.mark.parametrize("extension", [".wav", ".flac", ".mp3", ".aac", ".mp4", ".mkv", ".webm"])
def test_a_file_that_is_cut_short_is_read_only_on_request(tmp_path, extension):
    path = write(tmp_path / f"a{extension}", {0: beep_after_a_second()})
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 6 // 10])
    with pytest.raises(ValueError, match=rf"a\{extension} is cut short"):
        read_audio(path)
    samples = read_audio(Recording(path, partial=True))
    assert loud_seconds(samples)[0] == pytest.approx(1, abs=0.025)


@pytest.mark.parametrize("size", [2**16, 2**17])
def test_a_wav_that_is_cut_between_two_packets_is_noticed_too(tmp_path, size):
    soundfile.write(path := tmp_path / "a.wav", beep_after_a_second(), 48_000)
    path.write_bytes(path.read_bytes()[: 44 + size])
    with pytest.raises(ValueError, match=r"cut short.*Recording\(path, partial=True\)"):
        Recording(path)
    assert len(Recording(path, partial=True).samples) == pytest.approx(size / 6, abs=1)


def random_bytes(count):
    """These leave one hole. Some others make two, or NaN samples, and so get another message."""
    return np.random.default_rng(1).bytes(count)


def damaged(path, junk):
    """20 s of noise, whose bytes from 40% to 60% of the file are overwritten."""
    write(path, {0: np.random.default_rng(0).normal(0, 0.1, 20 * 48_000)})
    content = bytearray(path.read_bytes())
    fifth = len(content) // 5
    content[2 * fifth : 3 * fifth] = junk(fifth)
    path.write_bytes(content)
    return path


@pytest.mark.parametrize("junk", [bytes, random_bytes], ids=["zeros", "random"])
@pytest.mark.parametrize("extension", [".flac", ".m4a", ".mkv", ".opus", ".webm"])
def test_a_file_that_lost_sound_in_the_middle_is_refused(tmp_path, extension, junk):
    path = damaged(tmp_path / f"a{extension}", junk)
    with pytest.raises(ValueError, match=r"its sound is lost from [78]\.\d to 1[1-5]\.\d s\."):
        Recording(path)
    samples = Recording(path, partial=True).samples
    assert len(samples) / 16_000 == pytest.approx(20, abs=0.1)
    assert not samples[9 * 16_000 : 11 * 16_000].any()


def test_a_part_of_a_flac_file_that_was_split_between_packets_is_whole(tmp_path):
    path = write(tmp_path / "a.flac", {0: beep_after_a_second()})
    with av.open(path) as container:
        middle = next(p.pos for p in container.demux() if p.pts * p.time_base >= 2)
    path.write_bytes(path.read_bytes()[:middle])
    assert len(Recording(path).samples) / 16_000 == pytest.approx(2, abs=0.1)


def test_an_mp3_that_lost_sound_is_refused_by_its_stated_length(tmp_path):
    with pytest.raises(ValueError, match=r"damaged, and has only 1[56]\.\d s of sound"):
        Recording(damaged(tmp_path / "a.mp3", bytes))


def test_a_picture_between_joined_mp3_files_is_no_loss(tmp_path):
    sound, picture = write(tmp_path / "a.mp3", {0: beep_after_a_second()}), bytes(2**16)
    tag = b"ID3\3\0\0" + bytes([0, 4, 0, 0]) + picture  # The size has seven bits in each byte.
    sound.write_bytes(sound.read_bytes() + tag + sound.read_bytes())
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        assert Recording(sound).missing is None


@pytest.mark.parametrize("start", [beep_after_a_second(), np.zeros(8 * 48_000 + 24_000)])
@pytest.mark.parametrize("extension", [".mkv", ".webm", ".ts"])
def test_a_dropout_is_no_damage(tmp_path, extension, start):
    stretches = {0: start, 9: beep_after_a_second()}
    assert Recording(write(tmp_path / f"a{extension}", stretches, video_seconds=13)).missing is None


def test_a_broadcast_is_read_past_a_long_run_of_damaged_bytes(tmp_path):
    recording = Recording(damaged(tmp_path / "a.ts", bytes), partial=True)
    assert "is damaged" in recording.missing
    assert len(recording.samples) / 16_000 == pytest.approx(20, abs=0.1)


def test_a_length_that_is_only_guessed_draws_no_warning(tmp_path):
    sound = np.concatenate([np.zeros(5 * 48_000), beep_after_a_second()])  # Silence takes few bits.
    assert len(read_audio(write(tmp_path / "a.aac", {0: sound}))) >= 9 * 16_000


def test_mp3_files_that_were_joined_are_not_cut_short(tmp_path):
    sound = np.concatenate([np.zeros(20 * 48_000), beep_after_a_second()])
    soundfile.write(path := tmp_path / "a.mp3", sound, 48_000, bitrate_mode="VARIABLE")
    path.write_bytes(2 * path.read_bytes())
    recording = Recording(path)
    assert len(recording.samples) / 16_000 == pytest.approx(48, abs=0.2)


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


def level(samples, hertz):
    """The amplitude of one tone."""
    return 2 * abs(np.mean(samples * np.exp(2j * np.pi * hertz * np.arange(len(samples)) / 16_000)))


TIME = np.arange(4 * 48_000) / 48_000
VOICE = 0.2 * np.sin(2 * np.pi * 400 * TIME) * (TIME % 0.25 < 0.125)  # four syllables a second
MUSIC, SILENCE = 0.3 * np.sin(2 * np.pi * 1000 * TIME), 0 * TIME
DRUMS = MUSIC * (TIME % 0.5 < 0.1)


@pytest.mark.parametrize("others", [MUSIC, DRUMS])
@pytest.mark.parametrize("channels", [6, 8])
def test_dialogue_in_the_centre_is_read_alone(tmp_path, others, channels):
    film = [others, others, VOICE, *[others] * (channels - 3)]
    samples = read_audio(write_tracks(tmp_path / "a.mkv", [film]))
    assert (level(samples, 400), level(samples, 1000)) == pytest.approx((0.1, 0), abs=0.002)


def test_one_quiet_word_in_the_centre_is_not_lost_in_loud_music(tmp_path):
    word = VOICE / 8 * (TIME < 0.25)
    samples = read_audio(write_tracks(tmp_path / "a.mkv", [[MUSIC, MUSIC, word, *[MUSIC] * 3]]))
    assert level(samples[:2000], 400) > 100 * level(samples[:2000], 1000)


def test_six_channels_without_names_may_be_a_film_or_six_microphones():
    film = read_audio((np.array([MUSIC, MUSIC, VOICE, SILENCE, MUSIC, MUSIC]), 48_000))
    assert level(film, 1000) < 0.002
    meeting = read_audio((np.array([DRUMS, SILENCE, VOICE, *[SILENCE] * 3]), 48_000))
    assert min(level(meeting, 400), level(meeting, 1000)) > 0.01


@pytest.mark.parametrize("centre", [SILENCE, MUSIC / 30])
@pytest.mark.parametrize("sign", [1, -1])
def test_a_centre_without_the_dialogue_is_not_read_alone(tmp_path, centre, sign):
    film = [VOICE, sign * VOICE, centre, *[SILENCE] * 3]
    assert level(read_audio(write_tracks(tmp_path / "a.mkv", [film])), 400) > 0.03


def test_the_mix_follows_the_dialogue_from_the_sides_to_the_centre(tmp_path):
    sides, centre = [VOICE, VOICE, *[SILENCE] * 4], [MUSIC, MUSIC, VOICE, *[MUSIC] * 3]
    film = np.hstack([np.tile(sides, 8), np.tile(centre, 8)])[:, ::3]
    samples = read_audio(write_tracks(tmp_path / "a.mkv", [film], rate=16_000))
    assert level(samples[: 28 * 16_000], 400) > 0.03
    assert level(samples[32 * 16_000 :], 1000) < 0.002


@pytest.mark.parametrize("gain", [-1, -0.5])
def test_channels_of_opposite_sign_do_not_cancel(tmp_path, gain):
    stereo = np.array([VOICE, gain * VOICE])
    for audio in [write_tracks(tmp_path / "a.mkv", [stereo]), (stereo, 48_000)]:
        assert level(read_audio(audio), 400) == pytest.approx(0.1, abs=0.002)


@pytest.mark.parametrize(
    ("channels", "defaults", "chosen"),
    [([2, 2], [0, 1], 0), ([2, 2], [1], 1), ([2, 6], [0], 0), ([2, 6, 6], [], 1)],
)
def test_the_track_is_the_first_default_one_with_most_channels(
    tmp_path, channels, defaults, chosen
):
    tracks = [[VOICE * (1 + i)] * count for i, count in enumerate(channels)]
    path = write_tracks(tmp_path / "a.mkv", tracks, defaults)
    assert level(read_audio(path), 400) == pytest.approx(0.1 * (1 + chosen), abs=0.002)
    for track in range(len(tracks)):
        recording = Recording(path, track=track)
        assert level(recording.samples, 400) == pytest.approx(0.1 * (1 + track), abs=0.002)
        assert recording.is_default_track == (track == chosen)


@pytest.mark.parametrize("second_start", [600, 0])
def test_a_jump_of_a_broadcasts_clock_is_no_silence_but_a_dropout_is(tmp_path, second_start):
    first = write(tmp_path / "a.ts", {0: beep_after_a_second()}).read_bytes()
    stretches = {second_start: np.zeros(48_000), second_start + 3: beep_after_a_second()}
    (tmp_path / "c.ts").write_bytes(first + write(tmp_path / "b.ts", stretches).read_bytes())
    assert loud_seconds(read_audio(tmp_path / "c.ts"))[-1] == pytest.approx(9, abs=0.1)


def test_a_long_dropout_in_a_broadcast_is_kept_if_the_picture_runs_on(tmp_path):
    stretches = {0: np.zeros(48_000), 25: beep_after_a_second()}
    path = write(tmp_path / "a.ts", stretches, video_seconds=30)
    assert loud_seconds(read_audio(path))[0] == pytest.approx(26, abs=0.1)


def test_a_dropout_of_minutes_is_filled(tmp_path):
    path = write(tmp_path / "a.mkv", {0: np.zeros(48_000), 300: beep_after_a_second()})
    assert loud_seconds(read_audio(path))[0] == pytest.approx(301, abs=0.005)


def test_surplus_samples_do_not_make_times_drift(tmp_path):
    stretches = {0.99 * n: np.zeros(8000) for n in range(60)} | {59.4: beep_after_a_second(8000)}
    path = write(tmp_path / "a.mkv", stretches, 8000)
    assert loud_seconds(read_audio(path))[0] == pytest.approx(60.4, abs=0.06)


@pytest.mark.parametrize("size", [0xFFFF_FFFF, 0x7FFF_F000, 0], ids=["FFmpeg", "SoX", "zero"])
def test_a_whole_wav_that_was_written_to_a_pipe_is_not_cut_short(tmp_path, size):
    soundfile.write(tmp_path / "a.wav", beep_after_a_second()[:-7], 48_000)
    whole, field = (tmp_path / "a.wav").read_bytes(), size.to_bytes(4, "little")
    (tmp_path / "b.wav").write_bytes(whole[:4] + field + whole[8:40] + field + whole[44:])
    np.testing.assert_array_equal(read_audio(tmp_path / "b.wav"), read_audio(tmp_path / "a.wav"))


def test_a_recording_past_the_limit_is_refused_before_it_takes_the_memory(tmp_path):
    path = write(tmp_path / "a.mkv", {3600 * hour: np.zeros(4800) for hour in range(25)})
    tracemalloc.start()
    try:
        for audio in [path, (np.zeros(100_000), 1)]:
            with pytest.raises(ValueError, match=r"longer than the limit of 23\.3 hours"):
                read_audio(audio)
        assert tracemalloc.get_traced_memory()[1] < 10e6
    finally:
        tracemalloc.stop()


def test_a_segment_is_cut_from_the_samples_that_a_loader_decodes(tmp_path, rng):
    stretches = {2: rng.uniform(-1, 1, 16_000), 5: rng.uniform(-1, 1, 16_000)}
    path = write(tmp_path / "a.mkv", stretches, 16_000, video_seconds=7)
    with av.open(str(path)) as container:
        decoded = np.concatenate([f.to_ndarray()[0, ::2] for f in container.decode(audio=0)])
    for offset in [0, 0.5, 1, 1.25]:
        expected = decoded[round(offset * 16_000) :][:8000]
        np.testing.assert_allclose(Recording(path).segment(offset, 0.5), expected, atol=1e-6)
