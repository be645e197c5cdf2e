"""Second and forward-mode derivatives of ctc_op.torch, against autograd over all paths."""

import functools
import itertools
from dataclasses import replace

import numpy as np
import pytest

from tests.contract import random_problem
from tests.drop_ins import feasible_problem, torch_arguments

torch = pytest.importorskip("torch")

from torch.autograd import forward_ad, functional  # noqa: E402
from torch.func import grad, jacfwd, jacrev, jvp  # noqa: E402

import ctc_op.torch  # noqa: E402
from tests.torch.cuda_route import cuda_route  # noqa: E402

# Most tests here give random scores as log-probabilities.
ctc_loss = functools.partial(ctc_op.torch.ctc_loss, unnormalized=True)

LABELS, FRAMES = [[1, 1], [2]], [4, 3]


def by_enumeration(scores, from_logits, delay_penalty):
    """The costs as a log-sum-exp over every path, which autograd can differentiate at will."""
    log_y = scores.log_softmax(-1) if from_logits else scores
    costs = []
    for n, (labels, frames) in enumerate(zip(LABELS, FRAMES, strict=True)):
        paths = []
        for path in itertools.product(range(scores.shape[-1]), repeat=frames):
            starts = [t for t, c in enumerate(path) if c and (t == 0 or path[t - 1] != c)]
            if [path[t] for t in starts] == labels:
                delay = sum(t - frames // 2 for t in starts)
                paths.append(log_y[range(frames), n, path].sum() - delay_penalty * delay)
        costs.append(-torch.stack(paths).logsumexp(0))
    return torch.stack(costs)


def small_scores():
    return torch.tensor(np.random.default_rng(0).standard_normal((4, 2, 3)))


HESSIANS = {
    "functional": lambda f, x: functional.hessian(f, x),
    "vectorized": lambda f, x: functional.hessian(f, x, vectorize=True),
    "reverse of reverse": lambda f, x: jacrev(jacrev(f))(x),
    "forward of reverse": lambda f, x: jacfwd(jacrev(f))(x),
    "reverse of forward": lambda f, x: jacrev(jacfwd(f))(x),
    "forward of forward": lambda f, x: jacfwd(jacfwd(f))(x),
    "of each member": lambda f, x: torch.vmap(jacfwd(jacrev(f)))(torch.stack([x, x.sin()])),
    "of a mapped loss": lambda f, x: jacfwd(jacfwd(lambda y: torch.vmap(f)(y).sum()))(x[None]),
    "hvp": lambda f, x: functional.hvp(f, x, x.cos())[1],
}


@pytest.mark.parametrize("way", HESSIANS)
@pytest.mark.parametrize(("from_logits", "delay_penalty"), [(True, 0), (False, 0.3)])
def test_every_way_to_the_hessian_agrees_with_the_enumeration(way, from_logits, delay_penalty):
    options = {"from_logits": from_logits, "delay_penalty": delay_penalty}

    def ours(x):
        return ctc_loss(x, LABELS, FRAMES, None, **options).square()

    def expected(x):
        return (by_enumeration(x, **options) / torch.tensor([2, 1])).mean().square()

    results = [HESSIANS[way](f, small_scores()) for f in (ours, expected)]
    torch.testing.assert_close(*results, rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("reduction", ["none", "mean"])
@pytest.mark.parametrize("layout", ["time first", "batch first", "one utterance"])
def test_it_passes_gradgradcheck_and_forward_mode(reduction, layout):
    scores, *rest = torch_arguments(random_problem(5, 2, 3, 3).astype(np.float64))
    if layout == "one utterance":
        scores, rest = scores[:, 0], [x[0] for x in rest]
    scores = (scores.transpose(0, 1) if layout == "batch first" else scores).detach()

    def loss(x):
        options = {"reduction": reduction, "batch_first": layout == "batch first"}
        return ctc_loss(x, *rest, from_logits=True, **options)

    assert torch.autograd.gradcheck(loss, scores.requires_grad_(), check_forward_ad=True)
    assert torch.autograd.gradgradcheck(loss, scores, check_fwd_over_rev=True)


def product(scores, direction, *rest):
    loss = ctc_loss(scores, *rest, reduction="none", from_logits=True)
    (gradient,) = torch.autograd.grad(loss, scores, torch.ones_like(loss), create_graph=True)
    return torch.autograd.grad(gradient, scores, direction)[0]


def test_padding_masks_and_impossible_targets_have_no_curvature():
    problem = replace(feasible_problem(), frame_counts=np.array([2, 11, 19, 15]))
    problem.scores[11:, 1] = np.nan
    problem.scores[3, 2, 4] = -np.inf
    scores, *rest = torch_arguments(problem)
    direction = scores.detach().nan_to_num(np.nan, neginf=1).cos()
    result = product(scores, direction, *rest)
    assert result.isfinite().all()
    assert not any(part.any() for part in (result[:, 0], result[11:, 1], result[3, 2, 4]))
    assert result[:11, 1].any()
    loss = functools.partial(ctc_loss, reduction="none", from_logits=True)
    assert jvp(lambda x: loss(x, *rest), (scores,), (direction,))[1].isfinite().all()


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_is_rounded_once(dtype):
    scores, *rest = torch_arguments(feasible_problem())
    half, direction = scores.to(dtype), scores.detach().cos().to(dtype)
    expected = product(half.float(), direction.float(), *rest).to(dtype)
    torch.testing.assert_close(product(half, direction, *rest), expected, rtol=0, atol=0)


def test_float32_is_accurate_at_two_thousand_frames():
    scores, *rest = torch_arguments(random_problem(2000, 400, 29, 1))
    direction = torch.randn(scores.shape, generator=torch.Generator().manual_seed(0))
    expected = product(scores.double(), direction.double(), *rest)
    assert (product(scores, direction, *rest) - expected).abs().max() < 1e-4


def test_the_first_gradient_is_not_computed_again_for_its_history(native_losses):
    scores, *rest = torch_arguments(feasible_problem())
    product(scores, scores.detach(), *rest)
    assert len(native_losses) == 1


def test_the_cuda_route_has_it_too():
    scores, *rest = torch_arguments(feasible_problem())
    with cuda_route():
        (gradient,) = torch.autograd.grad(ctc_loss(scores, *rest), scores, create_graph=True)
    (expected,) = torch.autograd.grad(ctc_loss(scores, *rest), scores, create_graph=True)
    results = [torch.autograd.grad(x.square().sum(), scores) for x in (gradient, expected)]
    torch.testing.assert_close(*results)


def test_a_dual_tensor_gets_its_tangent():
    scores, *rest = torch_arguments(feasible_problem())
    direction = scores.detach().cos()
    with forward_ad.dual_level():
        loss = ctc_loss(forward_ad.make_dual(scores.detach(), direction), *rest)
        tangent = forward_ad.unpack_dual(loss).tangent
    (gradient,) = torch.autograd.grad(ctc_loss(scores, *rest), scores)
    torch.testing.assert_close(tangent, (gradient * direction).sum())


@pytest.mark.parametrize("outer", [jacrev, jacfwd])
@pytest.mark.parametrize("middle", [jacrev, jacfwd])
def test_a_third_derivative_is_an_error(outer, middle):
    with pytest.raises(NotImplementedError, match="no third derivative"):
        outer(middle(grad(lambda x: ctc_loss(x, LABELS, FRAMES, None))))(small_scores())


def test_a_third_backward_pass_is_an_error():
    scores = small_scores().requires_grad_()
    value = ctc_loss(scores, LABELS, FRAMES, None)
    for _ in range(2):
        value = torch.autograd.grad(value, scores, create_graph=True)[0].square().sum()
    with pytest.raises(NotImplementedError, match="no third derivative"):
        value.backward()
