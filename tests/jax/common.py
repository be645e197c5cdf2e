"""What the tests of ctc_op.jax share. Importing it skips a module where JAX is missing."""

import contextlib
import re
from unittest import mock

import numpy as np
import pytest

jax = pytest.importorskip("jax")
optax = pytest.importorskip("optax")
jax.config.update("jax_num_cpu_devices", 2)

import jax.numpy as jnp  # noqa: E402

from ctc_op.jax import _primitives, ctc_loss  # noqa: E402

__all__ = ["ctc_loss", "jax", "jnp", "optax"]


@contextlib.contextmanager
def with_backend(platform):
    """Lowers for the CPU as for this other platform."""
    jax.clear_caches()
    with mock.patch.dict(_primitives.BACKENDS, cpu=_primitives.BACKENDS[platform]):
        yield
    jax.clear_caches()


def with_gradient(function, **options):
    """The costs, and the gradient of a function of them that is not linear."""

    def both(logits, *rest):
        costs, pull_back = jax.vjp(lambda x: function(x, *rest, **options), logits)
        return costs, *pull_back(1 / costs)

    return both


def assert_close(actual, expected, tolerance=1e-6):
    for a, b in zip(jax.tree.leaves(actual), jax.tree.leaves(expected), strict=True):
        assert (a.shape, a.dtype) == (b.shape, b.dtype)
        np.testing.assert_allclose(a, b, rtol=tolerance, atol=tolerance)


def changed(array, index, value):
    array = array.copy()
    array[index] = value
    return array


def native_calls(function, *arguments):
    """The order of the derivative in each call of the handler that XLA keeps."""
    text = jax.jit(function).lower(*arguments).compile().as_text()
    return sorted(map(int, re.findall(r'"ctc_op_loss".*order = (\d)', text)))
