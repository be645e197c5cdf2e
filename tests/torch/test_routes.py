"""Whichever route a call takes, it gives the same answer or the same refusal."""

import contextlib
import functools
import importlib
import threading
from unittest import mock

import numpy as np
import pytest

import ctc_op
from tests.contract import REFUSALS
from tests.drop_ins import feasible_problem, torch_arguments

torch = pytest.importorskip("torch")

from torch.autograd import forward_ad  # noqa: E402
from torch.distributed._functional_collectives import AsyncCollectiveTensor  # noqa: E402

from ctc_op.torch import (  # noqa: E402
    _eager,
    _internals,
    _linear,
    _tensors,
    ctc_loss,
    forced_align,
    linear_ctc_loss,
)
from tests.torch.cuda_route import cuda_route  # noqa: E402

assert_equal = functools.partial(torch.testing.assert_close, rtol=0, atol=0)
unfused = functools.partial(ctc_loss, from_logits=True)


def fused(scores, *rest, **options):
    return linear_ctc_loss(scores, torch.eye(scores.shape[-1]), None, *rest, **options)


def aligned(scores, *rest, **options):
    return forced_align(scores.transpose(0, 1), *rest, **options)[1].sum()


def step(function, scores, *rest, **options):
    loss = function(scores, *rest, **options)
    return loss, torch.autograd.grad(loss.sum(), scores)[0]


ROUTES = {"cpu": contextlib.nullcontext, "cuda": cuda_route}


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("function", [unfused, fused, aligned])
@pytest.mark.parametrize("which", range(4), ids=["scores", "labels", "frames", "counts"])
def test_a_wrapper_with_no_memory_of_its_own_is_read_through(function, which, route):
    arguments = list(torch_arguments(feasible_problem()))
    expected = step(function, *arguments)
    wrapper = AsyncCollectiveTensor(arguments[which].detach())
    arguments[which] = wrapper.requires_grad_(which == 0)
    with ROUTES[route]():
        results = step(function, *arguments)
    torch.testing.assert_close([x + 0 for x in results], list(expected))


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("function", [unfused, fused])
@pytest.mark.parametrize("reduction", ["none", "mean"])
def test_an_adjoint_may_be_such_a_wrapper(function, reduction, route):
    scores, *rest = torch_arguments(feasible_problem())
    loss, expected = step(function, scores, *rest, reduction=reduction)
    with ROUTES[route]():
        loss = function(scores, *rest, reduction=reduction)
        (found,) = torch.autograd.grad(loss, scores, AsyncCollectiveTensor(0 * loss.detach() + 4))
    torch.testing.assert_close(found + 0, 4 * expected)


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("which", range(4), ids=["scores", "labels", "frames", "counts"])
def test_a_view_whose_memory_holds_the_negatives_is_read_by_its_values(which, route):
    arguments = list(torch_arguments(feasible_problem()))
    expected = unfused(*arguments)
    arguments[which] = torch._neg_view(-arguments[which])
    with ROUTES[route]():
        assert_equal(unfused(*arguments), expected)


@pytest.mark.parametrize("function", [unfused, fused, aligned])
@pytest.mark.parametrize("which", [1, 2, 3], ids=["labels", "frames", "counts"])
def test_labels_or_lengths_that_have_no_values_are_refused(function, which):
    arguments = list(torch_arguments(feasible_problem()))
    arguments[which] = arguments[which].to("meta")
    with pytest.raises(ValueError, match="are on meta, but"):
        function(*arguments)


def test_no_address_of_0_reaches_the_library():
    with pytest.raises(TypeError, match="AsyncCollectiveTensor on cpu has no memory to read"):
        _tensors.address_of(AsyncCollectiveTensor(torch.ones(3)))


def refusal_of(function, *arguments):
    with pytest.raises(RuntimeError, match=r"utterance|must|blank") as caught:
        function(*arguments)
    return caught.type, str(caught.value)


def under_func(function):
    return torch.func.grad(function)


def compiled(function):
    torch.compiler.reset()
    return torch.compile(function, backend="eager")


@pytest.mark.parametrize("name", REFUSALS)
def test_traced_code_refuses_in_the_words_of_eager_code(name):
    problem, *_ = REFUSALS[name]
    arguments = *torch_arguments(problem), problem.blank
    assert refusal_of(under_func(unfused), *arguments) == refusal_of(unfused, *arguments)


@pytest.mark.parametrize("trace", [under_func, compiled])
@pytest.mark.parametrize(
    "transcripts",
    [
        ([[1, 2, 3], [4]], None, [3, 2]),
        ([[1, 2, 3], [4]], None, [3, 5]),
        ([[1, 2, 3], [4]], None, [3, -1]),
        ([[1, 2, 3], [-1]], None, None),
        ([[1, 2, 3], [2.1]], None, None),
        ([[1, 2, 3], [[4]]], None, None),
        ([[1, 2, 3], [4], [5]], None, None),
        ([torch.tensor([1, 2, 3]), torch.tensor([4])], None, torch.tensor([3, 2])),
        ([[True], [True]], None, None),
        ([[1], [2]], [9, 8.1], None),
        ([[1], [2]], None, [1, 1, 1]),
        (["ab", "c"], None, None),
        (np.array([1, 2, 9]), None, [1, 2]),
    ],
    ids=str,
)
def test_listed_labels_meet_the_same_rules_on_every_route(transcripts, trace):
    arguments = torch.zeros(9, 2, 7), *transcripts
    assert refusal_of(trace(unfused), *arguments) == refusal_of(unfused, *arguments)


PRIVATE_NAMES = {
    "_C": torch,
    "__file__": torch._C,
    "_are_functorch_transforms_active": torch._C,
    "_len_torch_dispatch_stack": torch._C,
    "_current_level": forward_ad,
}


@contextlib.contextmanager
def imported_without(name):
    """PyTorch needs its own names, so it gets this one back once we have looked for it."""
    try:
        with mock.patch.dict(vars(PRIVATE_NAMES[name])):
            delattr(PRIVATE_NAMES[name], name)
            importlib.reload(_internals)
        yield
    finally:
        importlib.reload(_internals)


@pytest.mark.parametrize("name", PRIVATE_NAMES)
def test_everything_works_without_any_one_private_name(name):
    scores, *rest = torch_arguments(feasible_problem())

    def results():
        with forward_ad.dual_level():
            dual = unfused(forward_ad.make_dual(scores.detach(), scores.detach()), *rest)
            tangent = forward_ad.unpack_dual(dual).tangent
        steps = [step(f, scores, *rest) for f in (unfused, fused, aligned, compiled(unfused))]
        return *steps, tangent, under_func(unfused)(scores, *rest)

    expected = results()
    with imported_without(name):
        assert _internals.is_traced(scores) == (name != "__file__")
        torch.testing.assert_close(results(), expected)


@pytest.mark.parametrize(("function", "module"), [(unfused, _eager), (fused, _linear)])
def test_threads_that_share_a_retained_graph_each_get_their_own_gradient(function, module):
    scores, *rest = torch_arguments(feasible_problem())
    _, expected = step(function, scores, *rest)
    loss, found, barrier = function(scores, *rest), {}, threading.Barrier(3, timeout=60)

    def is_traced(*arguments):
        """Holds each thread inside the backward pass, before any of them has scaled anything."""
        if threading.get_ident() not in arrived:
            arrived.add(threading.get_ident())
            barrier.wait()
        return _internals.is_traced(*arguments)

    def work(factor):
        (found[factor],) = torch.autograd.grad(factor * loss, scores, retain_graph=True)

    arrived, threads = set(), [threading.Thread(target=work, args=[k]) for k in (2, 4, 8)]
    with mock.patch.object(module, "is_traced", is_traced):
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    assert_equal(found, {factor: factor * expected for factor in (2, 4, 8)})


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_the_numpy_loss_names_scores_that_are_not_on_the_cpu(dtype):
    with pytest.raises(TypeError, match=r"logits cannot be read as an array.*cpu\(\)"):
        ctc_op.ctc_loss(torch.zeros(9, 7, dtype=dtype, device="meta"), [1, 2])
