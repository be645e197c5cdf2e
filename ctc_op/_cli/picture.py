"""The picture that `ctc-op align --picture` draws."""

from __future__ import annotations

import io
from pathlib import Path
from typing import TYPE_CHECKING

import matplotlib
import numpy as np
from matplotlib import pyplot
from matplotlib.backend_bases import FigureCanvasBase

from ctc_op import plot
from ctc_op._cli.inputs import InputError
from ctc_op._core.arrays import Array
from ctc_op.text.files import write_whole
from ctc_op.text.spelling import Speller
from ctc_op.text.transcript import TextAlignment
from ctc_op.text.vocabulary import Vocabulary
from ctc_op.text.words import spoken

if TYPE_CHECKING:
    from ctc_op._cli.model import Recogniser

_LONGEST = 60.0  # in seconds


def check_format(path: Path) -> None:
    formats = FigureCanvasBase.get_supported_filetypes()
    if _format_of(path) not in formats:
        raise InputError(f"{path} must end in one of .{', .'.join(formats)}")


def _format_of(path: Path) -> str:
    return path.suffix[1:].lower() or "png"


def save(path: Path, found: TextAlignment, logits: Array, model: Recogniser) -> None:
    """Draw the spoken words' labels against time: all, or a minute from about the first."""
    step, vocabulary = (
        model.frame_seconds,
        Vocabulary(model.vocabulary, model.separator, model.blank),
    )
    speller = Speller(vocabulary, logits.shape[1], model.encode)
    words = list(spoken(found.words))
    begin = 0.0 if found.duration <= _LONGEST else words[0][0] // 10 * 10
    first = round(begin / step)
    shown = logits[first : first + round(_LONGEST / step)]

    # Outside the words there can only be a pause, which keeps each of them where `found` has it.
    scores, labels = np.full_like(shown, -np.inf), []
    pauses = [model.blank, *speller.silent]
    scores[:, pauses] = shown[:, pauses]
    for start, end, word in words:
        frames = slice(round(start / step) - first, round(end / step) - first)
        if frames.stop < len(shown) or found.duration <= _LONGEST:
            scores[frames] = shown[frames]
            labels += [label for part in speller.parts(word.text) for label in part.labels]
    matplotlib.use("agg")
    ax = plot.alignment(
        scores,
        labels,
        vocabulary=model.vocabulary,
        separator=model.separator,
        frame_seconds=step,
        blank=model.blank,
    )
    gaps = [gap for gap in found.untranscribed if begin < gap[1] and gap[0] < begin + _LONGEST]
    for i, (start, end) in enumerate(gaps):
        label = None if i else "untranscribed"
        ax.axvspan(start - begin, end - begin, color="0.5", alpha=0.2, lw=0, label=label)
    ax.set_xlim(0, len(shown) * step)
    ax.xaxis.set_major_formatter(lambda seconds, _: f"{begin + seconds:g}")
    ax.legend(loc="upper right", frameon=False)
    content = io.BytesIO()
    pyplot.savefig(content, format=_format_of(path))
    pyplot.close()
    write_whole(path, content.getvalue())
