"""The loss as a custom call of XLA's, which reaches the handlers in native/xla without Python."""

from __future__ import annotations

import ctypes
import itertools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.core import ShapedArray
from jax.extend.core import Primitive
from jax.extend.mlir import ir
from jax.interpreters.mlir import register_lowering

from ctc_op._core import gpu
from ctc_op._core.diagnostics import warn_unusable
from ctc_op._core.library import library_path
from ctc_op._core.options import Options
from ctc_op.jax._arguments import Transcripts

TARGET = "ctc_op_loss"

# As a label or a count, the CUDA kernels refuse this, and its utterance gets NaN.
_REFUSED = -1


def register() -> bool:
    """Tell XLA of the handlers. False if it no longer supports their version of its interface."""
    library = ctypes.CDLL(library_path())
    on_cpu, on_cuda = map(jax.ffi.pycapsule, [library.ctc_op_xla_cpu, library.ctc_op_xla_cuda])
    try:
        jax.ffi.register_ffi_target(TARGET, on_cpu, platform="cpu")
    except RuntimeError:
        return False
    jax.ffi.register_ffi_target(TARGET, {"initialize": on_cuda, "execute": on_cuda}, "CUDA")
    jax.ffi.register_ffi_target_as_batch_partitionable(TARGET)
    return True


def evaluate_on_cpu(
    results: Sequence[Any],
    options: Options,
    scores: jax.Array,
    transcripts: Transcripts,
    *factors: jax.Array,
) -> Any:
    """A backend, as `_primitives` describes them."""
    operands = scores, *transcripts, *factors
    return _call.bind(*operands, results=tuple(results), options=options, order=len(factors))


def evaluate_on_cuda(
    results: Sequence[Any],
    options: Options,
    scores: jax.Array,
    transcripts: Transcripts,
    *factors: jax.Array,
) -> Any:
    """A backend, as `_primitives` describes them."""
    if len(factors) == 2:  # The handler takes a second derivative through the CPU.
        return evaluate_on_cpu(results, options, scores, transcripts, *factors)
    _try_local_devices()
    # The kernels want each utterance's live frames first. They are always moved there, since
    # finding out whether they need to be would make the host wait for the GPU.
    order = jnp.argsort(transcripts.logit_paddings == 1, axis=-1, stable=True)
    scores = _reordered(scores, order)
    transcripts = transcripts._replace(logit_paddings=_reordered(transcripts.logit_paddings, order))
    counted = _counted(transcripts, options.blank % scores.shape[-1])
    operands = scores, *transcripts, *factors, *counted
    costs, *gradients = _call.bind(
        *operands, results=tuple(results), options=options, order=len(factors)
    )
    return [costs, *(_reordered(g, jnp.argsort(order, axis=-1)) for g in gradients)]


def _try_local_devices() -> None:
    """Give each GPU its trial now, since the handler, which would do it too, cannot warn."""
    try:
        ordinals = [device.local_hardware_id for device in jax.local_devices(backend="cuda")]
    except RuntimeError:  # a machine without GPUs may lower for them too
        return
    for ordinal in ordinals:
        if reason := gpu.why_unusable(ordinal):
            warn_unusable(f"GPU {ordinal}", reason)


def _reordered(array: jax.Array, order: jax.Array) -> Any:
    """`array` [..., T] or [..., T, A], with each utterance's frames in this [..., T] order."""
    if 0 in array.shape:
        return array
    if order.ndim > 1:
        return jax.vmap(_reordered)(array, order)
    return array.at[order].get(mode="promise_in_bounds")


def _counted(transcripts: Transcripts, blank: int) -> list[jax.Array]:
    """Labels, frame counts and label counts as int32.

    These are the rules of native/xla/padded.cpp in XLA's ops. What that refuses stays refused.
    """
    logit_paddings, given, label_paddings = transcripts
    labels = given.astype(jnp.int32)
    labels = jnp.where(labels.astype(given.dtype) == given, labels, _REFUSED)
    is_live = label_paddings == 0
    faults = [(marks != 0) & (marks != 1) for marks in (logit_paddings, label_paddings)]
    faults.append(is_live[..., 1:] > is_live[..., :-1])  # padding before a label
    is_refused = jnp.concatenate(faults, axis=-1).any(axis=-1)
    has_labels = (is_live & (labels != blank)).any(axis=-1)
    label_counts = jnp.where(is_refused, _REFUSED, is_live.sum(axis=-1) * has_labels)
    frame_counts = (logit_paddings == 0).sum(axis=-1)
    return [labels, frame_counts.astype(jnp.int32), label_counts.astype(jnp.int32)]


def _lower(context: Any, *operands: Any, results: Any, options: Options, order: int) -> Any:
    """`jax.ffi.ffi_call` would do, if it could say that XLA may split the call by utterances."""
    batch_axes = context.avals_out[0].ndim
    attributes: dict[str, Any] = {}
    if all(isinstance(size, int) for x in context.avals_in for size in x.shape):  # not symbolic
        number = ir.StringAttr.get(str(batch_axes))
        attributes["mhlo.frontend_attributes"] = ir.DictAttr.get({"num_batch_dims": number})
        if jax.config.values.get("jax_use_shardy_partitioner", True):
            rule = _sharding_rule(context.avals_in, context.avals_out, batch_axes)
            attributes["sdy.sharding_rule"] = ir.Attribute.parse(rule)
    return jax.ffi.ffi_lowering(TARGET, extra_attributes=attributes)(
        context,
        *operands,
        order=np.int64(order),
        blank=np.int64(options.blank),
        delay_penalty=np.float64(options.delay_penalty),
    )


def _sharding_rule(operands: Sequence[Any], results: Sequence[Any], batch_axes: int) -> str:
    """Tells Shardy, XLA's partitioner, that all arrays share their batch axes and no others.

    For example, `<([i, j, k], [i, l])->([i]) {i=8, j=50, k=6, l=50}, custom>`.
    """
    names = itertools.chain("ijklmnopqrstuvwxyz", (f"z_{i}" for i in itertools.count(1)))
    sizes = {next(names): size for size in results[0].shape}
    shared = list(sizes)

    def axes_of(array: Any) -> str:
        own = {next(names): size for size in array.shape[batch_axes:]}
        sizes.update(own)
        return f"[{', '.join([*shared, *own])}]"

    taken, given = (", ".join(map(axes_of, arrays)) for arrays in (operands, results))
    listed = ", ".join(f"{name}={size}" for name, size in sizes.items())
    return f"#sdy.op_sharding_rule<({taken})->({given}) {{{listed}}}, custom>"


# It exists only while a function is lowered, so it needs no other rules.
_call = Primitive("ctc_op_custom_call")
_call.multiple_results = True
_call.def_abstract_eval(lambda *_, results, **__: [ShapedArray(x.shape, x.dtype) for x in results])
register_lowering(_call, _lower)
