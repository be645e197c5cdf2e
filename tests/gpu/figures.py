"""Prints the tables of docs/maintainers/gpu.md. None needs a real GPU."""

import re

import numpy as np

from benchmarks.common import SHAPES, Shape, print_header, print_row
from ctc_op._core.call import Loss
from ctc_op._core.inputs import make_batch
from ctc_op._core.options import Options
from ctc_op._core.views import CUDA, View
from ctc_op.transformers import make_transformer
from native import recipe
from tests.contract import KINDS, of_kind
from tests.gpu.front_ends import through_cuda


def workspace_bytes(frames, labels, classes, utterances, with_gradients=True):
    scores = View(1, (frames, utterances, classes), (0, 0, 4), "float32", CUDA)
    padded = View(1, (utterances, labels), (4 * labels, 4), "int32", CUDA)
    batch = make_batch(scores, padded, None, None, Options())
    return Loss(batch, gradient=scores if with_gradients else None).workspace_bytes()


def resources_of(kernels):
    """Each one's name, architecture, bytes of stack and registers, from nvcc's report."""
    pattern = r"function '(\w+)' for '(\w+)'\n.*\n *(\d+) bytes stack.*\n.*Used (\d+) reg"
    found = re.findall(pattern, (kernels.folder / "loss.log").read_text())
    return [
        (name, architecture, int(stack), int(used)) for name, architecture, stack, used in found
    ]


def main():
    runtime = make_transformer("gpu").runtime
    print_header("T, L, A", "kinds", "loss error over the bound", "gradient error")
    for shape, kinds in {(5000, 300, 29): KINDS, (50_000, 60, 8): list(KINDS)[:7]}.items():
        errors = []
        for problem in (of_kind(kind, *shape).problem for kind in kinds):
            (cost,), gradients = through_cuda(runtime, problem)
            (true_cost,), true_gradients = problem.reference
            bound = 1e-6 * true_cost + 1e-7 * shape[0]
            errors.append([abs(cost - true_cost) / bound, np.abs(gradients - true_gradients).max()])
        print_row([shape, len(kinds), *(f"{worst:.2g}" for worst in np.max(errors, axis=0))])

    print_header("shape", "T, L, A, N", "workspace, MB", "for the loss alone")
    for name, shape in (SHAPES | {"very long": Shape(50_000, 20_000, 29, 1)}).items():
        sizes = (workspace_bytes(*shape, with_gradients) / 1e6 for with_gradients in (True, False))
        print_row([name, tuple(shape), *(f"{size:.3g}" for size in sizes)])

    print_header("kernel", "architecture", "stack", "registers")
    for row in sorted(resources_of(recipe.compile_gpu_kernels(recipe.Target(cuda=True)))):
        if row[0].endswith("float32"):
            print_row(row)


if __name__ == "__main__":
    main()
