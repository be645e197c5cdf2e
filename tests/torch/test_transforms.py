"""ctc_op.torch under PyTorch's compiler, tracers, TorchScript and vmap."""

import array
import functools
import io
import warnings

import numpy as np
import pytest

from tests.contract import random_problem
from tests.drop_ins import feasible_problem, torch_arguments

torch = pytest.importorskip("torch")

from torch.fx.experimental.proxy_tensor import make_fx  # noqa: E402

from ctc_op.torch import CTCLoss, WarpCTCLoss, ctc_loss, linear_ctc_loss  # noqa: E402

assert_equal = functools.partial(torch.testing.assert_close, rtol=0, atol=0)
from_logits = functools.partial(ctc_loss, from_logits=True)


@pytest.fixture
def arguments():
    return torch_arguments(feasible_problem())


@pytest.fixture
def no_warnings():
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        yield


@pytest.mark.parametrize("form", [list, tuple])
def test_new_lengths_in_a_list_need_no_new_compilation(form):
    graphs = []
    torch.compiler.reset()
    compiled = torch.compile(
        from_logits, fullgraph=True, backend=lambda graph, _: graphs.append(graph) or graph
    )
    for seed in range(12):
        scores, targets, *counts = torch_arguments(random_problem(24, 5, 7, 4, seed=seed))
        counts = [form(count.tolist()) for count in counts]
        assert_equal(compiled(scores, targets, *counts), from_logits(scores, targets, *counts))
    assert len(graphs) <= 4


FORMS = {
    "lists of scalar tensors": lambda y, t, n: (y, list(t), tuple(n)),
    "tensors among integers": lambda y, t, n: (y, [24, *t[1:]], n),
    "ragged tensors": lambda y, t, n: ([y[0], y[1, :3], y[2, :1], y[3, :4]], t, None),
    "ragged lists": lambda y, t, n: ([[1, 2, 2], [3], [], [4, 5]], t, None),
    "NumPy": lambda y, t, n: (y.numpy(), t.numpy(), n.numpy()),
    "lists of NumPy's rows and scalars": lambda y, t, n: (list(y.numpy()), list(t.numpy()), n),
    "lists of floats": lambda y, t, n: (y.double().tolist(), t.double().tolist(), n),
    "a column as a list": lambda y, t, n: (y, t[:, None].tolist(), n),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_works_under_compile_and_func(arguments, form):
    scores, *rest = arguments
    rest = FORMS[form](*rest)
    expected = torch.autograd.grad(from_logits(scores, *rest), scores)[0]
    torch.compiler.reset()
    compiled = torch.compile(from_logits, fullgraph=True, backend="aot_eager")
    assert_equal(torch.autograd.grad(compiled(scores, *rest), scores)[0], expected)
    assert_equal(torch.func.grad(lambda x: from_logits(x, *rest))(scores), expected)


@pytest.mark.parametrize(
    "form",
    [
        lambda values: array.array("i", values),
        lambda values: np.array(values, ">i4"),
        lambda values: np.array(values, object),
        lambda values: list(np.array(values, np.uint64)),
        lambda values: range(values[0], values[-1] + 1),
    ],
    ids=["array", "byte-swapped", "objects", "unsigned scalars", "range"],
)
def test_forms_that_only_numpy_reads_work_beside_tensors(form):
    scores, labels, frames = torch.randn(9, 2, 7), [1, 2, 3, 4], [8, 9]
    counts = torch.tensor([3, 1])
    for loss in from_logits, WarpCTCLoss(length_average=True):
        expected = loss(scores, labels, frames, counts)
        assert_equal(loss(scores, form(labels), form(frames), counts), expected)
        mapped = torch.vmap(lambda x, f=loss: f(x, form(labels), form(frames), counts))
        assert_equal(mapped(scores[None])[0], expected)


class Model(torch.nn.Module):
    def __init__(self, loss):
        super().__init__()
        self.loss = loss

    def forward(self, logits, targets, frames, counts):
        return self.loss(logits, targets, frames, counts)

    @torch.jit.export
    def activation(self, logits):
        return logits.log_softmax(2)


class CallsTheFunction(torch.nn.Module):
    def forward(self, logits, targets, frames, counts):
        return ctc_loss(logits.log_softmax(2), targets, frames, counts, reduction="sum")


def saved_and_loaded(model):
    file = io.BytesIO()
    torch.jit.save(torch.jit.script(model), file)
    file.seek(0)
    return torch.jit.load(file)


@pytest.mark.parametrize(
    "loss",
    [CTCLoss(from_logits=True), CTCLoss(from_logits=1, delay_penalty=0), CallsTheFunction()],
    ids=["module", "options as integers", "function"],
)
def test_a_scripted_model_computes_the_loss_without_ctc_op(loss, arguments):
    scripted = saved_and_loaded(Model(loss))
    torch.testing.assert_close(scripted(*arguments), loss(*arguments))
    assert "ctc_op::" not in str(scripted.inlined_graph)


@pytest.mark.parametrize("loss", [WarpCTCLoss(), CTCLoss(delay_penalty=1)], ids=repr)
def test_a_loss_that_cannot_be_scripted_can_still_be_held(loss, arguments):
    scripted = saved_and_loaded(Model(loss))
    assert_equal(scripted.activation(arguments[0]), arguments[0].log_softmax(2))
    with pytest.raises(torch.jit.Error):
        scripted(*arguments)


def test_an_exported_loss_has_a_gradient(arguments):
    module = CTCLoss(from_logits=True, delay_penalty=0.1)
    losses = [f(*arguments) for f in (torch.export.export(module, arguments).module(), module)]
    torch.testing.assert_close(*[torch.autograd.grad(loss, arguments[0]) for loss in losses])


@pytest.mark.parametrize("trace", [torch.jit.trace, lambda f, x: make_fx(f)(*x)], ids=["jit", "fx"])
def test_a_trace_holds_the_loss_and_not_its_value(trace, arguments):
    scores, *rest = arguments
    with torch.no_grad():
        traced = trace(lambda x, y, t, n: from_logits(x, y, t, n), arguments)
    assert_equal(traced(2 * scores, *rest), from_logits(2 * scores, *rest))


@pytest.mark.parametrize("reduction", ["none", "mean"])
@pytest.mark.parametrize("batch_first", [False, True])
@pytest.mark.parametrize("flat", [False, True], ids=["padded", "flat"])
@pytest.mark.parametrize("in_dims", [(0, 0, 0, 0), (2, None, None, None), (None, 0, None, 0)])
def test_vmap_is_one_native_call(reduction, batch_first, flat, in_dims, no_warnings, native_losses):
    problem = feasible_problem()
    scores, targets, frames, counts = torch_arguments(problem)
    scores = scores.detach().transpose(0, 1) if batch_first else scores.detach()
    targets = torch.tensor(problem.flat_labels) if flat else targets
    others = 2 * scores, targets.flip(-1), frames.flip(0), counts.flip(0)
    members = [
        (scores, targets, frames, counts),
        [
            b if dim is not None else a
            for a, b, dim in zip((scores, targets, frames, counts), others, in_dims, strict=True)
        ],
    ]
    stacked = [
        pair[0] if dim is None else torch.stack(pair, dim)
        for pair, dim in zip(zip(*members, strict=True), in_dims, strict=True)
    ]

    @torch.func.grad_and_value
    def step(*given):
        return from_logits(*given, reduction=reduction, batch_first=batch_first).square().sum()

    results = torch.vmap(step, in_dims)(*stacked)
    assert len(native_losses) == 2  # the loss, then its gradient
    expected = [torch.stack(column) for column in zip(*(step(*m) for m in members), strict=True)]
    torch.testing.assert_close(list(results), expected)


def test_jacobians_take_no_slow_fallback(arguments, no_warnings):
    scores, *rest = arguments

    def costs(x):
        return from_logits(x, *rest, reduction="none")

    expected = torch.autograd.functional.jacobian(costs, scores)
    assert_equal(torch.func.jacrev(costs)(scores), expected)
    assert_equal(torch.autograd.functional.jacobian(costs, scores, vectorize=True), expected)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.int64])
@pytest.mark.parametrize("shape", [(4,), (1,), ()])
def test_espnet_can_call_the_losss_node(arguments, dtype, shape):
    costs = from_logits(*arguments, reduction="none")
    gradient = costs.grad_fn(torch.full(shape, 2, dtype=dtype))
    assert_equal(gradient, torch.autograd.grad(2 * costs.sum(), arguments[0])[0])


def test_the_losss_node_refuses_an_adjoint_of_another_size(arguments):
    costs = from_logits(*arguments, reduction="none")
    with pytest.raises(RuntimeError, match="size"):
        costs.grad_fn(torch.ones(3))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("reduction", ["none", "mean"])
def test_an_adjoint_of_zeros_that_has_no_memory_gives_no_gradient(arguments, dtype, reduction):
    scores, *rest = arguments
    loss = from_logits(scores.to(dtype), *rest, reduction=reduction)
    assert not torch.autograd.grad(loss.sgn().sum(), scores)[0].any()


def compiled(module, _):
    torch.compiler.reset()
    return torch.compile(module, backend="aot_eager")


ROUTES = {
    "eager": lambda module, _: module,
    "compile": compiled,
    "export": lambda module, given: torch.export.export(module, given).module(),
    "func": lambda module, _: lambda x, *rest: torch.func.vjp(lambda x: module(x, *rest), x)[0],
    "trace": lambda module, given: torch.jit.trace(module, given),
    "script": lambda module, _: torch.jit.script(module),
}


@pytest.mark.parametrize("route", ROUTES.values(), ids=ROUTES)
def test_logits_given_as_log_probabilities_are_refused_on_every_route(arguments, route):
    logits, *rest = arguments
    loss = route(CTCLoss(), (logits.detach().log_softmax(2).requires_grad_(), *rest))
    assert loss(logits.log_softmax(2), *rest) > 0
    with pytest.raises((RuntimeError, torch.jit.Error), match=r"log_probs .*from_logits=True"):
        loss(logits, *rest)


@pytest.mark.parametrize("reduction", ["none", "sum", "mean"])
@pytest.mark.parametrize("route", ROUTES.values(), ids=ROUTES)
def test_unnormalised_scores_get_their_true_derivative_on_every_route(route, reduction):
    problem = feasible_problem(from_logits=False, zero_infinity=True).astype(np.float64)
    problem.frame_counts[1] = 2  # too short
    scores, *rest = given = torch_arguments(problem)
    module = CTCLoss(reduction=reduction, zero_infinity=True, unnormalized=True)
    loss = route(module, given)(scores, *rest)
    costs, gradients = problem.reference
    shares = 1 / (4 * problem.label_counts) if reduction == "mean" else np.ones(4)
    np.testing.assert_allclose(loss.detach(), costs if reduction == "none" else costs @ shares)
    (gradient,) = torch.autograd.grad(loss.sum(), scores)
    np.testing.assert_allclose(gradient, gradients * shares[:, None], atol=1e-12)


@pytest.mark.parametrize("is_fused", [False, True], ids=["plain", "linear"])
def test_a_traced_model_is_saved_and_trains_when_loaded(arguments, is_fused):
    scores, *rest = arguments
    weight = torch.eye(scores.shape[2])

    def loss(x, *rest):
        if is_fused:
            return linear_ctc_loss(x, weight, None, *rest)
        return from_logits(x, *rest, delay_penalty=0.1)

    file = io.BytesIO()
    torch.jit.save(torch.jit.trace(loss, tuple(arguments)), file)
    loaded = torch.jit.load(io.BytesIO(file.getvalue()))
    other = 2 * scores[:, 1:], *(x[1:] for x in rest)
    losses = [f(*other) for f in (loaded, loss)]
    torch.testing.assert_close(*losses)
    torch.testing.assert_close(*[torch.autograd.grad(x, other[0]) for x in losses])


def test_a_confident_utterance_never_costs_less_than_nothing():
    torch.manual_seed(0)
    path = torch.tensor([1, 1, 1, 0, 0, 2, 2, 2, 0, 0] * 5)
    logits = torch.randn(50, 500, 4) + 20 * torch.eye(4)[path, None]
    costs = ctc_loss(logits.log_softmax(2), torch.tensor([[1, 2] * 5] * 500), None, None, 0, "none")
    assert costs.min() >= 0
