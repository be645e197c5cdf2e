"""Where scores meet a vocabulary, which knows nothing of them."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from ctc_op._core.arrays import Array, as_numbers
from ctc_op._core.inputs import Batch, as_scores, unlabelled_batch
from ctc_op._core.options import make_options
from ctc_op._core.probabilities import first_utterance, refuse_probabilities
from ctc_op._core.views import view_of
from ctc_op._warnings import warn
from ctc_op.text.vocabulary import Vocabulary

_SAMPLE = 200  # frames


def one_utterance(logits: ArrayLike) -> Array:
    scores = as_scores(logits)
    if scores.ndim != 2:
        raise ValueError(f"logits must be one utterance, [T, A], but its shape is {scores.shape}")
    return scores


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
    refuse_probabilities(scores, batch_first)
    if scores.size and (rival := vocabulary.rival_blank(scores.shape[-1])) is not None:
        frames = min(_SAMPLE, batch.all_frame_counts()[0])
        sample = as_numbers(first_utterance(scores, batch_first)[:frames])
        _check_blank(sample, blank, rival, is_named=blank < len(vocabulary))
    return batch


def _check_blank(scores: Array, blank: int, rival: int, is_named: bool) -> None:
    """Object if the rival wins a good share of the frames, as a blank does, and the blank few."""
    classes = scores.shape[1]
    wins = np.bincount(scores.argmax(axis=1), minlength=max(classes, rival + 1))
    if wins[rival] < max(2, len(scores) / 4) or wins[rival] <= 10 * wins[blank]:
        return
    if not is_named:  # Then every token is one off.
        raise ValueError(
            f"vocabulary has {classes - 1} tokens, but the scores have {classes} classes, and "
            "class 0 looks like the blank. If it is, put a token for it first. If the blank is "
            "the last class, pass blank=-1"
        )
    warn(f"class {blank} is taken for the blank, but the scores suggest passing blank={rival}")
