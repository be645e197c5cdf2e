"""The CTC loss on NumPy arrays."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, TypedDict, overload

import numpy as np
from numpy.typing import ArrayLike

from ctc_op._core.arrays import Array, OneUtterance
from ctc_op._core.call import Loss, check, with_threads
from ctc_op._core.diagnostics import warn_infinite_losses
from ctc_op._core.inputs import Batch, as_scores, make_batch
from ctc_op._core.options import make_options
from ctc_op._core.views import View, address_of, view_of
from ctc_op.label_graph import with_states

if TYPE_CHECKING:
    from typing_extensions import Unpack

__all__ = ["ctc_loss", "ctc_loss_and_grad"]


class _Keywords(TypedDict, total=False):
    blank: int
    batch_first: bool
    from_logits: bool
    unnormalized: bool
    zero_infinity: bool
    delay_penalty: float
    threads: int | None


@overload
def ctc_loss(
    logits: OneUtterance,
    labels: Any,
    input_lengths: ArrayLike | None = ...,
    label_lengths: ArrayLike | None = ...,
    **options: Unpack[_Keywords],
) -> np.floating[Any]: ...
@overload
def ctc_loss(
    logits: ArrayLike,
    labels: Any,
    input_lengths: ArrayLike | None = ...,
    label_lengths: ArrayLike | None = ...,
    **options: Unpack[_Keywords],
) -> Array: ...
def ctc_loss(
    logits: ArrayLike,
    labels: Any,
    input_lengths: ArrayLike | None = None,
    label_lengths: ArrayLike | None = None,
    *,
    blank: int = 0,
    batch_first: bool = False,
    from_logits: bool = True,
    unnormalized: bool = False,
    zero_infinity: bool = False,
    delay_penalty: float = 0.0,
    threads: int | None = None,
) -> Any:
    """The CTC loss of each utterance: -log of the summed probability of its labels' alignments.

        loss = -log Σ_path Π_t softmax(logits[t])[path[t]]

    A path has a class for each frame. It counts if merging its repeats and then dropping its blanks
    leaves the labels. See Graves, Fernández, Gomez and Schmidhuber, "Connectionist Temporal
    Classification", 2006; and for the delay penalty, Yao et al., "Delay-penalized CTC", 2023.

    Args:
        logits: scores before softmax, [T, N, A]; or [T, A] for one utterance, which drops the
            batch axis from the result.
        labels: padded [N, S], concatenated, or a list of N sequences. A `LabelGraph` may take the
            place of a sequence.
        input_lengths: each utterance's frames, [N]. By default all of them.
        label_lengths: each utterance's labels, [N]. By default all of them.
        blank: the blank's class; -1 is the last.
        batch_first: `logits` is [N, T, A].
        from_logits: if False, the scores are log-probabilities and are used as they stand.
        unnormalized: accept log-probabilities that do not sum to 1, as with label priors.
        zero_infinity: an utterance with no valid path costs 0, rather than inf and a warning.
        delay_penalty: a path gains `-delay_penalty * (t - T // 2)` for each label that it begins at
            frame t of its utterance's T, which teaches a streaming model to emit early.
        threads: the most threads to use. The result does not depend on it.

    Returns:
        The costs, [N]: float64 for float64 scores, otherwise float32.

    Raises:
        ValueError: a label, length or shape is wrong, or log-probabilities are not normalised.
        TypeError: an argument has the wrong type.
    """
    scores = as_scores(logits)
    options = make_options(
        blank=blank,
        batch_first=batch_first,
        from_logits=from_logits,
        unnormalized=unnormalized,
        zero_infinity=zero_infinity,
        delay_penalty=delay_penalty,
    )
    batch = make_batch(view_of(scores), with_states(labels), input_lengths, label_lengths, options)
    costs = _compute(batch, None, threads)
    return costs if scores.ndim == 3 else costs[0]


@overload
def ctc_loss_and_grad(
    logits: OneUtterance,
    labels: Any,
    input_lengths: ArrayLike | None = ...,
    label_lengths: ArrayLike | None = ...,
    *,
    out: Array | None = ...,
    **options: Unpack[_Keywords],
) -> tuple[np.floating[Any], Array]: ...
@overload
def ctc_loss_and_grad(
    logits: ArrayLike,
    labels: Any,
    input_lengths: ArrayLike | None = ...,
    label_lengths: ArrayLike | None = ...,
    *,
    out: Array | None = ...,
    **options: Unpack[_Keywords],
) -> tuple[Array, Array]: ...
def ctc_loss_and_grad(
    logits: ArrayLike,
    labels: Any,
    input_lengths: ArrayLike | None = None,
    label_lengths: ArrayLike | None = None,
    *,
    blank: int = 0,
    batch_first: bool = False,
    from_logits: bool = True,
    unnormalized: bool = False,
    zero_infinity: bool = False,
    delay_penalty: float = 0.0,
    threads: int | None = None,
    out: Array | None = None,
) -> tuple[Any, Array]:
    """The costs of `ctc_loss`, and the gradient of each with respect to its own scores.

        gradient[t, c] = softmax(logits[t])[c] - p(path[t] = c | labels)

    That is equation 16 of Graves et al., 2006. With `from_logits=False` there is no first term.
    The gradient has the shape and dtype of `logits`, and is 0 in frames past an utterance's length.
    It is written to `out` if that is given, which saves allocating it.
    """
    scores = as_scores(logits)
    options = make_options(
        blank=blank,
        batch_first=batch_first,
        from_logits=from_logits,
        unnormalized=unnormalized,
        zero_infinity=zero_infinity,
        delay_penalty=delay_penalty,
    )
    batch = make_batch(view_of(scores), with_states(labels), input_lengths, label_lengths, options)
    if out is None:
        out = _new_gradient(batch, scores)
    else:
        _check_out(out, scores)
    gradient = view_of(out)
    if out.dtype.isnative and gradient.has_adjacent_classes:
        costs = _compute(batch, gradient, threads)
    else:
        staging = _new_gradient(batch, scores)
        costs = _compute(batch, view_of(staging), threads)
        out[...] = staging
    return costs if scores.ndim == 3 else costs[0], out


def _compute(batch: Batch, gradient: View | None, threads: int | None) -> Array:
    costs = np.empty(batch.scores.shape[1], batch.cost_dtype)
    loss = Loss(batch, with_threads(threads), costs=address_of(costs), gradient=gradient)
    if loss.compute() and not batch.options.zero_infinity:
        warn_infinite_losses(batch, costs)
    return costs


def _new_gradient(batch: Batch, scores: Array) -> Array:
    try:
        return np.empty(scores.shape, scores.dtype)
    except MemoryError:
        check(batch)  # a broken limit is the better explanation
        raise


def _check_out(out: Array, scores: Array) -> None:
    if not isinstance(out, np.ndarray):
        raise TypeError(f"out must be a NumPy array, not {type(out).__name__}")
    if out.shape != scores.shape:
        raise ValueError(f"out has shape {out.shape}, but logits has shape {scores.shape}")
    if out.dtype != scores.dtype and out.dtype.newbyteorder() != scores.dtype:
        raise ValueError(f"out has dtype {out.dtype}, but logits has dtype {scores.dtype}")
    flags = out.flags
    if not flags.writeable:
        raise ValueError("out is read-only")
    if np.shares_memory(out, scores):
        raise ValueError("out overlaps logits")
    if not flags.forc and _overlaps_itself(out):
        raise ValueError(f"out overlaps itself: its strides are {out.strides}")


def _overlaps_itself(array: Array) -> bool:
    extent = array.itemsize
    for stride, length in sorted(zip(map(abs, array.strides), array.shape, strict=True)):
        if length > 1 and stride < extent:
            return True
        extent += stride * (length - 1)
    return False
