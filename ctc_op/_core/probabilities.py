"""Tells probabilities, which many OCR models output, from logits and log-probabilities."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ctc_op._core.arrays import Array, as_numbers
from ctc_op._core.inputs import Batch, by_utterance
from ctc_op._core.views import view_of

SAMPLED_FRAMES = 4
# Rounding and truncation move a frame's sum. But a few logits can come near 1 by chance, so with
# fewer scores than this the sum must be as near as half precision allows.
_AMPLE_SCORES, _LOOSE_TOLERANCE, _TIGHT_TOLERANCE = 16, 0.1, 0.002
# A probability of 0 has usually underflowed, so it must not rule its class out.
_LEAST_PROBABILITY = 1e-30


def live_frames(scores: Array, batch: Batch) -> Iterator[Array]:
    """The [T, A] scores of each utterance, without padding. `batch` was made of `scores`."""
    scores = by_utterance(scores, batch)
    if batch.frame_counts is None:
        yield from scores
    else:
        for frames, count in zip(scores, batch.all_frame_counts(), strict=True):
            yield frames[: max(count, 0)]


def starts_with_probabilities(frames: Array) -> bool:
    """Whether the first few of these [T, A] scores are from 0 to 1, and each frame's sum to 1."""
    start = as_numbers(frames[:SAMPLED_FRAMES])
    if not start.size or not 0 <= start.item(0) <= 1:  # usual, and quick to see
        return False
    tolerance = _LOOSE_TOLERANCE if start.size >= _AMPLE_SCORES else _TIGHT_TOLERANCE
    return bool(_are_distributions(start, tolerance).all())


def holds_probabilities(scores: Array, batch: Batch) -> bool:
    """By the first utterance that has any frames."""
    if scores.ndim == 2 and batch.frame_counts is None:  # usual, and quicker
        return starts_with_probabilities(scores)
    for frames in live_frames(scores, batch):
        if len(frames):
            return starts_with_probabilities(frames)
    return False


def with_logarithms(scores: Array, batch: Batch) -> Batch:
    """The batch with log-probabilities in place of its probabilities."""
    for n, frames in enumerate(live_frames(scores, batch)):
        numbers = as_numbers(frames)
        is_right = _are_distributions(numbers, _LOOSE_TOLERANCE) | np.isnan(numbers).any(axis=1)
        if not is_right.all():
            raise ValueError(
                f"{batch.names.scores} starts with probabilities, but frame {is_right.argmin()} of "
                f"utterance {n} does not sum to 1. If it is padding, leave it out or pass the "
                "lengths"
            )
    dtype = np.float64 if scores.dtype == np.float64 else np.float32
    logarithms = np.maximum(as_numbers(scores), _LEAST_PROBABILITY, dtype=dtype, order="C")
    np.log(logarithms, out=logarithms)
    return replace(batch, scores=view_of(logarithms).time_major(batch.options.batch_first))


def read_probabilities(scores: Array, batch: Batch) -> Batch:
    """The batch as the native library takes it: with logarithms, if it holds probabilities."""
    return with_logarithms(scores, batch) if holds_probabilities(scores, batch) else batch


def _are_distributions(frames: Array, tolerance: float) -> Array:
    with np.errstate(invalid="ignore"):
        sums = frames.sum(axis=1, dtype=np.float64)
    is_distribution: Array = (frames >= 0).all(axis=1) & (abs(sums - 1) < tolerance)
    return is_distribution
