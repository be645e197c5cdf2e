"""Telling probabilities, which other decoders take, from their logarithms."""

from __future__ import annotations

import numpy as np

from ctc_op._core.arrays import Array, as_numbers

SAMPLED_FRAMES = 4  # fewer could sum to 1 by chance


def first_utterance(scores: Array, batch_first: bool) -> Array:
    """[T, A], of scores that are not empty."""
    return scores if scores.ndim == 2 else scores[0] if batch_first else scores[:, 0]


def are_probabilities(scores: Array) -> bool:
    """Whether none of the [T, A] scores is negative, and each frame's sum is nearly 1."""
    numbers = as_numbers(scores)
    return bool((numbers >= 0).all() and (abs(numbers.sum(1, np.float64) - 1) < 0.01).all())


def refuse_probabilities(scores: Array, batch_first: bool, name: str = "logits") -> None:
    """Look at the start of the first utterance. One-hot frames pass, as made-up logits."""
    if not scores.size:
        return
    scores = first_utterance(scores, batch_first)
    start = as_numbers(scores[:SAMPLED_FRAMES])
    if len(start) < SAMPLED_FRAMES or min(start[0, :4].tolist()) < 0:  # usual, and quick to see
        return
    if are_probabilities(start) and np.count_nonzero(start) > SAMPLED_FRAMES:
        raise ValueError(
            f"{name} seems to hold probabilities, since its frames sum to 1. ctc-op takes "
            "logits or log-probabilities: pass their logarithm"
        )
