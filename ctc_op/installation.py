"""What is installed, and whether each device agrees with the reference."""

from __future__ import annotations

import numpy as np

import ctc_op
import ctc_op.graph as ng
from ctc_op._core import gpu, library
from ctc_op.reference import ctc_ref
from ctc_op.transformers import Transformer, make_transformer

__all__ = ["report"]

_FRAMES, _CLASSES = 200, 29


def check(transformer: Transformer) -> bool:
    """Run a ragged batch, print its errors, and say whether they are within what is promised."""
    rng = np.random.default_rng(0)
    percentages, counts = np.array([100, 75, 40, 5]), np.array([70, 33, 20, 0])
    scores = 3 * rng.standard_normal((_FRAMES, len(counts), _CLASSES), np.float32)
    labels = rng.integers(1, _CLASSES, counts.sum())

    batch = ng.make_axis(len(counts), "N")
    activs = ng.constant(scores, [ng.make_axis(_FRAMES, "REC"), batch, ng.make_axis(_CLASSES)])
    lbls = ng.constant(labels, [ng.make_axis(len(labels))])
    op = ctc_op.ctc(activs, lbls, ng.constant(percentages, [batch]), ng.constant(counts, [batch]))
    costs, gradients = transformer.computation([op, ng.deriv(op, activs)])()

    true_costs, true_gradients = ctc_ref(scores, labels, percentages, counts)
    loss_error = np.abs(costs / true_costs - 1).max()
    gradient_error = np.abs(gradients - true_gradients).max()
    is_right = bool(loss_error <= 1e-6 and gradient_error <= 1e-5)
    print(
        f"{transformer.device} check: {'passed' if is_right else 'FAILED'} "
        f"(loss off by {loss_error:.1e} of itself, gradient by {gradient_error:.1e})"
    )
    return is_right


def report() -> int:
    """Print what `ctc-op` alone prints, and return its exit status."""
    print(f"ctc-op {ctc_op.__version__}")
    print(f"library: {ctc_op.library_path()}")
    print(f"instruction set: {library.instruction_set}")
    print(f"threads: {library.lib.ctc_op_default_threads()}")
    transformers = [make_transformer("cpu")]
    objection = None
    if reason := gpu.missing():
        print(f"gpu: not available: {reason}")
    elif objection := gpu.why_unusable(0):
        print(f"gpu check: FAILED ({objection})")
    else:
        try:
            transformers.append(make_transformer("gpu"))
            print(f"gpu: {transformers[-1].runtime.device_name}")
        except RuntimeError as error:
            print(f"gpu check: passed, without the graph: {error}")
    verdicts = [check(transformer) for transformer in transformers]
    return 0 if all(verdicts) and not objection else 1
