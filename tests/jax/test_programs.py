"""A compiled step with the loss is an ordinary program of XLA's: stored, exported and split."""

import inspect
import re
import sys

import numpy as np
import pytest

from tests.contract import assert_same_bits
from tests.jax.common import ctc_loss, jax, with_gradient
from tests.programs import ROOT, run, run_python

from jax import export  # isort: skip
from jax.experimental import serialize_executable  # isort: skip
from jax.sharding import AxisType, NamedSharding  # isort: skip
from jax.sharding import PartitionSpec as P  # isort: skip

step = jax.jit(with_gradient(ctc_loss))
ALLOWED = [export.DisabledSafetyCheck.custom_call("ctc_op_loss")]


@pytest.mark.source
@pytest.mark.skipif(sys.platform == "win32", reason="needs a compiler")
def test_our_declarations_agree_with_the_header_of_this_jaxlib():
    source = ROOT / "tests" / "jax" / "layout.cpp"
    run("c++", "-std=c++17", "-fsyntax-only", "-I", jax.ffi.include_dir(), source)


CACHED_STEP = """
import sys, jax, numpy as np
from ctc_op.jax import ctc_loss
jax.config.update("jax_compilation_cache_dir", sys.argv[1])
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
events = []
jax.monitoring.register_event_listener(lambda name, **_: events.append(name))
step = jax.jit(jax.value_and_grad(lambda *given: ctc_loss(*given).sum()))
loss, _ = step(np.zeros((1, 2, 3), "f4"), np.zeros((1, 2)), np.array([[1]]), np.zeros((1, 1)))
print(f"{loss:.4f}", "/jax/compilation_cache/cache_hits" in events)
"""


def test_a_second_process_finds_the_step_in_the_persistent_cache(tmp_path):
    printed = [run_python(CACHED_STEP, tmp_path).split() for _ in range(2)]
    assert printed == [[f"{np.log(3):.4f}", "False"], [f"{np.log(3):.4f}", "True"]]


def test_an_executable_is_serialised(arguments):
    payload, *trees = serialize_executable.serialize(step.lower(*arguments).compile())
    load = serialize_executable.deserialize_and_load
    takes_devices = "execution_devices" in inspect.signature(load).parameters
    options = {"execution_devices": jax.devices()[:1]} if takes_devices else {}
    loaded = load(payload, *trees, **options)
    assert_same_bits(loaded(*arguments), step(*arguments))


@pytest.mark.parametrize("platforms", [["cpu"], ["cpu", "cuda"]], ids=str)
def test_an_exported_loss_is_loaded_with_its_gradient(arguments, platforms):
    exported = export.export(jax.jit(ctc_loss), platforms=platforms, disabled_checks=ALLOWED)
    loaded = export.deserialize(exported(*arguments).serialize(vjp_order=1))
    assert_same_bits(with_gradient(loaded.call)(*arguments), step(*arguments))


def test_an_exported_step_takes_any_batch_and_length(arguments):
    n, t, s = export.symbolic_shape("n, t, s")
    shapes = (n, t, 7), (n, t), (n, s), (n, s)
    dtypes = "f4", "f4", "i4", "f4"
    types = map(jax.ShapeDtypeStruct, shapes, dtypes)
    exported = export.export(step, disabled_checks=ALLOWED)(*types)
    for given in arguments, [x[:3, :20] for x in arguments]:
        assert_same_bits(exported.call(*given), step(*given))


def with_hessian_product(logits, *rest):
    return jax.jvp(lambda x: with_gradient(ctc_loss)(x, *rest), [logits], [logits])


def twice(logits, *rest):
    return jax.vmap(lambda scale: step(scale * logits, *rest))(np.float32([1, 2]))


@pytest.mark.parametrize("function", [ctc_loss, step, with_hessian_product, twice])
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_a_batch_that_is_sharded_under_plain_jit_is_not_gathered(arguments, function, dtype):
    arguments = jax.numpy.asarray(arguments[0], dtype), *arguments[1:]
    mesh = jax.make_mesh((2,), ("batch",), axis_types=(AxisType.Auto,))
    sharded = jax.device_put(arguments, NamedSharding(mesh, P("batch")))
    compiled = jax.jit(function).lower(*sharded).compile()
    assert not re.search("all-gather|all-reduce|all-to-all|collective-permute", compiled.as_text())
    results = (jax.tree.leaves(x) for x in (compiled(*sharded), jax.jit(function)(*arguments)))
    assert_same_bits(*([*map(np.asarray, leaves)] for leaves in results))


@pytest.mark.parametrize("spec", [P(None, "other"), P(None, None, "other"), P("batch", "other")])
def test_logits_that_are_sharded_by_time_or_class_give_the_same_bits(spec):
    logits = np.random.default_rng(0).standard_normal((4, 24, 8), np.float32)
    rest = np.zeros((4, 24)), np.tile([1, 2, 7], (4, 1)), np.zeros((4, 3))
    mesh = jax.make_mesh((1, 2), ("batch", "other"), axis_types=(AxisType.Auto,) * 2)
    results = step(jax.device_put(logits, NamedSharding(mesh, spec)), *rest)
    assert_same_bits(map(np.asarray, results), step(logits, *rest))
