"""Finds the intervals of sound that were lost because a file is damaged."""

from __future__ import annotations

import re
from collections import deque
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import av

# In these formats FFmpeg skips damaged bytes without an error. But packets arrive in file order, so
# skipped bytes show as a packet's position running ahead of the total size of earlier packets.
_SKIPPING_FORMATS = ("matroska", "ogg")
_LARGEST_HEADER = 512  # in bytes; a smaller step is the header of a block or a page
_ID3_TAG = re.compile(rb"ID3[\2-\4]\0")
_SHORTEST_LOSS = 0.25  # in seconds; a shorter hole hardly hides a word


class Damage:
    """Follows a track's packets and frames, and finds the holes that damage left between them.

    A hole is a gap in the timestamps. With no other evidence it is only a dropout: the file is
    intact, and never had sound there. It counts as damage if a packet failed to decode there, if
    FFmpeg skipped enough bytes to have held much of the missing sound, or if the format is FLAC,
    which cannot represent a dropout.

    Attributes:
        has_failures: whether any packet could not be decoded.
        failed_bytes: the size of those packets, unless a tag may explain them. Where MP3 files were
            joined, the second one's ID3 tag and its picture reach the decoder as bad packets.
        lost: the `(start, end)` of each hole that counts as damage, in seconds.
    """

    def __init__(self, format_name: str) -> None:
        self.has_failures, self.failed_bytes = False, 0
        self._has_met_tag = False
        self.lost: list[tuple[float, float]] = []
        self._format = format_name
        self._packet_bytes = self._sound_bytes = 0
        self._other_bytes = self._skipped_bytes = 0  # outside packets: in all, and in large steps
        self._decoded = 0.0  # seconds of sound so far
        self._end: float | None = None  # when the last frame ended, in seconds
        self._has_failed = False  # whether a packet has failed since the last frame
        # The value of `_skipped_bytes` at each of the last two frames. Two are needed because in
        # Ogg the first frame after the damage still has a timestamp from before it, so the hole
        # shows one frame later than the skipped bytes.
        self._skipped_before: deque[int] = deque(maxlen=2)

    def note_packet(self, packet: av.Packet[Any], is_sound: bool) -> None:
        """Every packet of the file comes here, whatever its stream."""
        if packet.pos is not None and self._format.startswith(_SKIPPING_FORMATS):
            step = max(0, packet.pos - self._packet_bytes - self._other_bytes)
            self._other_bytes += step
            self._skipped_bytes += step if step > _LARGEST_HEADER else 0
        self._packet_bytes += packet.size
        self._sound_bytes += packet.size if is_sound else 0

    def note_failure(self, packet: av.Packet[Any]) -> None:
        self.has_failures = True
        self._has_met_tag |= _ID3_TAG.search(bytes(packet)) is not None
        if not self._has_met_tag:
            self._has_failed = True
            self.failed_bytes += packet.size

    def note_frame(self, start: float | None, length: float) -> None:
        if start is not None and self._end is not None and self._is_loss(start - self._end):
            self.lost.append((self._end, start))
        self._decoded += length
        start = self._end if start is None else start
        self._end = None if start is None else start + length
        self._has_failed = False
        self._skipped_before.append(self._skipped_bytes)

    def _is_loss(self, hole: float) -> bool:
        """Whether a gap of `hole` seconds after the last frame was caused by damage."""
        if hole < _SHORTEST_LOSS:
            return False
        bytes_of_hole = hole * self._sound_bytes / self._decoded
        skipped = self._skipped_bytes - self._skipped_before[0]
        return self._has_failed or skipped > bytes_of_hole / 2 or self._format == "flac"
