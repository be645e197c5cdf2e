"""The route for NVIDIA's GPUs, with real device pointers.

Where JAX has no GPU, XLA runs the program that was lowered for one on the CPU, and on_driver.cpp
takes each call of the handler to the driver, real or stand-in.
"""

import contextlib
import ctypes
import functools
import tempfile
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest

import ctc_op
from ctc_op._core import gpu
from tests.contract import ANSWERS, assert_accurate, assert_same_bits, random_problem
from tests.drop_ins import DTYPES, feasible_problem, optax_arguments, through_jax
from tests.gpu.front_ends import through_cuda
from tests.jax.common import (
    assert_close,
    changed,
    ctc_loss,
    jax,
    optax,
    with_backend,
    with_gradient,
)
from tests.programs import ROOT, run

from ctc_op.jax import _handlers  # isort: skip

pytestmark = pytest.mark.gpu
step = jax.jit(with_gradient(ctc_loss))


def connect(bridge, runtime, probe=None):
    handler = ctypes.CDLL(ctc_op.library_path()).ctc_op_xla_cuda
    bridge.set_up(handler, ctypes.c_void_p(runtime.stream.handle), probe)


@functools.cache
def bridge_to(runtime):
    """on_driver.cpp, built and registered."""
    with tempfile.TemporaryDirectory() as folder:
        source, library = ROOT / "tests" / "jax" / "on_driver.cpp", f"{folder}/on_driver.so"
        flags = "-std=c++17", "-shared", "-fPIC", "-I", jax.ffi.include_dir()
        run("c++", *flags, source, "-ldl", "-o", library)
        bridge = ctypes.CDLL(library)
    connect(bridge, runtime)
    jax.ffi.register_ffi_target("on_driver", jax.ffi.pycapsule(bridge.on_driver))
    return bridge


@contextlib.contextmanager
def as_if_on_cuda(runtime):
    """JAX has the driver's first device, and lowers for it."""
    local_devices = jax.local_devices

    def with_a_gpu(*arguments, backend=None):
        if backend == "cuda":
            return [SimpleNamespace(local_hardware_id=0)]
        return local_devices(*arguments, backend=backend)

    bridge_to(runtime)
    with (
        mock.patch.object(_handlers, "TARGET", "on_driver"),
        mock.patch.object(jax, "local_devices", with_a_gpu),
        with_backend("cuda"),
    ):
        yield


@pytest.fixture(scope="module", autouse=True)
def on_cuda(runtime):
    is_real = jax.default_backend() == "gpu"
    # optax multiplies matrices.
    with jax.default_matmul_precision("highest") if is_real else as_if_on_cuda(runtime):
        yield


@pytest.fixture
def untried(stand_in, monkeypatch):
    """No device has had its trial, and nothing has been lowered."""

    def forget():
        monkeypatch.setattr(gpu, "_objections", {})
        stand_in.stand_in_run_out_of_memory(True)  # which postpones the trial
        gpu.why_unusable(0)
        stand_in.stand_in_run_out_of_memory(False)
        _handlers.warn_unusable.cache_clear()
        jax.clear_caches()

    forget()
    yield
    forget()


def test_every_device_is_tried_when_lowering(arguments, monkeypatch):
    monkeypatch.setattr(gpu, "_objections", {})
    jax.clear_caches()
    step.lower(*arguments)
    assert all(gpu.has_passed(d.local_hardware_id) for d in jax.local_devices(backend="cuda"))


@pytest.mark.parametrize("was_lowered_here", [True, False])
def test_even_the_first_execution_only_takes_a_workspace_and_launches(
    arguments, runtime, counts, untried, was_lowered_here
):
    if was_lowered_here:
        compiled = step.lower(*arguments).compile()
    else:
        with mock.patch.object(_handlers, "_try_local_devices"):
            compiled = step.lower(*arguments).compile()
    probed = []
    probe = ctypes.CFUNCTYPE(None)(lambda: probed.append(counts()))
    connect(bridge_to(runtime), runtime, probe)
    try:
        jax.block_until_ready(compiled(*arguments))
    finally:
        connect(bridge_to(runtime), runtime)
    _, asked = probed
    assert asked.pop("launches") > 0
    assert asked == {"allocations": 1}


def test_vmap_is_a_loop(arguments):
    halves = [x.reshape(2, 2, *x.shape[1:]) for x in arguments]
    joined = [np.concatenate(np.asarray(x)) for x in jax.vmap(step)(*halves)]
    assert_same_bits(joined, step(*arguments))


@pytest.mark.parametrize("dtype", DTYPES)
def test_the_bits_are_the_kernels(runtime, dtype):
    problem = random_problem(60, 12, 150, 5, blank=2).astype(dtype)
    weights = np.array([300, -3, 1, 0.37, 1], np.promote_types(dtype, np.float32))
    costs, gradient = through_jax(problem, weights)
    expected_costs, expected_gradient = through_cuda(runtime, problem, weights=weights)
    assert_same_bits([costs], [expected_costs])
    np.testing.assert_array_equal(gradient, expected_gradient, strict=True)


def test_the_delay_penalty_reaches_the_kernels():
    problem = feasible_problem(delay_penalty=0.1)
    assert_accurate(problem, *through_jax(problem))


@pytest.mark.parametrize(
    "name",
    [
        "no labels",
        "no frames and no labels",
        "empty batch",
        "junk in the padding",
        "too short",
        "every path masked, zero_infinity",
        "NaN on a label",
        "blank last",
    ],
)
def test_the_stated_answer(name):
    ANSWERS[name].check(*through_jax(ANSWERS[name].problem))


def with_gaps_and_a_row_of_zeros():
    logits, frames, labels, room = optax_arguments(feasible_problem())
    frames[0, :3] = frames[2, 4:15:2] = 1
    frames[3] = labels[3] = room[3] = 0
    return logits, frames, labels, room


def test_frames_are_skipped_anywhere_and_a_row_of_blanks_has_no_labels():
    logits, frames, labels, room = with_gaps_and_a_row_of_zeros()
    spoiled = changed(logits, frames == 1, np.nan)
    expected = jax.jit(with_gradient(optax.ctc_loss))(logits, frames, labels, changed(room, 3, 1))
    assert_close(step(spoiled, frames, labels, room), expected, 1e-5)
    assert_close(jax.jit(ctc_loss)(spoiled, frames == 1, labels, room == 1), expected[0], 1e-5)


@pytest.mark.parametrize(
    ("which", "position", "value"),
    [
        (1, 3, 0.5),
        (3, 4, 2),
        (3, 0, 1),
        (2, 1, -1),
        (2, 1, 7),
        (2, 1, 0),
        (2, 1, 1.5),
        (2, 1, 1e20),
    ],
)
def test_a_wrong_value_makes_its_utterance_nan(arguments, which, position, value):
    arguments = [x.astype(np.float32) for x in arguments]
    expected_costs, expected = step(*arguments)
    arguments[which] = changed(arguments[which], (1, position), value)
    costs, gradient = step(*arguments)
    others = np.array([0, 2, 3])
    assert np.isnan(costs[1])
    assert np.isnan(gradient[1]).all()
    assert_same_bits([costs[others], gradient[others]], [expected_costs[others], expected[others]])


def test_a_second_derivative_goes_through_the_cpu(rng):
    logits, frames, labels, room = with_gaps_and_a_row_of_zeros()
    direction = rng.standard_normal(logits.shape, np.float32)

    def product(function, *rest):
        gradient = jax.grad(lambda x: (function(x, *rest) ** 0.5).sum())
        return jax.jit(lambda x, v: jax.jvp(gradient, [x], [v]))(logits, direction)

    expected = product(optax.ctc_loss, frames, labels, changed(room, 3, 1))
    assert_close(product(ctc_loss, frames, labels, room), expected, 1e-4)


@pytest.mark.parametrize("dtype", DTYPES[::3])
def test_a_device_that_fails_its_trial_warns_once_and_goes_through_the_cpu(
    dtype, stand_in, request
):
    logits, *rest = with_gaps_and_a_row_of_zeros()
    logits = logits.astype(dtype)
    expected = [np.float32(x) for x in step(logits, *rest)]
    request.getfixturevalue("untried")
    stand_in.stand_in_spoil_kernel(b"patch_float32", 0, True)
    request.addfinalizer(lambda: stand_in.stand_in_spoil_kernel(b"patch_float32", 0, False))
    with pytest.warns(UserWarning, match="computes the loss for GPU 0 on the CPU") as warned:
        results = jax.block_until_ready([step(logits, *rest) for _ in range(2)])
    assert len(warned) == 1
    assert_close([np.float32(x) for x in results[1]], expected, 1e-4)


def test_a_device_that_was_too_full_when_lowering_is_tried_before_it_runs(
    arguments, stand_in, untried
):
    stand_in.stand_in_run_out_of_memory(True)
    try:
        compiled = step.lower(*arguments).compile()
    finally:
        stand_in.stand_in_run_out_of_memory(False)
    assert not gpu.has_passed(0)
    stand_in.stand_in_spoil_kernel(b"patch_float32", 0, True)
    try:
        results = jax.block_until_ready(compiled(*arguments))
    finally:
        stand_in.stand_in_spoil_kernel(b"patch_float32", 0, False)
    assert_close(results, with_gradient(optax.ctc_loss)(*arguments), 1e-4)
