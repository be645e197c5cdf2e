"""The native calls on the CPU, and the callbacks through which a compiled function makes them."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.lax import bitcast_convert_type

from ctc_op._core.arrays import Array
from ctc_op._core.call import Loss, multiply_by_hessian
from ctc_op._core.inputs import Batch
from ctc_op._core.memory import prefer_huge_pages
from ctc_op._core.options import Options
from ctc_op._core.views import address_of, view_of
from ctc_op.jax._compat import buffer_callback, vary_like
from ctc_op.jax._paddings import Transcripts, is_gap, make_padded_batch

# fill(outputs, *inputs) writes a list of NumPy arrays. An input is an array or a tuple of them.
Fill = Callable[..., None]


def in_place(fill: Fill, results: Sequence[Any], *inputs: Any) -> Any:
    """Lends `fill` XLA's own buffers, which must be on the CPU."""

    def callback(_: Any, *buffers: Any) -> None:
        fill(*jax.tree.map(np.asarray, buffers))

    return buffer_callback(callback, results)(*inputs)


def copying(fill: Fill, results: Sequence[Any], *inputs: Any) -> Any:
    """Has JAX copy the arrays to `fill` and back, from any platform.

    They travel as words of at most 32 bits: `jax.enable_x64` does not reach the callback's thread,
    where JAX would narrow them.
    """
    types = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype), (results, *inputs))
    carriers = jax.eval_shape(lambda arrays: [*map(_as_words, arrays)], results)

    def callback(*copies: Any) -> list[Array]:
        outputs = [np.empty(carrier.shape, carrier.dtype) for carrier in carriers]
        fill(*jax.tree.map(_from_words, (outputs, *copies), types))
        return outputs

    words = jax.tree.map(_as_words, inputs)
    outputs = jax.pure_callback(callback, carriers, *words, vmap_method="sequential")
    return [bitcast_convert_type(x, r.dtype) for x, r in zip(outputs, results, strict=True)]


def _as_words(array: jax.Array) -> jax.Array:
    return bitcast_convert_type(array, np.uint32) if array.dtype.itemsize == 8 else array


def _from_words(words: Any, like: jax.ShapeDtypeStruct) -> Array:
    return np.reshape(np.asarray(words).reshape(-1).view(like.dtype), like.shape)


def cost_dtype(scores: Any) -> np.dtype[Any]:
    return np.dtype(np.float64 if scores.dtype == np.float64 else np.float32)


def times(derivative: jax.Array, factor: jax.Array) -> jax.Array:
    """The product, with zeros kept even for an infinite factor. XLA drops it for a constant 1."""
    return jnp.where(jnp.isfinite(factor) | (derivative != 0), derivative * factor, 0)


def ones(scores: jax.Array) -> jax.Array:
    return jnp.ones(scores.shape[:-2], cost_dtype(scores))


def without_infinities(costs: jax.Array) -> list[jax.Array]:
    """The costs, with 0 for an utterance that has no valid path; and which those are."""
    is_infeasible = jnp.isposinf(costs)
    return [jnp.where(is_infeasible, 0, costs), is_infeasible]


def results_of(scores: jax.Array, factors: Sequence[jax.Array]) -> list[jax.ShapeDtypeStruct]:
    """The shapes and dtypes of what `evaluate` returns."""
    costs = jax.ShapeDtypeStruct(scores.shape[:1], cost_dtype(scores))
    derivative = jax.ShapeDtypeStruct(scores.shape, scores.dtype)
    return [[costs], [costs, derivative], [derivative]][len(factors)]


def evaluate(
    options: Options,
    scores: jax.Array,
    transcripts: Transcripts,
    *factors: jax.Array,
    bridge: Callable[..., Any] = copying,
) -> Any:
    """The native calls as a JAX function of [N, T, A] scores, through a `bridge` like those above.

    With no factors it returns [costs]. With [N] weights it returns [costs, gradient]. With weights
    and a direction it returns [product], which is that gradient's derivative along the direction.
    """
    fill = functools.partial(fill_results, options)
    return bridge(fill, results_of(scores, factors), scores, transcripts, *factors)


def loss_without_primitives(options: Options, scores: jax.Array, *transcripts: jax.Array) -> Any:
    """`_primitives.loss` by JAX's stable interface alone: with copies, and only a gradient."""

    def forward(scores: jax.Array, *transcripts: jax.Array) -> Any:
        results = evaluate(options, scores, Transcripts(*transcripts), ones(scores))
        return [vary_like(result, scores) for result in results]

    costs = jax.custom_vjp(lambda *arrays: forward(*arrays)[0])
    costs.defvjp(forward, lambda kept, w: (times(kept, w[:, None, None]), None, None, None))
    # Widened, so that a half-precision gradient is rounded once, after the adjoint.
    return without_infinities(costs(scores.astype(cost_dtype(scores)), *transcripts))


def fill_results(
    options: Options,
    outputs: Sequence[Array],
    scores: Array,
    transcripts: Transcripts,
    weights: Array | None = None,
    direction: Array | None = None,
) -> None:
    """The `Fill` behind `evaluate`."""
    batch, order = _packed_batch(scores, transcripts, options)
    if weights is None:
        Loss(batch, costs=address_of(outputs[0])).compute()
        return
    derivative = view_of(outputs[-1])
    prefer_huge_pages(derivative.address, outputs[-1].nbytes)
    if direction is None:
        costs = address_of(outputs[0])
        Loss(batch, costs=costs, gradient=derivative, weights=address_of(weights)).compute()
    else:
        direction = direction[order] if order else direction
        multiply_by_hessian(batch, view_of(direction), derivative, address_of(weights))
    if order:
        outputs[-1][order] = outputs[-1].copy()


def _packed_batch(scores: Array, transcripts: Transcripts, options: Options) -> tuple[Batch, Any]:
    """The batch with its live frames first, and the index that put them there, if any had to."""
    batch, live = make_padded_batch(view_of(scores), transcripts, options)
    if not is_gap(live).any():
        return batch, None
    order = np.arange(len(live))[:, None], np.argsort(~live, axis=1, kind="stable")
    return replace(batch, scores=view_of(scores[order]).time_major(batch_first=True)), order
