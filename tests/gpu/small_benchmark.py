"""benchmarks/gpu.py on the stand-in driver, with every shape cut down to what that can run.

It shows that each cell gets a figure. The figures are the simulator's, and say nothing of a GPU.
"""

import contextlib
import ctypes
import sys
import warnings

from benchmarks import gpu as benchmark
from benchmarks.common import SHAPES, Shape

LARGEST = Shape(frames=24, labels=6, classes=300, utterances=2)


def main():
    for name, shape in SHAPES.items():
        SHAPES[name] = Shape(*map(min, shape, LARGEST))
    with contextlib.ExitStack() as stack:
        if sys.argv[1] == "torch":
            from tests.torch.cuda_route import on_stand_in

            stack.enter_context(on_stand_in("cpu"))
        else:
            from ctc_op.transformers import make_transformer
            from tests.jax.test_cuda import as_if_on_cuda

            stack.enter_context(as_if_on_cuda(stack.enter_context(make_transformer("gpu")).runtime))
        sys.argv += ["--device=cpu", "--rounds=2"]
        status = benchmark.main()
    launches = ctypes.CDLL("libcuda.so.1").stand_in_count(b"launches")
    print(f"These are times of the stand-in driver, which ran {launches} kernels, on small shapes.")
    return status


if __name__ == "__main__":
    warnings.filterwarnings("error", "ctc-op computes the loss for .* on the CPU")
    sys.exit(main())
