"""Pictures of alignments. Needs the extra `ctc-op[plot]`."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from ctc_op._core.arrays import Array, as_numbers
from ctc_op._core.inputs import as_scores, make_batch
from ctc_op._core.options import make_options
from ctc_op._core.paths import label_occupancies
from ctc_op._core.views import view_of
from ctc_op._pairing import batch_for
from ctc_op.alignment import Alignment, forced_align
from ctc_op.text.vocabulary import Vocabulary, VocabularyLike
from ctc_op.text.words import seconds_per_frame

try:
    from matplotlib import pyplot
    from matplotlib.axes import Axes
except ImportError as error:
    raise ImportError(
        "ctc_op.plot needs matplotlib: install ctc-op with its [plot] extra"
    ) from error

__all__ = ["alignment"]

_MOST_CELLS = 10_000_000
_MOST_TICKS = 40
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
    scores = as_numbers(as_scores(logits))
    if scores.ndim != 2:
        raise ValueError(f"logits must be one utterance, [T, A], but its shape is {scores.shape}")
    tokens = None if vocabulary is None else Vocabulary(vocabulary, separator, blank)
    if blank is None:  # The tokens need name only the labels that are drawn, if 0 is the blank.
        is_whole = tokens is not None and len(tokens) >= scores.shape[1] - 1
        blank = batch_for(tokens, as_scores(logits)).options.blank if tokens and is_whole else 0
    best = forced_align(scores, labels, blank=blank, from_logits=from_logits)
    assert isinstance(best, Alignment)
    frames, count = len(scores), len(best.spans)
    if count == 0:
        raise ValueError("there is nothing to draw: the utterance has no labels or no valid path")
    if frames * count > _MOST_CELLS:
        raise ValueError(f"{frames} frames by {count} labels is too much for one picture")
    ticks = _ticks(best, tokens)
    step = seconds_per_frame(frame_seconds)

    if ax is None:
        size = min(12, 7 + frames / 80), min(9, 2.2 + max(0.2 * len(ticks), 0.055 * count))
        _, ax = pyplot.subplots(figsize=size, layout="constrained")
    image = ax.imshow(
        _occupancy(scores, best, blank, from_logits),
        cmap="Blues",
        vmin=0,
        vmax=1,
        aspect="auto",
        origin="upper",
        interpolation="nearest" if frames <= 1000 else "antialiased",
        extent=(0, frames * step, count - 0.5, -0.5),
    )
    times = step * np.ravel([(span.start, span.end) for span in best.spans])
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
    labels = [span.label for span in best.spans]
    options = make_options(blank=blank, from_logits=from_logits)
    return label_occupancies(make_batch(view_of(as_scores(scores)), labels, None, None, options)).T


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
    return dict(list(ticks.items())[:: -(-len(ticks) // _MOST_TICKS)])
