"""New times for subtitles that already exist.

`document` and `markup` read and write the file. `script` turns its cues into the text to align, and
`matches` finds each cue's words in the alignment. `placing` gives every cue its new time. If the
old times are related to the new ones, it uses the mapping that `time_map` fits between them.
"""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from ctc_op._stored import opened, stored
from ctc_op.speech.subtitles import document, matches, placing
from ctc_op.speech.subtitles.script import Script
from ctc_op.speech.text_files import read_text
from ctc_op.transcript.files import write_whole
from ctc_op.transcript.text_alignment import TextAlignment
from ctc_op.transcript.words import TextWord


class Subtitles:
    """A SubRip or WebVTT file. Align its `text`, and `save` writes its cues with new times.

    Args:
        path: the file.
        encoding: as for `read_text`.
        in_spoken_order: whether the file's order is known to be that of the speech, whatever its
            times say. Pass it if you align with `all_spoken=True`.

    Attributes:
        text: what the cues say, without tags and with an empty line after each cue. A line that
            rolling captions repeat appears only once. A cue whose timestamp contradicts its place
            in the file appears twice, in file order and in time order, so that the alignment can
            decide which is right.
        extension: ".srt" or ".vtt", according to the file's content rather than its name.
    """

    __module__ = "ctc_op.speech"

    EXTENSIONS = (".srt", ".vtt")

    def __init__(
        self,
        path: str | os.PathLike[str],
        encoding: str | None = None,
        *,
        in_spoken_order: bool = False,
    ) -> None:
        self._parse(os.fspath(path), read_text(path, encoding), in_spoken_order)

    def _parse(self, name: str, source: str, in_spoken_order: bool) -> None:
        self._name, self._source, self._in_spoken_order = name, source, in_spoken_order
        self._document = document.parse(source, name)
        self._script = Script(self._document.plain_cues(), in_spoken_order)
        self.text, self.extension = self._script.text, self._document.extension

    def __getstate__(self) -> dict[str, Any]:
        return stored(name=self._name, source=self._source, in_spoken_order=self._in_spoken_order)

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._parse(**opened(state, "Subtitles"))

    def cue_at(self, offset: int) -> int:
        """Which cue of the file, counted from 0, holds this offset of `text`."""
        return self._script.order[self._script.position_at(offset)]

    def unspoken(self, found: TextAlignment) -> list[TextWord]:
        """`found.unspoken`, counting each cue once even if `text` has it at two places."""
        positions = set(matches.best_positions(self._script, found).values())
        return [w for w in found.unspoken if self._script.position_at(w.offset) in positions]

    def save(self, found: TextAlignment, path: str | os.PathLike[str]) -> None:
        """Write the cues, at the times of `found`, to a .srt or .vtt file."""
        write_whole(path, self.retimed(found, Path(path).suffix.lower()).encode())

    def retimed(self, found: TextAlignment, extension: str | None = None) -> str:
        """What `save` writes to a file with this extension, by default that of the subtitles.

        Raises:
            ValueError: if too little of the text was heard to time the cues by.
        """
        extension = self.extension if extension is None else extension
        if extension not in self.EXTENSIONS:
            raise ValueError(f"subtitles are saved as .srt or .vtt, not as {extension!r}")
        if found.text != self.text:
            raise ValueError("the alignment is not of these subtitles' text")
        if found.frame_seconds is None:
            raise ValueError("the alignment is in frames: pass frame_seconds, 0.02 for wav2vec2")
        heard = matches.find(self._script, found, self._name)
        return self._document.written(placing.place(self._script, heard, found), extension)
