"""Pictures of alignments. Needs the extra `ctc-op[plot]`."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from ctc_op._core.arrays import Array, as_numbers
from ctc_op._core.inputs import one_utterance, unlabelled_batch
from ctc_op._core.options import make_options
from ctc_op._core.padding import without_padding
from ctc_op._core.probabilities import read_probabilities
from ctc_op._core.views import view_of
from ctc_op.alignment import Alignment, forced_align, posteriors
from ctc_op.transcript.cues import visible
from ctc_op.transcript.text_alignment import TextAlignment
from ctc_op.transcript.words import seconds_per_frame, spoken
from ctc_op.vocabulary.pieces import Pieces
from ctc_op.vocabulary.scores import batch_for
from ctc_op.vocabulary.vocabulary import Vocabulary, VocabularyLike, pieces_of_labels, resolver_of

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
    scores = _logarithms(one_utterance(logits))
    if blank is None:
        blank = 0 if vocabulary is None else _blank_of(vocabulary, separator, scores)
    best = forced_align(scores, labels, blank=blank, from_logits=from_logits)
    assert isinstance(best, Alignment)
    occupancy, pieces = _occupancy(scores, best, blank, from_logits), None
    if vocabulary is not None:
        drawn = [span.label for span in best.spans]
        pieces = pieces_of_labels(vocabulary, drawn, blank % scores.shape[1], separator)
    return _draw(occupancy, best, _ticks(best, pieces), frame_seconds, ax)


def text_alignment(logits: ArrayLike, found: TextAlignment, *, ax: Axes | None = None) -> Axes:
    """Draw what `align_text` found in these logits, marked by words, with speech that the text
    leaves out in grey. Of a long recording it draws 3,000 frames, from about the first word.
    """
    scores, step = without_padding(one_utterance(logits)), seconds_per_frame(found.frame_seconds)
    if found.path is None or scores.shape[:-1] != found.path.shape:
        raise ValueError("found must be what align_text gave for these logits")
    scores = _logarithms(scores)
    blank, is_long = found._blank, len(scores) > _MOST_FRAMES_OF_A_TEXT
    first = int(np.argmax(found.path != blank)) // 500 * 500 if is_long else 0
    scores, path = (x[first : first + _MOST_FRAMES_OF_A_TEXT] for x in (scores, found.path))
    best = Alignment(path, 0.0, np.zeros(len(path)), blank)
    starts = [span.start for span in best.spans]

    # Outside the words only the blank is possible, so that other speech draws no label to itself.
    masked, ticks = np.full(scores.shape, -np.inf), {}
    masked[:, blank] = 0
    masked[path != blank] = scores[path != blank]  # A refined word may end before its last label.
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


def _logarithms(scores: Array) -> Array:
    """[T, A] logits or log-probabilities as they are, or the logarithms of probabilities."""
    batch = read_probabilities(scores, unlabelled_batch(view_of(scores), None, make_options()))
    return as_numbers(batch.scores.array()[:, 0])


def _blank_of(vocabulary: VocabularyLike, separator: str | None, scores: Array) -> int:
    """With too few tokens for the scores, they only name the labels, and the blank is class 0."""
    resolver = resolver_of(vocabulary, separator=separator)
    if isinstance(vocabulary, Vocabulary) or len(resolver.tokens) >= scores.shape[1] - 1:
        return batch_for(resolver, scores)[1].blank
    return 0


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


def _ticks(best: Alignment, pieces: Pieces | None) -> dict[int, str]:
    """The text for each marked row: every label if they fit, else words, else some labels."""
    spans = best.spans
    if pieces is None:
        ticks = {row: str(span.label) for row, span in enumerate(spans)}
    else:
        words = pieces.words([span.label for span in spans])
        tokens = (pieces.tokens.text_of(span.label) for span in spans)
        ticks = {row: token.encode(errors="replace").decode() for row, token in enumerate(tokens)}
        if len(spans) > _MOST_TICKS and len(words) > 1:
            ticks = {rows[0]: text for text, rows in words}
    return ticks
