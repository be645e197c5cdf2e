"""Cues as SubRip and WebVTT files. In each, the user's text stays text."""

from __future__ import annotations

import html
import re
from collections.abc import Iterable, Iterator

from ctc_op.text.cues import Cue

# SubRip has no escapes. An invisible word joiner, put after these, keeps players from reading a
# tag, an override, a line break or a cue's times.
_SRT_MARKUP = re.compile(r"<(?=\s*/?[A-Za-z][^<>]*>)|\{(?=\\|[A-Za-z]:)|\\(?=[Nnh])|\d\s*--(?=>)")


def clock(seconds: float, point: str = ".") -> str:
    whole, thousandths = divmod(round(seconds * 1000), 1000)
    return f"{whole // 3600:02}:{whole // 60 % 60:02}:{whole % 60:02}{point}{thousandths:03}"


def srt(cues: Iterable[Cue]) -> Iterator[str]:
    for number, cue in enumerate(cues, 1):
        yield str(number)
        yield f"{clock(cue.start, ',')} --> {clock(cue.end, ',')}"
        yield _SRT_MARKUP.sub("\\g<0>\u2060", "\n".join(cue.lines))
        yield ""


def vtt(cues: Iterable[Cue]) -> Iterator[str]:
    yield "WEBVTT\n"
    for cue in cues:
        yield f"{clock(cue.start)} --> {clock(cue.end)}"
        yield html.escape("\n".join(cue.lines), quote=False)
        yield ""
