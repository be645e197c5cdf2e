"""Our kernels on XLA's own stream and buffers, for NVIDIA's GPUs."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ctc_op._core import buffers, gpu
from ctc_op._core.arrays import Array
from ctc_op._core.call import Loss, Resources
from ctc_op._core.diagnostics import warn_unusable
from ctc_op._core.inputs import make_batch
from ctc_op._core.memory import Workspace
from ctc_op._core.options import Options
from ctc_op._core.views import CUDA, address_of, dtype_name, shape_only
from ctc_op.jax import _compat, _host
from ctc_op.jax._paddings import NAMES, Transcripts, count_labels, is_bad_mark, is_gap

# As a label or a count, the kernels refuse this: its utterance gets NaN.
_REFUSED = -1


def evaluate(
    options: Options, scores: jax.Array, transcripts: Transcripts, *factors: jax.Array
) -> Any:
    """`_host.evaluate` on the GPU. Only second derivatives go through the CPU."""
    if len(factors) == 2:
        return _host.evaluate(options, scores, transcripts, *factors, bridge=_downloading)
    _try_local_devices()
    # The kernels want each utterance's live frames first. They are always moved there, since
    # finding out whether they need to be would make the host wait for the GPU.
    order = jnp.argsort(transcripts.logit_paddings == 1, axis=1, stable=True)
    scores = _reordered(scores, order)
    transcripts = transcripts._replace(logit_paddings=_reordered(transcripts.logit_paddings, order))
    counted = _counted(transcripts, options.blank, scores.shape[2])

    size = _workspace_bytes(options, scores, counted, with_gradient=bool(factors))
    results = [jax.ShapeDtypeStruct((max(size, 1),), np.uint8), *_host.results_of(scores, factors)]
    queue = _compat.buffer_callback(functools.partial(_queue_loss, options), results)
    _workspace, costs, *gradients = queue(scores, transcripts, counted, *factors)
    return [costs, *(_reordered(g, jnp.argsort(order, axis=1)) for g in gradients)]


def _try_local_devices() -> None:
    """Give each GPU its trial while lowering: during a collective, the trial could hang them."""
    try:
        ordinals = [device.local_hardware_id for device in jax.local_devices(backend="cuda")]
    except RuntimeError:  # a machine without GPUs may lower for them too
        return
    for ordinal in ordinals:
        reason = gpu.why_unusable(ordinal)
        if not gpu.has_passed(ordinal):
            warn_unusable(f"GPU {ordinal}", reason or "it had no memory for the trial")


def _reordered(array: jax.Array, order: jax.Array) -> Any:
    """`array` [N, T, ...] with each utterance's frames in this [N, T] order."""
    if not array.size:
        return array
    return jax.vmap(lambda frames, at: frames.at[at].get(mode="promise_in_bounds"))(array, order)


def _counted(transcripts: Transcripts, blank: int, classes: int) -> list[jax.Array]:
    """Labels, frame counts and label counts as int32. What the CPU would refuse stays refused."""
    logit_paddings, given, label_paddings = transcripts
    live = label_paddings == 0
    labels = given.astype(jnp.int32)
    labels = jnp.where(labels.astype(given.dtype) == given, labels, _REFUSED)
    faults = [is_bad_mark(logit_paddings), is_bad_mark(label_paddings), is_gap(live)]
    is_refused = jnp.concatenate(faults, axis=1).any(axis=1)
    label_counts = jnp.where(is_refused, _REFUSED, count_labels(labels, live, blank, classes))
    frame_counts = (logit_paddings == 0).sum(axis=1)
    return [labels, frame_counts.astype(jnp.int32), label_counts.astype(jnp.int32)]


def _workspace_bytes(
    options: Options, scores: jax.Array, counted: Sequence[jax.Array], with_gradient: bool
) -> int:
    """It depends on the shapes alone, so it is known without a GPU."""
    unseen = shape_only(scores.shape, dtype_name(scores.dtype))
    # Nothing is read, so any aligned address that is not null will do.
    strides = 0, 0, scores.dtype.itemsize
    view = replace(unseen, address=scores.dtype.itemsize, strides=strides, device=CUDA)
    labels, frame_counts, label_counts = (shape_only(x.shape, "int32") for x in counted)
    batch = make_batch(view, labels, frame_counts, label_counts, options, NAMES)
    return Loss(batch, gradient=view if with_gradient else None).workspace_bytes()


def _queue_loss(
    options: Options,
    context: Any,
    outputs: Sequence[Any],
    scores: Any,
    transcripts: Transcripts,
    counted: Sequence[Any],
    *weights: Any,
) -> None:
    """Queue the kernels on XLA's stream. The inputs may not be ready yet, and nothing waits."""
    workspace, costs, *gradient = map(_view_of, outputs)
    if not gpu.has_passed(gpu.device_of(workspace.address)):
        fill = functools.partial(_host.fill_results, options)
        _through_cpu(fill, context, outputs[1:], scores, transcripts, *weights)
        return
    labels, frame_counts, label_counts = map(_view_of, counted)
    scratch = Workspace(workspace.address, workspace.nbytes)
    Loss(
        make_batch(_view_of(scores), labels, frame_counts, label_counts, options, NAMES),
        Resources(stream=context.stream, scratch=lambda _: scratch),
        costs=costs.address,
        gradient=gradient[0] if gradient else None,
        weights=_view_of(weights[0]).address if weights else 0,
    ).compute()


def _view_of(buffer: Any) -> buffers.Buffer:
    view = buffers.on_gpu(buffer)
    view.dtype = dtype_name(buffer.dtype)  # the array interface has no name for bfloat16
    return view


def _downloading(fill: _host.Fill, results: Sequence[Any], *inputs: Any) -> Any:
    """Unlike `jax.pure_callback`, this works when JAX_PLATFORMS leaves out the CPU."""
    return _compat.buffer_callback(functools.partial(_through_cpu, fill), results)(*inputs)


def _through_cpu(fill: _host.Fill, context: Any, outputs: Sequence[Any], *inputs: Any) -> None:
    def download(buffer: Any) -> Array:
        copy = np.empty(buffer.shape, buffer.dtype)
        gpu.copy(address_of(copy), _view_of(buffer).address, copy.nbytes, context.stream)
        return copy

    results = [np.empty(buffer.shape, buffer.dtype) for buffer in outputs]
    fill(results, *jax.tree.map(download, inputs))
    for result, buffer in zip(results, outputs, strict=True):
        gpu.copy(_view_of(buffer).address, address_of(result), result.nbytes, context.stream)
