"""The native search for the best path through a text that need not match the speech."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ctc_op._core.arrays import Array
from ctc_op._core.call import Call
from ctc_op._core.inputs import Batch
from ctc_op._core.library import lib
from ctc_op._core.structs import struct_maker
from ctc_op._core.views import address_of
from ctc_op.text.spelling import Part

IN_BLANK, IN_GAP, IN_LABEL = lib.CTC_OP_IN_BLANK, lib.CTC_OP_IN_GAP, lib.CTC_OP_IN_LABEL
_new_text, _new_results = struct_maker("ctc_op_text"), struct_maker("ctc_op_text_results")


class Costs(NamedTuple):
    """In nats. A frame of speech costs this much more than its likeliest class does."""

    skip: float = 16.0
    gap: float = 12.0
    gap_frame: float = 2.5
    # Above a gap's, or a number would swallow any speech near it to save opening one.
    wildcard_frame: float = 3.0


@dataclass
class Item:
    """A part of a word, in the lattice and then in time."""

    part: Part
    word: int  # its index
    toll: float  # of the place before it; 0 between sentences
    frames: Array = field(default_factory=lambda: np.empty(0, np.int64))  # none if it was skipped


class Path(NamedTuple):
    """Arrays with an element for each frame, as in `ctc_op_text_results`."""

    places: Array
    states: Array
    is_speech: Array
    probabilities: Array


def best_path(
    batch: Batch, tolls: Array, distances: Array, silent: Sequence[int], costs: Costs
) -> Path:
    """The arguments are those of `ctc_op_text`, in native/include/private/text.h."""
    arrays = tolls.astype(np.float32), distances.astype(np.float32), np.array(silent, np.int32)
    text = _new_text()
    text.tolls, text.distances, text.silent = map(address_of, arrays)
    text.silent_count = len(silent)
    text.skip_cost, text.gap_cost, text.gap_frame_cost, text.wildcard_frame_cost = costs

    frames = batch.scores.shape[0]
    path = Path(*(np.empty(frames, dtype) for dtype in (np.int32, np.uint8, np.bool_, np.float32)))
    bad_frame = np.empty(1, np.int64)
    results = _new_results()
    results.places, results.states, results.is_speech, results.probabilities = map(address_of, path)
    results.bad_frame = address_of(bad_frame)
    Call(batch).run(lib.ctc_op_align_text, text, results)
    if bad_frame[0] >= 0:
        raise ValueError(f"logits: frame {bad_frame[0]} has NaN or +inf, or nothing but -inf")
    return path
