"""The native calls that say where an utterance's paths go."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ctc_op._core.arrays import Array
from ctc_op._core.call import DEFAULT_RESOURCES, Call, Loss, Resources, check
from ctc_op._core.inputs import Batch
from ctc_op._core.library import ffi, lib
from ctc_op._core.structs import struct_maker
from ctc_op._core.views import address_of

_new_alignment_results = struct_maker("ctc_op_alignment_results")


class BestPaths(NamedTuple):
    paths: Array  # [N, T]
    log_probabilities: Array  # [N, T], of each path's class in each frame
    outcomes: Array  # [N]
    log_weights: Array  # [N], that the paths have in their graphs; 0 for plain labels


def align(batch: Batch, resources: Resources) -> BestPaths:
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
    call = Call(batch, resources)
    if call.graphs:
        call.run(lib.ctc_op_graph_align, call.graphs.struct, results)
        return BestPaths(paths, log_probabilities, outcomes, call.graphs.path_weights)
    call.run(lib.ctc_op_align, results)
    return BestPaths(paths, log_probabilities, outcomes, np.zeros(utterances))


def label_occupancies(batch: Batch, resources: Resources) -> tuple[list[Array], Array]:
    """For each utterance, the probability [T, L] that a frame emits a label; and the costs [N]."""
    check(batch)  # before allocating for it
    shapes = zip(batch.all_frame_counts().tolist(), batch.all_label_counts().tolist(), strict=True)
    occupancies = [np.zeros(shape, batch.cost_dtype) for shape in shapes]
    costs = np.empty(len(occupancies), batch.cost_dtype)
    addresses = np.array([address_of(array) for array in occupancies], np.uintp)
    call = Loss(batch, resources, costs=address_of(costs))
    call.run(lib.ctc_op_label_occupancies, ffi.from_buffer("void*[]", addresses), call.results)
    return occupancies, costs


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
