"""What has come or moved since the oldest JAX that we support."""

from __future__ import annotations

import importlib
from typing import Any

import jax

from ctc_op._core import versions

versions.require("JAX", jax.__version__, "0.6")


def _first_of(*paths: str) -> Any:
    """The first of these names that this JAX has, or None."""
    for path in paths:
        module, _, name = path.rpartition(".")
        try:
            return getattr(importlib.import_module(module), name)
        except (ModuleNotFoundError, AttributeError):
            continue
    return None


reshard = _first_of("jax.sharding.reshard", "jax.experimental.shard.reshard")
shard_map = _first_of("jax.shard_map", "jax.experimental.shard_map.shard_map")


def _varying_axes(array: jax.Array) -> frozenset[Any]:
    """The axes of a `shard_map` over which the array differs."""
    kind = jax.typeof(array)
    return frozenset(
        kind.manual_axis_type.varying if hasattr(kind, "manual_axis_type") else kind.vma
    )


def vary_like(array: jax.Array, *others: jax.Array) -> Any:
    """The array, typed as differing over every axis over which one of the others does."""
    axes = tuple(frozenset().union(*map(_varying_axes, others)) - _varying_axes(array))
    lax: Any = jax.lax
    return lax.pcast(array, axes, to="varying") if hasattr(lax, "pcast") else lax.pvary(array, axes)
