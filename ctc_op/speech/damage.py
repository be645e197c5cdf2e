"""Telling where damage to a file has taken sound away."""

from __future__ import annotations

from collections import deque
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import av

# In these formats FFmpeg passes over damaged bytes without an error. Their packets are read in the
# order of the file, so the bytes that no packet accounts for show it.
_SKIPPING_FORMATS = ("matroska", "ogg")
_SHORTEST_LOSS = 0.25  # in seconds; a shorter hole hardly hides a word


class Damage:
    """Follows a track's packets and frames, and finds the holes that damage left between them.

    A hole in the timestamps alone is a dropout: the file is whole, and never had sound there. It is
    damage if a packet failed there, if FFmpeg passed over enough bytes to have held the sound, or
    if the format is FLAC, which cannot describe a dropout.

    Attributes:
        has_failures: whether any packet could not be decoded.
        lost: the `(start, end)` of each such hole, in seconds.
    """

    def __init__(self, format_name: str) -> None:
        self.has_failures = False
        self.lost: list[tuple[float, float]] = []
        self._format = format_name
        self._packet_bytes = self._sound_bytes = self._skipped_bytes = 0
        self._decoded = 0.0  # seconds of sound so far
        self._end: float | None = None  # of the last frame
        self._has_failed = False  # since that frame
        # The bytes skipped up to each of the last two frames. In Ogg, the first frame after the
        # damage still has the time from before it, so the hole shows one frame late.
        self._skipped_before = deque([0], maxlen=2)

    def note_packet(self, packet: av.Packet[Any], is_sound: bool) -> None:
        """Every packet of the file comes here, whatever its stream."""
        if packet.pos is not None and self._format.startswith(_SKIPPING_FORMATS):
            self._skipped_bytes = max(self._skipped_bytes, packet.pos - self._packet_bytes)
        self._packet_bytes += packet.size
        self._sound_bytes += packet.size if is_sound else 0

    def note_failure(self) -> None:
        self.has_failures = self._has_failed = True

    def note_frame(self, start: float | None, length: float) -> None:
        if start is not None and self._end is not None and self._is_loss(start - self._end):
            self.lost.append((self._end, start))
        self._decoded += length
        start = self._end if start is None else start
        self._end = None if start is None else start + length
        self._has_failed = False
        self._skipped_before.append(self._skipped_bytes)

    def _is_loss(self, hole: float) -> bool:
        """Whether a hole of these seconds, since the last frame, is the work of damage."""
        if hole < _SHORTEST_LOSS:
            return False
        bytes_of_hole = hole * self._sound_bytes / self._decoded
        skipped = self._skipped_bytes - self._skipped_before[0]
        return self._has_failed or skipped > bytes_of_hole / 2 or self._format == "flac"
