"""The CTC op's GPU kernel. It arrives through the public hook, as any other plugin would."""

from __future__ import annotations

import numpy as np

from ctc_op._core.buffers import on_gpu
from ctc_op._core.call import check
from ctc_op._core.diagnostics import warn_infinite_losses
from ctc_op._core.inputs import Batch
from ctc_op._core.library import lib
from ctc_op._core.views import INTEGER_BYTES, View
from ctc_op.graph import TensorDescription
from ctc_op.op import CTC
from ctc_op.transformers.ctc_common import CommonKernel
from ctc_op.transformers.gpu_loops import Loop, Operation
from ctc_op.transformers.kernel import TensorView, register_kernel


@register_kernel(CTC, "gpu")
class CTCKernel(CommonKernel):
    _applies_factors = True
    _view_of = staticmethod(on_gpu)

    def bind_buffers(self) -> None:
        super().bind_buffers()
        self.runtime = self.transformer.runtime
        self.outcomes = self.runtime.allocate(TensorDescription(self.op.axes, np.dtype(np.int32)))
        self.conversions: list[Loop] = []
        _, _, labels, lengths, label_counts, _ = self._operands()
        batch = self._batch(
            self._as_integers(labels),
            self._as_integers(lengths, is_percent=self.op.length_unit == "percent"),
            self._as_integers(label_counts),
        )
        self.loss = self._loss(batch, outcomes=on_gpu(self.outcomes).address)
        self.runtime.set_scratch_size(self.loss.workspace_bytes())

    def execute(self) -> None:
        for convert in self.conversions:
            convert()
        self.loss.compute()

    def check(self) -> None:
        outcomes = set(self.runtime.download(self.outcomes).tolist())
        if lib.CTC_OP_REFUSED in outcomes:
            check(self._downloaded())  # the CPU's checks put the fault into words
            raise RuntimeError("the GPU refused labels or lengths that the CPU accepts")
        if lib.CTC_OP_TOO_SHORT in outcomes:
            self._refuse_fractions(self.runtime.download(self.lengths), self._downloaded())
        if outcomes & {lib.CTC_OP_TOO_SHORT, lib.CTC_OP_MASKED} and not self.op.zero_infinity:
            warn_infinite_losses(self._downloaded(), self.runtime.download(self.costs))

    def _as_integers(self, given: TensorView, is_percent: bool = False) -> View:
        """`given` as the kernels read it, converted in every call if need be."""
        if given.tensor.dtype.name in INTEGER_BYTES and not is_percent:
            return on_gpu(given.tensor)
        tensor = self.runtime.allocate(TensorDescription(given.axes, np.dtype(np.int64)))
        operation = Operation.PERCENT_OF if is_percent else Operation.WHOLE_NUMBER
        out = TensorView(tensor, given.axes)
        self.conversions.append(Loop(self.runtime, operation, out, [given], self.frames))
        return on_gpu(tensor)

    def _downloaded(self) -> Batch:
        """The batch with its labels and lengths on the CPU."""
        given = self.labels, self.lengths, self.label_counts
        labels, lengths, label_counts = map(self.runtime.download, given)
        return self._batch(labels, self._as_frames(lengths), label_counts)
