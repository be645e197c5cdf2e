"""Scores, labels and lengths in every accepted form, as one batch.

This file holds the rules about types and shapes. The rules about values are the native library's,
and `diagnostics` puts what it finds into words.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ctc_op._core.arrays import Array, as_array, as_numbers
from ctc_op._core.graphs import StateGraph
from ctc_op._core.library import ffi, lib
from ctc_op._core.options import Options
from ctc_op._core.views import CPU, INTEGER_BYTES, SCORE_BYTES, View, dtype_name, view_of

_INTEGERS = {np.dtype(name) for name in INTEGER_BYTES}

# Stands for a value that no int64 holds. It is refused if it is live, like any negative label.
NOT_AN_INTEGER = np.iinfo(np.int64).min
# Fills up a row of labels that a front end had to pad. Both int64 and float64 hold it.
PAST_THE_END = -(2**62)
# A score at or below this counts as -inf, as in native/common/numerics.h.
MASK_LEVEL = -1e10


class Names(NamedTuple):
    """What a front end calls its arguments, for messages."""

    scores: str = "logits"
    labels: str = "labels"
    frame_counts: str = "input_lengths"
    label_counts: str = "label_lengths"
    batch_first: str | None = "batch_first"
    row: str = "utterance"  # what a row of the labels belongs to


NUMPY_NAMES = Names()


@dataclass(slots=True)
class Batch:
    """The input of one call, in the forms that the native library reads."""

    scores: View  # [T, N, A]
    labels: View  # [N, S] or concatenated; this and the counts are dense int32 or int64
    frame_counts: View | None  # [N]; None means all of them
    label_counts: View | None
    options: Options
    names: Names
    given_labels: Array | None  # before they were converted, for messages
    # With graphs, `labels` is padded and lists the distinct labels of each.
    graphs: tuple[StateGraph, ...] | None = None

    @property
    def cost_dtype(self) -> str:
        return "float64" if self.scores.dtype == "float64" else "float32"

    def all_frame_counts(self) -> Array:
        """[N]. This method and those below need the labels and lengths to be on the CPU."""
        frames, utterances, _ = self.scores.shape
        counts = self.frame_counts
        return np.full(utterances, frames) if counts is None else counts.array()

    def all_label_counts(self) -> Array:
        utterances, room = self.scores.shape[1], self.labels.shape[-1]
        counts = self.label_counts
        return np.full(utterances, room) if counts is None else counts.array()

    def labels_of(self, n: int) -> Array:
        """The live labels of utterance `n`, as the caller gave them."""
        labels = self.labels.array() if self.given_labels is None else self.given_labels
        counts = self.all_label_counts()
        return (labels[n] if labels.ndim == 2 else labels[counts[:n].sum() :])[: counts[n]]

    def live_labels(self) -> tuple[Array, Array]:
        """For each live label of a checked batch, in order: its utterance, and the label."""
        counts, labels = self.all_label_counts(), self.labels.array()
        if labels.ndim == 2:
            labels = labels[np.arange(labels.shape[1]) < counts[:, None]]
        return np.repeat(np.arange(len(counts)), counts), labels[: counts.sum()]

    def frames_needed(self) -> Array:
        """[N]: a frame for each label, and one for the blank between each two equal neighbours."""
        if self.graphs is not None:
            return np.array([graph.fewest_frames for graph in self.graphs])
        utterances, labels = self.live_labels()
        is_repeat = (labels[1:] == labels[:-1]) & (utterances[1:] == utterances[:-1])
        frames = np.concatenate([utterances, utterances[1:][is_repeat]])
        return np.bincount(frames, minlength=self.scores.shape[1])


def as_scores(value: Any, names: Names = NUMPY_NAMES) -> Array:
    """A floating-point NumPy array of two or three axes, in the machine's byte order."""
    scores = as_array(value, names.scores)
    dtype = scores.dtype
    if dtype.kind in "iu" and isinstance(value, list | tuple):
        scores = scores.astype(np.float64)
    elif not dtype.isnative:
        scores = scores.astype(dtype.newbyteorder())
    check_scores(dtype_name(scores.dtype), scores.shape, names)
    return scores


def check_scores(dtype: str, shape: tuple[int, ...], names: Names) -> None:
    if dtype not in SCORE_BYTES:
        raise TypeError(
            f"{names.scores} must be float32, float64, float16 or bfloat16, not {dtype}"
        )
    if len(shape) not in (2, 3):
        raise ValueError(
            f"{names.scores} must have three axes, or two for one utterance, "
            f"but its shape is {tuple(shape)}"
        )


def one_utterance(value: Any) -> Array:
    """As `as_scores`, for a function that takes no batch."""
    scores = as_scores(value)
    check_one_utterance(scores.shape)
    return scores


def check_one_utterance(shape: tuple[int, ...]) -> None:
    if len(shape) != 2:
        raise ValueError(f"logits must be one utterance, [T, A], but its shape is {tuple(shape)}")


def make_batch(
    scores: View,
    labels: Any,
    frame_counts: Any,
    label_counts: Any,
    options: Options,
    names: Names = NUMPY_NAMES,
) -> Batch:
    """Join `scores`, laid out as the caller has them, with labels and lengths.

    Each of those three is a dense view of int32 or int64, on any device; or anything that NumPy can
    read. The labels may also be a tuple of `StateGraph`.
    """
    check_scores(scores.dtype, scores.shape, names)
    scores = scores.time_major(options.batch_first)
    shape = scores.shape
    if frame_counts is not None:
        frame_counts = as_counts(frame_counts, names.frame_counts, shape, names)
    if are_graphs(labels):
        return _batch_of_graphs(scores, labels, frame_counts, label_counts, options, names)
    if label_counts is not None:
        label_counts = as_counts(label_counts, names.label_counts, shape, names)
    given = None
    if not isinstance(labels, View):
        given, label_counts = _read_labels(labels, label_counts, shape, names)
        labels = view_of(_as_integers(given, names.labels))
    elif labels.dtype not in INTEGER_BYTES:
        raise TypeError(f"{names.labels} must hold integers, not {labels.dtype}")

    if len(labels.shape) == 2:
        _check_utterances(labels.shape[0], names.labels, shape, names)
    elif len(labels.shape) != 1:
        raise ValueError(
            f"{names.labels} must be padded [N, S], concatenated, or a list of sequences, "
            f"but its shape is {tuple(labels.shape)}"
        )
    elif label_counts is None and shape[1] != 1 and (labels.shape[0] or shape[1]):
        raise ValueError(
            f"{names.label_counts} is needed to share concatenated {names.labels} "
            f"among {shape[1]} utterances"
        )
    return Batch(scores, labels, frame_counts, label_counts, options, names, given)


def are_graphs(labels: Any) -> bool:
    return type(labels) is tuple and bool(labels) and type(labels[0]) is StateGraph


def _batch_of_graphs(
    scores: View,
    graphs: tuple[StateGraph, ...],
    frame_counts: View | None,
    label_counts: Any,
    options: Options,
    names: Names,
) -> Batch:
    _check_utterances(len(graphs), names.labels, scores.shape, names)
    if label_counts is not None:
        raise ValueError(f"{names.label_counts} must be None, since a LabelGraph has no one length")
    if options.delay_penalty:
        raise ValueError("delay_penalty cannot be used with a LabelGraph")
    counts = np.array([len(graph.labels) for graph in graphs], np.int64)
    labels = np.zeros((len(graphs), counts.max()), np.int64)
    for row, graph in zip(labels, graphs, strict=True):
        row[: len(graph.labels)] = graph.labels
    transcripts = view_of(labels), frame_counts, view_of(counts)
    return Batch(scores, *transcripts, options, names, None, graphs)


def by_utterance(scores: Array, batch: Batch) -> Array:
    """The scores that `batch` was made of, as [N, T, A]."""
    if scores.ndim == 2:
        return scores[None]
    return scores if batch.options.batch_first else scores.swapaxes(0, 1)


def unlabelled_batch(
    scores: View, frame_counts: Any, options: Options, names: Names = NUMPY_NAMES
) -> Batch:
    """A batch to decode."""
    check_scores(scores.dtype, scores.shape, names)
    scores = scores.time_major(options.batch_first)
    if frame_counts is not None:
        frame_counts = as_counts(frame_counts, names.frame_counts, scores.shape, names)
    no_labels = View(0, (scores.shape[1], 0), (0, 0), "int32", CPU)
    return Batch(scores, no_labels, frame_counts, None, options, names, None)


def as_counts(value: Any, name: str, shape: tuple[int, ...], names: Names) -> View:
    """One whole number for each utterance of [T, N, A] scores of this `shape`."""
    if isinstance(value, View):
        counts, given = value, None
        if counts.dtype not in INTEGER_BYTES:
            raise TypeError(f"{name} must hold integers, not {counts.dtype}")
    else:
        given = as_array(value, name)
        counts = view_of(_as_integers(given, name))
    found = counts.shape
    if len(found) != 1:
        if len(found) > 2 or (len(found) == 2 and 1 not in found):
            raise ValueError(f"{name} must have one value for each utterance, not {tuple(found)}")
        counts = counts.laid_out((math.prod(found),), (INTEGER_BYTES[counts.dtype],))
    _check_utterances(counts.shape[0], name, shape, names)
    if given is not None and given is not counts.owner and NOT_AN_INTEGER in counts.owner:
        n = counts.owner.argmin()
        raise ValueError(f"{name}: utterance {n} has {given.flat[n]}, which is not a length")
    return counts


def _read_labels(
    labels: Any, counts: View | None, shape: tuple[int, ...], names: Names
) -> tuple[Array, View | None]:
    """Labels as an array of numbers, and their counts, which a list of sequences implies."""
    if isinstance(labels, np.ndarray) and labels.dtype.kind == "O":
        labels = labels.tolist()
    if is_list_of_rows(labels):
        return _concatenate(labels, None if counts is None else counts.array(), shape, names)
    return as_numbers(as_array(labels, names.labels)), counts


def _check_utterances(count: int, name: str, shape: tuple[int, ...], names: Names) -> None:
    if count != shape[1]:
        hint = ""
        if count == shape[0] and names.batch_first:
            hint = f"; swapping its first two axes would fit, so check {names.batch_first}"
        raise ValueError(
            f"{name} is for {count} utterances, but {names.scores} has {shape[1]}{hint}"
        )


def read_numbers(value: Any, name: str) -> Array:
    """Labels or lengths as integers or floats, in the machine's byte order."""
    array = as_numbers(as_array(value, name))
    if array.dtype.kind == "O" and all(isinstance(item, int | np.integer) for item in array.flat):
        # These may be Python integers beyond 64 bits.
        array = np.asarray(array.clip(-(2**64), 2**64), np.float64)
    if array.dtype.kind not in "iuf":
        raise TypeError(f"{name} must hold integers, not {array.dtype}")
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def _as_integers(array: Array, name: str) -> Array:
    if array.dtype in _INTEGERS:
        return array if array.flags.carray else array.copy()  # dense and aligned
    array = read_numbers(array, name)
    with np.errstate(invalid="ignore"):
        integers = array.astype(np.int64, order="C")
        if array.dtype.kind != "i":
            integers[(integers != array) | ((integers < 0) & (array > 0))] = NOT_AN_INTEGER
    return integers


def is_list_of_rows(labels: Any) -> bool:
    if not isinstance(labels, (list, tuple)) or not labels:
        return False
    axes = getattr(labels[0], "ndim", None)
    return hasattr(type(labels[0]), "__len__") if axes is None else bool(axes > 0)


def check_row(n: int, row: Any, names: Names) -> None:
    if getattr(row, "ndim", 0) != 1:
        raise ValueError(f"{names.labels}: {names.row} {n} is not a flat sequence of labels")


def _concatenate(
    sequences: Any, counts: Array | None, shape: tuple[int, ...], names: Names
) -> tuple[Array, View]:
    """The live labels of a list of sequences, end to end, and how many each has."""
    _check_utterances(len(sequences), names.labels, shape, names)
    rows = []
    for n, sequence in enumerate(sequences):
        row = as_numbers(as_array(sequence, names.labels))
        check_row(n, row, names)
        if counts is not None and not 0 <= counts[n] <= len(row):
            raise ValueError(bad_length(names.label_counts, n, counts[n], len(row), names.labels))
        rows.append(row if counts is None else row[: counts[n]])
    # An empty list reads as float64, and must not make the others so.
    filled = [row for row in rows if row.size] or [np.empty(0, np.int64)]
    return np.concatenate(filled), view_of(np.array([len(row) for row in rows], np.int64))


def bad_length(name: str, n: int, value: int, limit: int, array_name: str) -> str:
    """The message for a length that is negative or longer than its array."""
    reason = (
        "is negative" if value < 0 else f"is more than the {limit} that {array_name} holds for it"
    )
    return f"{name}: utterance {n} has length {value}, which {reason}"


def frames_from_percentages(percentages: Array, frames: int, name: str) -> Array:
    """The frame counts that are these [N] percentages of `frames`."""
    exact, counts = percentages.astype(np.float64), np.empty(len(percentages), np.int64)
    n = lib.ctc_op_frames_from_percentages(
        ffi.from_buffer("double[]", exact), len(exact), frames, ffi.from_buffer("int64_t[]", counts)
    )
    if n < len(counts):
        raise ValueError(
            f"{name}: utterance {n} has {percentages[n]}, not a percentage from 0 to 100"
        )
    return counts
