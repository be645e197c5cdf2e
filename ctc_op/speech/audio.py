"""Sound from any file that FFmpeg knows, as one channel at the rate that a model expects."""

from __future__ import annotations

import array
import os
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from ctc_op._core.arrays import Array
from ctc_op._stored import opened, stored
from ctc_op._warnings import warn
from ctc_op.speech.mixing import mix
from ctc_op.speech.tracks import Track, check_duration

if TYPE_CHECKING:
    import av

Audio: TypeAlias = "str | os.PathLike[str] | tuple[ArrayLike, int] | Recording"

SAMPLE_RATE = 16_000
_FRAME_SAMPLES = 2**16
_MOST_CHANNELS = 64  # FFmpeg's limit
_TIMESTAMP_TOLERANCE = 0.05  # in seconds; containers round their timestamps


class Recording:
    """The sound of a file, read once. It may be passed wherever a function takes `audio`.

    The samples follow the file's timestamps, so times agree with a media player's: silence is
    inserted before a track that starts late, and in any dropout (a gap in the timestamps). A data
    loader for training just concatenates the decoded frames, without that silence. `delays` records
    how the loader's times differ from the player's.

    Args:
        path: a recording or a video.
        rate: the samples per second to convert to.
        track: which sound track, counted from 0. By default the one that FFmpeg's command takes.
        partial: accept a file that is cut short, or in which damage has left a hole that could
            hide a word. Otherwise that is a `ValueError`.

    Attributes:
        samples: float32, in one channel.
        path: the absolute path.
        delays: pairs of seconds `(start, delay)`. From each `start` on, a player's time is `delay`
            later than the time in the decoded samples.
        is_default_track: whether this is the track that a data loader would read from `path`.
        missing: a message that says which sound a truncated or damaged file lacks, or None if the
            file is whole.
    """

    __module__ = "ctc_op.speech"

    def __init__(
        self,
        path: str | os.PathLike[str],
        rate: int = SAMPLE_RATE,
        *,
        track: int | None = None,
        partial: bool = False,
    ) -> None:
        name = os.fspath(path)
        source = Track(name, track)
        self.path, self.rate = os.path.abspath(name), rate
        self.delays: list[tuple[float, float]] = []
        self.samples = _join(mix(_timed(source.frames(), self.delays, name), rate))
        _check_samples(name, self.samples, rate)
        self.is_default_track = source.is_default
        self.missing = _describe_missing(name, source, len(self.samples) / rate)
        if self.missing and not partial:
            raise ValueError(
                f"{self.missing}. To use what is there, pass Recording(path, partial=True)"
            )
        if source.damage.has_failures and not self.missing:
            warn(f"{name} is damaged, and parts of its sound could not be decoded")

    def __getstate__(self) -> dict[str, Any]:
        return stored(**vars(self))

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(opened(state, "Recording"))

    def segment(self, offset: float, duration: float) -> Array:
        """The samples that a row of a .jsonl training set names by its offset and duration."""
        first, last = self._index_of(offset), self._index_of(offset + duration - 1 / self.rate)
        return self.samples[first : last + 1]

    def _index_of(self, decoded: float) -> int:
        """The index in `samples` of a time in the decoded sound, which has no inserted silence."""
        reached = decoded + 0.5 / self.rate  # A row's times are rounded.
        delays = [0.0, *(delay for start, delay in self.delays if start - delay <= reached)]
        return max(0, round((decoded + delays[-1]) * self.rate))


def read_audio(audio: Audio, rate: int = SAMPLE_RATE, *, track: int | None = None) -> Array:
    """The sound of a recording or a video, as float32 samples in one channel at `rate`.

    A path is read as a `Recording`, so a file that lacks some of its sound is refused.

    Args:
        audio: a path, a `Recording`, or `(samples, their_rate)`.
        rate: the samples per second to convert to.
        track: which of a file's sound tracks, as for `Recording`.
    """
    if isinstance(audio, (str, os.PathLike)):
        return Recording(audio, rate, track=track).samples
    if track is not None:
        raise TypeError("track can be given only with a path")
    if isinstance(audio, Recording):
        audio = audio.samples, audio.rate
    if not (isinstance(audio, tuple) and len(audio) == 2 and np.ndim(audio[1]) == 0):
        raise TypeError("audio must be a path, or a pair of the samples and their rate")

    samples = np.asarray(audio[0])
    if samples.ndim != 1 or samples.dtype != np.float32 or audio[1] != rate:
        samples = _join(mix(_frames_of_samples(samples, int(audio[1])), rate))
    _check_samples("audio", samples, rate)
    return samples


def _describe_missing(name: str, source: Track, seconds: float) -> str | None:
    if source.is_cut_short:
        return f"{name} is cut short or damaged, and has only {seconds:.1f} s of sound"
    if not (lost := source.damage.lost):
        return None
    start, end = lost[0]
    others = f", and in {len(lost) - 1} more of its parts" if len(lost) > 1 else ""
    return f"{name} is damaged, and its sound is lost from {start:.1f} to {end:.1f} s{others}"


def _timed(
    frames: Iterable[tuple[float | None, av.AudioFrame]],
    delays: list[tuple[float, float]],
    name: str,
) -> Iterator[tuple[float, av.AudioFrame]]:
    """Yield each frame with its start time in seconds.

    A frame starts where the previous one ended, unless its timestamp differs from that by more than
    the tolerance. Then the timestamp is used, and a `(start, delay)` pair is appended to `delays`,
    as described for `Recording.delays`.
    """
    decoded = delay = 0.0
    for stamp, frame in frames:
        if stamp is not None and abs(stamp - decoded - delay) > _TIMESTAMP_TOLERANCE:
            delay = stamp - decoded
            delays.append((stamp, delay))
        start, decoded = decoded + delay, decoded + frame.samples / frame.rate
        check_duration(name, start)
        yield start, frame


def _frames_of_samples(samples: Array, rate: int) -> Iterator[tuple[float, av.AudioFrame]]:
    import av

    if samples.ndim not in (1, 2) or samples.dtype.kind not in "fi" or rate <= 0:
        raise ValueError(
            "audio must be floats or signed integers with one or two axes, and a positive rate, "
            f"not {samples.dtype} of shape {samples.shape} at {rate} Hz"
        )
    if not samples.size:
        return
    by_time = samples.reshape(len(samples), -1)
    if by_time.shape[1] > len(by_time):  # Libraries differ over which axis is time.
        by_time = by_time.T
    if (channels := by_time.shape[1]) > _MOST_CHANNELS:
        raise ValueError(f"audio has {channels} channels; the limit is {_MOST_CHANNELS}")
    check_duration("audio", len(by_time) / rate)

    full_scale = -np.iinfo(samples.dtype).min if samples.dtype.kind == "i" else 1
    for start in range(0, len(by_time), _FRAME_SAMPLES):
        block = by_time[start : start + _FRAME_SAMPLES].astype(np.float32) / np.float32(full_scale)
        frame = av.AudioFrame.from_ndarray(block.reshape(1, -1), "flt", f"{channels} channels")
        frame.rate = rate
        yield start / rate, frame


def _join(blocks: Iterable[Array]) -> Array:
    # An `array.array` grows in place. Concatenating the blocks would take twice the memory.
    sound = array.array("f")
    for block in blocks:
        sound.frombytes(block.data.cast("B"))
    return np.frombuffer(sound, np.float32)


def _check_samples(name: str, samples: Array, rate: int) -> None:
    if len(samples) < rate // 10:
        raise ValueError(f"{name} holds less than 0.1 s of sound")
    check_duration(name, len(samples) / rate)
    if not np.isfinite([samples.min(), samples.max()]).all():
        raise ValueError(f"{name} has samples that are NaN or infinite")
