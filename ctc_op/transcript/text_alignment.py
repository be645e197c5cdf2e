"""A text with the times of its words and lines: the one result that can be saved."""

from __future__ import annotations

import bisect
import json
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from ctc_op._cached import cached_property
from ctc_op._warnings import warn
from ctc_op.transcript import subtitles, tables
from ctc_op.transcript.cues import hold, make_cues
from ctc_op.transcript.files import write_whole
from ctc_op.transcript.sentences import typed_lines
from ctc_op.transcript.words import TextLine, TextWord, spoken


@dataclass(frozen=True, repr=False)
class TextAlignment:
    """A text, its words' times, and where it differs from the speech.

    Attributes:
        text: as it was given.
        words: all of its words, in order.
        unspoken: those of them that have something to pronounce and were not said.
        untranscribed: the start and end of each stretch of speech that the text does not cover.
        duration: the recording's.
        frame_seconds: how long a frame lasts, or None if the times are in frames.
        path: from `align_text`, the class of the text's label in each frame, or else the blank.
        line_confidences: those of `lines`. Without them a line has that of its least sure word.
        audio: the recording's path, if it is known. A .jsonl file names it in each row.
    """

    EXTENSIONS = (".srt", ".vtt", ".ctm", ".TextGrid", ".json", ".jsonl")

    text: str
    words: list[TextWord]
    unspoken: list[TextWord]
    untranscribed: list[tuple[float, float]]
    duration: float
    frame_seconds: float | None = field(default=1.0, compare=False)
    path: NDArray[Any] | None = field(default=None, compare=False)
    line_confidences: Sequence[float] = field(default=(), compare=False)
    audio: str | None = field(default=None, compare=False)
    _blank: int = field(default=0, compare=False)  # that of `path`

    @cached_property
    def lines(self) -> list[TextLine]:
        """Each line of the text that is not empty, with its times and confidence."""
        lines: list[TextLine] = []
        offsets = [word.offset for word in self.words]
        for offset, text in typed_lines(self.text):
            first, last = (bisect.bisect_left(offsets, at) for at in (offset, offset + len(text)))
            if not (said := list(spoken(self.words[first:last]))):
                lines.append(TextLine(text, None, None, 0.0))
                continue
            known = self.line_confidences[len(lines) : len(lines) + 1]
            confidence = min(known or [word.confidence for *_, word in said])
            lines.append(TextLine(text, said[0][0], said[-1][1], confidence))
        return lines

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a .srt, .vtt, .ctm, .TextGrid, .json or .jsonl file, whole or not at all."""
        path = Path(path)
        content = "".join(f"{line}\n" for line in self._content(path))
        if self.frame_seconds is None and path.suffix.lower() != ".json":
            warn(f"{path} takes each frame for a second: pass frame_seconds, 0.02 for wav2vec2")
        write_whole(path, content.encode())

    def _content(self, path: Path) -> Iterable[str]:
        match path.suffix.lower():
            case ".srt" | ".vtt" as extension:
                cues = make_cues(self.text, self.words, self.unspoken, self.untranscribed)
                cues = [cue._replace(text=subtitles.escape(cue.text, extension)) for cue in cues]
                return subtitles.lay_out(hold(cues, self.untranscribed, self.duration), extension)
            case ".ctm":
                return tables.ctm(path.stem, self.words)
            case ".textgrid":
                return tables.text_grid(self.words, self.untranscribed, self.duration)
            case ".jsonl":
                return tables.manifest(self.audio or f"{path.stem}.wav", self.lines)
            case ".json":
                words = [word._asdict() for word in self.words]
                content = {"text": self.text, "duration": self.duration, "words": words}
                content["untranscribed"] = self.untranscribed
                return [json.dumps(content, ensure_ascii=False, indent=1)]
        raise ValueError(f"{path} must end in one of {', '.join(self.EXTENSIONS)}")

    def __repr__(self) -> str:
        return (
            f"TextAlignment({len(self.words)} words, {len(self.unspoken)} unspoken, "
            f"{len(self.untranscribed)} untranscribed stretches)"
        )
