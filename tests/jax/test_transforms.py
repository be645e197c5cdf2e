"""ctc_op.jax under JAX's transformations."""

import inspect

import numpy as np
import pytest

from tests.contract import assert_same_bits
from tests.jax.common import assert_close, ctc_loss, jax, jnp, native_calls, with_gradient

from jax.sharding import AxisType, NamedSharding  # isort: skip
from jax.sharding import PartitionSpec as P  # isort: skip
from ctc_op.jax._compat import shard_map  # isort: skip

CHECK = "check_vma" if "check_vma" in inspect.signature(shard_map).parameters else "check_rep"
set_mesh = getattr(jax, "set_mesh", None) or jax.sharding.use_mesh


def test_jit_and_checkpoint_change_no_bit(arguments):
    expected = with_gradient(ctc_loss)(*arguments)
    assert_same_bits(jax.jit(with_gradient(ctc_loss))(*arguments), expected)
    assert_same_bits(with_gradient(jax.checkpoint(ctc_loss))(*arguments), expected)
    with jax.disable_jit():
        assert_same_bits(with_gradient(ctc_loss)(*arguments), expected)


@pytest.mark.parametrize("in_axes", [(0, 0, 0, 0), (0, None, None, None), (None, None, 0, 0)])
def test_vmap_and_scan_are_a_loop(arguments, in_axes):
    members = [
        [
            x if axis is None else np.roll(x, shift, 0)
            for x, axis in zip(arguments, in_axes, strict=True)
        ]
        for shift in range(3)
    ]
    stacked = [np.stack(column) for column in zip(*members, strict=True)]
    mapped = [x if axis == 0 else x[0] for x, axis in zip(stacked, in_axes, strict=True)]
    both = with_gradient(ctc_loss)
    expected = [np.stack(column) for column in zip(*(both(*m) for m in members), strict=True)]
    assert_same_bits(jax.vmap(both, in_axes)(*mapped), expected)
    assert_same_bits(jax.lax.map(lambda member: both(*member), stacked), expected)


def mesh_of(axis_type):
    return jax.make_mesh((2,), ("batch",), axis_types=(axis_type,))


@pytest.mark.parametrize("is_checked", [True, False])
def test_shard_map_gives_the_whole_batchs_gradient(arguments, is_checked):
    def total(weights, features, *rest):
        return ctc_loss(features @ weights, *rest).sum()

    sharded = shard_map(
        lambda *local: jax.lax.psum(total(*local), "batch"),
        mesh=mesh_of(AxisType.Auto),
        in_specs=(P(), *[P("batch")] * 4),
        out_specs=P(),
        **{CHECK: is_checked},
    )
    ours, whole = (jax.jit(jax.value_and_grad(f))(jnp.eye(7), *arguments) for f in (sharded, total))
    assert_close(ours, whole, 1e-5)


def test_shard_map_takes_logits_that_are_the_same_everywhere(arguments):
    logits, paddings, *transcripts = arguments
    sharded = shard_map(
        ctc_loss,
        mesh=mesh_of(AxisType.Auto),
        in_specs=(P(), P(), P("batch"), P("batch")),
        out_specs=P("batch"),
    )

    def whole(logits, paddings, *rest):
        return ctc_loss(jnp.tile(logits, (2, 1, 1)), jnp.tile(paddings, (2, 1)), *rest)

    assert_close(
        *(with_gradient(f)(logits[:2], paddings[:2], *transcripts) for f in (sharded, whole))
    )


@pytest.mark.parametrize("axis_type", [AxisType.Auto, AxisType.Explicit])
def test_a_sharded_batch_needs_no_shard_map(arguments, axis_type):
    expected = with_gradient(ctc_loss)(*arguments)
    mesh = mesh_of(axis_type)
    logits = jax.device_put(arguments[0], NamedSharding(mesh, P("batch")))
    eager = ctc_loss(logits, *arguments[1:])
    with set_mesh(mesh):
        results = jax.jit(with_gradient(ctc_loss))(logits, *arguments[1:])
    assert_same_bits(map(np.asarray, [eager, *results]), [expected[0], *expected])
    if axis_type == AxisType.Explicit:
        assert results[0].sharding.spec == P("batch")


@pytest.mark.parametrize("spec", [P(None, "batch"), P()])
def test_explicit_sharding_of_another_axis_or_argument_changes_nothing(arguments, spec):
    mesh = mesh_of(AxisType.Explicit)
    specs = spec, P("batch"), P("batch"), P("batch")
    placed = jax.device_put(arguments, tuple(NamedSharding(mesh, spec) for spec in specs))
    with set_mesh(mesh):
        results = jax.jit(with_gradient(ctc_loss))(*placed)
    assert_same_bits(map(np.asarray, results), with_gradient(ctc_loss)(*arguments))


def test_pmap_gives_each_device_its_own_results(arguments):
    halves = [x.reshape(2, 2, *x.shape[1:]) for x in arguments]
    results = jax.pmap(with_gradient(ctc_loss))(*halves)
    joined = [np.concatenate(np.asarray(x)) for x in results]
    assert_same_bits(joined, with_gradient(ctc_loss)(*arguments))


def test_vmap_makes_one_native_call(arguments):
    def alone(*rows):
        return ctc_loss(*(row[None] for row in rows))[0]

    gradient = jax.jit(jax.vmap(jax.grad(alone)))(*arguments).block_until_ready()
    assert native_calls(jax.vmap(jax.grad(alone)), *arguments) == [1]
    assert_same_bits([gradient], [jax.grad(lambda *x: ctc_loss(*x).sum())(*arguments)])
