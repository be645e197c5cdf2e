"""The derivatives of `score_hypotheses`. tests/scoring checks its values."""

import pytest

torch = pytest.importorskip("torch")

from ctc_op.torch import score_hypotheses  # noqa: E402
from tests.torch.other_device import lazy_device  # noqa: E402

HYPOTHESES = [[1, 2, 2], [], [3], [1, 2, 3]]


def random_logits(*shape):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(0), dtype=torch.float64)


@pytest.mark.parametrize("options", [{}, {"from_logits": False, "unnormalized": True}])
def test_first_and_second_derivatives_equal_finite_differences(options):
    def scores(logits):
        return score_hypotheses(logits, HYPOTHESES, **options)

    logits = random_logits(6, 4).requires_grad_()
    assert torch.autograd.gradcheck(scores, logits, check_forward_ad=True, check_batched_grad=True)
    assert torch.autograd.gradgradcheck(scores, logits)


@pytest.mark.parametrize(
    ("dtype", "step"), [(torch.float64, 0), (torch.float32, 0), (torch.bfloat16, 2**-8)]
)
def test_the_gradient_over_many_groups_is_that_of_pytorchs_loss(dtype, step):
    logits = (3 * random_logits(300, 700)).to(dtype).requires_grad_()
    generator = torch.Generator().manual_seed(1)
    labels, lengths = (
        torch.randint(1, *size, generator=generator) for size in [(700, (70, 50)), (51, (70,))]
    )
    weights = random_logits(70) / 8
    (score_hypotheses(logits, labels, lengths).double() @ weights).backward()

    wide = logits.detach().double().requires_grad_()
    repeated = wide.log_softmax(1)[:, None].expand(-1, 70, -1)
    costs = torch.nn.functional.ctc_loss(repeated, labels, [300] * 70, lengths.tolist(), 0, "none")
    (-costs @ weights).backward()
    tolerance = 1e-11 if dtype == torch.float64 else 2e-6
    torch.testing.assert_close(logits.grad.double(), wide.grad, rtol=step, atol=tolerance)


@pytest.mark.parametrize("weight", [1.0, torch.nan])
def test_an_impossible_hypothesis_adds_nothing_to_the_gradient(weight):
    logits = random_logits(3, 4).requires_grad_()
    scores = score_hypotheses(logits, [[1, 1, 1], [2]])
    assert scores[0] == -torch.inf
    found = torch.autograd.grad(scores, logits, torch.tensor([weight, 1.0]).double())
    torch.testing.assert_close(found, torch.autograd.grad(score_hypotheses(logits, [[2]]), logits))


@pytest.mark.parametrize(("frames", "hypotheses"), [(0, [[], [1]]), (3, [])])
def test_nothing_to_score_has_a_gradient_of_zeros(frames, hypotheses):
    logits = random_logits(frames, 4).requires_grad_()
    score_hypotheses(logits, hypotheses).sum().backward()
    assert torch.equal(logits.grad, torch.zeros_like(logits))


def test_other_devices_the_compiler_and_torch_func_give_the_same_gradient():
    def total(logits):
        return score_hypotheses(2 * logits, HYPOTHESES).softmax(0)[0]

    logits = random_logits(6, 300).float().requires_grad_()
    [expected] = torch.autograd.grad(total(logits), logits)
    torch.testing.assert_close(torch.func.grad(total)(logits), expected)
    for result in (
        torch.compile(total, backend="aot_eager")(logits),
        total(logits.to(lazy_device())),
    ):
        torch.testing.assert_close(torch.autograd.grad(result, logits)[0], expected)
