"""ctc_op.jax beside optax."""

import inspect
import re
from unittest import mock

import numpy as np
import pytest

from tests.contract import assert_same_bits
from tests.drop_ins import DTYPES, feasible_problem, jax_x64, optax_arguments, through_jax
from tests.jax.common import (
    assert_close,
    changed,
    ctc_loss,
    jax,
    jnp,
    native_calls,
    optax,
    with_backend,
    with_gradient,
)
from tests.programs import run_python


def assert_matches_optax(logits, *rest, **options):
    with jax_x64():
        ours, theirs = (jax.jit(with_gradient(f, **options)) for f in (ctc_loss, optax.ctc_loss))
        logits = logits.astype(np.float64)
        assert_close(ours(logits, *rest), theirs(logits, *rest), 1e-9)


@pytest.mark.parametrize("blank", [0, 6])
@pytest.mark.parametrize("padding_dtype", [np.float32, np.int32, bool])
def test_it_matches_optax(blank, padding_dtype):
    problem = feasible_problem(blank=blank)
    problem.label_counts[2] = 0
    logits, frames, labels, room = optax_arguments(problem)
    paddings = frames.astype(padding_dtype), room.astype(padding_dtype)
    assert_matches_optax(logits, paddings[0], labels, paddings[1], blank_id=blank)


def test_a_frame_is_skipped_wherever_it_is_marked(arguments):
    logits, paddings, *rest = arguments
    paddings[0, :3] = paddings[2, 4:15:2] = 1
    assert_matches_optax(logits, paddings, *rest)
    spoiled = np.where(paddings[..., None], np.float32("nan"), logits)
    costs, gradient = with_gradient(ctc_loss)(spoiled, paddings, *rest)
    assert_same_bits([costs, gradient], with_gradient(ctc_loss)(logits, paddings, *rest))
    assert_same_bits([ctc_loss(spoiled, paddings, *rest)], [costs])
    assert not gradient[paddings == 1].any()


def test_the_signature_starts_with_optaxs():
    ours, theirs = (
        [(p.name, p.default, p.kind) for p in inspect.signature(f).parameters.values()]
        for f in (ctc_loss, optax.ctc_loss)
    )
    assert ours[: len(theirs)] == theirs


@pytest.mark.parametrize("options", [{}, {"log_epsilon": -3e4}])
def test_an_impossible_target_costs_minus_log_epsilon(options):
    arguments = jnp.zeros((1, 2, 3)), jnp.zeros((1, 2)), jnp.array([[1, 1]]), jnp.zeros((1, 2))
    costs = jax.jit(ctc_loss)(*arguments, **options)
    assert costs == -options.get("log_epsilon", -1e5)
    assert_close(costs, optax.ctc_loss(*arguments, **options), 1e-3)
    assert not with_gradient(ctc_loss, **options)(*arguments)[1].any()


def test_the_loss_alone_computes_no_gradient(arguments):
    assert native_calls(ctc_loss, *arguments) == [0]


@pytest.mark.parametrize(("dtype", "orders"), [("float32", [1]), ("bfloat16", [0, 1])])
def test_a_step_computes_one_gradient(arguments, dtype, orders):
    step = jax.value_and_grad(lambda *given: ctc_loss(*given).mean())
    assert native_calls(step, jnp.asarray(arguments[0], dtype), *arguments[1:]) == orders


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "uint32", "float16", "bfloat16"])
def test_labels_and_paddings_of_any_dtype_give_the_same_bits(arguments, dtype):
    logits, *rest = arguments
    expected = with_gradient(ctc_loss)(*arguments)
    for both in with_gradient(ctc_loss), jax.jit(with_gradient(ctc_loss)):
        assert_same_bits(both(logits, *(jnp.asarray(x, dtype) for x in rest)), expected)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_forward_mode_matches_optax(arguments, dtype, rng):
    logits, *rest = arguments
    pair = np.array([logits, rng.standard_normal(logits.shape)], dtype)
    ours = jax.jvp(lambda x: ctc_loss(x, *rest), [pair[0]], [pair[1]])
    wide = pair.astype(np.float32)
    assert_close(ours, jax.jvp(lambda x: optax.ctc_loss(x, *rest), [wide[0]], [wide[1]]), 1e-4)


@pytest.mark.parametrize("blank", [0, -1])
def test_a_row_of_blanks_has_no_labels(blank):
    logits, frames, labels, room = optax_arguments(feasible_problem(blank=blank))
    frames[3], labels[3], room[3] = 0, blank % 7, 0
    expected = with_gradient(ctc_loss, blank_id=blank)(logits, frames, labels, changed(room, 3, 1))
    for wrap in (jax.jit, lambda function: function):
        both = wrap(with_gradient(ctc_loss, blank_id=blank))
        assert_same_bits(both(logits, frames, labels, room), expected)
    with pytest.raises(ValueError, match=r"utterance 3 .* position 0, which is the blank"):
        ctc_loss(logits, frames, changed(labels, (3, 4), 2), room, blank_id=blank)


def test_a_batch_filled_up_with_zeros_keeps_its_own_results(arguments):
    filled = [np.concatenate([x, np.zeros_like(x)]) for x in arguments]
    costs, gradient = jax.jit(with_gradient(ctc_loss))(*filled)
    assert_same_bits([costs[:4], gradient[:4]], with_gradient(ctc_loss)(*arguments))
    np.testing.assert_allclose(costs[4:], 24 * np.log(7), rtol=1e-6)


@pytest.mark.parametrize("dtype", DTYPES[1::2])
def test_a_platform_without_kernels_gets_the_same_bits_by_copying(dtype):
    problem = feasible_problem().astype(dtype)
    expected = through_jax(problem)
    with (
        with_backend(None),
        mock.patch.object(jax, "pure_callback", wraps=jax.pure_callback) as spy,
    ):
        assert_same_bits(through_jax(problem), expected)
    # JAX narrows anything wider whenever it runs the callback on another thread.
    assert max(x.dtype.itemsize for x in jax.tree.leaves(spy.call_args.args[1:])) == 4


def test_a_program_for_cuda_calls_no_python(arguments):
    def product(logits, *rest):
        gradient = jax.grad(lambda x: ctc_loss(x, *rest).sum())
        return jax.jvp(gradient, [logits], [logits])

    text = jax.jit(product).trace(*arguments).lower(lowering_platforms=("cuda",)).as_text()
    assert re.findall(r"custom_call @(\w+)", text) == ["ctc_op_loss"] * 2


@pytest.mark.parametrize(
    ("which", "change", "message"),
    [
        (
            1,
            lambda x: changed(x, (2, 3), 0.5),
            r"logit_paddings: utterance 2 has 0\.5 at position 3",
        ),
        (
            3,
            lambda x: changed(x, (0, 1), 1),
            "label_paddings: utterance 0 has padding at position 1",
        ),
        (2, lambda x: changed(x, (1, 0), -1), "labels: utterance 1 has -1 .*label_paddings must"),
    ],
)
@pytest.mark.parametrize("platform", ["cpu", None], ids=["handler", "callback"])
def test_a_wrong_value_is_named_even_under_jit(arguments, which, change, message, platform):
    wrong = [change(x) if i == which else x for i, x in enumerate(arguments)]
    with pytest.raises(ValueError, match=message):
        ctc_loss(*wrong)
    compiled = jax.jit(ctc_loss)
    with with_backend(platform):
        with pytest.raises((jax.errors.JaxRuntimeError, ValueError), match=message):
            compiled(*wrong).block_until_ready()
        assert np.isfinite(compiled(*arguments)).all()


def test_it_falls_back_on_the_callback_if_xla_refuses_the_handlers():
    code = """
from unittest import mock
import jax, numpy as np
refusal = jax.errors.JaxRuntimeError("this version of the interface is too old")
with mock.patch.object(jax.ffi, "register_ffi_target", side_effect=refusal):
    from ctc_op.jax import ctc_loss
print(*ctc_loss(np.zeros((1, 2, 3), "f4"), [[0, 0]], [[1]], [[0]]))
"""
    assert float(run_python(code)) == pytest.approx(np.log(3))


@pytest.mark.parametrize(
    ("change", "kind", "message"),
    [
        (lambda x, p, y, q: (x.swapaxes(0, 1), p, y, q), ValueError, "batch axis must come first"),
        (lambda x, p, y, q: (x[0], p, y, q), ValueError, r"logits must be \[N, T, A\]"),
        (lambda x, p, y, q: (x, p, y[0], q[0]), ValueError, r"labels must be \[N, S\]"),
        (lambda x, p, y, q: (x, p.sum(1), y, q), ValueError, r"logit_paddings has shape \(4,\)"),
        (lambda x, p, y, q: (x, p, y[:3], q[:3]), ValueError, "labels is for 3 utterances"),
        (lambda x, p, y, q: (x.astype(int), p, y, q), TypeError, "logits must be float32"),
    ],
)
def test_a_wrong_shape_or_type_is_refused_while_tracing(arguments, change, kind, message):
    with pytest.raises(kind, match=message):
        jax.eval_shape(ctc_loss, *change(*arguments))
