"""Files that list words or lines with their times: CTM, JSON Lines and Praat's TextGrid.

The user's text is cleaned or quoted so that it cannot be read as the format's own syntax.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence

from ctc_op.transcript.cues import visible
from ctc_op.transcript.words import Stretches, TextLine, TextWord, spoken
from ctc_op.vocabulary.letters import is_silent


def ctm(name: str, words: Sequence[TextWord]) -> Iterator[str]:
    recording = re.sub(r"\s|^;", "_", name)  # Spaces separate fields, and ;; starts a comment.
    for start, end, word in spoken(words):
        typed = visible(word.text)
        # Strip the punctuation around the word, which a scoring tool would count as an error.
        bare = typed.strip("".join(filter(is_silent, typed))) or typed
        yield f"{recording} 1 {start:.3f} {end - start:.3f} {bare} {word.confidence:.3f}"


def manifest(audio: str, rows: Sequence[TextLine]) -> Iterator[str]:
    """A training set in JSON Lines, with NeMo's keys."""
    for start, end, row in spoken(rows):
        offset, end = round(start, 6), round(end, 6)
        duration = round(end - offset, 6)
        if offset + duration > end:  # Rounding must not make this row overlap the next.
            duration = round(duration - 1e-6, 6)
        place = {"audio_filepath": audio, "offset": offset, "duration": duration}
        yield json.dumps(
            place | {"text": row.text, "confidence": row.confidence}, ensure_ascii=False
        )


def text_grid(
    words: Sequence[TextWord], untranscribed: Stretches, duration: float
) -> Iterator[str]:
    """Praat's long text format."""
    said = [(start, end, visible(word.text)) for start, end, word in spoken(words)]
    tiers = {"words": said, "untranscribed": [(*s, "speech") for s in untranscribed]}
    duration = duration or 0.001  # Praat refuses an empty span.
    span = ["xmin = 0", f"xmax = {duration:.6f}"]
    yield from ['File type = "ooTextFile"', 'Object class = "TextGrid"', "", *span]
    yield from ["tiers? <exists>", f"size = {len(tiers)}", "item []:"]
    for number, (tier, marked) in enumerate(tiers.items(), 1):
        intervals = list(_without_holes(marked, duration))
        yield f"    item [{number}]:"
        for line in ['class = "IntervalTier"', f'name = "{tier}"', *span]:
            yield f"        {line}"
        yield f"        intervals: size = {len(intervals)}"
        for index, (start, end, text) in enumerate(intervals, 1):
            quoted = text.replace('"', '""')
            yield f"        intervals [{index}]:"
            for line in [f"xmin = {start:.6f}", f"xmax = {end:.6f}", f'text = "{quoted}"']:
                yield f"            {line}"


def _without_holes(
    intervals: list[tuple[float, float, str]], duration: float
) -> Iterator[tuple[float, float, str]]:
    reached = 0.0
    for start, end, text in intervals:
        if start > reached:
            yield reached, start, ""
        yield start, end, text
        reached = end
    if duration > reached:
        yield reached, duration, ""
