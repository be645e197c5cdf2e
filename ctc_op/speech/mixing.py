"""From decoded frames to one channel at one rate, through FFmpeg's filters.

No fixed mix suits every recording. A film's dialogue is in the centre channel, and the other
channels bury it in music, but some 5.1 tracks leave the centre empty. The sum of two channels
cancels if one microphone was wired the wrong way round. So the `pan` filter makes up to three
candidate mixes, and one of them is chosen for each block of sound.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator
from fractions import Fraction
from typing import TYPE_CHECKING, Any

import numpy as np

from ctc_op._core.arrays import Array

if TYPE_CHECKING:
    import av

_BLOCK_SECONDS = 30
# FFmpeg's resampler builds all the silence for a gap in memory at once. So a long gap is filled in
# steps of this many seconds, by sending it one silent sample at each step.
_LONGEST_FILL = 10.0
# The centre channel counts as empty if its peak is below the first fraction of the downmix's peak,
# and as faint if its power is below the second fraction of the downmix's power.
_EMPTY_PEAK, _FAINT_POWER = 0.03, 0.01

# Speech rises and falls with each syllable, where music and noise are steadier. A second counts as
# speech if a third of its 20 ms windows have less than a tenth of its mean power.
_WINDOWS_PER_SECOND, _QUIET_POWER, _QUIET_SHARE = 50, 0.1, 1 / 3


def mix(frames: Iterable[tuple[float, av.AudioFrame]], rate: int) -> Iterator[Array]:
    """Mix and resample `(start in seconds, frame)` pairs into blocks of mono float32 samples.

    Each frame is placed at its start time, and any gap before it is filled with silence.
    """
    written = 0
    # A broadcast can change its sample format, channel layout or rate midway. A filter graph
    # accepts only one input format, so each run of like frames gets a new graph.
    for _, alike in itertools.groupby(frames, lambda pair: _format_of(pair[1])):
        first = next(alike)
        graph = _Graph(first[1], rate, written / rate)
        for candidates in graph.run(itertools.chain([first], alike)):
            written += len(candidates[0])
            yield _choose(candidates, rate, graph.has_named_channels)


def _format_of(frame: av.AudioFrame) -> tuple[str, str, int]:
    return frame.format.name, frame.layout.name, frame.rate


class _Graph:
    """Filters that turn frames like `template` into candidate mixes, from `origin` seconds on."""

    def __init__(self, template: av.AudioFrame, rate: int, origin: float) -> None:
        import av

        names = [channel.name for channel in template.layout.channels]
        self.has_named_channels = "NONE" not in names
        if not self.has_named_channels and len(names) in (6, 8):
            # Six or eight unnamed channels are taken for 5.1 or 7.1, as FFmpeg also assumes.
            names = [channel.name for channel in av.AudioLayout(f"{len(names)}c").channels]

        self._origin = self._reached = origin
        self._unit = Fraction(1, template.rate)
        self._graph = graph = av.filter.Graph()
        source = graph.add_abuffer(
            sample_rate=template.rate, format=template.format.name, layout=template.layout.name
        )
        # `async` makes the samples follow the timestamps: it fills gaps and drops overlaps.
        graph.link_nodes(
            source,
            graph.add("aformat", "sample_fmts=flt|fltp"),
            graph.add("pan", _pan_arguments(names)),
            graph.add("aresample", f"{rate}:async=1:first_pts=0:min_hard_comp=0.01"),
            graph.add("aformat", "sample_fmts=fltp"),
            graph.add("abuffersink"),
        ).configure()
        graph.set_audio_frame_size(_BLOCK_SECONDS * rate)

    def run(self, frames: Iterable[tuple[float, av.AudioFrame]]) -> Iterator[list[Array]]:
        """Filter the frames, and yield the list of candidate mixes for each block of output."""
        for start, frame in frames:
            while start > self._reached + 2 * _LONGEST_FILL:
                yield from self._push(self._reached + _LONGEST_FILL, _silence_like(frame))
            yield from self._push(start, frame)
        self._graph.push(None)
        yield from self._pull()

    def _push(self, start: float, frame: av.AudioFrame) -> Iterator[list[Array]]:
        frame.time_base, frame.pts = self._unit, round((start - self._origin) * frame.rate)
        self._graph.push(frame)
        self._reached = start
        return self._pull()

    def _pull(self) -> Iterator[list[Array]]:
        while True:
            try:
                block: Any = self._graph.pull()
            except (BlockingIOError, EOFError):
                return
            yield [np.frombuffer(plane, np.float32, block.samples) for plane in block.planes]


def _silence_like(frame: av.AudioFrame) -> av.AudioFrame:
    import av

    silence = av.AudioFrame(frame.format.name, frame.layout.name, 1)
    silence.rate = frame.rate
    zero = b"\x80" if frame.format.name.startswith("u8") else b"\0"
    for plane in silence.planes:
        plane.update(zero * plane.buffer_size)
    return silence


def _pan_arguments(names: list[str]) -> str:
    """The `pan` filter's arguments, which make one output channel for each candidate mix.

    The candidates are the mean of all channels except LFE, left minus right, and the centre channel
    if there is one. Mono input is its own only candidate.
    """
    if len(names) == 1:
        return "mono|c0=c0"
    mixed = [i for i, name in enumerate(names) if not name.startswith("LFE")] or [0]
    paired = [i for i in mixed if names[i] != "FC"] or mixed
    gain = 1 / len(mixed)
    mean = "+".join(f"{gain}*c{i}" for i in mixed)
    difference = "".join(f"{gain * (-1) ** n:+}*c{i}" for n, i in enumerate(paired))
    if "FC" not in names:
        return f"stereo|c0={mean}|c1={difference}"
    return f"3.0|c0={mean}|c1={difference}|c2=c{names.index('FC')}"


@np.errstate(invalid="ignore", over="ignore")  # The caller refuses samples that are not finite.
def _choose(candidates: list[Array], rate: int, has_named_channels: bool) -> Array:
    mixed = candidates[0]
    if len(candidates) > 1 and _power(candidates[1]) > 2 * _power(mixed):
        # Left and right have opposite polarity, so they cancel in the mean. Adding the difference
        # to the mean removes the right channels and keeps the left ones.
        mixed = mixed + candidates[1]
    if len(candidates) < 3:
        return mixed

    centre = candidates[2]
    # Compare peaks rather than powers: one short line of dialogue has little power beside a whole
    # block of music.
    is_audible = np.abs(centre).max() > _EMPTY_PEAK * np.abs(mixed).max()
    # Prefer the centre only if the file names its channels. Unnamed channels may be one microphone
    # for each speaker, and the centre alone would then lose the other speakers.
    if has_named_channels and is_audible and _has_speech(centre, rate):
        return centre
    is_faint = _power(centre) < _FAINT_POWER * _power(mixed)
    return mixed if is_faint or _has_speech(mixed, rate) else centre


def _power(samples: Array) -> float:
    return float(np.einsum("i,i", samples, samples)) / len(samples)


def _has_speech(samples: Array, rate: int) -> bool:
    window = max(1, rate // _WINDOWS_PER_SECOND)
    second = window * _WINDOWS_PER_SECOND
    seconds = samples[: len(samples) // second * second].reshape(-1, _WINDOWS_PER_SECOND, window)
    powers = seconds.var(axis=2)
    is_quiet = powers < _QUIET_POWER * powers.mean(axis=1, keepdims=True)
    return bool((is_quiet.mean(axis=1) >= _QUIET_SHARE).any())
