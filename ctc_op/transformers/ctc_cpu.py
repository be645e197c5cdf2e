"""The CTC op's CPU kernel. It arrives through the public hook, as any other plugin would."""

from __future__ import annotations

import numpy as np

from ctc_op._core.diagnostics import warn_infinite_losses
from ctc_op._core.library import lib
from ctc_op._core.views import INTEGER_BYTES, view_of
from ctc_op.op import CTC
from ctc_op.transformers.ctc_common import CommonKernel
from ctc_op.transformers.kernel import register_kernel


@register_kernel(CTC, "cpu")
class CTCKernel(CommonKernel):
    _applies_factors = True
    _view_of = staticmethod(view_of)

    def bind_buffers(self) -> None:
        super().bind_buffers()
        # Reserve for an even share of the labels. A call with longer ones grows the scratch area.
        utterances, frames = len(self.costs), min(self.frames, lib.CTC_OP_MAX_FRAMES)
        share = min(self.labels.size // max(utterances, 1), frames, lib.CTC_OP_MAX_LABELS)
        frame_counts = np.full(utterances, frames, np.int64)
        typical = self._batch(self.labels, frame_counts, np.full(utterances, share))
        self.transformer.runtime.set_scratch_size(self._loss(typical).workspace_bytes())

        # The library reads int32 and int64 where they lie. Other dtypes are converted in each call.
        self.frame_counts = self.lengths if self.op.length_unit == "frames" else frame_counts
        self.transcripts = self.labels, self.frame_counts, self.label_counts
        self.needs_converting = any(str(x.dtype) not in INTEGER_BYTES for x in self.transcripts)
        self.loss = self._loss(self._batch(*self.transcripts))

    def execute(self) -> None:
        if self.op.length_unit == "percent":
            self.frame_counts[:] = self._as_frames(self.lengths)
        if self.needs_converting:
            self.loss = self._loss(self._batch(*self.transcripts))
        self.infeasible = self.loss.compute()
        if self.infeasible:
            self._refuse_fractions(self.lengths, self.loss.batch)

    def check(self) -> None:
        if self.infeasible and not self.op.zero_infinity:
            warn_infinite_losses(self.loss.batch, self.costs)
