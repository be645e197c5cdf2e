"""ctc_op.torch with the real kernels: on a GPU, or with CPU tensors on the stand-in driver."""

import contextlib
import ctypes
import os
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pytest

from ctc_op._core import gpu
from tests.contract import ANSWERS, REFUSALS, assert_accurate, random_problem
from tests.drop_ins import ALPHABETS, DTYPES, feasible_problem, through_torch, torch_arguments

torch = pytest.importorskip("torch")

from ctc_op.torch import ctc_loss, forced_align  # noqa: E402
from tests.torch.cuda_route import on_stand_in  # noqa: E402

pytestmark = pytest.mark.gpu
needs_hardware = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a real GPU")


@pytest.fixture(autouse=True)
def device():
    is_simulated = not gpu.missing() and hasattr(ctypes.CDLL("libcuda.so.1"), "stand_in_count")
    if not (is_simulated or torch.cuda.is_available()):
        (pytest.fail if os.environ.get("CTC_OP_NEEDS_GPU") else pytest.skip)("PyTorch sees no GPU")
    gpu.require(0)  # or the drop-in would pass by falling back on the CPU
    with on_stand_in() if is_simulated else contextlib.nullcontext():
        yield "cpu" if is_simulated else "cuda"


def step(scores, *rest, function=ctc_loss, **options):
    loss = function(scores.log_softmax(2), *rest, **options)
    return loss.detach(), torch.autograd.grad((3 * loss).sum(), scores)[0]


def assert_as_pytorch(results, problem, **options):
    scores, *rest = torch_arguments(problem.astype(np.float64))
    expected = step(scores, *rest, function=torch.nn.functional.ctc_loss, **options)
    found = [result.double().cpu() for result in results]
    torch.testing.assert_close(found, list(expected), rtol=1e-6, atol=3e-6)


@pytest.mark.parametrize("name", ANSWERS)
def test_the_stated_answer(name, device):
    ANSWERS[name].check(*through_torch(ANSWERS[name].problem, device=device))


@pytest.mark.parametrize("classes", ALPHABETS)
@pytest.mark.parametrize("dtype", DTYPES)
def test_every_dtype_is_accurate(dtype, classes, device):
    problem = random_problem(90, 20, classes, 9).astype(dtype)
    assert_accurate(problem, *through_torch(problem, device=device))


@pytest.mark.parametrize("classes", ALPHABETS)
@pytest.mark.parametrize("reduction", ["none", "sum", "mean"])
def test_every_reduction_is_pytorchs(reduction, classes, device):
    problem = feasible_problem(classes)
    results = step(*torch_arguments(problem, device), reduction=reduction)
    assert_as_pytorch(results, problem, reduction=reduction)


def test_a_wrong_label_on_the_device_spoils_only_its_utterance(device):
    costs, _ = through_torch(REFUSALS["label at A"][0], device=device)
    assert np.isnan(costs).tolist() == [False, True]


def test_a_new_thread_needs_no_context(device):
    scores, *rest = torch_arguments(feasible_problem(), device)
    log_probs = scores.detach().log_softmax(2)
    expected = ctc_loss(log_probs, *rest)
    ctc_loss(log_probs, *rest)  # leaves memory in the cache, so that PyTorch makes no context
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(ctc_loss, log_probs, *rest).result() == expected


@pytest.mark.parametrize("classes", ALPHABETS)
def test_a_device_without_kernels_gives_the_same(classes, device):
    problem = feasible_problem(classes)
    with (
        mock.patch.object(gpu, "_objections", {0: f"{classes} reasons"}),
        pytest.warns(UserWarning, match=f"{classes} reasons"),
    ):
        results = step(*torch_arguments(problem, device))
    assert_as_pytorch(results, problem)


@needs_hardware
@pytest.mark.parametrize("classes", ALPHABETS)
def test_forced_alignment_is_the_cpus(classes):
    scores, *rest = torch_arguments(feasible_problem(classes))
    arguments = [scores.detach().log_softmax(2).transpose(0, 1), *rest]
    found = forced_align(*(tensor.cuda() for tensor in arguments))
    torch.testing.assert_close([tensor.cpu() for tensor in found], list(forced_align(*arguments)))


@needs_hardware
@pytest.mark.parametrize("transcripts_on", ["cpu", "cuda"])
def test_it_runs_on_the_current_stream_and_never_waits(transcripts_on):
    scores, *rest = torch_arguments(feasible_problem(), "cuda")
    rest = [tensor.to(transcripts_on) for tensor in rest]
    expected = torch.autograd.grad(ctc_loss(scores, *rest, from_logits=True), scores)
    late = torch.zeros_like(scores)
    torch.cuda.synchronize()
    torch.cuda.set_sync_debug_mode("error")
    try:
        with torch.cuda.stream(torch.cuda.Stream()):
            torch.cuda._sleep(10**8)  # any other stream would find zeros
            late.copy_(scores.detach()).requires_grad_()
            gradient = torch.autograd.grad(ctc_loss(late, *rest, from_logits=True), late)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    torch.cuda.synchronize()
    torch.testing.assert_close(gradient, expected, rtol=0, atol=0)


@needs_hardware
def test_a_cuda_graph_replays_on_new_lengths():
    problem = feasible_problem()
    scores, *rest = torch_arguments(problem, "cuda")
    graph = torch.cuda.CUDAGraph()
    step(*torch_arguments(problem, "cuda"))
    with torch.cuda.graph(graph):
        results = step(scores, *rest)
    problem.frame_counts -= 2
    rest[1] -= 2
    graph.replay()
    assert_as_pytorch(results, problem)


@needs_hardware
def test_reduce_overhead_does_not_freeze_lengths_on_the_cpu():
    problem, compiled = feasible_problem(), torch.compile(ctc_loss, mode="reduce-overhead")
    for _ in range(4):  # it warms up, records, and then replays
        problem.frame_counts[2] -= 1
        scores, labels, *counts = torch_arguments(problem, "cuda")
        results = step(scores, labels, *(count.cpu() for count in counts), function=compiled)
        assert_as_pytorch(results, problem)


@needs_hardware
@pytest.mark.filterwarnings("ignore:ctc-op computes the loss")
def test_reduce_overhead_works_on_a_device_without_kernels():
    torch.compiler.reset()
    problem, compiled = feasible_problem(), torch.compile(ctc_loss, mode="reduce-overhead")
    with mock.patch.object(gpu, "_objections", {0: "it has no kernels"}):
        for _ in range(4):
            problem.frame_counts[2] -= 1
            assert_as_pytorch(step(*torch_arguments(problem, "cuda"), function=compiled), problem)
    torch.compiler.reset()
