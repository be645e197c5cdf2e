"""Label graphs through PyTorch's loss. tests/label_graph checks the kernel itself."""

from contextlib import nullcontext

import numpy as np
import pytest
from numpy.testing import assert_allclose

import ctc_op
from ctc_op import LabelGraph

torch = pytest.importorskip("torch")

from ctc_op.torch import CTCLoss, ctc_loss, forced_align, linear_ctc_loss  # noqa: E402
from tests.torch.other_device import Traffic, compact_route, lazy_device  # noqa: E402

GRAPHS = [
    LabelGraph.from_slots([..., 1, [(2, 3), (4,), ()], ...]),
    LabelGraph([(0, 1, 5, 0.3), (0, 2, 2), (1, 2, 5)]),
    LabelGraph.from_slots([]),
]
MOST_LABELS, LENGTHS = np.array([3, 2, 1]), [12, 7, 9]


def scores(classes=7, dtype=torch.float64):
    generator = torch.Generator().manual_seed(0)
    return torch.randn(12, 3, classes, generator=generator).to(dtype).requires_grad_()


@pytest.mark.parametrize("route", [nullcontext, compact_route])
@pytest.mark.parametrize("from_logits", [True, False])
@pytest.mark.parametrize(
    ("reduction", "weights"),
    [("none", np.array([2.0, -1, 0.5])), ("sum", 3 * np.ones(3)), ("mean", 1 / MOST_LABELS)],
)
def test_the_loss_and_its_gradient_are_numpys(route, from_logits, reduction, weights):
    given = scores() if from_logits else scores().log_softmax(-1)
    costs, gradient = ctc_op.ctc_loss_and_grad(given, GRAPHS, LENGTHS, from_logits=from_logits)
    with route():
        loss = CTCLoss(reduction=reduction, from_logits=from_logits)(given, GRAPHS, LENGTHS, None)
        total = loss @ torch.tensor(weights) if reduction == "none" else 3 * loss
        for _ in range(2):
            [found] = torch.autograd.grad(total, given, retain_graph=True)
            assert_allclose(found, gradient * weights[:, None], atol=1e-12)
    assert_allclose(total.item(), costs @ weights)


@pytest.mark.parametrize("route", [nullcontext, compact_route])
@pytest.mark.parametrize(
    ("dtype", "step"), [(torch.float32, 1e-6), (torch.float16, 2**-11), (torch.bfloat16, 2**-8)]
)
def test_every_dtype(route, dtype, step):
    logits = scores(dtype=dtype)
    costs, gradient = ctc_op.ctc_loss_and_grad(logits.double(), GRAPHS, LENGTHS)
    with route():
        loss = ctc_loss(
            logits, GRAPHS, torch.tensor(LENGTHS), None, reduction="sum", from_logits=True
        )
        (100 * loss).backward()
    assert_allclose(loss.item(), costs.sum(), rtol=1e-6)
    assert_allclose(logits.grad.double(), 100 * gradient, rtol=step, atol=1e-4)


@pytest.mark.parametrize("route", [nullcontext, compact_route])
def test_zero_infinity_and_padding(route):
    log_probs = scores().log_softmax(-1).detach()
    log_probs[5:, 0] = torch.nan
    log_probs.requires_grad_()
    with route():
        costs = ctc_loss(log_probs, GRAPHS, [5, 0, 9], None, reduction="none", zero_infinity=True)
        costs.sum().backward()
    assert (costs != 0).tolist() == [True, False, True]
    assert log_probs.grad.isfinite().all()
    assert not log_probs.grad[:, 1].any()


@pytest.mark.parametrize("from_logits", [True, False])
def test_only_the_needed_columns_leave_another_device(from_logits):
    on_cpu = scores(5000, torch.float32).log_softmax(-1).detach()
    costs, gradient = ctc_op.ctc_loss_and_grad(on_cpu, GRAPHS, LENGTHS, from_logits=from_logits)
    given = on_cpu.to(lazy_device()).requires_grad_()
    with Traffic() as traffic:
        options = {"from_logits": from_logits, "unnormalized": True}
        loss = ctc_loss(given, GRAPHS, LENGTHS, None, reduction="sum", **options)
    loss.backward()
    assert 0 < traffic.bytes < on_cpu.nbytes / 100
    assert_allclose(loss.item(), costs.sum(), rtol=1e-6)
    assert_allclose(given.grad.cpu(), gradient, atol=1e-6)


def test_torch_compile_gives_the_same_step():
    def step(logits, graphs):
        return 2 * CTCLoss()(logits.log_softmax(-1), graphs, LENGTHS, None)

    compiled, logits = torch.compile(step, backend="aot_eager"), scores()
    for graphs in GRAPHS, GRAPHS[::-1]:
        found, expected = (torch.autograd.grad(f(logits, graphs), logits) for f in (compiled, step))
        torch.testing.assert_close(found, expected)


def test_a_data_loaders_workers_can_make_graphs():
    loader = torch.utils.data.DataLoader(
        GRAPHS, 3, num_workers=1, collate_fn=list, multiprocessing_context="spawn"
    )
    assert list(loader) == [GRAPHS]


def test_what_cannot_take_a_graph_says_so():
    def loss(logits, **options):
        return ctc_loss(logits, GRAPHS, LENGTHS, None, from_logits=True, **options)

    logits = scores()
    for call in [
        lambda: torch.autograd.grad(loss(logits), logits, create_graph=True),
        lambda: torch.func.grad(loss)(logits),
        lambda: torch.jit.trace(loss, logits),
        lambda: loss(logits, delay_penalty=0.1),
        lambda: linear_ctc_loss(logits, torch.eye(7).double(), None, GRAPHS, LENGTHS, None),
        lambda: forced_align(logits[None, :, 0], GRAPHS[:1]),
    ]:
        with pytest.raises((ValueError, TypeError), match="LabelGraph"):
            call()
