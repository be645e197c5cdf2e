"""The native calls on the CPU, and the callbacks through which a compiled function makes them."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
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

# fill(outputs, *inputs) writes a list of NumPy arrays from others.
Fill = Callable[..., None]


def in_place(fill: Fill, results: Sequence[Any], *inputs: jax.Array) -> Any:
    """Lends `fill` XLA's own buffers, which must be on the CPU."""

    def callback(_: Any, outputs: Any, *buffers: Any) -> None:
        fill([*map(np.asarray, outputs)], *map(np.asarray, buffers))

    return buffer_callback(callback, results)(*inputs)


def copying(fill: Fill, results: Sequence[Any], *inputs: jax.Array) -> Any:
    """Has JAX copy the arrays to `fill` and back, from any platform.

    They travel as words of at most 32 bits: `jax.enable_x64` does not reach the callback's thread,
    where JAX would narrow them.
    """
    types = [(x.shape, x.dtype) for x in inputs]
    carriers = jax.eval_shape(lambda arrays: [*map(_as_words, arrays)], results)

    def callback(*copies: Any) -> list[Array]:
        outputs = [np.empty(carrier.shape, carrier.dtype) for carrier in carriers]
        fill(
            [_seen_as(x, r.shape, r.dtype) for x, r in zip(outputs, results, strict=True)],
            *(_seen_as(x, *kind) for x, kind in zip(copies, types, strict=True)),
        )
        return outputs

    outputs = jax.pure_callback(
        callback, carriers, *map(_as_words, inputs), vmap_method="sequential"
    )
    return [bitcast_convert_type(x, r.dtype) for x, r in zip(outputs, results, strict=True)]


def _as_words(array: jax.Array) -> jax.Array:
    return bitcast_convert_type(array, np.uint32) if array.dtype.itemsize == 8 else array


def _seen_as(words: Any, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    return np.asarray(words).reshape(-1).view(dtype).reshape(shape)


def cost_dtype(scores: Any) -> np.dtype[Any]:
    return np.dtype(np.float64 if scores.dtype == np.float64 else np.float32)


def times(derivative: jax.Array, factor: jax.Array) -> jax.Array:
    """Zeros, as in padding, stay zeros. Written so that XLA drops all of it for a constant 1."""
    return jnp.where(jnp.isfinite(factor) | (derivative != 0), derivative * factor, 0)


def ones(scores: jax.Array) -> jax.Array:
    return jnp.ones(scores.shape[:-2], cost_dtype(scores))


def without_infinities(costs: jax.Array) -> list[jax.Array]:
    """The costs, with 0 for an utterance that has no valid path; and which those are."""
    is_infeasible = jnp.isposinf(costs)
    return [jnp.where(is_infeasible, 0, costs), is_infeasible]


def loss_results(scores: jax.Array, with_gradient: bool) -> list[jax.ShapeDtypeStruct]:
    costs = jax.ShapeDtypeStruct(scores.shape[:1], cost_dtype(scores))
    return [costs, jax.ShapeDtypeStruct(scores.shape, scores.dtype)] if with_gradient else [costs]


@dataclass(frozen=True)
class Backend:
    """The native calls as JAX functions of [N, T, A] scores, for one kind of platform."""

    bridge: Callable[..., Any]

    def loss(
        self, options: Options, scores: jax.Array, transcripts: Transcripts, *weights: jax.Array
    ) -> Any:
        """The costs and, if there are [N] weights, the gradient under them."""
        fill, results = functools.partial(fill_loss, options), loss_results(scores, bool(weights))
        return self.bridge(fill, results, scores, *transcripts, *weights)

    def hessian_product(
        self,
        options: Options,
        scores: jax.Array,
        transcripts: Transcripts,
        weights: jax.Array,
        direction: jax.Array,
    ) -> Any:
        """The derivative of that gradient along `direction`."""
        fill = functools.partial(_fill_hessian_product, options)
        results = [jax.ShapeDtypeStruct(scores.shape, scores.dtype)]
        return self.bridge(fill, results, scores, *transcripts, weights, direction)[0]


def loss_without_primitives(options: Options, scores: jax.Array, *transcripts: jax.Array) -> Any:
    """`_primitives.loss` by JAX's stable interface alone: with copies, and only a gradient."""

    def forward(scores: jax.Array, *transcripts: jax.Array) -> Any:
        results = Backend(copying).loss(options, scores, Transcripts(*transcripts), ones(scores))
        return [vary_like(result, scores) for result in results]

    costs = jax.custom_vjp(lambda *arrays: forward(*arrays)[0])
    costs.defvjp(forward, lambda kept, w: (times(kept, w[:, None, None]), None, None, None))
    # Widened, so that a half-precision gradient is rounded once, after the adjoint.
    return without_infinities(costs(scores.astype(cost_dtype(scores)), *transcripts))


def fill_loss(options: Options, outputs: Sequence[Array], scores: Array, *others: Array) -> None:
    batch, order = _packed_batch(scores, Transcripts(*others[:3]), options)
    if len(outputs) == 1:
        Loss(batch, costs=address_of(outputs[0])).compute()
        return
    costs, gradient = outputs
    prefer_huge_pages(address_of(gradient), gradient.nbytes)
    weights = address_of(others[3])
    Loss(batch, costs=address_of(costs), gradient=view_of(gradient), weights=weights).compute()
    if order:
        gradient[order] = gradient.copy()


def _fill_hessian_product(
    options: Options, outputs: Sequence[Array], scores: Array, *others: Array
) -> None:
    batch, order = _packed_batch(scores, Transcripts(*others[:3]), options)
    (product,), (weights, direction) = outputs, others[3:]
    prefer_huge_pages(address_of(product), product.nbytes)
    direction = direction[order] if order else direction
    multiply_by_hessian(batch, view_of(direction), view_of(product), address_of(weights))
    if order:
        product[order] = product.copy()


def _packed_batch(scores: Array, transcripts: Transcripts, options: Options) -> tuple[Batch, Any]:
    """The batch with its live frames first, and the index that put them there, if any had to."""
    batch, live = make_padded_batch(view_of(scores), transcripts, options)
    if not is_gap(live).any():
        return batch, None
    order = np.arange(len(live))[:, None], np.argsort(~live, axis=1, kind="stable")
    return replace(batch, scores=view_of(scores[order]).time_major(batch_first=True)), order
