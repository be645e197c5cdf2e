"""The loss and its derivatives as two JAX primitives.

`loss` gives the costs. In float32 and float64 it can keep the gradient, which leaves the backward
pass one multiplication for XLA to fuse. Half precision computes its gradient in the backward pass
instead, with the adjoint folded in, since it may be rounded only once.

`derivative` is the k-th derivative of the costs, multiplied by k factors. A factor is a direction,
shaped like the scores, or weights, shaped like the costs; at most one is weights.

    direction               the slope of each cost      shaped like the costs
    weights                 the gradient                shaped like the scores
    direction, direction    the curvature of each cost  shaped like the costs
    weights, direction      the Hessian's product       shaped like the scores

It is linear in each factor. So transposing puts the cotangent in that factor's place, and
differentiating by the scores adds their tangent as one more factor.

The operands of both begin with the scores and the three arrays of `Transcripts`. For `derivative`,
the kept gradient follows if there is one, and then the factors. `vmap` adds leading axes.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from inspect import signature
from typing import Any

import jax
import jax.numpy as jnp
from jax.core import ShapedArray
from jax.extend.core import Primitive
from jax.interpreters.ad import Zero, is_undefined_primal, primitive_jvps, primitive_transposes
from jax.interpreters.batching import primitive_batchers
from jax.interpreters.mlir import lower_fun, register_lowering
from jax.sharding import NamedSharding, PartitionSpec

from ctc_op._core.options import Options
from ctc_op.jax import _callback, _handlers
from ctc_op.jax._arguments import Transcripts

# backend(results, options, scores, transcripts, *factors) makes the native call, and returns arrays
# of the types in `results`. These are the costs; and with weights, the gradient; or with weights
# and a direction, that gradient's derivative along the direction.
Backend = Callable[..., Any]
BACKENDS: dict[str | None, Backend] = {None: _callback.evaluate}  # None is any other platform
if _handlers.register():
    BACKENDS |= {"cpu": _handlers.evaluate_on_cpu, "cuda": _handlers.evaluate_on_cuda}

_loss = Primitive("ctc_loss")
_loss.multiple_results = True
_derivative = Primitive("ctc_loss_derivative")


def loss(options: Options, scores: jax.Array, *transcripts: jax.Array) -> Any:
    """The costs, with 0 for an utterance that has no valid path; and which those are."""
    return _loss.bind(scores, *transcripts, options=options, keep=False)


def _compute_loss(
    backend: Backend, scores: jax.Array, *transcripts: jax.Array, options: Options, keep: bool
) -> list[jax.Array]:
    weights = [_ones(scores)] if keep else []
    costs, *kept = _evaluate(backend, options, scores, transcripts, *weights)
    is_infeasible = jnp.isposinf(costs)
    return [jnp.where(is_infeasible, 0, costs), is_infeasible, *kept]


def _compute_derivative(
    backend: Backend, *operands: jax.Array, options: Options, order: int
) -> Any:
    # It is refused only when lowered, so that one which is traced but never used does no harm.
    if order > 2:
        raise NotImplementedError("ctc-op's CTC loss has no third derivative")
    scores, transcripts, kept = operands[0], operands[1:4], operands[4:-order]
    directions = [x for x in operands[-order:] if x.ndim == scores.ndim]
    weights = next((x for x in operands[-order:] if x.ndim != scores.ndim), None)
    evaluate = functools.partial(_evaluate, backend, options)

    if weights is not None and kept and order == 1:
        return _times(kept[0], weights[..., None, None])
    if weights is not None:
        return evaluate(scores, transcripts, weights, *directions)[-1]
    # A slope or a curvature is the last direction's dot product with a gradient or a product.
    last, *others = (x.astype(_cost_dtype(scores)) for x in directions)
    if kept and order == 1:
        return _times(kept[0], last).sum(axis=(-2, -1))
    rest = evaluate(scores.astype(last.dtype), transcripts, _ones(scores), *others)[-1]
    return _times(rest, last).sum(axis=(-2, -1))


def _evaluate(
    backend: Backend, options: Options, scores: jax.Array, transcripts: Any, *factors: jax.Array
) -> Any:
    results = [jax.ShapeDtypeStruct(scores.shape[:-2], _cost_dtype(scores))]
    results += [jax.ShapeDtypeStruct(scores.shape, scores.dtype)] if factors else []
    return backend(results, options, scores, Transcripts(*transcripts), *factors)


def _cost_dtype(scores: Any) -> Any:
    return jnp.dtype(jnp.float64 if scores.dtype == jnp.float64 else jnp.float32)


def _ones(scores: jax.Array) -> jax.Array:
    return jnp.ones(scores.shape[:-2], _cost_dtype(scores))


def _times(derivative: jax.Array, factor: jax.Array) -> jax.Array:
    """The product, with zeros kept even for an infinite factor. XLA drops it for a constant 1."""
    return jnp.where(jnp.isfinite(factor) | (derivative != 0), derivative * factor, 0)


def _type_of_costs(scores: Any) -> Any:
    sharding = NamedSharding(scores.sharding.mesh, PartitionSpec(*scores.sharding.spec[:-2]))
    shape, dtype = scores.shape[:-2], _cost_dtype(scores)
    return scores.update(shape=shape, dtype=dtype, weak_type=False, sharding=sharding)


def _type_of_loss(scores: Any, *_: Any, options: Options, keep: bool) -> list[Any]:
    costs = _type_of_costs(scores)
    return [costs, costs.update(dtype=jnp.dtype(bool)), *([scores] if keep else [])]


def _type_of_derivative(scores: Any, *others: Any, options: Options, order: int) -> Any:
    has_weights = any(factor.ndim != scores.ndim for factor in others[-order:])
    return scores if has_weights else _type_of_costs(scores)


def _zero_like(array: jax.Array) -> Any:
    return Zero(jax.typeof(array).to_tangent_aval())


def _loss_jvp(inputs: Any, tangents: Any, *, options: Options, keep: bool) -> tuple[Any, Any]:
    is_wide = inputs[0].dtype.itemsize >= 4
    results = _loss.bind(*inputs, options=options, keep=is_wide)
    # The kept gradient needs no tangent: `derivative` takes it only to save work.
    zeros = [*map(_zero_like, results)]
    if not isinstance(tangents[0], Zero):
        zeros[0] = _derivative.bind(*inputs, *results[2:], tangents[0], options=options, order=1)
    return results[: 2 + keep], zeros[: 2 + keep]


def _derivative_jvp(
    operands: Any, tangents: Any, *, options: Options, order: int
) -> tuple[Any, Any]:
    bind = functools.partial(_derivative.bind, options=options)
    result = bind(*operands, order=order)
    terms = [
        bind(*operands[:i], tangents[i], *operands[i + 1 :], order=order)
        for i in range(len(operands) - order, len(operands))
        if not isinstance(tangents[i], Zero)
    ]
    if not isinstance(tangents[0], Zero):
        terms.append(bind(*operands[:4], *operands[-order:], tangents[0], order=order + 1))
    return result, functools.reduce(operator.add, terms) if terms else _zero_like(result)


def _derivative_transpose(cotangent: Any, *operands: Any, **parameters: Any) -> list[Any]:
    if isinstance(cotangent, Zero):
        return [None] * len(operands)
    filled = [cotangent if is_undefined_primal(x) else x for x in operands]
    result = _derivative.bind(*filled, **parameters)
    return [result if is_undefined_primal(x) else None for x in operands]


def _batch(primitive: Any, operands: Any, axes: Any, **parameters: Any) -> tuple[Any, Any]:
    in_front = jax.vmap(lambda *arrays: arrays, tuple(axes))(*operands)
    results = primitive.bind(*in_front, **parameters)
    return results, jax.tree.map(lambda _: 0, results)


def _lower(compute: Callable[..., Any], context: Any, *values: Any, **parameters: Any) -> Any:
    def on_platform(platform: str, *operands: jax.Array) -> list[jax.Array]:
        backend = BACKENDS.get(platform, BACKENDS[None])
        with jax.numpy_dtype_promotion("standard"):  # paddings of any dtype meet 0 and 1
            return jax.tree.leaves(compute(backend, *operands, **parameters))

    def outputs(*operands: jax.Array) -> Any:
        platforms = context.platforms or context.module_context.platforms
        if len(platforms) == 1:
            return on_platform(*platforms, *operands)
        # An exported function may be for several platforms. JAX could choose between a lowering
        # rule for each, but 0.10 to 0.12 fail at that if the rules must not be reused.
        branches = {platform: functools.partial(on_platform, platform) for platform in platforms}
        return jax.lax.platform_dependent(*operands, **branches)

    # A backend sees whole arrays, however the types say that an axis of `vmap` is sharded.
    unsharded = [ShapedArray(x.shape, x.dtype) for x in context.avals_in]
    return lower_fun(outputs)(context.replace(avals_in=unsharded), *values)


def _register(primitive: Any, compute: Callable[..., Any]) -> None:
    compiled = jax.jit(primitive.bind, static_argnames=["options", "keep", "order"])
    primitive.def_impl(jax.disable_jit(False)(compiled))
    primitive_batchers[primitive] = functools.partial(_batch, primitive)
    # On a TPU each callback needs a channel of its own, so JAX must not reuse a lowering.
    has_cache = "cacheable" in signature(register_lowering).parameters
    fresh: dict[str, Any] = {"cacheable": False} if has_cache else {}
    register_lowering(primitive, functools.partial(_lower, compute), **fresh)


_register(_loss, _compute_loss)
_register(_derivative, _compute_derivative)
_loss.def_abstract_eval(_type_of_loss)
_derivative.def_abstract_eval(_type_of_derivative)
primitive_jvps[_loss] = _loss_jvp
primitive_jvps[_derivative] = _derivative_jvp
primitive_transposes[_derivative] = _derivative_transpose
