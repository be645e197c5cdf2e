"""The native calls that say where an utterance's paths go."""

from __future__ import annotations

import numpy as np

from ctc_op._core.arrays import Array
from ctc_op._core.call import DEFAULT_RESOURCES, Call, Resources, check
from ctc_op._core.inputs import Batch
from ctc_op._core.library import ffi, lib
from ctc_op._core.structs import struct_maker
from ctc_op._core.views import address_of

_new_alignment_results = struct_maker("ctc_op_alignment_results")


def align(batch: Batch, resources: Resources) -> tuple[Array, Array, Array]:
    """The best paths [N, T], their log-probabilities [N, T], and each utterance's outcome."""
    frames, utterances, _ = batch.scores.shape
    if frames > lib.CTC_OP_MAX_FRAMES:
        check(batch)  # before allocating for them
    paths = np.empty((utterances, frames), np.int32)
    log_probabilities = np.empty((utterances, frames))
    outcomes = np.empty(utterances, np.int32)
    results = _new_alignment_results(
        paths=address_of(paths),
        log_probabilities=address_of(log_probabilities),
        outcomes=address_of(outcomes),
    )
    Call(batch, resources).run(lib.ctc_op_align, results)
    return paths, log_probabilities, outcomes


def label_occupancies(batch: Batch) -> Array:
    """[T, L]: the probability that each frame of a lone utterance emits each of its labels."""
    occupancies = np.zeros((batch.scores.shape[0], batch.labels.shape[-1]))
    Call(batch).run(lib.ctc_op_label_occupancies, ffi.from_buffer("double[]", occupancies))
    return occupancies


def greedy(batch: Batch, resources: Resources = DEFAULT_RESOURCES) -> list[Array]:
    """What each utterance reads as, by its likeliest class in each frame."""
    frames, utterances, _ = batch.scores.shape
    if frames > lib.CTC_OP_MAX_FRAMES:
        check(batch)  # before allocating for them
    labels = np.empty((utterances, frames), np.int64)
    counts = np.empty(utterances, np.int64)
    results = (ffi.from_buffer("int64_t[]", array) for array in (labels, counts))
    Call(batch, resources).run(lib.ctc_op_greedy_decode, *results)
    # Indexing is twice as quick as slicing, which is most of the time for many short utterances.
    lengths = counts.tolist()
    cut_to = {length: labels[:, :length] for length in set(lengths)}
    return [cut_to[length][n] for n, length in enumerate(lengths)]
