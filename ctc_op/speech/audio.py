"""Sound from any file that FFmpeg knows, as one channel at the rate that a model hears."""

from __future__ import annotations

import array
import itertools
import os
from collections.abc import Iterator
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from ctc_op._core.arrays import Array
from ctc_op._warnings import warn

if TYPE_CHECKING:
    import av

Audio: TypeAlias = str | os.PathLike[str] | tuple[ArrayLike, int]

SAMPLE_RATE = 16_000
_BLOCK = 2**16  # samples
_VIDEO_FORMATS = ("mov", "matroska")  # FFmpeg's names for MP4 and WebM begin so too.
# Containers round their times, so smaller differences than these are not taken for lost sound.
_SHORTEST_HOLE, _SHORTEST_CUT = 0.05, 1.0  # in seconds


def read_audio(audio: Audio, rate: int = SAMPLE_RATE) -> Array:
    """The sound of a recording or a video, as float32 samples in one channel at `rate`.

    `audio` is a path, or `(samples, their_rate)`. Silence stands for the time before a sound track
    starts, and for any that is missing inside it, so that times are those of a player.
    """
    if isinstance(audio, (str, os.PathLike)):
        name = os.fspath(audio)
        sound = _resample(_frames_of_file(name), rate)
    elif isinstance(audio, tuple) and len(audio) == 2 and np.ndim(audio[1]) == 0:
        name, sound = "audio", np.asarray(audio[0])
        if sound.ndim != 1 or sound.dtype != np.float32 or audio[1] != rate:
            sound = _resample(_frames_of_samples(sound, int(audio[1])), rate)
    else:
        raise TypeError("audio must be a path, or a pair of the samples and their rate")
    if len(sound) < rate // 10:
        raise ValueError(f"{name} holds less than 0.1 s of sound")
    if not np.isfinite([sound.min(), sound.max()]).all():
        raise ValueError(f"{name} has samples that are NaN or infinite")
    return sound


@np.errstate(invalid="ignore")
def _resample(frames: Iterator[av.AudioFrame], rate: int) -> Array:
    import av

    sound = array.array("f")  # It grows in place, where joining blocks would take twice the memory.
    # A broadcast can change its format on the way, and a resampler takes only one.
    for _, alike in itertools.groupby(frames, lambda f: (f.format.name, f.layout.name, f.rate)):
        resampler = av.AudioResampler("flt", rate=rate, frame_size=_BLOCK)
        for frame in itertools.chain(alike, [None]):
            for block in resampler.resample(frame):
                sound.frombytes(block.to_ndarray().reshape(block.samples, -1).mean(1).tobytes())
    return np.frombuffer(sound, np.float32)


def _frames_of_samples(samples: Array, rate: int) -> Iterator[av.AudioFrame]:
    import av

    if samples.ndim not in (1, 2) or samples.dtype.kind not in "fi" or rate <= 0:
        raise ValueError(
            "audio must be floats or signed integers with one or two axes, and a positive rate, "
            f"not {samples.dtype} of shape {samples.shape} at {rate} Hz"
        )
    channels = np.atleast_2d(samples)
    if len(channels) > channels.shape[1]:  # Libraries differ over which axis is time.
        channels = channels.T
    full_scale = -np.iinfo(samples.dtype).min if samples.dtype.kind == "i" else 1
    for start in range(0, channels.shape[1] if channels.size else 0, _BLOCK):
        block = channels[:, start : start + _BLOCK].mean(axis=0, keepdims=True, dtype=np.float32)
        frame = av.AudioFrame.from_ndarray(block / np.float32(full_scale), "flt", "mono")
        frame.rate = rate
        yield frame


def _frames_of_file(path: str) -> Iterator[av.AudioFrame]:
    import av

    try:
        # Without the prefix, FFmpeg would take a name with a colon for a URL.
        with av.open(f"file:{path}", metadata_errors="ignore") as container:
            yield from _decode(container, path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, path) from None
    except av.FFmpegError as error:
        raise ValueError(f"{path} is damaged, or is not audio or video: {error.strerror}") from None


def _decode(container: av.container.InputContainer, path: str) -> Iterator[av.AudioFrame]:
    import av

    track = container.streams.best("audio")
    if not isinstance(track, av.AudioStream):
        raise ValueError(f"{path} has no sound track")
    # A player counts from the earliest track. Sound that was copied out of a video keeps its delay.
    is_copied = len(container.streams) == 1 and container.format.name.startswith(_VIDEO_FORMATS)
    origin = 0 if is_copied else (container.start_time or 0) / av.time_base
    # FFmpeg only guesses the length of raw AAC, and of an MP3 without the header of its delay.
    is_guess = container.format.name in ("aac", "mp3") and not container.start_time
    stated = 0 if is_guess else (container.duration or 0) / av.time_base
    heard = reached = 0.0  # The end of the sound so far, and of any track: a video may outlast it.
    is_damaged = False
    for packet in container.demux():
        if packet.pts is not None:
            reached = max(reached, float((packet.pts + (packet.duration or 0)) * packet.time_base))
        if packet.stream is not track:
            continue
        is_damaged |= packet.is_corrupt and os.path.isfile(path)  # A pipe need state no length.
        try:
            frames = track.decode(packet)
        except av.FFmpegError:
            is_damaged, frames = True, []
        for frame in frames:
            start = (frame.time or 0) - origin
            if heard + _SHORTEST_HOLE < start < (stated or np.inf):
                silence = np.zeros(round((start - heard) * frame.rate), np.float32)
                yield from _frames_of_samples(silence, frame.rate)
                heard = start
            heard += frame.samples / frame.rate
            yield frame
    if is_damaged or max(reached, heard) < stated - _SHORTEST_CUT:
        warn(f"{path} is cut short or damaged; its sound ends at {heard:.1f} s")
