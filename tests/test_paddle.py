"""ctc_op.paddle beside Paddle's own loss, and under Paddle's autograd."""

import importlib
import inspect
import sys

import numpy as np
import pytest

import ctc_op
from tests.contract import assert_same_bits
from tests.drop_ins import ALPHABETS, DTYPES, feasible_problem, paddle_arguments
from tests.front_ends import through_numpy

paddle = pytest.importorskip("paddle")

from ctc_op.paddle import CTCLoss, ctc_loss  # noqa: E402

original = paddle.nn.functional.ctc_loss


def arguments_of(problem):
    """With the dtypes that Paddle's own loss insists on."""
    logits, labels, *counts = paddle_arguments(problem)
    return logits, labels.astype("int32"), *counts


@pytest.fixture(params=ALPHABETS)
def arguments(request):
    return arguments_of(feasible_problem(request.param))


def loss_and_gradient(function, logits, *rest, **options):
    """The loss, and the gradient of a function of it that is not linear."""
    loss = function(logits, *rest, **options)
    return loss.numpy(), paddle.grad((loss + 1).log().sum(), logits)[0].numpy()


def assert_close(actual, expected):
    for a, b in zip(actual, expected, strict=True):
        assert (a.shape, a.dtype) == (b.shape, b.dtype)
        np.testing.assert_allclose(a, b, rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("reduction", ["none", "mean", "sum"])
@pytest.mark.parametrize("norm_by_times", [False, True])
@pytest.mark.parametrize("zero_infinity", [False, True])
@pytest.mark.parametrize(("classes", "blank"), [(7, 0), (300, 299)])
def test_it_matches_paddle(reduction, norm_by_times, zero_infinity, classes, blank):
    problem = feasible_problem(classes, blank=blank).astype(np.float64)
    problem.frame_counts[1] = 2  # too short
    given = *arguments_of(problem), blank, reduction, norm_by_times, zero_infinity
    known = len(inspect.signature(original).parameters)  # Paddle 3.0 has no zero_infinity
    expected = loss_and_gradient(original, *given[:known])
    assert_close(loss_and_gradient(ctc_loss, *given), expected)
    layer = CTCLoss(blank, reduction, zero_infinity)
    assert_close(loss_and_gradient(layer, *given[:4], norm_by_times=norm_by_times), expected)


@pytest.mark.parametrize(
    ("ours", "theirs"), [(ctc_loss, original), (CTCLoss.forward, paddle.nn.CTCLoss.forward)]
)
def test_the_signature_starts_with_paddles(ours, theirs):
    ours, theirs = (
        [(p.name, p.default, p.kind) for p in inspect.signature(f).parameters.values()]
        for f in (ours, theirs)
    )
    assert ours[: len(theirs)] == theirs


def test_an_empty_label_divides_the_mean_by_one():
    arguments = paddle.zeros([3, 1, 3]), paddle.ones([1, 1], "int32"), [3], [0]
    assert ctc_loss(*arguments).item() == pytest.approx(3 * np.log(3))


def test_every_form_of_labels_and_lengths_gives_the_same_bits():
    problem = feasible_problem()
    logits, labels, frames, counts = arguments_of(problem)
    rows = [row[:count].tolist() for row, count in zip(labels, counts.tolist(), strict=True)]
    for form in [
        (labels.astype("int64"), frames.astype("int32"), counts.astype("float32")),
        (paddle.to_tensor(problem.flat_labels), frames.unsqueeze(1), counts.tolist()),
        (rows, frames.numpy(), None),
    ]:
        assert_same_bits(
            loss_and_gradient(ctc_loss, logits, *form),
            loss_and_gradient(ctc_loss, logits, labels, frames, counts),
        )


def test_one_utterance_needs_no_batch_axis_and_no_lengths():
    problem = feasible_problem().only(0)
    logits, labels, *_ = arguments_of(problem)
    loss = ctc_loss(logits[:, 0], labels[0], None, None, reduction="none")
    loss.backward()
    costs, gradients = through_numpy(problem)
    assert_same_bits([loss.numpy(), logits.grad.numpy()], [costs[0], gradients])


@pytest.mark.parametrize("order", [[1, 0, 2], [2, 1, 0]], ids=str)
def test_a_transposed_tensor_gives_the_same_bits(arguments, order):
    def transposed(logits, *rest):
        return ctc_loss(logits.transpose(order).contiguous().transpose(order), *rest)

    assert_same_bits(*(loss_and_gradient(f, *arguments) for f in (transposed, ctc_loss)))


def test_no_grad_reads_the_scores_in_place_and_computes_no_gradient(arguments, native_losses):
    with paddle.no_grad():
        loss = ctc_loss(*arguments)
    assert native_losses[0].batch.scores.address == arguments[0].data_ptr()
    assert not native_losses[0].results.gradients
    assert loss.stop_gradient
    assert loss == ctc_loss(*arguments)


def test_labels_may_be_reused_before_backward(arguments):
    expected = loss_and_gradient(ctc_loss, *arguments)[1]
    loss = ctc_loss(*arguments)
    for tensor in arguments[1:]:
        tensor.fill_(1)
    (loss + 1).log().backward()
    np.testing.assert_array_equal(arguments[0].grad, expected)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("classes", ALPHABETS)
def test_the_gradient_is_of_the_scores_that_the_loss_saw(classes, dtype):
    logits, *rest = arguments_of(feasible_problem(classes).astype(dtype))
    (expected,) = paddle.grad(ctc_loss(logits, *rest), logits)
    loss = ctc_loss(logits, *rest)
    logits.set_value(paddle.zeros_like(logits))
    loss.backward()
    np.testing.assert_array_equal(logits.grad, expected)


def test_scores_edited_between_two_gradients_are_an_error(arguments):
    loss = ctc_loss(*arguments)
    paddle.grad(loss, arguments[0], retain_graph=True)
    arguments[0].set_value(5 * arguments[0])
    with pytest.raises(OSError, match="log_probs was modified in place"):
        loss.backward()


@pytest.mark.parametrize("reduction", ["none", "mean"])
def test_a_retained_graph_gives_the_gradient_again_by_either_call(arguments, reduction):
    logits = arguments[0]
    (expected,) = paddle.grad(ctc_loss(*arguments, reduction=reduction), logits)
    loss = ctc_loss(*arguments, reduction=reduction)
    for passes in 1, 2:
        loss.backward(retain_graph=True)
        np.testing.assert_array_equal(logits.grad, passes * expected)
        np.testing.assert_array_equal(paddle.grad(loss, logits, retain_graph=True)[0], expected)


def test_two_losses_of_the_same_scores_add_their_gradients(arguments):
    logits, *rest = arguments
    (expected,) = paddle.grad(ctc_loss(*arguments), logits)
    hidden = logits * 1
    (ctc_loss(hidden, *rest) + ctc_loss(hidden, *rest) + hidden.sum()).backward()
    np.testing.assert_allclose(logits.grad, 2 * expected + 1, rtol=1e-6)


@pytest.mark.parametrize("reduction", ["none", "mean", "sum"])
def test_a_label_that_is_masked_everywhere_costs_inf_unless_zero_infinity(reduction):
    logits = np.zeros((20, 2, 6), np.float32)
    logits[..., 1] = -np.inf
    arguments = paddle.to_tensor(logits, stop_gradient=False), [[1, 2], [3]], None, None
    with pytest.warns(ctc_op.InfeasibleWarning, match="utterance 0 .*-inf"):
        loss = ctc_loss(*arguments, reduction=reduction)
    assert loss.numpy().flat[0] == np.inf
    loss.backward()
    assert not arguments[0].grad.numpy()[:, 0].any()
    assert arguments[0].grad.numpy()[:, 1].any()
    assert ctc_loss(*arguments, reduction=reduction, zero_infinity=True).isfinite().all()


def test_a_second_derivative_is_an_error(arguments):
    (gradient,) = paddle.grad(ctc_loss(*arguments), arguments[0], create_graph=True)
    with pytest.raises(OSError, match="no second derivative"):
        (gradient.square().sum() + arguments[0].sum()).backward()


def test_to_static_leaves_the_loss_outside_its_graph(arguments):
    def model(logits, labels, frames, counts):
        return ctc_loss(logits * 2, labels, frames, counts)

    expected = model(*arguments)
    loss = paddle.jit.to_static(model, full_graph=False, backend=None)(*arguments)
    loss.backward()
    assert loss == expected
    np.testing.assert_array_equal(arguments[0].grad, paddle.grad(expected, arguments[0])[0])


@pytest.mark.parametrize("gone", ["name", "module"])
def test_training_works_without_the_private_name_for_to_static(gone, monkeypatch):
    arguments = arguments_of(feasible_problem())
    expected = loss_and_gradient(ctc_loss, *arguments)
    if gone == "name":
        monkeypatch.delattr("paddle.jit.sot.utils.no_eval_frame")
    else:
        monkeypatch.setitem(sys.modules, "paddle.jit.sot.utils", None)
    monkeypatch.delattr(ctc_op, "paddle")
    monkeypatch.delitem(sys.modules, "ctc_op.paddle")
    afresh = importlib.import_module("ctc_op.paddle").ctc_loss
    assert_same_bits(loss_and_gradient(afresh, *arguments), expected)


@pytest.mark.parametrize("which", range(4))
def test_a_distributed_tensor_is_refused_in_any_place(which):
    arguments, distributed = [*arguments_of(feasible_problem())], paddle.distributed
    mesh = distributed.ProcessMesh([0], dim_names=["x"])
    arguments[which] = distributed.shard_tensor(arguments[which], mesh, [distributed.Replicate()])
    with pytest.raises(TypeError, match="unshard_dtensor"):
        ctc_loss(*arguments)


def test_static_mode_is_refused(arguments):
    paddle.enable_static()
    try:
        with pytest.raises(NotImplementedError, match="only in dynamic mode"):
            ctc_loss(*arguments)
    finally:
        paddle.disable_static()


def test_a_wrong_reduction_or_type_is_named(arguments):
    logits, *rest = arguments
    with pytest.raises(ValueError, match="not 'average'"):
        ctc_loss(logits, *rest, reduction="average")
    with pytest.raises(TypeError, match="log_probs must be a tensor, not ndarray"):
        ctc_loss(logits.numpy(), *rest)
    with pytest.raises(TypeError, match=r"log_probs must be float32.* not int64"):
        ctc_loss(logits.astype("int64"), *rest)
