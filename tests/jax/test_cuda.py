"""The route for NVIDIA's GPUs, with real device pointers.

Where JAX has no GPU, XLA runs the program that was lowered for one on the CPU, and each callback's
buffers are moved to the driver, real or stand-in, and back.
"""

import contextlib
import threading
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest

from ctc_op._core import gpu
from tests.contract import ANSWERS, assert_accurate, assert_same_bits, random_problem
from tests.drop_ins import DTYPES, feasible_problem, optax_arguments, through_jax
from tests.gpu.front_ends import address_of, through_cuda, to_gpu
from tests.jax.common import (
    assert_close,
    changed,
    ctc_loss,
    jax,
    needs_buffer_callback,
    optax,
    with_backend,
    with_gradient,
)

from ctc_op.jax import _compat, _cuda  # isort: skip

pytestmark = [pytest.mark.gpu, needs_buffer_callback]
step = jax.jit(with_gradient(ctc_loss))


class DeviceBuffer:
    """What jaxlib's `Buffer` offers on a GPU: no `__array__`, and "<V2" for bfloat16."""

    def __init__(self, runtime, array):
        self.tensor, self.shape, self.dtype = to_gpu(runtime, array), array.shape, array.dtype
        self.__cuda_array_interface__ = {
            "shape": array.shape,
            "typestr": array.dtype.str,
            "data": (address_of(self.tensor), False),
            "version": 2,
        }


class MovingCallback:
    """Takes the place of `buffer_callback`. Each callback runs between two calls of `probe`."""

    def __init__(self, runtime):
        self.runtime, self.real = runtime, _compat.buffer_callback
        self.probe, self.probed = dict, []
        self.lock = threading.Lock()  # on the CPU, XLA may run several callbacks at once
        self.buffers = []  # pycuda frees memory only in the thread that started it

    def __call__(self, callback, results):
        def moving(_, outputs, *inputs):
            with self.lock:
                self.run(callback, [*map(np.asarray, outputs)], jax.tree.map(np.asarray, inputs))

        return self.real(moving, results)

    def run(self, callback, outputs, inputs):
        junk = [np.full_like(output, 7) for output in outputs]
        moved = jax.tree.map(lambda array: DeviceBuffer(self.runtime, array), [junk, *inputs])
        self.buffers.append(moved)
        self.runtime.synchronize()
        self.probe()
        callback(SimpleNamespace(stream=self.runtime.stream.handle), *moved)
        self.probed.append(self.probe())
        for output, buffer in zip(outputs, moved[0], strict=True):
            output[...] = self.runtime.download(buffer.tensor).view(buffer.dtype)


@contextlib.contextmanager
def as_if_on_cuda(runtime):
    """JAX has the driver's first device, and lowers for it. Yields the `MovingCallback`."""
    moving, local_devices = MovingCallback(runtime), jax.local_devices

    def with_a_gpu(*arguments, backend=None):
        if backend == "cuda":
            return [SimpleNamespace(local_hardware_id=0)]
        return local_devices(*arguments, backend=backend)

    with (
        mock.patch.object(_compat, "buffer_callback", moving),
        mock.patch.object(jax, "local_devices", with_a_gpu),
        with_backend("cuda"),
    ):
        yield moving


@pytest.fixture(scope="module", autouse=True)
def callbacks(runtime):
    if jax.default_backend() == "gpu":
        with jax.default_matmul_precision("highest"):  # for optax, which multiplies matrices
            yield None
        return
    with as_if_on_cuda(runtime) as moving:
        yield moving


@pytest.fixture
def untried(monkeypatch):
    """No device has had its trial, and nothing has been lowered."""
    monkeypatch.setattr(gpu, "_objections", {})
    _cuda.warn_unusable.cache_clear()
    jax.clear_caches()


def test_every_device_is_tried_when_lowering(arguments, untried):
    step.lower(*arguments)
    assert all(gpu.has_passed(d.local_hardware_id) for d in jax.local_devices(backend="cuda"))


def test_even_the_first_callback_only_launches(arguments, callbacks, counts, untried, monkeypatch):
    monkeypatch.setattr(callbacks, "probe", counts)
    monkeypatch.setattr(callbacks, "probed", [])
    jax.block_until_ready(step(*arguments))
    assert [set(asked) for asked in callbacks.probed] == [{"launches"}]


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


def test_a_device_that_was_too_full_for_its_trial_is_not_trusted(
    arguments, stand_in, counts, untried
):
    stand_in.stand_in_run_out_of_memory(True)
    try:
        with pytest.warns(UserWarning, match="on the CPU: it had no memory for the trial"):
            compiled = step.lower(*arguments).compile()
    finally:
        stand_in.stand_in_run_out_of_memory(False)
    counts()
    results = jax.block_until_ready(compiled(*arguments))
    assert "launches" not in counts()
    assert_close(results, with_gradient(optax.ctc_loss)(*arguments), 1e-4)
