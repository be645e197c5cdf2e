"""What the command tells its user."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator

from ctc_op import TextAlignment, TextWord
from ctc_op.speech import Subtitles

_FASTEST_SPEECH = 25  # letters a second
# --all-spoken is suggested only if at least this many words, and this share of all words, were
# judged unspoken though the recording has time for them.
_MANY_WORDS, _LARGE_SHARE = 5, 0.05


def say(message: str) -> None:
    print(_without_controls(message), file=sys.stderr)


def show(result: str) -> None:
    """Print a result, and flush it so that the summary on stderr comes after it."""
    print(_without_controls(result) if sys.stdout.isatty() else result, flush=True)


def say_error(error: Exception) -> None:
    if isinstance(error, OSError) and error.filename:
        say(f"error: {error.filename}: {error.strerror}")
    else:
        say(f"error: {error}")


def table(found: TextAlignment) -> str:
    rows = [f"{'start':>8} {'end':>8}  confidence  word"]
    for word in found.words:
        numbers = f"{'-':>8} {'-':>8}  {'-':>10}"
        if word.start is not None:
            numbers = f"{word.start:8.2f} {word.end:8.2f}  {word.confidence:10.2f}"
        rows.append(f"{numbers}  {word.text}")
    return _without_controls("\n".join(rows))


def differences(found: TextAlignment, subtitles: Subtitles | None) -> Iterator[str]:
    """The lines of a report on unspoken words and untranscribed speech."""
    spoken, unspoken = sum(word.start is not None for word in found.words), len(found.unspoken)
    total = spoken + unspoken
    yield f"{spoken} of {total} words were spoken." if unspoken else "No word was unspoken."
    for run, _ in _unspoken_runs(found):
        first, last = run[0].offset, run[-1].offset + len(run[-1].text)
        if subtitles:
            place = f"cue {1 + subtitles.cue_at(first)}"
        else:
            place = f"line {len(found.text[: first + 1].splitlines())}"
        passage = " ".join(found.text[first:last].split())
        if len(passage) > 100:
            passage = f"{passage[:60]} ... {passage[-35:]}"
        yield f"  unspoken, from {place}: {passage}"
    if seconds := sum(end - start for start, end in found.untranscribed):
        yield f"The text leaves out {seconds:.1f} s of speech."
    else:
        yield "No speech is untranscribed."
    for start, end in found.untranscribed:
        yield f"  untranscribed: {_clock(start)} to {_clock(end)}"


def hint(found: TextAlignment) -> str:
    """A further line that suggests --all-spoken, if words may have been misheard."""
    had_time = sum(
        len(run)
        for run, seconds in _unspoken_runs(found)
        if sum(len(word.text) for word in run) <= _FASTEST_SPEECH * seconds
    )
    if had_time < max(_MANY_WORDS, _LARGE_SHARE * len(found.words)):
        return ""
    return "\nThere was time to say many of the unspoken words. If they were, add --all-spoken."


def _unspoken_runs(found: TextAlignment) -> Iterator[tuple[list[TextWord], float]]:
    """Each run of unspoken words, and the seconds between the spoken ones around it."""
    unspoken, run, reached = set(found.unspoken), [], 0.0
    for word in found.words:
        if word in unspoken:
            run.append(word)
        elif word.start is not None and word.end is not None:
            if run:
                yield run, word.start - reached
            run, reached = [], word.end
    if run:
        yield run, found.duration - reached


def _clock(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds, 3), 60)
    return f"{minutes // 60:02.0f}:{minutes % 60:02.0f}:{seconds:06.3f}"


def _without_controls(text: str) -> str:
    """Remove control characters other than newline, since a terminal would act on them."""
    return re.sub(r"[\0-\t\v-\x1f\x7f-\x9f\ufeff]", "", text)
