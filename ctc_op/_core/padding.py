"""Leaves out the frames with which Transformers pads a batch of logits, which hold only -100.

Such a frame makes every class equally likely, so a search would write arbitrary labels in it.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ctc_op._core.arrays import Array, as_numbers
from ctc_op._core.inputs import Batch, by_utterance
from ctc_op._core.views import view_of

_PADDING = -100


def without_padding(frames: Array) -> Array:
    """One utterance's [T, A] scores, without the padding at their end."""
    # Most input has no padding, and one score of the last frame is enough to show that.
    if not frames.size or as_numbers(frames[-1]).item(0) != _PADDING:
        return frames
    live = np.flatnonzero((as_numbers(frames) != _PADDING).any(axis=1))
    return frames[: live[-1] + 1 if len(live) else 0]


def with_unpadded_lengths(scores: Array, batch: Batch) -> Batch:
    """The batch of these scores, with each utterance ending where its padding begins."""
    if scores.ndim == 2 and batch.frame_counts is None and without_padding(scores) is scores:
        return batch  # This is the usual case, and it needs no array of lengths.
    scores = by_utterance(scores, batch)
    counts = batch.all_frame_counts().astype(np.int64)
    # A wrong length is left as it is, for the native library to refuse.
    utterances = np.flatnonzero((counts > 0) & (counts <= scores.shape[1]))
    last_scores = as_numbers(scores[utterances, counts[utterances] - 1, :1])
    for n in utterances[(last_scores == _PADDING).any(axis=1)]:
        counts[n] = len(without_padding(scores[n, : counts[n]]))
    return replace(batch, frame_counts=view_of(counts))
