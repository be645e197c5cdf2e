"""Where scores meet a vocabulary, which knows nothing of them."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from ctc_op._core.arrays import Array, as_numbers
from ctc_op._core.inputs import Batch, unlabelled_batch
from ctc_op._core.options import make_options
from ctc_op._core.probabilities import first_utterance, warn_of_probabilities
from ctc_op._core.views import view_of
from ctc_op.text.vocabulary import Vocabulary

_SAMPLE = 200  # frames


def batch_for(
    vocabulary: Vocabulary,
    scores: Array,
    input_lengths: ArrayLike | None = None,
    batch_first: bool = False,
    from_logits: bool = True,
) -> Batch:
    """The scores as a batch without labels, whose options have the vocabulary's blank."""
    blank = vocabulary.blank_of(scores.shape[-1]) if scores.ndim in (2, 3) else 0
    options = make_options(blank=blank, batch_first=batch_first, from_logits=from_logits)
    batch = unlabelled_batch(view_of(scores), input_lengths, options)
    warn_of_probabilities(scores, batch_first)
    if vocabulary.blank is None and 0 < blank == len(vocabulary) and scores.size:
        frames = batch.all_frame_counts()[0]
        _refuse_blank_first(first_utterance(scores, batch_first)[:_SAMPLE][:frames])
    return batch


def _refuse_blank_first(scores: Array) -> None:
    """A list that lacks the blank may lack it at the front, and then every token is one off."""
    classes = scores.shape[1]
    wins = np.bincount(as_numbers(scores).argmax(axis=1), minlength=classes)
    if wins[0] >= max(2, len(scores) / 4) and wins[0] > 10 * wins[-1]:
        raise ValueError(
            f"vocabulary has {classes - 1} tokens, but the scores have {classes} classes, and "
            "class 0 looks like the blank. If it is, put a token for it first. If the blank is "
            "the last class, pass blank=-1"
        )
