"""Decoding a file's sound track, with the time at which a player would play each frame."""

from __future__ import annotations

import contextlib
import math
import os
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from ctc_op._core.library import lib
from ctc_op.speech.damage import Damage

if TYPE_CHECKING:
    import av
    from av.container import InputContainer

LONGEST_RECORDING: float = lib.CTC_OP_MAX_FRAMES / 50  # in seconds, at wav2vec2's frame rate

_VIDEO_FORMATS = ("mov", "matroska")  # FFmpeg's names for MP4 and WebM begin with these too.
_DURATION_TOLERANCE = 1.0  # in seconds; containers state their duration only roughly

# The largest steps `(back, forward)`, in seconds, that timestamps may take between packets. A
# larger step is a discontinuity of the clock, and `_Clock` removes it. A smaller step forward is a
# dropout, which becomes silence. Broadcast formats such as MPEG-TS have discontinuities at splices,
# and their limits here are those of FFmpeg's command.
_BROADCAST_STEPS = 0.1, 10.0
# In other formats a step forward may be a dropout of any length, and timestamps step back only
# where files were concatenated.
_FILE_STEPS = 1.0, math.inf

# When a file in one of these formats is truncated, FFmpeg shortens the duration to fit, so only the
# size in the header reveals the truncation. But a program that writes to a pipe cannot go back to
# fill in that size, and leaves a placeholder: 0, or a number near 2 or 4 GB.
_RIFF_FORMATS = ("wav", "avi")
_LEAST_PLACEHOLDER_SIZE = 0x7F00_0000
_SIZE_TOLERANCE = 1000  # in bytes; some programs count the header twice


def check_duration(name: str, seconds: float) -> None:
    if seconds > LONGEST_RECORDING:
        raise ValueError(
            f"{name} is longer than the limit of {LONGEST_RECORDING / 3600:.1f} hours; "
            "split it into parts"
        )


class Track:
    """One sound track of a file. Its attributes are valid once `frames` is exhausted.

    Attributes:
        is_default: whether it is the track that FFmpeg's command would choose.
        is_cut_short: whether the file ends before its header says, or inside a packet.
        damage: what could not be decoded.
    """

    def __init__(self, path: str, number: int | None) -> None:
        self._path, self._number = path, number
        self.is_default = True
        self.is_cut_short = False
        self.damage = Damage("")

    def frames(self) -> Iterator[tuple[float | None, av.AudioFrame]]:
        """Yield `(start in seconds, decoded frame)`. The start is None without a timestamp."""
        import av

        try:
            with self._open() as container:
                self._refuse_if_too_long(container)
                yield from self._decode(container)
        except OSError as error:
            raise OSError(error.errno, error.strerror, self._path) from None
        except av.FFmpegError as error:
            raise ValueError(
                f"{self._path} is damaged, or is not audio or video: {error.strerror}"
            ) from None

    def _open(self) -> InputContainer:
        import av

        # Without the prefix, FFmpeg would take a name with a colon for a URL.
        return av.open(f"file:{self._path}", metadata_errors="ignore")

    def _refuse_if_too_long(self, container: InputContainer) -> None:
        """Raise a ValueError if the track is too long, before any time is spent on decoding.

        If the header states no duration, or one over the limit, this reads through the packets
        once, and `_packets` checks their timestamps. A pipe cannot be read twice, so it is skipped.
        """
        stated = _stated_duration(container)
        if (stated is None or stated > LONGEST_RECORDING) and os.path.isfile(self._path):
            with self._open() as again:
                for _ in self._packets(again, self._choose(again)):
                    pass

    def _decode(self, container: InputContainer) -> Iterator[tuple[float | None, av.AudioFrame]]:
        import av

        stream, origin = self._choose(container), _origin(container)
        self.damage = Damage(container.format.name)
        last_packet_failed = False
        for packet in self._packets(container, stream):
            try:
                frames = stream.decode(packet)
                last_packet_failed = last_packet_failed and not packet.size
            except av.FFmpegError:
                frames, last_packet_failed = [], True
                self.damage.note_failure(packet)
            for frame in frames:
                start = None if frame.time is None else frame.time - origin
                self.damage.note_frame(start, frame.samples / frame.rate)
                yield start, frame
        # If the header states no duration, the only sign of truncation is a last packet that fails
        # to decode. That is normal in two cases: a recording of a broadcast can stop in the middle
        # of a packet, and an MP3 may end with a metadata tag that is not audio.
        may_end_anywhere = _is_broadcast(container) or container.format.name == "mp3"
        if last_packet_failed and _stated_duration(container) is None and not may_end_anywhere:
            self.is_cut_short = True
        # When FFmpeg splits a FLAC file, each part's header keeps the whole file's duration. A real
        # cut almost always breaks the last packet.
        if container.format.name == "flac" and not last_packet_failed:
            self.is_cut_short = False

    def _choose(self, container: InputContainer) -> av.AudioStream:
        import av

        def priority(stream: av.AudioStream) -> tuple[bool, bool, int]:
            # A broadcast may list a track that it never sends, and that one has no channels.
            channels = stream.channels if stream.codec_context else 0
            return channels > 0, bool(stream.disposition & av.stream.Disposition.default), channels

        if not (streams := container.streams.audio):
            raise ValueError(f"{self._path} has no sound track")
        chosen = default = max(streams, key=priority)
        if self._number is not None:
            if self._number not in range(len(streams)):
                listed = ", ".join(f"{n} ({_describe(s)})" for n, s in enumerate(streams))
                raise ValueError(f"{self._path} has no sound track {self._number}; it has {listed}")
            chosen = streams[self._number]
        if not chosen.codec_context:
            raise ValueError(f"the sound of {self._path} is in a format that FFmpeg cannot decode")
        self.is_default = chosen is default
        return chosen

    def _packets(
        self, container: InputContainer, stream: av.AudioStream
    ) -> Iterator[av.Packet[Any]]:
        """Yield the stream's packets, with clock discontinuities removed from their timestamps.

        After the last packet, this sets `is_cut_short` if the header states a duration.
        """
        origin, stated = _origin(container), _stated_duration(container)
        steps = _BROADCAST_STEPS if _is_broadcast(container) else _FILE_STEPS
        latest = origin + (stated or math.inf) + _DURATION_TOLERANCE
        sound, picture = _Clock(origin, steps, latest), _Clock(origin, steps, latest)
        video = container.streams.best("video")
        # Both of these cover all streams, since a video may outlast its sound.
        reached, ends_inside_packet = 0.0, False
        # For concatenated MP3 files, FFmpeg estimates the duration from the file's size and this
        # bit rate. The length of what was read is estimated in the same way, to be comparable.
        bit_rate, bits = stream.bit_rate if container.format.name == "mp3" else None, 0

        for packet in _demux(container):
            self.damage.note_packet(packet, packet.stream is stream)
            if packet.size:
                ends_inside_packet = packet.is_corrupt
            if packet.pts is not None and packet.dts is not None and packet.time_base:
                unit = float(packet.time_base)
                start, length = packet.dts * unit, (packet.duration or 0) * unit
                reached = max(reached, packet.pts * unit + length)
                if packet.stream is video:
                    picture.advance(start, length)
                elif packet.stream is stream:
                    sound.advance(start, length, picture)
                    check_duration(self._path, sound.now - origin)
                    packet.pts += round(sound.correction / unit)
                    packet.dts += round(sound.correction / unit)
            if packet.stream is stream:
                bits += 8 * packet.size
                yield packet

        if bit_rate:
            reached = max(reached, (bits - 8 * self.damage.failed_bytes) / bit_rate)
        missing_bytes = _missing_bytes(self._path) if container.format.name in _RIFF_FORMATS else 0
        if stated is not None and missing_bytes is not None:
            ends_early = max(reached, sound.now - origin) < stated - _DURATION_TOLERANCE
            self.is_cut_short = ends_early or ends_inside_packet or missing_bytes > _SIZE_TOLERANCE


class _Clock:
    """Follows one stream's timestamps, in seconds, and corrects them for jumps.

    Attributes:
        now: the corrected time at which the last packet ended.
        correction: what must be added to that packet's timestamp.
    """

    def __init__(self, origin: float, steps: tuple[float, float], latest: float) -> None:
        self.now, self.correction = origin, 0.0
        self._back, self._forward = steps
        self._latest = latest  # A timestamp after the file's stated end is a damaged one.

    def advance(self, start: float, length: float, picture: _Clock | None = None) -> None:
        step = start + self.correction - self.now
        if step < -self._back or step > self._forward or self.now + step > self._latest:
            # If the video stream has played on up to this timestamp, the sound was really missing
            # for that long, so the gap is kept. Otherwise the clock jumped, and the packet is moved
            # to follow the previous one without a pause, as in a player.
            if picture and self._is_in_step_with(picture, start):
                self.correction = picture.correction
            else:
                self.correction = self.now - start
        self.now = start + self.correction + length

    def _is_in_step_with(self, picture: _Clock, start: float) -> bool:
        time = start + picture.correction
        return self.now <= time <= min(picture.now + self._forward, self._latest)


def _demux(container: InputContainer) -> Iterator[av.Packet[Any]]:
    """All packets. After a long run of damaged bytes, FFmpeg asks to be called again."""
    while True:
        with contextlib.suppress(BlockingIOError):
            yield from container.demux()
            return


def _describe(stream: av.AudioStream) -> str:
    layout = stream.layout.name if stream.codec_context else "unknown format"
    return " ".join(filter(None, [stream.language, layout]))


def _is_broadcast(container: InputContainer) -> bool:
    return _has_flag(container, "ts_discont")


def _has_flag(container: InputContainer, name: str) -> bool:
    import av

    return bool(container.format.flags & getattr(av.format.Flags, name).value)


def _origin(container: InputContainer) -> float:
    """The timestamp that a player shows as 0, which is that of the earliest stream."""
    # A lone stream in a video container was probably extracted from a video. Its start time is kept
    # as a delay, so that its times still match that video.
    is_copied = len(container.streams) == 1 and container.format.name.startswith(_VIDEO_FORMATS)
    return 0.0 if is_copied else (container.start_time or 0) / 1e6


def _stated_duration(container: InputContainer) -> float | None:
    """The duration in the file's header, in seconds, or None if FFmpeg only estimates one."""
    is_raw = _has_flag(container, "no_timestamps")
    # An MP3 has a start time only if it has the header that gives its delay and its length.
    lacks_header = container.format.name in ("aac", "mp3") and not container.start_time
    if is_raw or lacks_header or _is_broadcast(container) or not container.duration:
        return None
    return container.duration / 1e6


def _missing_bytes(path: str) -> int | None:
    """How many bytes shorter a WAV or AVI file is than its header says, or None if unknown."""
    if not os.path.isfile(path):
        return None
    with open(path, "rb") as file:
        header = file.read(28)
    if header.startswith(b"RF64"):  # the form for over 4 GB, which has a wider field further on
        size = int.from_bytes(header[20:28], "little")
    else:
        size = int.from_bytes(header[4:8], "big" if header.startswith(b"RIFX") else "little")
        size = 0 if size >= _LEAST_PLACEHOLDER_SIZE else size
    return size + 8 - os.path.getsize(path) if size else None
