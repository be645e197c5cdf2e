"""The GPU twin of warpctc_kernel.py: the CTC op through warp-ctc's C interface on a GPU.

Usage: python examples/warpctc_gpu_kernel.py [path/to/libwarpctc.so]
"""

from warpctc_kernel import WarpCTCKernel, main

from ctc_op import CTC
from ctc_op.transformers import register_kernel


@register_kernel(CTC, "gpu")
class WarpCTCGPUKernel(WarpCTCKernel):
    def execute(self) -> None:
        runtime = self.transformer.runtime
        # warp-ctc wants these on the host. The built-in kernel leaves them on the GPU.
        lbls, frames, lbl_lens = map(runtime.download, (self.lbls, self.frames, self.lbl_lens))
        _, bsz, nout = self.activs.shape
        size = self.binding.get_gpu_workspace_size(
            lbl_lens, frames, nout, bsz, dtype=self.activs.dtype
        )
        scratch, stream = runtime.scratch_buffer(size), runtime.stream
        self.binding.bind_to_gpu(
            self.activs, self.grads, lbls, lbl_lens, frames, self.costs, scratch, size, stream
        )


if __name__ == "__main__":
    main("gpu")
