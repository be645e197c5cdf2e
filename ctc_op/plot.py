"""Pictures of alignments. Needs the extra `ctc-op[plot]`."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from ctc_op._core.arrays import Array, as_numbers
from ctc_op._core.inputs import as_scores
from ctc_op._pairing import batch_for, one_utterance
from ctc_op.alignment import Alignment, forced_align, posteriors
from ctc_op.text.vocabulary import Vocabulary, VocabularyLike
from ctc_op.transcript.cues import visible
from ctc_op.transcript.text_alignment import TextAlignment
from ctc_op.transcript.words import seconds_per_frame, spoken

try:
    from matplotlib import pyplot
    from matplotlib.axes import Axes
except ImportError as error:
    raise ImportError(
        "ctc_op.plot needs matplotlib: install ctc-op with its [plot] extra"
    ) from error

__all__ = ["alignment", "text_alignment"]

_MOST_CELLS = 10_000_000
_MOST_TICKS = 40
_MOST_FRAMES_OF_A_TEXT = 3000  # a minute of wav2vec2's
_PATH_COLOUR = "#d55e00"


def alignment(
    logits: ArrayLike,
    labels: ArrayLike,
    *,
    vocabulary: VocabularyLike | None = None,
    separator: str | None = None,
    frame_seconds: float | None = None,
    blank: int | None = None,
    from_logits: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Draw one utterance's soft alignment, labels against time, with the best path over it.

    The shade is the probability that a frame emits that label, given the whole transcript.

    Args:
        logits: [T, A]. This, `labels`, `blank` and `from_logits` are as in `forced_align`.
        vocabulary: as in `Alignment.words`. By default labels show as numbers.
        separator: as in `Alignment.words`. A long transcript is marked by words, not labels.
        frame_seconds: how long a frame lasts. By default time is in frames.
        ax: where to draw. By default in a new figure, sized to the transcript.
    """
    scores = as_numbers(one_utterance(logits))
    tokens = None if vocabulary is None else Vocabulary(vocabulary, separator, blank)
    if blank is None:  # The tokens need name only the labels that are drawn, if 0 is the blank.
        is_whole = tokens is not None and len(tokens) >= scores.shape[1] - 1
        blank = batch_for(tokens, as_scores(logits)).options.blank if tokens and is_whole else 0
    best = forced_align(scores, labels, blank=blank, from_logits=from_logits)
    assert isinstance(best, Alignment)
    occupancy = _occupancy(scores, best, blank, from_logits)
    return _draw(occupancy, best, _ticks(best, tokens), frame_seconds, ax)


def text_alignment(logits: ArrayLike, found: TextAlignment, *, ax: Axes | None = None) -> Axes:
    """Draw what `align_text` found in these logits, marked by words, with speech that the text
    leaves out in grey. Of a long recording it draws 3,000 frames, from about the first word.
    """
    scores, step = as_numbers(as_scores(logits)), seconds_per_frame(found.frame_seconds)
    if found.path is None or scores.shape[:-1] != found.path.shape:
        raise ValueError("found must be what align_text gave for these logits")
    blank, is_long = found._blank, len(scores) > _MOST_FRAMES_OF_A_TEXT
    first = int(np.argmax(found.path != blank)) // 500 * 500 if is_long else 0
    scores, path = (x[first : first + _MOST_FRAMES_OF_A_TEXT] for x in (scores, found.path))
    best = Alignment(path, 0.0, np.zeros(len(path)), blank)
    starts = [span.start for span in best.spans]

    # Outside the words only the blank is possible, so that other speech draws no label to itself.
    masked, ticks = np.full(scores.shape, -np.inf), {}
    masked[:, blank] = 0
    for start, end, word in spoken(found.words):
        frames = slice(*(max(0, round(time / step) - first) for time in (start, end)))
        if (path[frames] != blank).any():
            masked[frames] = scores[frames]
            ticks[int(np.searchsorted(starts, frames.start))] = visible(word.text)
    ax = _draw(_occupancy(masked, best, blank, True), best, ticks, found.frame_seconds, ax, first)
    shown = ax.get_xlim()
    gaps = [gap for gap in found.untranscribed if shown[0] < gap[1] and gap[0] < shown[1]]
    for i, gap in enumerate(gaps):
        ax.axvspan(*gap, color="0.5", alpha=0.2, lw=0, label=None if i else "untranscribed")
    ax.set_xlim(shown)
    ax.legend(loc="upper right", frameon=False)
    return ax


def _draw(
    occupancy: Array,
    best: Alignment,
    ticks: dict[int, str],
    frame_seconds: float | None,
    ax: Axes | None,
    first_frame: int = 0,
) -> Axes:
    count, frames = occupancy.shape
    ticks = dict(list(ticks.items())[:: -(-len(ticks) // _MOST_TICKS)])
    step = seconds_per_frame(frame_seconds)

    if ax is None:
        size = min(12, 7 + frames / 80), min(9, 2.2 + max(0.2 * len(ticks), 0.055 * count))
        _, ax = pyplot.subplots(figsize=size, layout="constrained")
    image = ax.imshow(
        occupancy,
        cmap="Blues",
        vmin=0,
        vmax=1,
        aspect="auto",
        origin="upper",
        interpolation="nearest" if frames <= 1000 else "antialiased",
        extent=(first_frame * step, (first_frame + frames) * step, count - 0.5, -0.5),
    )
    times = step * (first_frame + np.ravel([(span.start, span.end) for span in best.spans]))
    width = 1.5 if count <= _MOST_TICKS else 0.7
    ax.plot(times, np.repeat(range(count), 2), color=_PATH_COLOUR, lw=width, label="best path")
    ax.set_yticks(list(ticks), list(ticks.values()), parse_math=False)
    ax.grid(axis="y", color="0.9", lw=0.5)
    ax.set_xlabel("frame" if frame_seconds is None else "seconds")
    ax.legend(loc="upper right", frameon=False)
    ax.figure.colorbar(image, ax=ax, label="probability of the label", pad=0.015, aspect=35)
    return ax


def _occupancy(scores: Array, best: Alignment, blank: int, from_logits: bool) -> Array:
    """[L, T]."""
    if not (labels := [span.label for span in best.spans]):
        raise ValueError("there is nothing to draw: the utterance has no labels or no valid path")
    if len(scores) * len(labels) > _MOST_CELLS:
        raise ValueError(
            f"{len(scores)} frames by {len(labels)} labels is too much for one picture"
        )
    return np.transpose(posteriors(scores, labels, blank=blank, from_logits=from_logits))


def _ticks(best: Alignment, tokens: Vocabulary | None) -> dict[int, str]:
    """The text for each marked row: every label if they fit, else words, else some labels."""
    spans = best.spans
    if tokens is None:
        ticks = {row: str(span.label) for row, span in enumerate(spans)}
    else:
        words = tokens.words([span.label for span in spans])
        ticks = {row: tokens.token(span.label) for row, span in enumerate(spans)}
        if len(spans) > _MOST_TICKS and len(words) > 1:
            ticks = {rows[0]: text for text, rows in words}
    return ticks
