"""Each way into the core, as a function from a `Problem` to `(costs, gradients)`."""

import numpy as np

import ctc_op
import ctc_op.graph as ng
from ctc_op.transformers import make_transformer
from ctc_op.warpctc import WarpCTC

NUMPY_NAMES = {
    "labels": "labels",
    "frame_counts": "input_lengths",
    "label_counts": "label_lengths",
    "blank": "blank",
}
GRAPH_NAMES = NUMPY_NAMES | {
    "labels": "lbls",
    "frame_counts": "uttlens_pct",
    "label_counts": "lbl_lens",
}


def call(function, problem, **options):
    """A function of the NumPy API on `problem`."""
    given = {"blank": problem.blank, "from_logits": problem.from_logits}
    if function in (ctc_op.ctc_loss, ctc_op.ctc_loss_and_grad):
        given["unnormalized"] = problem.unnormalized
    if problem.zero_infinity:
        given["zero_infinity"] = True
    if problem.delay_penalty:
        given["delay_penalty"] = problem.delay_penalty
    lengths = problem.frame_counts, problem.label_counts
    return function(problem.scores, problem.labels, *lengths, **given, **options)


def through_numpy(problem, **options):
    # NaN everywhere, so that an element that is not written fails.
    out = np.full(problem.scores.shape, np.nan, problem.scores.dtype)
    return call(ctc_op.ctc_loss_and_grad, problem, out=out, **options)


def ctc_graph(problem, labels=None, **options):
    """A CTC op for `problem`, its placeholders, and their values. Lengths are frames by default."""
    frames, utterances, classes = problem.scores.shape
    labels = problem.labels if labels is None else labels
    batch, room = ng.make_axis(utterances, "N"), ng.make_axis(labels.shape[-1])
    values = problem.scores, labels, problem.frame_counts, problem.label_counts
    axes = (
        [ng.make_axis(frames, "REC"), batch, ng.make_axis(classes)],
        [batch, room] if labels.ndim == 2 else [room],
        [batch],
        [batch],
    )
    inputs = [ng.placeholder(a, value.dtype) for a, value in zip(axes, values, strict=True)]
    options = {"length_unit": "frames", "zero_infinity": problem.zero_infinity} | options
    return (
        ctc_op.ctc(*inputs, blank=problem.blank, delay_penalty=problem.delay_penalty, **options),
        inputs,
        values,
    )


def through_graph(problem, device="cpu", **options):
    costs, inputs, values = ctc_graph(problem, **options)
    with make_transformer(device) as transformer:
        return transformer.computation([costs, ng.deriv(costs, inputs[0])], *inputs)(*values)


def through_warpctc(problem, library=None):
    scores = problem.scores
    costs, gradients = np.full(scores.shape[1], np.nan, scores.dtype), np.full_like(scores, np.nan)
    WarpCTC(blank_label=problem.blank, library=library).bind_to_cpu(
        scores, problem.labels, problem.frame_counts, problem.label_counts, gradients, costs, 2
    )
    return costs, gradients
