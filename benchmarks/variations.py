"""ctc-op against itself: threads, kinds of score, layouts, options and the graph."""

from __future__ import annotations

import argparse
from collections.abc import Callable
from functools import partial

import ml_dtypes
import numpy as np

import ctc_op
import ctc_op.graph as ng
from benchmarks import common
from benchmarks.common import SHAPES, THREADS, Inputs, Shape
from ctc_op.transformers import make_transformer

Call = Callable[[], object]


def call_on(inputs: Inputs, logits: np.ndarray | None = None, **options: object) -> Call:
    logits = inputs.logits if logits is None else logits
    options = {"threads": THREADS, "out": np.empty_like(logits)} | options
    return partial(ctc_op.ctc_loss_and_grad, logits, *inputs[1:], **options)


def through_graph(inputs: Inputs) -> Call:
    frames, utterances, classes = inputs.logits.shape
    batch = ng.make_axis(utterances, "N")
    activs = ng.placeholder([ng.make_axis(frames, "REC"), batch, ng.make_axis(classes)])
    lbls = ng.placeholder([batch, ng.make_axis(inputs.labels.shape[1])], "int32")
    percent, counts = ng.placeholder([batch]), ng.placeholder([batch], "int32")
    costs = ctc_op.ctc(activs, lbls, percent, counts)
    results = [costs, ng.deriv(ng.sum(costs), activs)]
    step = make_transformer().computation(results, activs, lbls, percent, counts)
    whole = np.full(utterances, 100, np.float32)
    return partial(step, inputs.logits, inputs.labels, whole, inputs.label_counts)


def with_copies(inputs: Inputs) -> Call:
    """What the graph cannot avoid: copying the logits in and the gradient out."""
    staged = np.empty_like(inputs.logits)
    call = call_on(inputs, staged)
    return lambda: (np.copyto(staged, inputs.logits), call()[1].copy())


def ratios(shape: Shape, rounds: int) -> dict[str, float]:
    inputs, ragged = common.make_inputs(shape), common.make_inputs(shape, ragged=True)
    logits, is_blank = inputs.logits, np.arange(shape.classes) == 0
    hidden = (np.random.default_rng(1).random(logits.shape, np.float32) < 0.2) & ~is_blank
    log_totals = np.log(np.exp(logits).sum(2, keepdims=True))
    variations = {
        "loss alone": partial(ctc_op.ctc_loss, *inputs, threads=THREADS),
        "dominant blank": call_on(inputs, logits + np.float32(12) * is_blank),
        "logits times 10": call_on(inputs, logits * 10),
        "-inf masks": call_on(inputs, np.where(hidden, -np.inf, logits)),
        "log-probabilities": call_on(inputs, logits - log_totals, from_logits=False),
        "batch first": call_on(inputs, logits.transpose(1, 0, 2).copy(), batch_first=True),
        "bfloat16": call_on(inputs, logits.astype(ml_dtypes.bfloat16)),
        "float64": call_on(inputs, logits.astype(np.float64)),
        "delay penalty": call_on(inputs, delay_penalty=0.01),
        "greedy_decode": partial(ctc_op.greedy_decode, logits, inputs.frame_counts),
        "one thread": call_on(inputs, threads=1),
    }
    pairs = {
        "one thread, ragged": (call_on(ragged, threads=1), call_on(ragged)),
        "graph, over call and copies": (through_graph(inputs), with_copies(inputs)),
    }
    calls = {"plain": call_on(inputs), **variations}
    for name, (call, base) in pairs.items():
        calls |= {name: call, f"base of {name}": base}
    times = common.time_calls(calls, rounds)
    return {
        name: times[name].median / times.get(f"base of {name}", times["plain"]).median
        for name in (*variations, *pairs)
    }


def main() -> None:
    args = common.set_up(argparse.ArgumentParser(description=__doc__))
    print(common.describe_machine())
    print("Time over that of loss and gradient from normal float32 logits, on two threads.")
    columns = [ratios(shape, args.rounds) for shape in SHAPES.values()]
    common.print_header("Variation".ljust(27), *SHAPES)
    for name in columns[0]:
        common.print_row([name.ljust(27), *(f"{column[name]:.2f}" for column in columns)])


if __name__ == "__main__":
    main()
