"""A kernel that runs the CTC op on another library with warp-ctc's C interface, such as Baidu's.

Usage: python examples/warpctc_kernel.py [path/to/libwarpctc.so]
"""

import sys

import numpy as np

import ctc_op.graph as ng
from ctc_op import CTC, ctc
from ctc_op.transformers import Kernel, make_transformer, register_kernel
from ctc_op.warpctc import WarpCTC

LIBRARY = sys.argv[1] if len(sys.argv) > 1 else None  # by default ctc-op's own


@register_kernel(CTC, "cpu")
class WarpCTCKernel(Kernel):
    def bind_buffers(self) -> None:
        if self.op.batch_first or self.op.length_unit != "frames":
            raise ValueError("this kernel takes time first, and lengths in frames")
        if self.op.delay_penalty:
            raise ValueError("warp-ctc has no delay penalty")
        self.binding = WarpCTC(self.transformer.device, self.op.blank, LIBRARY)
        self.costs = self.tensor_view_from_td(self.op.tensor_description()).tensor
        self.activs, self.lbls, self.frames, self.lbl_lens, self.grads = (
            self.tensor_view_from_td(td).tensor for td in self.op.call_info()
        )

    def execute(self) -> None:
        # self.grads is None when nothing uses the gradient, and warp-ctc then skips it.
        self.binding.bind_to_cpu(
            self.activs, self.lbls, self.frames, self.lbl_lens, self.grads, self.costs
        )


def main(device: str) -> None:
    time, batch, classes = ng.make_axis(2, "REC"), ng.make_axis(1, "N"), ng.make_axis(2)
    activs = ng.placeholder([time, batch, classes])
    one = ng.constant(1, [batch])
    costs = ctc(activs, one, ng.constant(2, [batch]), one, length_unit="frames")
    with make_transformer(device) as transformer:
        step = transformer.computation([costs, ng.deriv(costs, activs)], activs)
        for logits in ([0, 0], [0, -200]):
            cost, gradient = step(np.array([logits, logits]))
            print(f"logits {logits}: loss {cost[0]:.4f}, gradient {gradient[0, 0, 1]:.4f}")


if __name__ == "__main__":
    main("cpu")
