"""A drop-in for `optax.ctc_loss`. docs/jax.md is the manual."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.sharding import NamedSharding, PartitionSpec
from jax.typing import ArrayLike

from ctc_op._core.options import Options, as_int, make_options
from ctc_op.jax._compat import reshard, shard_map, vary_like

# `_compat` comes first, because it refuses a JAX that is too old for the others.
# isort: split
from ctc_op.jax._arguments import Transcripts, checked
from ctc_op.jax._primitives import loss as _loss

__all__ = ["ctc_loss"]


def ctc_loss(
    logits: ArrayLike,
    logit_paddings: ArrayLike,
    labels: ArrayLike,
    label_paddings: ArrayLike,
    *,
    blank_id: int = 0,
    log_epsilon: ArrayLike = -1e5,
    delay_penalty: float = 0.0,
) -> jax.Array:
    """The CTC loss of each utterance, called as `optax.ctc_loss` is.

    Args:
        logits: scores before softmax, [N, T, A].
        logit_paddings: [N, T]; 1 or True marks a frame to skip, wherever it is.
        labels: [N, S].
        label_paddings: [N, S]; 1 or True marks the padding that follows the labels.
        blank_id: the blank's class; -1 is the last.
        log_epsilon: an utterance with no valid path costs `-log_epsilon`, with a gradient of 0.
        delay_penalty: a path gains `-delay_penalty * (t - T // 2)` for each label that it begins at
            frame t of its utterance's T, which teaches a streaming model to emit early.

    Returns:
        The costs, [N]: float64 for float64 logits, otherwise float32.

    Raises:
        ValueError: a label, padding or shape is wrong. A wrong value that is known only once a
            compiled function runs gives the same message in a `jax.errors.JaxRuntimeError`,
            or on a GPU makes its utterance's cost and gradient NaN.
        TypeError: an argument has the wrong type.
    """
    options = make_options(
        blank=as_int(blank_id, "blank_id"), batch_first=True, delay_penalty=delay_penalty
    )
    arrays = checked(logits, Transcripts(logit_paddings, labels, label_paddings), options)
    costs: jax.Array = _costs(options, log_epsilon, *arrays)
    return costs


@functools.partial(jax.jit, static_argnums=0)
def _costs(
    options: Options, log_epsilon: ArrayLike, logits: jax.Array, *rest: jax.Array
) -> jax.Array:
    constants = map(jax.lax.stop_gradient, rest)
    costs, is_infeasible = _by_shard(functools.partial(_loss, options), logits, *constants)
    # Selecting between two costs would mask the adjoint, and XLA could no longer drop a constant 1.
    return jnp.add(costs, jnp.where(is_infeasible, -jnp.asarray(log_epsilon, costs.dtype), 0))


def _by_shard(function: Callable[..., Any], *arrays: jax.Array) -> Any:
    """`function(*arrays)`, for each shard of the batch if the first array's type names any.

    A type names its sharding only on a mesh with explicit axes. With automatic ones, XLA splits
    the call by itself.
    """

    def of_shard(*shards: jax.Array) -> Any:
        # If one argument differs along a mesh axis, so does the gradient. The types must agree.
        return function(*(vary_like(shard, *shards) for shard in shards))

    shardings = [jax.typeof(array).sharding for array in arrays]
    meshes = [sharding.mesh for sharding in shardings if any(sharding.spec)]
    if not meshes:
        return of_shard(*arrays)
    spec = PartitionSpec(shardings[0].spec[0])
    mapped = shard_map(of_shard, mesh=meshes[0], in_specs=spec, out_specs=spec)
    return mapped(*reshard(arrays, NamedSharding(meshes[0], spec)))
