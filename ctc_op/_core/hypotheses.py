"""Many label sequences for the scores of one utterance.

A sequence's paths read only the blank and its own labels. So once each frame is normalised, those
few columns are an utterance of their own for the loss, however large the alphabet is.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from ctc_op._core.arrays import as_array
from ctc_op._core.columns import OwnClasses
from ctc_op._core.inputs import Batch, Names, is_list_of_rows, make_batch
from ctc_op._core.options import Options
from ctc_op._core.views import View, shape_only

HYPOTHESIS_NAMES = Names(
    labels="hypotheses", label_counts="lengths", batch_first=None, row="hypothesis"
)
# Those columns are log-probabilities that do not sum to 1, and the blank is the first.
COLUMN_OPTIONS = Options(from_logits=False, unnormalized=True)

_SMALLEST_GROUP, _SCORES_WORTH_A_CALL = 4, 1 << 18


def batch_of_sequences(
    shape: tuple[int, ...], sequences: Any, lengths: Any, options: Options, names: Names
) -> Batch:
    """A batch with no scores to read, in which each sequence is an utterance of [T, A] scores."""
    if isinstance(sequences, View) or is_list_of_rows(sequences):
        rows = sequences
    elif (rows := as_array(sequences, names.labels)).shape == (0,):
        rows = rows.reshape(0, 0)
    elif rows.dtype.kind == "O":
        rows = rows.tolist()
    if not is_list_of_rows(rows) and len(getattr(rows, "shape", ())) != 2:
        raise ValueError(
            f"{names.labels} must be a list of label sequences, or an array with a row for each. "
            "For one sequence, pass [labels]"
        )
    count = len(rows) if is_list_of_rows(rows) else rows.shape[0]
    if lengths is not None and (given := _size_of(lengths, names.label_counts)) != count:
        raise ValueError(f"{names.label_counts} has {given} values, for {count} {names.labels}")
    return make_batch(shape_only((shape[0], count, shape[1])), rows, None, lengths, options, names)


def _size_of(lengths: Any, name: str) -> int:
    return (lengths.array() if isinstance(lengths, View) else as_array(lengths, name)).size


def groups(own: OwnClasses, shape: tuple[int, ...]) -> Iterator[slice]:
    """Runs of hypotheses whose columns and their gradient take about as much memory as the scores.

    Each group costs a pass over all the scores, so a list of up to two and a half groups is taken
    as one, at the price of some more memory.
    """
    frames, alphabet = shape
    count, columns = own.classes.shape
    most_scores = max(frames * alphabet // 2, _SCORES_WORTH_A_CALL)
    size = max(most_scores // max(frames * columns, 1), _SMALLEST_GROUP)
    if count <= 2.5 * size:
        size = max(count, 1)
    return (slice(first, first + size) for first in range(0, count, size))
