"""The loss of a linear layer's logits, and the layer's gradients, a block of frames at a time.

The gradient of the logits is the softmax less the occupancy, and the occupancy is 0 outside an
utterance's own classes (see `_columns`). So the other classes' part needs no lattice: each block of
live frames is projected once, multiplied into the gradients, and forgotten. What is left of it is
the compact scores, whose gradient meets only K rows of the weights.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from ctc_op._core.inputs import Batch
from ctc_op._core.memory import prefer_huge_pages
from ctc_op._core.views import CPU, ELSEWHERE
from ctc_op.torch import _columns, _compute
from ctc_op.torch._columns import Columns
from ctc_op.torch._tensors import batch_major, moved, view_of, wide_dtype

# A block holds this share of the batch's frames, within limits where matrix products run well.
_BLOCK_SHARE = 1 / 12
_FEWEST_LOGITS = 1 << 19
_MOST_CPU_FRAMES, _MOST_GPU_FRAMES = 512, 8192
# The lattice takes a group of utterances at once. More groups than this would leave threads idle.
_MOST_GROUPS = 8


class Layer(NamedTuple):
    """The arguments of `torch.nn.functional.linear`."""

    hidden: Tensor
    weight: Tensor
    bias: Tensor | None


def new_gradients(layer: Layer, wanted: Sequence[int]) -> list[Tensor | None]:
    """Zeros to sum into, which are float32 even for half precision."""
    return [
        x.new_zeros(x.shape, dtype=wide_dtype(x.dtype)) if is_wanted and x is not None else None
        for x, is_wanted in zip(layer, wanted, strict=True)
    ]


def costs_and_gradients(
    layer: Layer, batch: Batch, dtype: torch.dtype, weights: Tensor, wanted: Sequence[int]
) -> tuple[Tensor, list[Tensor | None]]:
    """The [N] costs, inf where there is no path, and the wanted gradients of `costs @ weights`.

    The matrix products are in `dtype`.
    """
    # An utterance with no path has no gradient, but its softmax is added before the lattice says
    # so. One that is too short is known beforehand. A masked one is rare, and costs a second round.
    columns, gradients = _columns.columns_of(batch), new_gradients(layer, wanted)
    sweep = _Sweep(layer, gradients, batch, dtype)
    is_too_short = torch.from_numpy(batch.all_frame_counts() < batch.frames_needed())
    weights = weights.masked_fill(moved(is_too_short, weights), 0)
    costs = sweep.run(columns, weights)
    if any(wanted) and (costs.isinf() & (weights != 0)).any():
        for gradient in gradients:
            if gradient is not None:
                gradient.zero_()
        sweep.run(columns, weights.masked_fill(costs.isinf(), 0))
    return costs, gradients


class _Sweep:
    """One pass over a batch, which adds to the gradients that are not None."""

    def __init__(
        self, layer: Layer, gradients: list[Tensor | None], batch: Batch, dtype: torch.dtype
    ) -> None:
        batch_first = batch.options.batch_first
        self.hidden = batch_major(layer.hidden, batch_first)
        self.weight = layer.weight.to(dtype)
        self.bias = None if layer.bias is None else layer.bias.to(dtype)
        to_hidden, self.to_weight, self.to_bias = gradients
        self.to_hidden = None if to_hidden is None else batch_major(to_hidden, batch_first)
        self.with_gradient = any(gradient is not None for gradient in gradients)
        self.dtype, self.wide = dtype, wide_dtype(dtype)
        self.options = batch.options.unreduced()._replace(zero_infinity=False)

        frames, utterances, classes = batch.scores.shape
        most = _MOST_CPU_FRAMES if self.hidden.is_cpu else _MOST_GPU_FRAMES
        # A block in half precision needs a float32 copy beside it.
        share = _BLOCK_SHARE if dtype == self.wide else _BLOCK_SHARE / 2
        fewest = math.ceil(_FEWEST_LOGITS / classes)
        self.block_frames = max(min(int(frames * utterances * share), most), fewest)

    def run(self, columns: Columns, weights: Tensor) -> Tensor:
        utterances, frames, features = self.hidden.shape
        # A group takes about a block's memory: five floats for each compact score, since two of
        # its copies are float64, and three for each feature.
        floats = frames * (5 * columns.classes.shape[1] + 3 * features)
        size = self.block_frames * len(self.weight) // max(floats, 1)
        size = max(size, math.ceil(utterances / _MOST_GROUPS), 1)
        costs = weights.new_empty(utterances)
        for first in range(0, utterances, size):
            group = slice(first, first + size)
            costs[group] = self._group(group, columns.of(group), weights[group])
        return costs

    def _group(self, group: slice, columns: Columns, weights: Tensor) -> Tensor:
        longest = int(columns.frame_counts.max())
        is_live = torch.arange(longest, device="cpu") < columns.frame_counts[:, None]
        hidden = self.hidden[group, :longest]
        to_hidden = None if self.to_hidden is None else self.to_hidden[group, :longest]
        classes, is_filler = moved(columns.classes, hidden), moved(columns.is_filler, hidden)
        live = moved(is_live.nonzero(), hidden)

        parts = [*self._project(hidden, to_hidden, live, classes, is_filler, weights), is_filler]
        if (place := _compute.place_of(hidden)) == ELSEWHERE:
            parts, place = [part.cpu() for part in parts], CPU
        compact = _columns.compact_logits(*parts)
        del parts  # with long transcripts, they and `compact` are each as large as a block
        batch = columns.batch(view_of(compact, place), self.options)
        costs, gradient = _compute.compute(compact, batch, self.with_gradient, weights)
        del compact, batch
        if gradient is not None:
            gradient = _columns.split_gradient(gradient)[1].to(self.wide).to(hidden.device)
            gradient.masked_fill_(is_filler[:, None], 0)
            self._add_own(gradient, hidden, to_hidden, classes, moved(~is_live, hidden)[..., None])
        return costs.to(weights.dtype)

    def _project(
        self,
        hidden: Tensor,
        to_hidden: Tensor | None,
        live: Tensor,
        classes: Tensor,
        is_filler: Tensor,
        weights: Tensor,
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The parts of a group's compact scores. It adds the other classes' gradient on the way.

        `live` is [R, 2]: each live frame's utterance and time.
        """
        own = hidden.new_zeros((*hidden.shape[:2], classes.shape[1]), dtype=self.dtype)
        peaks = hidden.new_zeros((*hidden.shape[:2], 1), dtype=self.wide)
        others = torch.zeros_like(peaks)
        blocks = live.tensor_split(max(math.ceil(len(live) / self.block_frames), 1))
        memory = self._new_block(len(blocks[0]))
        for block in blocks:
            n, t = block.unbind(1)
            frames = hidden[n, t].to(self.dtype)
            logits = self._logits(frames, memory)
            own[n, t] = picked = logits.gather(1, classes[n])
            peaks[n, t] = peak = _columns.peaks_of(logits)
            terms = _columns.exp_of_others(logits.to(self.wide), peak, classes[n])
            others[n, t] = total = terms.sum(1, keepdim=True)
            if self.with_gradient:
                total += (picked - peak).exp_().masked_fill_(is_filler[n], 0).sum(1, keepdim=True)
                # The total is below 1 only in a frame that is all masked.
                terms.mul_(weights[n, None] / total.clamp_(min=1))
                if self.to_bias is not None:
                    self.to_bias += terms.sum(0)
                if terms is not logits:  # from here on, `logits` holds their gradient
                    logits.copy_(terms)
                if to_hidden is not None:
                    to_hidden[n, t] = (logits @ self.weight).to(self.wide)
                if self.to_weight is not None:
                    _add_product(self.to_weight, logits.T, frames)
            del logits, terms  # before the next block's are made
        return own, peaks, others

    def _new_block(self, frames: int) -> Tensor | None:
        """Memory for every block's logits. Other devices' allocators reuse memory themselves."""
        if not self.hidden.is_cpu:
            return None
        memory = self.weight.new_empty((frames, len(self.weight)))
        prefer_huge_pages(memory.data_ptr(), memory.nbytes)
        return memory

    def _logits(self, frames: Tensor, memory: Tensor | None) -> Tensor:
        out = None if memory is None else memory[: len(frames)]
        if self.bias is None:
            return torch.mm(frames, self.weight.T, out=out)
        return torch.addmm(self.bias, frames, self.weight.T, out=out)

    def _add_own(
        self,
        gradient: Tensor,
        hidden: Tensor,
        to_hidden: Tensor | None,
        classes: Tensor,
        is_padding: Tensor,
    ) -> None:
        """Carry the own classes' [N, T, K] `gradient` back to the layer's gradients."""
        if to_hidden is not None:
            to_hidden += (gradient @ self.weight[classes].to(self.wide)).masked_fill_(is_padding, 0)
        if self.to_weight is not None:
            frames = hidden.to(self.dtype).to(self.wide).masked_fill(is_padding, 0)
            self.to_weight.index_add_(0, classes.flatten(), (gradient.mT @ frames).flatten(0, 1))
        if self.to_bias is not None:
            self.to_bias.index_add_(0, classes.flatten(), gradient.sum(1).flatten())


def _add_product(total: Tensor, left: Tensor, right: Tensor) -> None:
    """`total += left @ right`, where the factors may be in half precision."""
    if total.dtype == left.dtype:
        total.addmm_(left, right)
        return
    rows = 1 + left.numel() // max(4 * right.shape[1], 1)  # for products of a quarter of a block
    for part, factor in zip(total.split(rows), left.split(rows), strict=True):
        part += factor @ right
