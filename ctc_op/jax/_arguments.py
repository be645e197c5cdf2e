"""optax's arguments, which mark their padding with 0 and 1 instead of giving lengths.

This file holds the rules about their shapes and types. The rules about their values are in
native/xla/padded.cpp.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from ctc_op._core.arrays import as_array, as_numbers
from ctc_op._core.call import DTYPES, check
from ctc_op._core.inputs import Names, as_scores, check_scores, unlabelled_batch
from ctc_op._core.library import ffi, lib, text_of
from ctc_op._core.options import Options
from ctc_op._core.views import address_of, dtype_name, shape_only

NAMES = Names("logits", "labels", "logit_paddings", "label_paddings", batch_first=None)


class Transcripts(NamedTuple):
    """optax's arguments after the logits."""

    logit_paddings: Any  # [N, T]
    labels: Any  # [N, S]
    label_paddings: Any  # [N, S]


def checked(logits: Any, given: Transcripts, options: Options) -> list[jax.Array]:
    """The four arguments as JAX's arrays. Whatever can be refused before they are used is."""
    if not isinstance(logits, jax.Array):
        logits = as_scores(logits, NAMES)
    transcripts = Transcripts(*map(_as_numbers, given, given._fields))
    _check_shapes(logits, transcripts, options)
    if all(map(_is_readable, transcripts)):
        call_on_cpu(logits, transcripts, options)
    return [*map(jnp.asarray, (logits, *transcripts))]


def _as_numbers(value: Any, name: str) -> Any:
    """An array in a dtype that the native code reads."""
    if not isinstance(value, jax.Array):
        is_traced = not all(map(_is_readable, jax.tree.leaves(value)))
        value = jnp.asarray(value) if is_traced else as_numbers(as_array(value, name))
    dtype = value.dtype
    if dtype.kind not in "biufV" or (dtype.kind == "b" and name == NAMES.labels):
        raise TypeError(f"{name} must hold integers, not {dtype}")
    return value.astype(np.float32) if dtype.kind == "V" or dtype == np.float16 else value


def _is_readable(value: Any) -> bool:
    try:
        return getattr(value, "is_fully_addressable", True)
    except jax.errors.ConcretizationTypeError:  # it is being traced
        return False


def _check_shapes(logits: Any, transcripts: Transcripts, options: Options) -> None:
    logit_paddings, labels, label_paddings = transcripts
    check_scores(dtype_name(logits.dtype), logits.shape, NAMES)
    if logits.ndim != 3:
        raise ValueError(f"logits must be [N, T, A], but its shape is {logits.shape}")
    if labels.ndim != 2:
        raise ValueError(f"labels must be [N, S], but its shape is {labels.shape}")
    for paddings, name, shape, padded_name in [
        (logit_paddings, NAMES.frame_counts, logits.shape, NAMES.scores),
        (label_paddings, NAMES.label_counts, labels.shape, NAMES.labels),
    ]:
        if paddings.shape != shape[:2]:
            hint = "; the batch axis must come first" if paddings.shape == shape[1::-1] else ""
            raise ValueError(
                f"{name} has shape {paddings.shape}, but {padded_name} has {shape}{hint}"
            )
    if labels.shape[0] != logits.shape[0]:
        raise ValueError(
            f"labels is for {labels.shape[0]} utterances, but logits has {logits.shape[0]}"
        )
    check(unlabelled_batch(shape_only((0, 0, logits.shape[2])), None, options, NAMES))  # the blank


def call_on_cpu(scores: Any, transcripts: Transcripts, options: Options, **arrays: Any) -> None:
    """Call `ctc_op_padded_loss`, with these dense NumPy arrays for its fields of the same names.

    Of `scores`, only the shape and dtype are read. Without `arrays` it only checks the transcripts.
    """
    call = ffi.new("ctc_op_padded_call*")
    call.utterances = np.prod(scores.shape[:-2])
    call.frames, call.classes = scores.shape[-2:]
    call.label_capacity, call.dtype = transcripts.labels.shape[-1], DTYPES[dtype_name(scores.dtype)]
    call.blank, call.delay_penalty = options.blank, options.delay_penalty
    for name, values in transcripts._asdict().items():
        arrays[name] = np.ascontiguousarray(values, np.float64)
    for name, array in arrays.items():
        setattr(call, name, address_of(array))
    if status := lib.ctc_op_padded_loss(call):
        kind = ValueError if status == lib.CTC_OP_INVALID_VALUE else RuntimeError
        raise kind(text_of(call.message))
