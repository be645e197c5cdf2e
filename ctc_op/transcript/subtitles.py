"""Cues as SubRip and WebVTT files, escaped so that the user's text is never read as markup."""

from __future__ import annotations

import html
import re
from collections.abc import Iterable, Iterator, Sequence

from ctc_op.transcript.cues import Cue

# Matches text that a parser could mistake for a cue's timing line. An invisible word joiner
# (U+2060) is inserted after each match to prevent that.
_TIME = re.compile(r"\d:(?=\d+[.,]\d)|\d\s*--(?=>)")
# SubRip has no escapes, so a word joiner also breaks up anything that looks like a tag or a code
# such as \N. Players hide text in braces even with a joiner, so braces are replaced by their
# full-width forms.
_SRT_MARKUP = re.compile(r"<(?=[^<>]*>)|\\(?=[Nnh])")
_WIDE_BRACES = str.maketrans("{}", "\uff5b\uff5d")


def clock(seconds: float, point: str = ".") -> str:
    whole, thousandths = divmod(round(seconds * 1000), 1000)
    return f"{whole // 3600:02}:{whole // 60 % 60:02}:{whole % 60:02}{point}{thousandths:03}"


def escape(text: str, extension: str) -> str:
    """What a .srt or .vtt file must hold for a player to show `text`."""
    text = _TIME.sub("\\g<0>\u2060", text)
    if extension == ".vtt":
        return html.escape(text, quote=False)
    return _SRT_MARKUP.sub("\\g<0>\u2060", text).translate(_WIDE_BRACES)


def marked_up(words: Sequence[Cue], extension: str, with_timestamps: bool) -> Cue:
    """One cue of these words, escaped, and perhaps with WebVTT's timestamp before each word."""
    start, end = words[0].start, words[-1].end
    if not with_timestamps:
        return Cue(start, end, escape("".join(word.text for word in words), extension))
    text, milliseconds = "", round(start * 1000)
    for word in words:
        # WebVTT requires each timestamp to be later than the cue's start and the one before it.
        milliseconds = max(round(word.start * 1000), milliseconds + 1)
        text += f"<{clock(milliseconds / 1000)}>{escape(word.text, extension)}"
    return Cue(start, end, text)


def lay_out(cues: Iterable[Cue], extension: str) -> Iterator[str]:
    """The lines of a .srt or .vtt file. The cues' text is already escaped."""
    point = "." if extension == ".vtt" else ","
    if extension == ".vtt":
        yield "WEBVTT\n"
    for number, cue in enumerate(cues, 1):
        if extension == ".srt":
            yield str(number)
        yield f"{clock(cue.start, point)} --> {clock(cue.end, point)}"
        yield f"{cue.text}\n"
