"""Drop-ins for Paddle's CTC loss. docs/paddle.md is the manual."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NoReturn

import numpy as np
import paddle
from paddle import Tensor
from paddle.autograd import PyLayer

from ctc_op._core import versions
from ctc_op._core.arrays import BFLOAT16_BITS, Array
from ctc_op._core.call import Loss, rescale
from ctc_op._core.diagnostics import warn_infinite_losses
from ctc_op._core.inputs import Batch, Names, make_batch
from ctc_op._core.library import lib
from ctc_op._core.options import NONE, Options, make_options
from ctc_op._core.views import View, address_of, view_of
from ctc_op._stored import opened, stored

try:
    from paddle.jit.sot.utils import no_eval_frame  # type: ignore[attr-defined]
except ImportError:  # only `to_static` needs this private name
    from paddle.jit import not_to_static as no_eval_frame

versions.require("Paddle", paddle.__version__, "3.0")  # type: ignore[attr-defined]

__all__ = ["CTCLoss", "ctc_loss"]

_NAMES = Names("log_probs", batch_first=None)


def ctc_loss(
    log_probs: Tensor,
    labels: Any,
    input_lengths: Any,
    label_lengths: Any,
    blank: int = 0,
    reduction: str = "mean",
    norm_by_times: bool = False,
    zero_infinity: bool = False,
    *,
    delay_penalty: float = 0.0,
) -> Tensor:
    """The CTC loss, called as `paddle.nn.functional.ctc_loss` is.

        loss = -log Σ_path Π_t softmax(log_probs[t])[path[t]]

    The sum is over the paths that spell the labels (Graves et al., 2006).

    Args:
        log_probs: scores before softmax, despite the name: [T, N, A].
        labels: padded [N, S], concatenated, or a list of N sequences.
        input_lengths: each utterance's frames, [N]. None is all of them.
        label_lengths: each utterance's labels, likewise.
        blank: the blank's class; -1 is the last.
        reduction: "none", "sum", or "mean" for the mean of `loss / max(label_length, 1)`.
        norm_by_times: divide each utterance's gradient, but not its loss, by its frames.
        zero_infinity: an utterance whose every path is masked costs 0, rather than inf and a
            warning. One that is too short for its labels always costs 0.
        delay_penalty: a path gains `-delay_penalty * (t - T // 2)` for each label that it begins at
            frame t of its utterance's T, which teaches a streaming model to emit early.

    Returns:
        The loss, on the device of `log_probs`: float64 for float64 scores, otherwise float32.

    Raises:
        ValueError: a label, length or shape is wrong.
        TypeError: an argument has the wrong type.
    """
    if not paddle.in_dynamic_mode():
        raise NotImplementedError(
            "ctc_op.paddle runs only in dynamic mode: compute the loss outside the static graph"
        )
    options = make_options(
        blank=blank, reduction=reduction, zero_infinity=zero_infinity, delay_penalty=delay_penalty
    )
    transcripts = labels, input_lengths, label_lengths
    loss: Tensor = _loss(log_probs, transcripts, options, norm_by_times)
    return loss


class CTCLoss(paddle.nn.CTCLoss):
    """`ctc_loss` as a layer, made and called as `paddle.nn.CTCLoss` is."""

    delay_penalty = 0.0  # for layers that were stored in format 1, which had none

    def __init__(
        self,
        blank: int = 0,
        reduction: str = "mean",
        zero_infinity: bool = False,
        *,
        delay_penalty: float = 0.0,
    ) -> None:
        super().__init__(blank, reduction)  # type: ignore[arg-type]
        self.zero_infinity = zero_infinity
        self.delay_penalty = delay_penalty

    def __getstate__(self) -> dict[str, Any]:
        return stored(**super().__getstate__())

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(opened(state, "CTCLoss"))

    def forward(
        self,
        log_probs: Tensor,
        labels: Any,
        input_lengths: Any,
        label_lengths: Any,
        norm_by_times: bool = False,
    ) -> Tensor:
        return ctc_loss(
            log_probs,
            labels,
            input_lengths,
            label_lengths,
            blank=self.blank,
            reduction=self.reduction,
            norm_by_times=norm_by_times,
            zero_infinity=self.zero_infinity,
            delay_penalty=self.delay_penalty,
        )


# `to_static` must not trace this: it cannot follow addresses, and fails on a dataclass's methods.
@no_eval_frame  # type: ignore[untyped-decorator]
def _loss(
    log_probs: Tensor, transcripts: tuple[Any, Any, Any], options: Options, norm_by_times: bool
) -> Tensor:
    if not isinstance(log_probs, Tensor):
        raise TypeError(f"log_probs must be a tensor, not {type(log_probs).__name__}")
    wants_gradient = paddle.is_grad_enabled() and not log_probs.stop_gradient
    if wants_gradient and log_probs.dtype in (paddle.float16, paddle.bfloat16):
        # Widened here, so that the gradient is rounded on the way back: once, after the adjoint.
        log_probs = log_probs.astype("float32")
    scores, labels, frame_counts, label_counts = map(_as_array, (log_probs, *transcripts))
    batch = make_batch(view_of(scores), labels, frame_counts, label_counts, options, _NAMES)
    if wants_gradient:
        return _differentiable_loss(log_probs, _Derivative(batch, norm_by_times))
    return _as_tensor(_compute(batch), log_probs)


def _compute(batch: Batch, gradient: Array | None = None) -> Array:
    """The loss, reduced as the batch's options say.

    As in Paddle, an utterance that is too short costs 0 whatever `zero_infinity` is.
    """
    options, utterances = batch.options, batch.scores.shape[1]
    costs, total = np.empty(utterances, batch.cost_dtype), np.zeros((), batch.cost_dtype)
    outcomes = np.empty(utterances, np.int32)
    infeasible = Loss(
        replace(batch, options=options._replace(zero_infinity=True)),
        costs=address_of(costs),
        total=address_of(total) if options.reduction != NONE else 0,
        gradient=None if gradient is None else view_of(gradient),
        outcomes=address_of(outcomes),
    ).compute()
    if infeasible and not options.zero_infinity and lib.CTC_OP_MASKED in outcomes:
        costs[outcomes == lib.CTC_OP_MASKED] = np.inf
        total += np.inf
        warn_infinite_losses(batch, costs)
    return total if options.reduction != NONE else costs.reshape(batch.scores.owner.shape[1:-1])


def _copy_of(view: View) -> View:
    return view_of(view.array().copy())


class _Derivative:
    """The loss and its gradient, computed together in the forward pass.

    A further backward pass computes the gradient again. Paddle does not record that `set_value` has
    changed an input meanwhile, so the labels and lengths are copied, and the loss is compared.
    """

    def __init__(self, batch: Batch, norm_by_times: bool) -> None:
        self.norm_by_times = norm_by_times
        self.batch = replace(
            batch,
            labels=_copy_of(batch.labels),
            frame_counts=batch.frame_counts and _copy_of(batch.frame_counts),
            label_counts=batch.label_counts and _copy_of(batch.label_counts),
        )
        self.kept = self._new_gradient()
        self.loss = _compute(self.batch, self.kept)

    def gradient(self, adjoint: Array) -> Array:
        """The gradient under the adjoint of the loss, shaped like the scores."""
        # It is scaled in place, so only one thread may get it. A dictionary's pop is atomic.
        gradient: Array | None = vars(self).pop("kept", None)
        batch = self.batch
        if gradient is None:  # an earlier pass over a retained graph took it
            gradient = self._new_gradient()
            if not np.array_equal(_compute(batch, gradient), self.loss, equal_nan=True):
                raise RuntimeError("log_probs was modified in place between two of its gradients")
        weights = np.full(batch.scores.shape[1], adjoint, batch.cost_dtype)
        if self.norm_by_times:
            weights /= np.maximum(batch.all_frame_counts(), 1)
        rescale(view_of(gradient), address_of(weights), batch.options.unreduced())
        return gradient

    def _new_gradient(self) -> Array:
        return np.empty(self.batch.scores.owner.shape, self.batch.scores.dtype)


def _differentiable_loss(scores: Tensor, derivative: _Derivative) -> Tensor:
    """The loss as a tensor whose gradient is `derivative`'s.

    A `PyLayer` would be the usual way, but Paddle 3.3 frees one in its first backward pass, even
    under `retain_graph`, and crashes in the next. So a view of the scores gets the loss as its
    data, which autograd does not see. The backward pass brings the loss's adjoint to that view, and
    a hook there replaces it by the gradient. No op of Paddle's has to make a tensor as large as the
    scores.
    """

    def gradient_from(adjoint: Tensor) -> Any:
        values = derivative.gradient(_as_array(adjoint))
        values = values.reshape(
            1, *values.shape
        )  # With `None`, Paddle would copy it for its strides.
        return _LastDerivative.apply(scores, adjoint, values)  # type: ignore[no-untyped-call]

    view = scores.unsqueeze(0)
    loss = _as_tensor(derivative.loss.copy(), scores)
    view.get_tensor()._share_data_with(loss.get_tensor())
    view.register_hook(gradient_from)
    return view.clone()


class _LastDerivative(PyLayer):
    """The gradient. Under `create_graph`, a plain tensor would give a second derivative of 0."""

    @staticmethod
    def forward(ctx: Any, scores: Tensor, weights: Tensor, values: Array) -> Tensor:
        return _as_tensor(values, scores)

    @staticmethod
    def backward(ctx: Any, adjoint: Tensor) -> NoReturn:
        raise NotImplementedError("ctc-op's CTC loss has no second derivative")


def _as_array(value: Any) -> Any:
    """A tensor as an array, which on the CPU shares its memory. Anything else as it is."""
    if not isinstance(value, Tensor):
        return value
    if value.is_dist():
        raise TypeError("a distributed tensor must first go through `unshard_dtensor`")
    tensor = value.detach().cpu()
    if tensor.dtype == paddle.bfloat16:
        return np.from_dlpack(tensor.view("int16")).view(BFLOAT16_BITS)
    return np.from_dlpack(tensor)


def _as_tensor(array: Array, beside: Tensor) -> Tensor:
    """`array` on the device of `beside`."""
    tensor = paddle.from_dlpack(array)
    return tensor if beside.place.is_cpu_place() else tensor.to(beside.place)
