"""ctc_op.torch off the CPU, with the CPU answering for the kernels."""

from dataclasses import replace
from unittest import mock

import numpy as np
import pytest

from ctc_op._core import gpu
from ctc_op._core.options import Options
from tests.contract import REFUSALS, assert_same_bits
from tests.drop_ins import (
    ALPHABETS,
    DTYPES,
    feasible_problem,
    through_torch,
    torch_arguments,
)

torch = pytest.importorskip("torch")

from torch._subclasses import FakeTensorMode  # noqa: E402
from torch.utils._python_dispatch import TorchDispatchMode  # noqa: E402

from ctc_op.torch import _cuda, _operators, ctc_loss  # noqa: E402
from tests.torch.cuda_route import STREAM, cuda_route  # noqa: E402
from tests.torch.other_device import lazy_device  # noqa: E402


@pytest.mark.parametrize("transcripts_on", ["cpu", "cuda"])
@pytest.mark.parametrize("classes", ALPHABETS)
@pytest.mark.parametrize("dtype", DTYPES)
def test_the_kernels_are_told_all_that_the_cpu_is(dtype, classes, transcripts_on):
    problem = feasible_problem(classes, blank=-1, zero_infinity=True, from_logits=classes < 10)
    problem = replace(problem.astype(dtype), frame_counts=np.array([24, 2, 19, 15]))
    weights = np.array([2, 1, -3, 0.5], np.float64 if dtype == np.float64 else np.float32)
    with cuda_route(transcripts_on) as calls:
        results = through_torch(problem, weights)
    assert {stream for *_, stream in calls} == {STREAM}
    assert_same_bits(results, through_torch(problem, weights))


@pytest.mark.parametrize(
    "form",
    [
        lambda x, y, t, n: (x.transpose(0, 1), y, t, n, True),
        lambda x, y, t, n: (x.mT.contiguous().mT, y.T.contiguous().T, t[:, None], n[None], False),
        lambda x, y, t, n: (x, y.bfloat16(), t.byte(), n.int(), False),
        lambda x, y, t, n: (x[:, 0], y[0], None, None, False),
    ],
    ids=["batch first", "strided", "other dtypes", "one utterance"],
)
def test_every_form_reaches_the_kernels_in_theirs(form):
    logits, *rest = torch_arguments(feasible_problem())

    def step():
        *arguments, batch_first = form(logits, *rest)
        loss = ctc_loss(*arguments, batch_first=batch_first, unnormalized=True)
        return loss, torch.autograd.grad(loss, logits)

    with cuda_route():
        results = step()
    torch.testing.assert_close(results, step(), rtol=0, atol=0)


def test_tensors_on_the_device_are_used_where_they_lie():
    scores, targets, *counts = torch_arguments(feasible_problem().astype(np.float16))
    with cuda_route() as calls:
        ctc_loss(scores.transpose(0, 1), targets, *counts, batch_first=True, unnormalized=True)
    assert calls == [[scores.data_ptr(), targets.data_ptr(), STREAM]]


def test_a_fractional_label_on_the_device_is_not_rounded():
    labels = torch.tensor([2, 1.5, np.nan, np.inf])
    assert _cuda.readable(labels, labels).owner.tolist() == [2, -1, -1, -1]


@pytest.mark.parametrize("name", REFUSALS)
def test_values_on_the_host_are_refused_before_anything_is_queued(name):
    problem, _, pattern = REFUSALS[name]
    scores, *rest = torch_arguments(problem)
    with cuda_route("cpu") as calls, pytest.raises(ValueError, match=pattern):
        ctc_loss(scores, *rest, problem.blank, unnormalized=True)
    assert not calls


def test_the_operator_puts_its_results_on_the_scores_device():
    with FakeTensorMode():
        scores = torch.empty(24, 4, 7, device="cuda", dtype=torch.float16)
        labels = torch.empty(4, 5, dtype=torch.int64)
        call = scores, labels, None, None, Options().as_floats(), "torch"
        costs, _ = torch.ops.ctc_op.loss(False, *call)
        gradient = torch.ops.ctc_op.gradient(costs, *call)
    assert (costs.device, costs.dtype) == (scores.device, torch.float32)
    assert (gradient.device, gradient.dtype) == (scores.device, torch.float16)


@pytest.mark.parametrize("transcripts_on", ["cpu", "cuda"])
def test_only_the_first_call_waits_to_look_for_unnormalised_scores(transcripts_on, native_losses):
    logits, *rest = torch_arguments(feasible_problem())
    with cuda_route(transcripts_on), mock.patch.object(_cuda, "_checked_classes", set()):
        ctc_loss(logits, *rest, unnormalized=True)
        for _ in range(2):  # A loop that skips bad batches must not get past the check.
            with pytest.raises(ValueError, match=r"^log_probs.*unnormalized=True"):
                ctc_loss(logits, *rest)
        ctc_loss(logits.log_softmax(2), *rest)
        native_losses.clear()
        ctc_loss(logits, *rest)
    assert [loss.batch.scores.device for loss in native_losses] == ["cuda"]


def test_labels_on_the_cpu_cannot_be_captured_in_a_cuda_graph():
    with (
        cuda_route("cpu"),
        mock.patch("torch.cuda.is_current_stream_capturing", return_value=True),
        pytest.raises(RuntimeError, match="keep labels and lengths on the GPU"),
    ):
        ctc_loss(*torch_arguments(feasible_problem()))


def traced_step(objection, transcripts_on):
    """The calls of our operators that the compiler records for a step on a GPU."""
    calls = []

    class Recorder(TorchDispatchMode):
        def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
            if operator.namespace == "ctc_op" and len(args) > 1:
                calls.append((operator, {x.device.type for x in args[2:5]}))
            return operator(*args, **(kwargs or {}))

    with (
        FakeTensorMode(),
        Recorder(),
        mock.patch("torch.compiler.is_compiling", return_value=True),
        mock.patch.object(gpu, "_objections", {0: objection}),
    ):
        scores = torch.empty(24, 4, 300, device="cuda")
        labels = torch.empty(4, 5, dtype=torch.int64, device=transcripts_on)
        counts = torch.empty(4, dtype=torch.int64, device=transcripts_on)
        with mock.patch.object(_operators, "loss", wraps=_operators.loss) as spy:
            costs = ctc_loss(scores, labels, counts, counts, reduction="none")
        _operators.gradient(costs, *spy.call_args.args[1:])  # as the backward pass would
    return calls


@pytest.mark.parametrize("transcripts_on", ["cpu", "cuda"])
def test_the_compiler_moves_lengths_to_the_gpu_before_the_operator(transcripts_on):
    """Otherwise a CUDA graph would record the operator's own copy, and so freeze them."""
    ours = torch.ops.ctc_op
    expected = [(ours.loss.default, {"cuda"}), (ours.gradient.default, {"cuda"})]
    assert traced_step(None, transcripts_on) == expected


@pytest.mark.parametrize("transcripts_on", ["cpu", "cuda"])
def test_without_kernels_the_compiler_is_told_not_to_capture_the_loss(transcripts_on):
    """The tag tells a recent compiler. An older one captures no graph that has a CPU tensor."""
    calls = traced_step("a wrong result", transcripts_on)
    assert [devices for _, devices in calls] == [{"cpu"}, {"cpu"}]
    for operator, _ in calls:
        assert set(_operators.UNCAPTURABLE.get("tags", ())) <= set(operator.tags)
        assert operator.name().startswith("ctc_op::uncaptured_")


def test_without_kernels_a_capture_by_hand_is_refused_with_the_reason():
    with (
        cuda_route(),
        mock.patch.object(gpu, "why_unusable", return_value="an old driver"),
        mock.patch("torch.cuda.is_current_stream_capturing", return_value=True),
        pytest.raises(RuntimeError, match=r"cannot capture the loss.*: an old driver"),
    ):
        ctc_loss(*torch_arguments(feasible_problem()))


def test_the_operators_for_a_gpu_without_kernels_give_the_same_bits():
    scores, *rest = torch_arguments(feasible_problem())
    call = scores, *rest, Options().as_floats(), "torch"
    costs = [f(False, *call)[0] for f in _operators.LOSSES]
    weights = torch.tensor([1.0, 2, 3, 4])
    expected = torch.autograd.grad(costs[0], scores, weights)[0]
    assert torch.equal(*costs)
    assert torch.equal(torch.autograd.grad(costs[1], scores, weights)[0], expected)
    assert torch.equal(torch.ops.ctc_op.uncaptured_gradient(weights, *call), expected)


def test_without_kernels_it_says_once_that_it_uses_the_cpu():
    with (
        cuda_route(),
        mock.patch.object(gpu, "why_unusable", return_value="no nvcc"),
        pytest.warns(UserWarning, match="on the CPU: no nvcc") as warnings,
    ):
        answers = [_cuda.has_kernels(torch.zeros(1)) for _ in range(2)]
    assert (answers, len(warnings)) == ([False, False], 1)


def test_another_device_goes_through_the_cpu():
    lazy_device()
    logits, *rest = torch_arguments(feasible_problem())
    loss = ctc_loss(logits.log_softmax(2).to("lazy"), *(tensor.to("lazy") for tensor in rest))
    assert loss.device.type == "lazy"
    results = [
        (x.cpu(), torch.autograd.grad(x, logits))
        for x in (loss, ctc_loss(logits.log_softmax(2), *rest))
    ]
    torch.testing.assert_close(*results)
