"""linear_ctc_loss in a training program: its memory, the compiler, transforms and processes."""

import itertools
import sys

import pytest

from tests.contract import random_problem
from tests.drop_ins import feasible_problem, to_torch, transcripts
from tests.programs import run_python

torch = pytest.importorskip("torch")

from torch.utils.checkpoint import checkpoint  # noqa: E402
from torch.utils.flop_counter import FlopCounterMode  # noqa: E402

from ctc_op.torch import _projection, ctc_loss, linear_ctc_loss  # noqa: E402
from tests.torch.test_linear import layer_for  # noqa: E402


def unfused(hidden, weight, bias, *rest, **options):
    logits = torch.nn.functional.linear(hidden, weight, bias)
    return ctc_loss(logits, *rest, from_logits=True, **options)


def arguments(problem, **options):
    return *layer_for(problem, **options), *map(to_torch, transcripts(problem))


def step(function, *arguments, **options):
    loss = function(*arguments, **options)
    trained = [x for x in arguments[:3] if x is not None and x.requires_grad]
    adjoint = torch.linspace(-3, 2, loss.numel()).reshape(loss.shape)
    return loss, torch.autograd.grad(loss, trained, adjoint.to(loss.dtype))


def peak_bytes(function):
    with torch.profiler.profile(profile_memory=True) as profile:
        function()
    events = [e for e in profile.profiler.kineto_results.events() if e.name() == "[memory]"]
    events.sort(key=lambda event: event.start_ns())
    return max(itertools.accumulate(event.nbytes() for event in events))


@pytest.mark.parametrize("reduction", ["mean", "none"])
@pytest.mark.parametrize("shape", [(60, 15, 12_000, 16), (400, 190, 12_000, 2)], ids=str)
def test_it_takes_under_a_fifth_of_the_logits_memory(shape, reduction):
    problem = random_problem(*shape)
    given = arguments(problem, features=32, dtype=torch.float32)
    peak = peak_bytes(lambda: step(linear_ctc_loss, *given, reduction=reduction))
    assert 0 < peak - given[1].nbytes - given[2].nbytes < problem.scores.nbytes / 5


@pytest.mark.parametrize(
    ("mode", "trained", "products"),
    [
        (torch.enable_grad, [0, 1, 2], 3),
        (torch.enable_grad, [0], 2),
        (torch.no_grad, [0, 1, 2], 1),
        (torch.inference_mode, [0, 1, 2], 1),
    ],
)
def test_only_live_frames_and_wanted_gradients_cost_products(mode, trained, products, monkeypatch):
    problem = feasible_problem(3000)
    problem.frame_counts[1] = 2  # too short, which must not cost a second round
    given = [x.detach().requires_grad_(i in trained) for i, x in enumerate(arguments(problem))]
    compute, counts = _projection.costs_and_gradients, []
    in_place = {torch.ops.aten.addmm_: lambda _, a, b, **__: 2 * a[0] * a[1] * b[1]}

    def counted(*arguments):  # a counter around the whole call would see one opaque operator
        with FlopCounterMode(display=False, custom_mapping=in_place) as counter:
            results = compute(*arguments)
        counts.append(counter.get_total_flops())
        return results

    monkeypatch.setattr(_projection, "costs_and_gradients", counted)
    with mode():
        loss = linear_ctc_loss(*given)
    if loss.requires_grad:
        (2 * loss).backward()
    one_product = 2 * problem.frame_counts.sum() * given[1].numel()
    assert sum(counts) / one_product == pytest.approx(products, rel=0.01)


@pytest.mark.parametrize("reduction", ["mean", "none"])
def test_it_compiles_whole_and_once_for_changing_shapes(reduction):
    torch.compiler.reset()
    compiled = torch.compile(linear_ctc_loss, fullgraph=True, dynamic=True, backend="aot_eager")
    for i, shape in enumerate([(24, 5, 40, 4), (31, 7, 40, 3), (17, 3, 40, 9)]):
        given = arguments(random_problem(*shape))
        with torch._dynamo.config.patch(error_on_recompile=i > 0):
            results = step(compiled, *given, reduction=reduction, delay_penalty=0.1)
        expected = step(unfused, *given, reduction=reduction, delay_penalty=0.1)
        torch.testing.assert_close(results, expected)


def test_compiled_it_follows_autocast_with_no_bias_and_lists():
    hidden, weight, _, targets, *counts = arguments(feasible_problem(), dtype=torch.float32)
    given = hidden.bfloat16(), weight, None, targets, *(x.tolist() for x in counts)

    def loss(*given):
        with torch.autocast("cpu"):
            return linear_ctc_loss(*given)

    compiled = torch.compile(loss, fullgraph=True, backend="aot_eager")
    torch.testing.assert_close(step(compiled, *given), step(loss, *given), rtol=0, atol=0)


def test_the_operator_is_what_it_tells_the_compiler():
    hidden, weight, *rest = arguments(feasible_problem())
    layer = hidden.transpose(0, 1), weight.T.contiguous().T
    call = None, [1, 1, 0], *layer, *rest, [0, 1, 1, 0, 2, 0, 0], torch.float64
    checks = "test_schema", "test_autograd_registration", "test_faketensor"
    torch.library.opcheck(torch.ops.ctc_op.linear_loss.default, call, test_utils=checks)


@pytest.mark.parametrize("use_reentrant", [False, True])
def test_it_can_be_checkpointed(use_reentrant):
    given = arguments(feasible_problem())
    (-3 * checkpoint(linear_ctc_loss, *given, use_reentrant=use_reentrant)).backward()
    torch.testing.assert_close(tuple(x.grad for x in given[:3]), step(unfused, *given)[1])


def test_lengths_may_be_reused_before_the_backward_pass():
    given = arguments(feasible_problem())
    expected = torch.autograd.grad(unfused(*given).sum(), given[:3])
    loss = linear_ctc_loss(*given)
    torch.autograd.grad(loss, given[:3], retain_graph=True)
    given[4].zero_()
    torch.testing.assert_close(torch.autograd.grad(loss, given[:3]), expected)


def test_per_sample_gradients_and_jacobians_are_right():
    def transformed(loss):
        gradients = torch.vmap(torch.func.grad(loss, (0, 1, 2)), (1, None, None, 0, 0, 0))
        jacobians = torch.func.jacrev(lambda *x: loss(*x, reduction="none"), (0, 1, 2))
        return gradients(*given), jacobians(*given)

    given = arguments(feasible_problem())
    torch.testing.assert_close(transformed(linear_ctc_loss), transformed(unfused))


@pytest.mark.parametrize("reduction", ["mean", "none"])
def test_a_second_or_forward_mode_derivative_is_an_error_that_names_the_way_out(reduction):
    hidden, *rest = given = arguments(feasible_problem())

    def loss(hidden):
        return linear_ctc_loss(hidden, *rest, reduction=reduction).sum()

    gradients = torch.autograd.grad(loss(hidden), given[:3], create_graph=True)
    expected = torch.autograd.grad(unfused(*given, reduction=reduction).sum(), given[:3])
    torch.testing.assert_close(gradients, expected)
    for gradient in gradients:
        with pytest.raises(NotImplementedError, match="no second derivative; use ctc_loss"):
            torch.autograd.grad(gradient.square().sum() + hidden.sum(), hidden)
    with pytest.raises(NotImplementedError, match="derivative; use ctc_loss"):
        torch.func.hessian(loss)(hidden)
    with pytest.raises(NotImplementedError, match="no forward-mode derivative; use ctc_loss"):
        torch.func.jvp(loss, (hidden,), (hidden,))


DISTRIBUTED = """
import os, sys, torch
from torch import distributed
from ctc_op.torch import linear_ctc_loss

class Model(torch.nn.Linear):
    def forward(self, hidden, targets):
        return linear_ctc_loss(hidden, self.weight, self.bias, targets, None, None)

child = os.fork()
rank = int(child == 0)
torch.manual_seed(0)
model, hidden, targets = Model(8, 50), torch.randn(20, 4, 8), torch.randint(1, 50, (4, 5))
whole = torch.nn.functional.ctc_loss(
    torch.nn.Linear.forward(model, hidden).log_softmax(2), targets, [20] * 4, [5] * 4
)
expected = torch.autograd.grad(whole, list(model.parameters()))
store = distributed.FileStore(sys.argv[1], 2)
distributed.init_process_group("gloo", store=store, rank=rank, world_size=2)
parallel = torch.nn.parallel.DistributedDataParallel(model)
for _ in range(2):
    model.zero_grad()
    parallel(hidden[:, rank::2], targets[rank::2]).backward()
    torch.testing.assert_close((model.weight.grad, model.bias.grad), expected)
distributed.barrier()
os._exit(child and os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it forks, and names Linux's loopback")
def test_two_processes_get_the_gradients_of_one(tmp_path):
    run_python(DISTRIBUTED, tmp_path / "store", GLOO_SOCKET_IFNAME="lo", OMP_NUM_THREADS="1")
