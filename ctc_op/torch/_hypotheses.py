"""The log-probabilities of an N-best list, differentiably. `_core.hypotheses` has the method."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from ctc_op._core.columns import OwnClasses, own_classes
from ctc_op._core.hypotheses import (
    COLUMN_OPTIONS,
    HYPOTHESIS_NAMES,
    batch_of_sequences,
    groups,
)
from ctc_op._core.inputs import MASK_LEVEL, check_one_utterance, check_scores, unlabelled_batch
from ctc_op._core.options import Options, make_options
from ctc_op._core.views import shape_only
from ctc_op.torch import _columns, _offload, _traced
from ctc_op.torch._compute import batch_of, compute
from ctc_op.torch._internals import is_traced, outside_the_compiler
from ctc_op.torch._operands import Operands, check_tensor, with_runtime_errors
from ctc_op.torch._tensors import dtype_name, on_cpu, wide_dtype


@with_runtime_errors
@outside_the_compiler
def score_hypotheses(
    logits: Tensor,
    hypotheses: Any,
    lengths: Any = None,
    *,
    blank: int = 0,
    from_logits: bool = True,
    unnormalized: bool = False,
) -> Tensor:
    """`ctc_op.score_hypotheses` for a tensor on any device, with a gradient.

    With a large alphabet it needs about twice that gradient's memory beside it, however many
    hypotheses there are. Only second derivatives and `torch.func` repeat the scores for each one.

    Args:
        logits: scores before softmax, [T, A].
        hypotheses: a list of H label sequences of any lengths, or padded [H, S].
        lengths: each hypothesis's labels, [H]. By default all of them.
        blank: the blank's class; -1 is the last.
        from_logits: if False, the scores are log-probabilities and are used as they stand.
        unnormalized: accept log-probabilities that do not sum to 1.

    Returns:
        [H] log-probabilities: float64 for float64 scores, otherwise float32. An impossible
        hypothesis scores -inf, and adds nothing to the gradient.
    """
    check_tensor(logits, "logits")
    check_one_utterance(logits.shape)
    check_scores(dtype_name(logits), logits.shape, HYPOTHESIS_NAMES)
    options = make_options(blank=blank, from_logits=from_logits, unnormalized=unnormalized)
    transcripts = on_cpu(hypotheses), on_cpu(lengths)
    own = own_classes(batch_of_sequences(logits.shape, *transcripts, options, HYPOTHESIS_NAMES))
    if is_traced(logits):
        return _through_the_loss(logits, own, options)
    if options.requires_normalized:
        _offload.check_normalisation(
            logits, unlabelled_batch(shape_only(logits.shape), None, options)
        )
    scores: Tensor = _apply(logits, own, options)
    return scores


def _through_the_loss(logits: Tensor, own: OwnClasses, options: Options) -> Tensor:
    """The same scores from operators that PyTorch can see into."""
    classes, labels, counts = map(torch.from_numpy, own)
    repeated = logits[:, None].expand(-1, len(classes), -1)
    labels = classes.gather(1, labels)
    return 0 - _traced.loss(Operands(repeated, labels, None, counts, options, "torch"))


class _Frames:
    """An utterance's scores, with what it takes to normalise each frame."""

    def __init__(self, logits: Tensor, options: Options) -> None:
        self._logits, self._from_logits = logits.detach(), options.from_logits
        self.dtype = wide_dtype(logits.dtype)
        self.blocks = _columns.blocks_of_frames(logits[None])
        self.peaks = _columns.peaks_of(self._logits)

    def exp(self, block: slice) -> Tensor:
        """exp(score - peak) for a block of frames."""
        return (self._logits[block] - self.peaks[block]).exp_()

    def totals(self) -> Tensor:
        """[T, 1]: the softmax denominators, or ones. Either is NaN for a frame with NaN or +inf."""
        if not self._from_logits or not self.blocks:
            return self.peaks - self.peaks + 1
        sums = torch.cat([self.exp(block).sum(1, keepdim=True) for block in self.blocks])
        return sums.clamp(min=1)  # Only a frame of nothing but -inf has less.

    def softmax_times(self, factors: Tensor) -> Tensor:
        """exp(score - peak) times [T, 1] factors; or zeros, if the scores have no softmax."""
        result = factors.new_empty(self._logits.shape)
        if not self._from_logits:
            return result.zero_()
        for block in self.blocks:
            torch.mul(self.exp(block), factors[block], out=result[block])
        return result

    def columns(self, classes: Tensor, totals: Tensor) -> Tensor:
        """[T, H, K]: the log-probabilities of [H, K] classes."""
        columns = self._logits.index_select(1, classes.flatten()).to(self.dtype)
        torch.threshold_(columns, MASK_LEVEL, -math.inf)
        if self._from_logits:
            columns -= self.peaks
        return columns.sub_(totals.log()).view(len(columns), *classes.shape)


def _losses(
    frames: _Frames, totals: Tensor, own: OwnClasses, shape: tuple[int, ...], weights: Tensor | None
) -> Iterator[tuple[Tensor, Tensor, Tensor | None]]:
    """Each group's classes and costs and, given weights, the gradient of its columns."""
    for group in groups(own, shape):
        classes, labels, counts = map(torch.from_numpy, own.of(group))
        classes = classes.to(totals.device)
        columns = frames.columns(classes, totals)
        batch = batch_of(Operands(columns, labels, None, counts, COLUMN_OPTIONS, "torch"))
        own_weights = None if weights is None else weights[group]
        costs, gradient = compute(columns, batch, weights is not None, own_weights)
        # Free the columns now, so that the backward pass can reuse their memory for its result.
        del columns, batch
        yield classes, costs, gradient


class ScoreHypotheses(torch.autograd.Function):
    """The backward pass runs the lattices again, since their gradients would take much memory."""

    @staticmethod
    def forward(ctx: Any, logits: Tensor, own: OwnClasses, options: Options) -> Tensor:
        frames = _Frames(logits, options)
        totals = frames.totals()
        costs = [costs for _, costs, _ in _losses(frames, totals, own, logits.shape, None)]
        scores = 0 - torch.cat([totals.new_empty(0), *costs])
        ctx.save_for_backward(logits, totals, scores == -math.inf)
        ctx.own, ctx.options = own, options
        return scores

    @staticmethod
    def backward(ctx: Any, adjoint: Tensor) -> tuple[Tensor, None, None]:
        logits, totals, is_impossible = ctx.saved_tensors
        if (is_recorded := torch.is_grad_enabled()) or is_traced(adjoint, logits):
            with torch.enable_grad():
                scores = _through_the_loss(logits, ctx.own, ctx.options)
            [traced] = torch.autograd.grad(scores, logits, adjoint, create_graph=is_recorded)
            return traced, None, None

        # The gradient is the weighted sum over hypotheses of occupancy - softmax.
        weights = adjoint.masked_fill(is_impossible, 0)
        frames = _Frames(logits, ctx.options)
        gradient = None
        for classes, _, of_columns in _losses(frames, totals, ctx.own, logits.shape, -weights):
            # It is allocated only after the first group's columns have been freed.
            if gradient is None:
                gradient = frames.softmax_times(-weights.sum() / totals)
            assert of_columns is not None
            gradient.index_add_(1, classes.flatten(), of_columns.flatten(1))
        if gradient is None:
            gradient = torch.zeros_like(logits)
        return gradient.to(logits.dtype), None, None


_apply: Any = ScoreHypotheses.apply
