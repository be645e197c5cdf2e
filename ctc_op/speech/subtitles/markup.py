"""What is markup in a cue, and what is text.

People write `<Enter>` and `<DOOR BANGS>` in cues, so only the tags that players know are markup.
"""

from __future__ import annotations

import html
import html.entities
import re

from ctc_op.transcript.subtitles import escape

_TAGS = [
    r"(?i:</?(?:[bisu]|em|strong|font|span|ruby|rt)(?:\.[^\s<>]*)?\s*>)",
    r"(?i:<(?:font|span)\s+[\w-]+\s*=[^<>\n]*>)",
    r"</?c(?:\.[^\s<>]*)?>",  # WebVTT's classes
    r"</?(?:v|lang)(?:[. \t][^<>\n]*)?>",  # WebVTT's voices and languages
    r"<(?:\d+:)?\d+:\d+\.\d+>",  # WebVTT's inline timestamps
    r"\{(?:\\|[CcFfoPSsYy]:)[^{}\n]*\}",  # left over from ASS and MicroDVD, such as {\an8}
]
_TAG = re.compile(f"({'|'.join(_TAGS)})")
_TAG_OF_BOTH_FORMATS = re.compile(r"<(/?[biu])(?:\.[^<>]*)?\s*>")
_LINE_BREAK = re.compile(r"(?i:<br */?>)|</v>")
_RUBY = re.compile(r"<rt>([^<>]*)</rt>")  # how to pronounce the characters before it
_ENTITY = re.compile(r"&(#\d{1,7}|#[xX][\da-fA-F]{1,6}|\w{2,32});")

# SubRip files that were converted from ASS may keep its escapes: \N for a line break and \h for a
# non-breaking space. Windows paths are matched first, so that their backslashes stay text.
_ASS_CODE = re.compile(r"(?:\b[A-Za-z]:\\|\\\\)\S*|\\N|(?<![^\W\d_])\\h|(?<=\\h)\\h")
_ASS_CODES = {"\\N": "\n", "\\h": " "}


def plain_text(text: str, extension: str) -> str:
    """The words of a cue in a file with this extension."""
    return without_empty_lines("".join(_split(_RUBY.sub("", text), extension)[::2]))


def convert(text: str, source: str, target: str) -> str:
    """A cue's text for the other format, with the tags that both formats have."""
    pieces = _split(_RUBY.sub(r"(\1)", text), source)
    shared = [_TAG_OF_BOTH_FORMATS.fullmatch(tag.lower()) for tag in pieces[1::2]]
    pieces[::2] = [escape(piece, target) for piece in pieces[::2]]
    pieces[1::2] = [f"<{tag[1]}>" if tag else "" for tag in shared]
    return without_empty_lines("".join(pieces))


def without_empty_lines(text: str) -> str:
    """Remove blank lines, since a player would end the cue at the first one."""
    return "\n".join(filter(str.strip, text.split("\n")))


def _split(text: str, extension: str) -> list[str]:
    """A cue's plain text at the even indices, and its tags at the odd ones."""
    pieces = _TAG.split(_LINE_BREAK.sub("\n", text))
    for i in range(0, len(pieces), 2):
        if extension == ".srt":
            pieces[i] = _ASS_CODE.sub(lambda code: _ASS_CODES.get(code[0], code[0]), pieces[i])
        pieces[i] = _ENTITY.sub(_character, pieces[i])
    return pieces


def _character(entity: re.Match[str]) -> str:
    """Decode a known HTML entity, and leave any other match as it is.

    `html.unescape` alone also decodes prefixes of names, and so would corrupt "cut&copy".
    """
    is_known = entity[1].startswith("#") or f"{entity[1]};" in html.entities.html5
    return html.unescape(entity[0]) if is_known else entity[0]
