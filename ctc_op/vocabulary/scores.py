"""Checks scores against a vocabulary, for the decoder, `align_text` and the plots."""

from __future__ import annotations

import functools

from numpy.typing import ArrayLike

from ctc_op._core.arrays import Array
from ctc_op._core.inputs import Batch, unlabelled_batch
from ctc_op._core.options import Options, make_options
from ctc_op._core.padding import with_unpadded_lengths
from ctc_op._core.probabilities import live_frames, read_probabilities
from ctc_op._core.views import view_of
from ctc_op.vocabulary.resolver import Evidence, Resolver, Roles


# Cached, because building the options takes a few per cent of the time to decode a short chunk.
@functools.lru_cache
def options_for(blank: int, batch_first: bool, from_logits: bool) -> Options:
    return make_options(blank=blank, batch_first=batch_first, from_logits=from_logits)


def batch_for(
    resolver: Resolver,
    scores: Array,
    input_lengths: ArrayLike | None = None,
    batch_first: bool = False,
    from_logits: bool = True,
) -> tuple[Batch, Roles]:
    """The scores as a batch without labels, and the blank and separator that go with them."""
    roles = resolver.certain(scores.shape[-1])
    options = options_for(roles.blank if roles else 0, bool(batch_first), bool(from_logits))
    batch = unlabelled_batch(view_of(scores), input_lengths, options)
    batch = read_probabilities(scores, with_unpadded_lengths(scores, batch))
    if roles is None:
        evidence = Evidence(resolver, scores.shape[-1])
        for frames in live_frames(scores, batch):
            evidence.add(frames)
            if evidence.is_complete:
                break
        roles = evidence.resolve()
        batch.options = options_for(roles.blank, options.batch_first, options.from_logits)
    return batch, roles
