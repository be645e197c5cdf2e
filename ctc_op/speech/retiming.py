"""New times for subtitles that already exist."""

from __future__ import annotations

import bisect
import html
import itertools
import os
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from ctc_op._warnings import warn
from ctc_op.speech.typed import read_text
from ctc_op.transcript.cues import SHORTEST_CUE, Cue, hold
from ctc_op.transcript.files import write_whole
from ctc_op.transcript.subtitles import clock, escape, lay_out
from ctc_op.transcript.text_alignment import TextAlignment
from ctc_op.transcript.words import spoken

_TAG = re.compile(r"(<rt>.*?</rt>|</?[A-Za-z][^<>\n]*>|<[\d:.]+>|\{(?:\\|[A-Za-z]:)[^{}]*\})")
_BREAK = re.compile(r"\\[Nn]|(?i:<br */?>)|</v>")  # markup that ends a line
_TAG_OF_BOTH_FORMATS = re.compile(r"<(/?[biu])(?:\.[^<>]*)?>")  # less WebVTT's classes
_TIME_TAG = re.compile(r"<(?:(\d+):)?(\d+):(\d+\.\d+)>")  # WebVTT's, for a word inside a cue
_TIMES = re.compile(r"(?m)^[ -]*\d+:\S+ *[-\u2013\u2014]+>.*")
_BLOCK_WITHOUT_TIMES = re.compile(r"\n\n(?!NOTE|STYLE|REGION|(?:.*\n)?.*-->).*\S")
_SPACES_BETWEEN_CUES = re.compile(r"\n[ \t]+\n(?=(?:.*\n)?.*-->)")
_SHORTEST = 0.002  # in seconds; editors drop a cue that has no length


class Subtitles:
    """A SubRip or WebVTT file. Align its `text`, and `save` gives each cue the time of its words.

    Attributes:
        text: the cues without their tags, with an empty line after each.
        extension: ".srt" or ".vtt", by what the file holds.
    """

    EXTENSIONS = (".srt", ".vtt")

    def __init__(self, path: str | os.PathLike[str], encoding: str | None = None) -> None:
        source = read_text(path, encoding).replace("\ufeff", "")  # Joined files have several.
        source = re.sub(r"\r*\n|\r", "\n", source).lstrip()
        self._source = _SPACES_BETWEEN_CUES.sub("\n\n", source)
        self.extension = ".vtt" if self._source.startswith("WEBVTT") else ".srt"
        self._cues, lost = (_parse_vtt if self.extension == ".vtt" else _parse_srt)(self._source)
        if lost:
            line = lost[0].strip().partition("\n")[0][:80]
            raise ValueError(f"{path} has a line that belongs to no valid cue: {line!r}")
        texts = ["".join(_pieces(cue.text)[::2]) + "\n\n" for cue in self._cues]
        self.text, self._ends = "".join(texts), list(itertools.accumulate(map(len, texts)))

    def cue_at(self, offset: int) -> int:
        """Which cue, counted from 0, holds this offset of `text`."""
        return bisect.bisect(self._ends, offset)

    def save(self, found: TextAlignment, path: str | os.PathLike[str]) -> None:
        """Write the cues, at the times of `found`, to a .srt or .vtt file."""
        write_whole(path, self.retimed(found, Path(path).suffix.lower()).encode())

    def retimed(self, found: TextAlignment, extension: str | None = None) -> str:
        """What `save` writes to a file with this extension, by default that of the subtitles."""
        import webvtt

        extension = self.extension if extension is None else extension
        if extension not in self.EXTENSIONS:
            raise ValueError(f"subtitles are saved as .srt or .vtt, not as {extension!r}")
        if found.text != self.text:
            raise ValueError("the alignment is not of these subtitles' text")
        if found.frame_seconds is None:
            warn("the cues take each frame for a second: pass frame_seconds, 0.02 for wav2vec2")
        cues = list(hold(list(_in_order(self._place(found))), found.untranscribed, found.duration))
        if extension != self.extension:
            cues = [cue._replace(text=_convert(cue.text, extension)) for cue in cues]
        if ".srt" in (extension, self.extension):
            return "".join(f"{line}\n" for line in lay_out(cues, extension))
        document = webvtt.from_string(self._source)  # with its styles, notes and cue settings
        for caption, old, new in zip(document.captions, self._cues, cues, strict=True):
            caption.start, caption.end = clock(new.start), clock(new.end)
            caption.text = _with_time_tags_moved(old, new)
        return str(document.content)

    def _place(self, found: TextAlignment) -> Iterator[Cue]:
        old, heard = self._cues, dict[int, Cue]()
        for start, end, word in spoken(found.words):
            index = self.cue_at(word.offset)
            heard[index] = Cue(
                heard[index].start if index in heard else start, end, old[index].text
            )
        if not heard:
            raise ValueError("no cue was heard, so there is nothing to time them by")
        for before, after in itertools.pairwise([-1, *heard, len(old)]):
            start = heard[before].end if before in heard else 0.0
            end = heard[after].start if after in heard else found.duration
            # The same room in the old times. Where a neighbour is missing, the other's shift tells.
            first = (
                old[before].end if before in heard else min(old[0].start, old[after].start - end)
            )
            last = old[after].start if after in heard else max(old[-1].end, first + end - start)
            read_by = heard[before].start + SHORTEST_CUE if before in heard else 0.0
            for cue in _spread(old[before + 1 : after], (first, last), (start, end)):
                # It gives up to half of its time, so that the cue before it can be read.
                yield cue._replace(start=max(cue.start, min(read_by, (cue.start + cue.end) / 2)))
            if after in heard:
                yield heard[after]


def _parse_srt(source: str) -> tuple[list[Cue], list[str]]:
    """The cues, and what is in none. The parser takes times that it cannot read for text."""
    import srt

    try:
        parsed = list(srt.parse(source))
    except srt.SRTParseError as error:
        return [], _TIMES.findall(error.unmatched_content) or [error.unmatched_content]
    except OverflowError:
        return [], [max(_TIMES.findall(source), key=len, default=source)]
    cues = [Cue(c.start.total_seconds(), c.end.total_seconds(), _filled(c.content)) for c in parsed]
    return cues, [line for cue in cues for line in _TIMES.findall(cue.text)]


def _parse_vtt(source: str) -> tuple[list[Cue], list[str]]:
    """The cues, and what is in none. The parser passes over that."""
    import webvtt

    cues = [
        Cue(c.start_time.in_milliseconds() / 1e3, c.end_time.in_milliseconds() / 1e3, c.raw_text)
        for c in webvtt.from_string(source).captions
    ]
    unread = [
        t for t in _TIMES.findall(source) if not webvtt.from_string(f"WEBVTT\n\n{t}").captions
    ]
    return cues, unread or _BLOCK_WITHOUT_TIMES.findall(source)


def _filled(text: str) -> str:
    """Without empty lines, which would end the cue."""
    return "\n".join(filter(str.strip, text.split("\n")))


def _spread(cues: list[Cue], old: tuple[float, float], new: tuple[float, float]) -> Iterator[Cue]:
    """Cues with no speech, moved to a new room: in proportion if they were in order, or evenly."""
    times = np.array([old[0], *(time for cue in cues for time in (cue.start, cue.end)), old[1]])
    if (np.diff(times) < 0).any() or old[0] == old[1]:
        times = np.repeat(np.arange(len(cues) + 1), 2)
    moved = np.interp(times[1:-1], times[[0, -1]], new).reshape(-1, 2)
    for cue, (start, end) in zip(cues, moved.tolist(), strict=True):
        yield Cue(start, min(end, start + cue.end - cue.start), cue.text)


def _in_order(cues: Iterator[Cue]) -> Iterator[Cue]:
    end = 0.0
    for cue in cues:
        start = max(cue.start, end)
        end = max(cue.end, start + _SHORTEST)
        yield Cue(start, end, cue.text)


def _pieces(text: str) -> list[str]:
    """A cue's plain text and its tags, by turns."""
    pieces = _TAG.split(_filled(_BREAK.sub("\n", text).replace("\\h", " ")))
    pieces[::2] = map(html.unescape, pieces[::2])
    return pieces


def _convert(text: str, extension: str) -> str:
    """A cue's text for the other format, with the tags that both have."""
    pieces = _pieces(text)
    shared = (_TAG_OF_BOTH_FORMATS.fullmatch(tag.lower()) for tag in pieces[1::2])
    pieces[::2] = [escape(piece, extension) for piece in pieces[::2]]
    pieces[1::2] = [f"<{tag[1]}>" if tag else "" for tag in shared]
    return _filled("".join(pieces))


def _with_time_tags_moved(old: Cue, new: Cue) -> str:
    def move(tag: re.Match[str]) -> str:
        seconds = 3600 * int(tag[1] or 0) + 60 * int(tag[2]) + float(tag[3])
        return f"<{clock(float(np.interp(seconds, old[:2], new[:2])))}>"

    return _TIME_TAG.sub(move, old.text)
