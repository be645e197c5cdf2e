"""The CTC op's CPU kernel. It arrives through the public hook, as any other plugin would."""

from __future__ import annotations

import numpy as np

from ctc_op._core.diagnostics import warn_infinite_losses
from ctc_op._core.library import lib
from ctc_op._core.views import view_of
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
        typical = self._batch(self.labels, np.full(utterances, frames), np.full(utterances, share))
        self.transformer.runtime.set_scratch_size(self._loss(typical).workspace_bytes())

    def execute(self) -> None:
        self.batch = self._batch(self.labels, self._as_frames(self.lengths), self.label_counts)
        self.infeasible = self._loss(self.batch).compute()

    def check(self) -> None:
        if self.infeasible and not self.op.zero_infinity:
            warn_infinite_losses(self.batch, self.costs)
