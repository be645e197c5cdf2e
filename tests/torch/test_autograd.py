"""ctc_op.torch among the rest of PyTorch: autograd, the compiler, autocast and threads."""

import contextlib
import functools
import sys

import numpy as np
import pytest

from ctc_op._core.options import Options
from tests.contract import random_problem
from tests.drop_ins import ALPHABETS, feasible_problem, torch_arguments
from tests.programs import run_python

torch = pytest.importorskip("torch")

from torch.utils.checkpoint import checkpoint  # noqa: E402

import ctc_op.torch  # noqa: E402
from ctc_op.torch import CTCLoss, WarpCTCLoss  # noqa: E402

# Most tests here give random scores as log-probabilities.
ctc_loss = functools.partial(ctc_op.torch.ctc_loss, unnormalized=True)

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs libgomp and fork")
assert_equal = functools.partial(torch.testing.assert_close, rtol=0, atol=0)


@pytest.fixture(params=ALPHABETS)
def arguments(request):
    return torch_arguments(feasible_problem(request.param))


def loss_and_gradient(function, scores, *rest):
    loss = function(scores, *rest)
    return loss, *torch.autograd.grad(loss, scores)


@pytest.mark.parametrize(
    ("dtype", "keep_gradient"), [("float32", True), ("float32", False), ("bfloat16", False)]
)
@pytest.mark.parametrize("transposed", [False, True])
def test_the_operators_pass_opcheck(dtype, keep_gradient, transposed):
    scores, *rest = torch_arguments(feasible_problem())
    scores = scores.detach().to(getattr(torch, dtype))
    if transposed:
        scores = scores.transpose(0, 1).contiguous().transpose(0, 1)
    rest += [Options().as_floats(), "torch"]
    operators = torch.ops.ctc_op
    costs, _ = operators.loss(keep_gradient, scores, *rest)
    reports = [
        torch.library.opcheck(operators.gradient, (costs, scores, *rest)),
        torch.library.opcheck(operators.loss, (keep_gradient, scores.requires_grad_(), *rest)),
    ]
    assert {result for report in reports for result in report.values()} == {"SUCCESS"}


@pytest.mark.parametrize("classes", ALPHABETS)
@pytest.mark.parametrize("from_logits", [False, True])
@pytest.mark.parametrize("reduction", ["none", "mean"])
def test_the_gradient_passes_gradcheck(classes, from_logits, reduction):
    scores, *rest = torch_arguments(random_problem(6, 2, classes, 3).astype(np.float64))
    module = CTCLoss(reduction=reduction, from_logits=from_logits, unnormalized=True)
    assert torch.autograd.gradcheck(lambda x: module(x, *rest), scores, fast_mode=classes > 10)


@pytest.mark.parametrize(
    "module", [CTCLoss(unnormalized=True), WarpCTCLoss(length_average=True)], ids=repr
)
@pytest.mark.parametrize("as_lists", [False, True])
def test_it_compiles_into_one_graph_for_changing_shapes(module, as_lists):
    torch.compiler.reset()
    compiled = torch.compile(module, fullgraph=True, backend="aot_eager")
    for shape in [(24, 5, 7, 4), (30, 6, 9, 3), (17, 2, 300, 5)]:
        scores, targets, *counts = torch_arguments(random_problem(*shape))
        counts = [x.tolist() if as_lists else x for x in counts]
        assert_equal(*(loss_and_gradient(f, scores, targets, *counts) for f in (compiled, module)))
    with pytest.raises(RuntimeError, match="utterance 0 has 0 at position 0, which is the blank"):
        compiled(scores, 0 * targets, *counts)


def test_inductor_gives_the_eager_result():
    def model(logits, *rest):
        return ctc_loss(logits.log_softmax(-1).transpose(0, 1), *rest)

    logits, *rest = torch_arguments(feasible_problem())
    logits = logits.detach().transpose(0, 1).contiguous().requires_grad_()
    compiled = torch.compile(model, fullgraph=True)
    torch.testing.assert_close(*(loss_and_gradient(f, logits, *rest) for f in (compiled, model)))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_autocast_gives_a_float32_loss_of_the_scores_as_they_are(dtype, native_losses):
    features, *rest = torch_arguments(feasible_problem())
    layer = torch.nn.Linear(7, 7)
    with torch.autocast("cpu", dtype):
        logits = layer(features)
        loss = ctc_loss(logits, *rest, from_logits=True)
    assert (logits.dtype, loss.dtype) == (dtype, torch.float32)
    assert native_losses[-1].batch.scores.address == logits.data_ptr()
    widened = ctc_loss(logits.float(), *rest, from_logits=True)
    assert_equal(loss, widened)
    assert_equal(
        *(torch.autograd.grad(x, layer.weight, retain_graph=True) for x in (loss, widened))
    )


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_a_transposed_view_is_read_in_place_and_gets_a_gradient_like_it(dtype, native_losses):
    scores, *rest = torch_arguments(feasible_problem())
    view = scores.to(dtype).transpose(0, 1).contiguous().transpose(0, 1)
    _, gradient = loss_and_gradient(ctc_loss, view, *rest)
    assert native_losses[-1].batch.scores.address == view.data_ptr()
    assert gradient.stride() == view.stride()


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode, contextlib.nullcontext])
def test_no_gradient_is_computed_when_none_can_be_asked_for(mode, arguments, native_losses):
    scores, *rest = arguments
    expected = ctc_loss(scores, *rest)
    with mode():
        loss = ctc_loss(scores.detach() if mode is contextlib.nullcontext else scores, *rest)
    assert not native_losses[-1].results.gradients
    assert not loss.requires_grad
    assert loss == expected


@pytest.mark.parametrize("use_reentrant", [False, True])
def test_checkpointing_changes_nothing(arguments, use_reentrant):
    loss = checkpoint(ctc_loss, *arguments, use_reentrant=use_reentrant)
    loss.backward()
    assert_equal((loss, arguments[0].grad), loss_and_gradient(ctc_loss, *arguments))


def test_backward_can_be_repeated(arguments):
    loss = ctc_loss(*arguments)
    first, second, third = (
        torch.autograd.grad(scale * loss, arguments[0], retain_graph=True)[0].div_(scale)
        for scale in (1, -4, 1)
    )
    assert first.any()
    assert_equal([second, third], [first, first])


@pytest.mark.parametrize("reduction", ["none", "mean", "sum"])
def test_the_loss_can_be_edited_in_place(arguments, reduction):
    edited, untouched = (ctc_loss(*arguments, reduction=reduction) for _ in range(2))
    edited /= 2
    assert_equal(*(torch.autograd.grad(x.sum(), arguments[0]) for x in (edited, untouched / 2)))


@pytest.mark.parametrize("which", [0, 1], ids=["scores", "targets"])
def test_an_input_edited_before_backward_is_an_error(arguments, which):
    loss = ctc_loss(*arguments)
    with torch.no_grad():
        arguments[which].zero_()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_torch_func_gives_per_utterance_gradients(arguments):
    loss = functools.partial(ctc_loss, reduction="sum")
    _, expected = loss_and_gradient(loss, *arguments)
    assert_equal(torch.func.grad(loss)(*arguments), expected)
    assert_equal(torch.vmap(torch.func.grad(loss), (1, 0, 0, 0), 1)(*arguments), expected)


def test_meta_tensors_get_shapes_and_no_computation(native_losses):
    scores, *rest = torch_arguments(feasible_problem().astype(np.float16), "meta")
    costs = ctc_loss(scores, *rest, reduction="none")
    costs.sum().backward()
    assert (costs.shape, costs.dtype, costs.device.type) == ((4,), torch.float32, "meta")
    assert (scores.grad.shape, scores.grad.dtype) == (scores.shape, torch.float16)
    assert not native_losses


@pytest.mark.parametrize("threads", [1, 3])
def test_it_follows_torchs_thread_count(threads, native_losses):
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        ctc_loss(*torch_arguments(feasible_problem()))
    finally:
        torch.set_num_threads(before)
    assert native_losses[-1].context.threads == threads


PRELUDE = """
import os, signal, torch
torch.set_num_threads(4)
scores = torch.randn(4000, 2, 30).log_softmax(-1)  # starts OpenMP's workers

def loss():
    from ctc_op.torch import ctc_loss
    return ctc_loss(scores, [[1, 2, 3]] * 2, None, None, unnormalized=True).item()

def loss_in_a_fork():
    if os.fork() == 0:
        signal.alarm(60)
        print(loss(), flush=True)
        os._exit(0)
    os.wait()
"""


@on_linux
def test_it_runs_on_torchs_threads_and_neither_starts_nor_ends_any():
    program = """
import ctc_op.torch, torch._dynamo
for _ in range(2):
    scores.exp()  # would start again any worker that a smaller team had ended
    print(sorted(os.listdir("/proc/self/task")))
    loss()
"""
    before, after = run_python(PRELUDE + program).splitlines()
    assert before == after


@on_linux
def test_a_fork_does_not_wait_for_its_parents_threads():
    program = "loss_in_a_fork(); print(loss(), flush=True); loss_in_a_fork()"
    imported_late, parent, imported_early = run_python(PRELUDE + program).split()
    assert imported_late == parent == imported_early


def test_lengths_may_be_reused_before_the_backward_pass(arguments):
    scores, targets, *counts = arguments
    _, expected = loss_and_gradient(ctc_loss, *arguments)
    buffers = [count.numpy().copy() for count in counts]
    loss = ctc_loss(scores, targets, *map(torch.from_numpy, buffers))
    for buffer in buffers:
        buffer -= 1
    assert_equal(torch.autograd.grad(loss, scores)[0], expected)


def test_a_compiled_forward_mode_derivative_is_refused():
    scores, *rest = torch_arguments(feasible_problem())

    def tangent(x):
        return torch.func.jvp(lambda x: ctc_loss(x, *rest), (x,), (torch.ones_like(x),))

    # On Python 3.10, PyTorch 2.5 names only the instruction that passes our refusal on.
    with pytest.raises(RuntimeError, match=r"no forward-mode derivative|^RERAISE"):
        torch.compile(tangent, fullgraph=True, backend="aot_eager")(scores.detach())
