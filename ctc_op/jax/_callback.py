"""The loss on a platform that has no handler, such as a TPU: JAX copies the arrays to the CPU."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax.lax import bitcast_convert_type

from ctc_op._core.arrays import Array
from ctc_op._core.options import Options
from ctc_op.jax._arguments import Transcripts, call_on_cpu


def evaluate(
    results: Sequence[Any],
    options: Options,
    scores: jax.Array,
    transcripts: Transcripts,
    *factors: jax.Array,
) -> list[jax.Array]:
    """A backend, as `_primitives` describes them.

    The arrays travel as words of at most 32 bits: `jax.enable_x64` does not reach the callback's
    thread, where JAX would narrow them.
    """
    inputs = scores, transcripts, factors
    types = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype), (results, *inputs))
    carriers = jax.eval_shape(lambda arrays: [*map(_as_words, arrays)], results)

    def callback(*copies: Any) -> list[Array]:
        words = [np.empty(carrier.shape, carrier.dtype) for carrier in carriers]
        outputs, scores, transcripts, factors = jax.tree.map(_from_words, (words, *copies), types)
        arrays = dict(zip(["costs", "derivative"], outputs, strict=False))
        arrays |= zip(["weights", "direction"], factors, strict=False)
        call_on_cpu(scores, transcripts, options, logits=scores, **arrays)
        return words

    words = jax.tree.map(_as_words, inputs)
    outputs = jax.pure_callback(callback, carriers, *words, vmap_method="sequential")
    return [bitcast_convert_type(x, r.dtype) for x, r in zip(outputs, results, strict=True)]


def _as_words(array: jax.Array) -> jax.Array:
    return bitcast_convert_type(array, np.uint32) if array.dtype.itemsize == 8 else array


def _from_words(words: Any, like: jax.ShapeDtypeStruct) -> Any:
    return np.ascontiguousarray(words).reshape(-1).view(like.dtype).reshape(like.shape)
