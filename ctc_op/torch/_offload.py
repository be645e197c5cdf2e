"""Scores on a device that has none of our kernels, copied to the CPU for the lattice.

A small alphabet is copied whole. Of a large one only the compact scores of `_columns` and their
gradient travel, and the softmax stays on the device. Nothing there is float64 unless the scores
are, since Apple's GPUs lack it.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from ctc_op._core.call import Loss
from ctc_op._core.inputs import Batch, unlabelled_batch
from ctc_op._core.library import lib
from ctc_op._core.options import Options
from ctc_op._core.views import CPU
from ctc_op.torch import _columns
from ctc_op.torch._tensors import batch_major, copy_of, new_gradient, view_of, wide_dtype

_MOST_COPIED_CLASSES = 256


def copy_to_cpu(scores: Tensor, batch: Batch) -> Whole | Compact:
    """`batch` has its labels and lengths on the CPU."""
    if scores.shape[-1] <= _MOST_COPIED_CLASSES or not scores.numel():
        return Whole(scores, batch)
    try:
        scores.transpose(0, 1)
    except RuntimeError:  # inside an operator, lazy tensors such as XLA's have no views
        return Whole(scores, batch)
    return Compact(scores, batch)


def check_normalisation(scores: Tensor, batch: Batch) -> None:
    """Show the CPU a few live frames of log-probabilities that it does not otherwise see whole."""
    whole = batch_major(scores.detach(), batch.options.batch_first)
    given = copy_of(batch.frame_counts)
    counts = batch.all_frame_counts() if given is None else given.cpu().numpy().ravel()
    counts = counts.clip(0, whole.shape[1])  # on a GPU, only the kernels check them
    if not len(live := counts.nonzero()[0]):
        return
    shares = np.arange(lib.CTC_OP_SAMPLED_FRAMES) / lib.CTC_OP_SAMPLED_FRAMES
    utterances = live[(shares * len(live)).astype(int)]
    frames = (shares * counts[utterances]).astype(int)
    rows = torch.stack([whole[n, t] for n, t in zip(utterances, frames, strict=True)]).cpu()
    sample = unlabelled_batch(view_of(rows, CPU), None, Options(from_logits=False), batch.names)
    Loss(sample).compute()


class Whole:
    """The `scores` and their `batch` on the CPU."""

    def __init__(self, scores: Tensor, batch: Batch) -> None:
        self.scores, self._device = scores.detach().cpu(), scores.device
        view = view_of(self.scores, CPU).time_major(batch.options.batch_first)
        self.batch = replace(batch, scores=view)

    def gradient_on_device(self, gradient: Tensor) -> Tensor:
        return gradient.to(self._device)


class Compact:
    """The compact `scores` and their `batch` on the CPU."""

    def __init__(self, scores: Tensor, batch: Batch) -> None:
        self.columns = columns = _columns.columns_of(batch)
        self._given, self._options = scores.detach(), batch.options
        self._whole = whole = batch_major(self._given, batch.options.batch_first)
        self._dtype = wide_dtype(whole.dtype)
        self._classes = columns.classes.to(whole.device)[:, None].expand(-1, whole.shape[1], -1)
        self._blocks = _columns.blocks_of_frames(whole)

        own, self._peaks = whole.gather(2, self._classes).cpu(), _columns.peaks_of(whole)
        peaks = self._peaks.cpu()
        # A softmax needs the sum of the other classes, and so does a graph's gap.
        has_gaps = any(graph.has_gaps for graph in batch.graphs or ())
        self._sums_others = batch.options.from_logits or has_gaps
        if self._sums_others:
            sums = [self._exp_of_others(block).sum(2, keepdim=True) for block in self._blocks]
            self._others = torch.cat(sums, 1).cpu()
            self.scores = _columns.compact_logits(own, peaks, self._others, columns.is_filler)
            if not batch.options.from_logits:
                self.scores += peaks
        else:  # the row's largest score shows the kernels a NaN or +inf in any class
            self.scores = torch.cat([peaks, own.to(peaks.dtype)], -1)
        compact = columns.batch(view_of(self.scores, CPU), batch.options)
        self.batch = replace(compact, graphs=batch.graphs)

    def _exp_of_others(self, block: slice) -> Tensor:
        logits = self._whole[:, block].to(self._dtype, copy=True)
        return _columns.exp_of_others(logits, self._peaks[:, block], self._classes[:, block])

    def gradient_on_device(self, compact: Tensor) -> Tensor:
        """The gradient of the whole scores, from that of the compact ones."""
        result = new_gradient(self._given)
        gradient = batch_major(result, self._options.batch_first)
        others, own = _columns.split_gradient(compact)
        # A filler's class is the blank, so whichever is written last must be the blank's value.
        own = torch.where(self.columns.is_filler[:, None], own[..., :1], own)
        if self._sums_others:  # each of the others has its share of their gradient
            others = (others / self._others).masked_fill_(others == 0, 0)
        others, own = (x.to(self._dtype).to(gradient.device) for x in (others, own))
        for block in self._blocks:
            factors = others[:, block]
            if self._sums_others:  # padding may hold NaN, so a factor of 0 is not enough
                part = self._exp_of_others(block).mul_(factors).masked_fill_(factors == 0, 0)
            else:  # the factor is 0, or NaN in an utterance whose loss is NaN
                part = factors.repeat(1, 1, gradient.shape[2])
            gradient[:, block] = part.scatter_(2, self._classes[:, block], own[:, block])
        return result
