"""The rows of a training set: stretches of a recording, each with exactly the words said in it."""

from __future__ import annotations

import bisect
from collections.abc import Iterable, Iterator, Sequence

from ctc_op.transcript.words import Stretches, TextLine, TextWord, spoken

# A recogniser needs some silence around a row, or it loses the first and last sounds.
_PADDING = 0.2  # in seconds


def split_line(
    text: str,
    words: Sequence[TextWord],
    confidence: float,
    left_out: set[TextWord],
    untranscribed_starts: Sequence[float],
) -> Iterator[TextLine]:
    """The rows of the line that has these `words`.

    A row ends at each word that is `left_out`, and at speech that the text leaves out.
    """
    row: list[TextWord] = []
    stretches_passed = None  # how many untranscribed stretches precede the last spoken word
    for word in words:
        if word in left_out:
            yield from _row(text, row, confidence)
            row = []
            continue
        if word.start is not None:
            passed = bisect.bisect(untranscribed_starts, word.start)
            if stretches_passed not in (None, passed):
                yield from _row(text, row, confidence)
                row = []
            stretches_passed = passed
        row.append(word)
    yield from _row(text, row, confidence)


def padded(
    rows: Iterable[TextLine], other_speech: Stretches, duration: float
) -> Iterator[TextLine]:
    """Extend each row into the silence around it, at most half of the way to other speech."""
    speech: list[tuple[float, float, TextLine | None]] = [(*s, None) for s in other_speech]
    speech += spoken(rows)
    speech.sort(key=lambda stretch: stretch[0])
    for i, (start, end, row) in enumerate(speech):
        if row is not None:
            earliest = (speech[i - 1][1] + start) / 2 if i else 0.0
            latest = (end + speech[i + 1][0]) / 2 if i + 1 < len(speech) else duration
            start, end = max(start - _PADDING, earliest), min(end + _PADDING, latest)
            yield row._replace(start=start, end=end)


def _row(text: str, words: list[TextWord], confidence: float) -> Iterator[TextLine]:
    """The row of these words, if any was spoken, without speakers' labels and directions."""
    if not (said := list(spoken(words))):
        return
    pieces: list[str] = []
    spoken_pieces, follows_aside = 0, False
    for word in words:
        if word.start is None and (follows_aside or any(map(str.isalnum, word.text))):
            # An untimed word here is a speaker's label or a direction. Drop it, with any
            # punctuation that stands alone on either side of it.
            del pieces[spoken_pieces:]
            follows_aside = True
            continue
        follows_space = bool(pieces) and text[word.offset - 1].isspace()
        pieces.append(" " * follows_space + word.text)
        if word.start is not None:
            spoken_pieces, follows_aside = len(pieces), False
    yield TextLine("".join(pieces), said[0][0], said[-1][1], confidence)


def in_decoded_samples(
    rows: Iterable[TextLine], delays: Sequence[tuple[float, float]]
) -> list[TextLine]:
    """The rows, with their times converted from a player's timeline to that of the decoded samples.

    A player inserts silence for a late start or a dropout, but a training data loader does not.
    Each pair in `delays` is `(start, delay)`: from `start` on, a player's time is `delay` later
    than the time in the decoded samples.
    """

    def decoded(time: float) -> float:
        following = bisect.bisect(delays, time, key=lambda pair: pair[0])
        time -= delays[following - 1][1] if following else 0.0
        # A time inside a dropout becomes the point where sound resumes.
        if following < len(delays):
            time = min(time, delays[following][0] - delays[following][1])
        return time

    return [
        row._replace(start=decoded(start), end=decoded(end)) for start, end, row in spoken(rows)
    ]
