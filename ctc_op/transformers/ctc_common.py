"""What the CTC op's kernels share: the way from their buffers to a call of the library."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ctc_op._core.arrays import Array
from ctc_op._core.buffers import as_handle
from ctc_op._core.call import Loss, Resources
from ctc_op._core.inputs import Batch, Names, frames_from_percentages, make_batch
from ctc_op._core.memory import Workspace
from ctc_op._core.options import Options, make_options
from ctc_op._core.views import View
from ctc_op.op import CTC
from ctc_op.transformers.kernel import Kernel

_NAMES = Names("activs", "lbls", "uttlens_pct", "lbl_lens", batch_first=None)


class CommonKernel(Kernel):
    op: CTC
    _view_of: Callable[[Any], View]  # of one of the device's tensors

    def bind_buffers(self) -> None:
        self.costs, self.activs, self.labels, self.lengths, self.label_counts, self.grads = (
            operand.tensor for operand in self._operands()
        )
        self.weights = self._factors.get(self.op.grads.tensor_description())
        self.frames = self.activs.shape[1 if self.op.batch_first else 0]
        # The op has an attribute for each option that it takes.
        given = {name: value for name, value in vars(self.op).items() if name in Options._fields}
        self.options = make_options(**given)

    def _batch(self, labels: Any, frame_counts: Any, label_counts: Any) -> Batch:
        scores = self._view_of(self.activs)
        return make_batch(scores, labels, frame_counts, label_counts, self.options, _NAMES)

    def _as_frames(self, lengths: Array) -> Array:
        if self.op.length_unit == "frames":
            return lengths
        return frames_from_percentages(lengths.ravel(), self.frames, _NAMES.frame_counts)

    def _refuse_fractions(self, lengths: Array, batch: Batch) -> None:
        """Under `zero_infinity`, fractions in place of percentages would give a loss of 0."""
        if self.op.length_unit != "percent" or lengths.max(initial=0) > 1:
            return
        frame_counts, needed = batch.all_frame_counts(), batch.frames_needed()
        if len(too_short := np.flatnonzero(frame_counts < needed)):
            n = too_short[0]
            raise ValueError(
                f"uttlens_pct seems to hold fractions: none is above 1, and utterance {n} gets "
                f"{frame_counts[n]} frames but needs {needed[n]}. Multiply them by 100, or pass "
                'frame counts with length_unit="frames"'
            )

    def _loss(self, batch: Batch, outcomes: int = 0) -> Loss:
        runtime, view_of = self.transformer.runtime, self._view_of

        def scratch(size: int) -> Workspace:
            memory = runtime.scratch_buffer(size)
            return Workspace(view_of(memory).address, memory.size)

        return Loss(
            batch,
            Resources(stream=as_handle(runtime.stream, "stream"), scratch=scratch),
            costs=view_of(self.costs).address,
            gradient=None if self.grads is None else view_of(self.grads),
            weights=0 if self.weights is None else view_of(self.weights).address,
            outcomes=outcomes,
        )
