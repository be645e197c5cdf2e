"""A large alphabet, cut down to what the lattice reads of it.

An utterance's paths pass only through the blank and its own labels. So its scores can be made
compact: a column for each of those classes, after one column that stands for all the others. The
compact scores have the same loss and best path, and the same gradient in the own classes.

Tensors here are batch first, and K is the most own classes that any utterance has.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ctc_op._core.columns import own_classes
from ctc_op._core.inputs import MASK_LEVEL, Batch, make_batch
from ctc_op._core.options import Options
from ctc_op._core.views import View
from ctc_op.torch._tensors import on_cpu, wide_dtype

_BLANK = 1  # its column in the compact scores

# A softmax takes this many scores at once, which bounds its memory. A GPU gets larger blocks,
# because small ones would spend most of their time launching kernels.
_CPU_BLOCK_SCORES, _DEVICE_BLOCK_SCORES = 1 << 17, 1 << 24


class Columns(NamedTuple):
    """Each utterance's own classes, and its transcript in terms of them."""

    classes: Tensor  # [N, K]: the blank, each label once, then the blank again to fill the row
    is_filler: Tensor  # [N, K]
    labels: Tensor  # [N, S], as columns of the compact scores
    frame_counts: Tensor  # [N]
    label_counts: Tensor

    def of(self, utterances: slice) -> Columns:
        return Columns(*(values[utterances] for values in self))

    def batch(self, compact: View, options: Options) -> Batch:
        """The batch of the `compact` scores. It was checked as a whole, so nothing is refused."""
        transcripts = on_cpu(self.labels), on_cpu(self.frame_counts), on_cpu(self.label_counts)
        # Compact log-probabilities lack most classes, so they do not sum to 1.
        options = options._replace(blank=_BLANK, batch_first=True, unnormalized=True)
        return make_batch(compact, *transcripts, options)

    def classes_of(self, paths: Tensor) -> Tensor:
        """The classes that [N, T] columns of the compact scores stand for."""
        return self.classes.gather(1, (paths.long() - _BLANK).clamp(min=0))


def columns_of(batch: Batch) -> Columns:
    """For labels and lengths on the CPU. They are checked first, against the whole alphabet."""
    classes, labels, counts = own_classes(batch)
    is_filler = classes == classes[:, :1]
    is_filler[:, 0] = False
    frame_counts = batch.all_frame_counts().astype(np.int64)
    arrays = classes, is_filler, _BLANK + labels, frame_counts, counts
    return Columns(*map(torch.from_numpy, arrays))


def blocks_of_frames(logits: Tensor) -> list[slice]:
    """The frames of [N, T, A] logits, in runs that a softmax may take at once."""
    utterances, frames, classes = logits.shape
    size = _CPU_BLOCK_SCORES if logits.is_cpu else _DEVICE_BLOCK_SCORES
    step = math.ceil(size / (utterances * classes))
    return [slice(first, first + step) for first in range(0, frames, step)]


def peaks_of(logits: Tensor) -> Tensor:
    """Each row's largest, as [..., 1]. It is never -inf, so that it can be subtracted."""
    dtype = wide_dtype(logits.dtype)
    return logits.amax(-1, keepdim=True).to(dtype).clamp(min=torch.finfo(dtype).min)


def exp_of_others(logits: Tensor, peaks: Tensor, classes: Tensor) -> Tensor:
    """`exp(logits - peaks)`, with 0 in the own `classes`. It overwrites `logits`."""
    if logits.dtype == torch.float64:  # in narrower floats, a mask's term underflows to 0 by itself
        logits.masked_fill_(logits <= MASK_LEVEL, -math.inf)
    return logits.sub_(peaks).exp_().scatter_(-1, classes, 0)


def compact_logits(own: Tensor, peaks: Tensor, others: Tensor, is_filler: Tensor) -> Tensor:
    """[N, T, 1 + K] from the own classes' logits, and the peaks and sums of `exp_of_others`.

    They are float64, in which subtracting the peak loses nothing, however large it is.
    """
    compact = own.new_empty((*own.shape[:2], 1 + own.shape[2]), dtype=torch.float64)
    compact[..., :_BLANK].copy_(others).log_()
    compact[..., _BLANK:].copy_(own).sub_(peaks.double())
    is_masked = (own.to(wide_dtype(own.dtype)) <= MASK_LEVEL).logical_or_(is_filler[:, None])
    compact[..., _BLANK:].masked_fill_(is_masked, -math.inf)
    return compact


def split_gradient(gradient: Tensor) -> tuple[Tensor, Tensor]:
    """The gradient of compact scores, as that of the others [N, T, 1] and the own [N, T, K]."""
    return gradient[..., :_BLANK], gradient[..., _BLANK:]
