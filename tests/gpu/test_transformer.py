"""The GPU transformer runs what the CPU's does."""

import re
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

import ctc_op.graph as ng
from ctc_op import ctc
from ctc_op._core.inputs import frames_from_percentages
from ctc_op.transformers import make_transformer
from ctc_op.transformers.gpu_loops import Loop, Operation
from ctc_op.transformers.kernel import TensorView
from tests.contract import assert_accurate, assert_same_bits, random_problem
from tests.front_ends import ctc_graph, through_graph
from tests.gpu.front_ends import to_gpu
from tests.graph.test_ops import CASES, A, B, C
from tests.programs import ROOT, run

pytestmark = pytest.mark.gpu


def assert_same_on_both(results, feeds, tolerance):
    on_gpu, on_cpu = (
        make_transformer(device).computation(results)(feed_dict=feeds) for device in ("gpu", "cpu")
    )
    for actual, expected in zip(on_gpu, on_cpu, strict=True):
        assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
        if tolerance:
            np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance)
        else:
            np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize(("dtype", "tolerance"), [("f8", 1e-13), ("f4", 1e-6), ("f2", 2e-3)])
@pytest.mark.parametrize("name", CASES)
def test_each_op_and_its_derivatives_match_the_cpu(name, dtype, tolerance, rng):
    inputs = ng.placeholder([A, B], dtype), ng.placeholder([C, B], dtype)
    result = CASES[name][0](*inputs)
    feeds = {op: rng.uniform(1, 2, op.axes.lengths) for op in inputs}
    assert_same_on_both([result, *(ng.deriv(result, op) for op in inputs)], feeds, tolerance)


@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"])
def test_integers_wrap_as_on_the_cpu(dtype, rng):
    x, y = ng.placeholder([A, B], dtype), ng.placeholder([B], dtype)
    limits = np.iinfo(dtype)
    feeds = {op: rng.integers(limits.min, limits.max, op.axes.lengths, dtype) for op in (x, y)}
    assert_same_on_both([x + y, x - y, x * y, ng.dot(x, y), ng.sum(x, [A])], feeds, 0)
    assert_same_on_both([x * 0.5, x / y], feeds, 1e-6)


@pytest.mark.parametrize("lengths", [(3, 700, 5), (130, 33, 130), (4, 0, 2), (0, 3, 2), (1, 1, 1)])
def test_long_and_empty_sums_match_the_cpu(lengths, rng):
    i, j, k = map(ng.make_axis, lengths)
    x, y = ng.placeholder([i, j], "f8"), ng.placeholder([k, j], "f8")
    feeds = {op: rng.standard_normal(op.axes.lengths) for op in (x, y)}
    assert_same_on_both([ng.dot(x, y), ng.sum(x), ng.sum(y, [j]), x + 1], feeds, 1e-12)


@pytest.mark.parametrize("dtype", ["f4", "f8", "u1"])
@pytest.mark.parametrize("frames", [1, 7, 200, 1999, 2**20])
def test_percentages_give_the_cpus_frames(frames, dtype, runtime):
    lengths = np.linspace(0, frames, 2000).round()
    given = np.concatenate([np.arange(101), 100 * lengths / frames]).astype(dtype)
    axes = ng.make_axes([ng.make_axis(len(given))])
    source, out = (TensorView(to_gpu(runtime, a), axes) for a in (given, given.astype(np.int64)))
    with runtime.activated():
        Loop(runtime, Operation.PERCENT_OF, out, [source], frames)()
    expected = frames_from_percentages(given, frames, "percentages")
    np.testing.assert_array_equal(runtime.download(out.tensor), expected)


@pytest.mark.parametrize("percentage", [-1, 100.001, np.nan, np.inf])
def test_a_bad_percentage_is_named(percentage):
    problem = replace(random_problem(10, 2, 4, 2), frame_counts=np.array([100, percentage]))
    with pytest.raises(ValueError, match=r"uttlens_pct: utterance 1 .* not a percentage"):
        through_graph(problem, "gpu", length_unit="percent")


def test_any_order_of_axes_and_any_dtype_of_labels_give_the_same_bits():
    problem = random_problem(50, 6, 7, 4)
    expected = through_graph(problem, "gpu")
    time, batch, classes = ng.make_axis(50, "REC"), ng.make_axis(4, "N"), ng.make_axis(7)
    scores = ng.constant(problem.scores, [time, batch, classes])
    lbls = ng.constant(problem.labels.T, [ng.make_axis(6), batch], "float32")
    percentages = ng.constant(2 * problem.frame_counts, [batch, ng.make_axis(1)], "uint8")
    counts = ng.constant(problem.label_counts, [batch], "int16")
    for order in ([batch, time, classes], [classes, time, batch]):
        costs = ctc(ng.axes_with_order(scores, order), lbls, percentages, counts)
        step = make_transformer("gpu").computation([costs, ng.deriv(costs, scores)])
        assert_same_bits(step(), expected)


def test_execute_only_launches_and_a_call_synchronises_once(counts):
    problem = replace(random_problem(20, 4, 6, 3, ragged=False), frame_counts=np.full(3, 90.0))
    costs, inputs, values = ctc_graph(problem, length_unit="percent")
    with make_transformer("gpu") as transformer:
        step = transformer.computation([costs, ng.deriv(costs, inputs[0])], *inputs)
        counts()
        step(*values)
        made = counts()
        assert made.keys() == {"uploads", "launches", "synchronisations", "downloads"}
        assert made["synchronisations"] == 1
        with transformer.runtime.activated():
            step._plan.kernels[0].execute()
        assert counts().keys() == {"launches"}


def test_a_failed_step_leaves_variables_unchanged():
    problem = random_problem(20, 4, 6, 3)
    costs, inputs, (scores, labels, *lengths) = ctc_graph(problem)
    total = ng.variable([])
    with make_transformer("gpu") as transformer:
        step = transformer.computation(ng.assign(total, total + ng.sum(costs)), *inputs)
        once = step(scores, labels, *lengths)
        with pytest.raises(ValueError, match="lbls: utterance 0 has 0"):
            step(scores, 0 * labels, *lengths)
        assert step(scores, labels, *lengths) == 2 * once


def test_computations_share_a_scratch_area_that_grows_and_run_in_any_thread():
    problems = [random_problem(*shape) for shape in [(10, 2, 4, 2), (90, 40, 9, 5)]]
    with make_transformer("gpu") as transformer, ThreadPoolExecutor(2) as pool:
        steps = []
        for costs, inputs, values in map(ctc_graph, problems):
            step = transformer.computation([costs, ng.deriv(costs, inputs[0])], *inputs)
            steps.append((step, *values))
        futures = [pool.submit(*step) for step in steps]
        for problem, future in zip(problems, futures, strict=True):
            assert_accurate(problem, *future.result())


def test_memory_that_cannot_be_had_is_a_memory_error():
    with pytest.raises(MemoryError, match="GPU has no room"):
        make_transformer("gpu").computation(ng.placeholder([ng.make_axis(2**40)]))


def test_the_demo_trains_as_on_the_cpu(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples")
    digits = pytest.importorskip("digits", reason="needs scikit-learn, matplotlib and tqdm")

    data, losses = digits.load_digits(), []
    for device in ("gpu", "cpu"):
        rng = np.random.default_rng(0)
        model = digits.Recogniser(make_transformer(device), rng)
        strips = digits.make_strips(data.images / 16, data.target, rng)
        losses.append([model.train(strips, 0.003) for _ in range(4)])
    np.testing.assert_allclose(*losses, rtol=1e-5)
    assert losses[0][-1] < losses[0][0] / 2


def test_the_self_check_covers_the_gpu():
    assert re.search(r"gpu check: passed", run(sys.executable, "-m", "ctc_op"))
