"""ctc_op.jax on a JAX that has lost a name which it never promised to keep."""

import ast
import importlib
import inspect
import sys

import numpy as np
import pytest

import ctc_op
from tests.contract import assert_same_bits
from tests.drop_ins import feasible_problem, optax_arguments
from tests.jax.common import assert_close, ctc_loss, jax, jnp, with_gradient

from jax.sharding import AxisType, NamedSharding, PartitionSpec  # isort: skip
from ctc_op.jax import _primitives  # isort: skip

FOR_PRIMITIVES = [
    f"{node.module}.{alias.name}"
    for node in ast.parse(inspect.getsource(_primitives)).body
    if isinstance(node, ast.ImportFrom)
    and node.module.startswith(("jax.core", "jax.extend", "jax.interpreters"))
    for alias in node.names
]


@pytest.fixture
def loss_without(monkeypatch):
    """Imports ctc_op.jax afresh, with a name gone from JAX. Gives its loss."""
    ours = [name for name in sys.modules if name.startswith("ctc_op.jax")]

    def load(path):
        module, _, name = path.rpartition(".")
        monkeypatch.delattr(pytest.importorskip(module), name)
        monkeypatch.delattr(ctc_op, "jax")
        for name in ours:
            monkeypatch.delitem(sys.modules, name)
        return importlib.import_module("ctc_op.jax").ctc_loss

    return load


@pytest.mark.parametrize(
    "path", [*FOR_PRIMITIVES, "jax.experimental.buffer_callback.buffer_callback"]
)
def test_training_goes_on_with_the_same_bits(path, loss_without, arguments):
    # Read now, since jaxlib 0.6 itself looks up one of the names when it first reads an array.
    expected = [*map(np.asarray, jax.jit(with_gradient(ctc_loss))(*arguments))]
    assert_same_bits(jax.jit(with_gradient(loss_without(path)))(*arguments), expected)


def test_the_public_route_maps_and_shards_and_rounds_half_precision_once(loss_without):
    problem = feasible_problem().astype(np.float16)
    problem.frame_counts[1] = 2  # too short
    arguments = optax_arguments(problem)
    expected = with_gradient(ctc_loss)(*arguments)
    both = with_gradient(loss_without("jax.extend.core.Primitive"))
    mapped = jax.vmap(both)(*(np.stack([x, x]) for x in arguments))
    assert_close([x[1] for x in mapped], expected)
    mesh = jax.make_mesh((2,), ("batch",), axis_types=(AxisType.Explicit,))
    logits = jax.device_put(arguments[0], NamedSharding(mesh, PartitionSpec("batch")))
    with (getattr(jax, "set_mesh", None) or jax.sharding.use_mesh)(mesh):
        sharded = jax.jit(both)(logits, *arguments[1:])
    assert_close([*map(np.asarray, sharded)], expected)


def test_the_public_route_refuses_a_second_derivative(loss_without, arguments):
    loss = loss_without("jax.extend.core.Primitive")
    gradient = jax.grad(lambda logits: loss(logits, *arguments[1:]).sum())
    with pytest.raises(ValueError, match="callbacks do not support JVP"):
        jax.grad(lambda logits: jnp.square(gradient(logits)).sum())(arguments[0])
