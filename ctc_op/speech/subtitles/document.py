"""A SubRip or WebVTT file, read so that it can be written again with nothing changed but its times.

In both formats each cue begins with a timing line, "start --> end". The file is split at those
lines, and all other text is kept. Existing subtitle libraries are not used, because they drop
whatever they do not understand.
"""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ctc_op.speech.subtitles import markup
from ctc_op.transcript.cues import Cue
from ctc_op.transcript.subtitles import clock

LONGEST_LINE = 10_000  # in characters

_COLON, _POINT = "[:\uff1a]", "[,.\uff0c\uff0e\u3002]"
_TIME = (
    rf"\d{{1,4}}{_COLON}\d\d?{_COLON}\d\d?(?:(?:{_POINT}|{_COLON})\d{{0,9}})?"
    rf"|\d{{1,4}}{_COLON}\d\d?{_POINT}\d{{1,9}}"
)
_TIMES = re.compile(rf"\s*({_TIME})\s*-[- ] ?>\s*({_TIME})(\s.*)?")
_DAMAGED_TIMES = re.compile(r"[\s-]*\d+:\d+[:.,]\d[\d:.,]*\s*[-\u2013\u2014]+ ?>")
# A looser pattern for a corrupted timing line, so that it is reported and not taken for text.
# Translation tools and OCR put spaces, letters and other kinds of arrow into such lines.
_LIKE_TIMES = re.compile(
    rf"\W*\d.{{0,12}}{_COLON}.{{1,20}}[->\u2013\u2014\u2192].{{0,12}}"
    rf"{_COLON} ?\w\w? ?(?:{_COLON}|{_POINT}) ?\d"
)
_NUMBER = re.compile(r"-?\d+\.?")
_SIGNATURE = re.compile(r"(?im)^[ \t]*WEBVTT\b")
# The keywords that begin a WebVTT block which is not a cue.
_OTHER_BLOCK = re.compile(r"(NOTE|STYLE|REGION|WEBVTT)(\s|$)")
_WORD_TIME = re.compile(r"<((?:\d{1,4}:)?\d\d?:\d\d?\.\d{1,9})>")


@dataclass(frozen=True)
class Entry:
    """A cue as the file has it.

    Attributes:
        identifier: the cue's number or name, from the line above its timing line, or "".
        settings: the rest of the timing line, such as the cue's position on the screen.
        text: the cue's text, including its markup.
        notes: the blocks between it and the next cue, such as WebVTT's comments.
    """

    identifier: str
    start: float
    end: float
    settings: str
    text: str
    notes: Sequence[str]


@dataclass(frozen=True)
class Document:
    """A parsed subtitle file. `header` is all that comes before the first cue."""

    extension: str
    header: str
    entries: list[Entry]

    def plain_cues(self) -> list[Cue]:
        return [
            Cue(entry.start, entry.end, markup.plain_text(entry.text, self.extension))
            for entry in self.entries
        ]

    def written(self, times: Sequence[tuple[float, float]], extension: str) -> str:
        """The content of a file with this extension, with a new start and end for each cue."""
        document = self if extension == self.extension else self._converted(extension)
        point = "." if extension == ".vtt" else ","
        blocks = [document.header] if document.header else []
        for number, (entry, new) in enumerate(zip(document.entries, times, strict=True), 1):
            lines = [
                entry.identifier if extension == ".vtt" else str(number),
                f"{clock(new[0], point)} --> {clock(new[1], point)}{entry.settings}",
                _webvtt_text(entry, new) if extension == ".vtt" else entry.text,
            ]
            blocks += ["\n".join(filter(None, lines)), *entry.notes]
        # SubRip closes its last cue with an empty line too. That is optional in WebVTT, and is left
        # out where the source was WebVTT.
        return "\n\n".join(blocks) + ("\n" if extension == self.extension == ".vtt" else "\n\n")

    def _converted(self, extension: str) -> Document:
        entries = [
            replace(entry, identifier="", settings="", notes=(), text=text)
            for entry in self.entries
            for text in [markup.convert(entry.text, self.extension, extension)]
        ]
        header = _with_note("WEBVTT", self.header) if extension == ".vtt" else ""
        return Document(extension, header, entries)


def parse(source: str, name: str) -> Document:
    """Parse the text of a SubRip or WebVTT file. `name` is the file's name, for error messages."""
    # Files that were joined have a byte-order mark at the start of each.
    lines = re.split(r"\r\r?\n|[\r\n]", source.replace("\ufeff", ""))
    timed = list(_lines_of_times(lines, name))
    if not timed:
        raise ValueError(f"{name} has no cue, with times such as 00:00:01,000 --> 00:00:02,500")

    above = lines[: timed[0][0]]
    extension = ".vtt" if _SIGNATURE.search("\n".join(above)) else ".srt"
    above, identifier = _split_identifier(above, extension, 1)
    header = _header("\n".join(above), extension)

    entries: list[Entry] = []
    for (at, times), end in zip(timed, [*(at for at, _ in timed[1:]), len(lines)], strict=True):
        below, following = lines[at + 1 : end], ""
        if end < len(lines):
            below, following = _split_identifier(below, extension, len(entries) + 2)
        text, notes = _text_and_notes(below, extension)
        settings = (times[3] or "").rstrip()
        entries.append(
            Entry(identifier, _seconds(times[1]), _seconds(times[2]), settings, text, notes)
        )
        identifier = following
    return Document(extension, header, entries)


def _lines_of_times(lines: list[str], name: str) -> Iterator[tuple[int, re.Match[str]]]:
    for at, line in enumerate(lines):
        if len(line) > LONGEST_LINE:
            raise ValueError(
                f"line {at + 1} of {name} has {len(line)} characters; the limit is {LONGEST_LINE}"
            )
        if times := _TIMES.fullmatch(line):
            yield at, times
        elif _DAMAGED_TIMES.match(line) or (_LIKE_TIMES.match(line) and _opens_cue(lines, at)):
            raise ValueError(f"line {at + 1} of {name} has times that are not valid: {line[:80]!r}")


def _opens_cue(lines: list[str], at: int) -> bool:
    """Whether line `at` is where a timing line belongs: first in its block, or below its number."""
    if at and _NUMBER.fullmatch(lines[at - 1].strip()):
        at -= 1
    return at == 0 or not lines[at - 1].strip()


def _seconds(time: str) -> float:
    fields = re.split(r"\D", time)
    # As in FFmpeg, the digits after the point are milliseconds, even if there are only one or two.
    fraction = fields.pop()[:3] if len(fields) == 4 or re.search(_POINT, time) else ""
    whole = sum(int(field) * 60**power for power, field in enumerate(reversed(fields)))
    return float(whole + int(fraction or 0) / 1000)


def _split_identifier(lines: list[str], extension: str, number: int) -> tuple[list[str], str]:
    """Split the lines above a timing line into the earlier text and that cue's identifier.

    `number` is the cue's place in the file, counted from 1. The identifier is "" if there is none.
    """
    filled = [i for i, line in enumerate(lines) if line.strip()]
    if not filled:
        return lines, ""
    last, line = filled[-1], lines[filled[-1]].strip()
    starts_block = not lines[last - 1].strip() if last else number == 1
    if last == len(lines) - 1:
        is_name = extension == ".vtt" and starts_block and not _SIGNATURE.match(line)
        is_identifier = is_name or _NUMBER.fullmatch(line) is not None
    else:  # Some files have an empty line after every line.
        is_identifier = starts_block and line == str(number)
    return (lines[:last], line) if is_identifier else (lines, "")


def _header(text: str, extension: str) -> str:
    if extension == ".srt":
        return text.strip()
    title, rest = _SIGNATURE.split(text, maxsplit=1)  # A player needs the signature to be first.
    return _with_note("WEBVTT" + re.sub(r"\n{3,}", "\n\n", rest.rstrip()), title)


def _with_note(header: str, note: str) -> str:
    note = markup.without_empty_lines(note).replace("-->", "--&gt;")
    return f"{header}\n\nNOTE {note}" if note else header


def _text_and_notes(lines: list[str], extension: str) -> tuple[str, list[str]]:
    """Split the lines below a timing line into the cue's text and the blocks that follow it.

    Text after an empty line still belongs to the cue, unless it is a WebVTT block such as NOTE.
    """
    if extension == ".srt":
        return markup.without_empty_lines("\n".join(lines)), []
    # Drop the one blank line that separates this cue from the next, even if it holds spaces. Other
    # lines of spaces may be part of the cue's text, as they are in YouTube's captions.
    if lines and not lines[-1].strip():
        lines = lines[:-1]
    text, notes = [], []
    for i, (is_filled, group) in enumerate(itertools.groupby(lines, bool)):
        block = "\n".join(group)
        if i and _OTHER_BLOCK.match(block):
            notes.append(block)
        elif is_filled and (i == 0 or block.strip()):
            text.append(block)
    return "\n".join(text), notes


def _webvtt_text(entry: Entry, new: tuple[float, float]) -> str:
    def moved(tag: re.Match[str]) -> str:
        return f"<{clock(float(np.interp(_seconds(tag[1]), (entry.start, entry.end), new)))}>"

    # Escape "-->", since a browser would take a line that has it for the start of the next cue.
    return _WORD_TIME.sub(moved, entry.text).replace("-->", "--&gt;")
