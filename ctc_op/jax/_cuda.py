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


class Backend(_host.Backend):
    """The loss runs on the GPU. Second derivatives go through the CPU."""

    def loss(
        self, options: Options, scores: jax.Array, transcripts: Transcripts, *weights: jax.Array
    ) -> Any:
        _try_local_devices()
        # Frames are moved even where none need be, since to ask would stall the stream.
        order = jnp.argsort(transcripts.logit_paddings == 1, axis=1, stable=True)
        scores = _reordered(scores, order)
        paddings = _reordered(transcripts.logit_paddings, order)
        transcripts = transcripts._replace(logit_paddings=paddings)
        counted = _counted(transcripts, options.blank, scores.shape[2])

        size = _workspace_bytes(options, scores, counted, with_gradient=bool(weights))
        workspace = jax.ShapeDtypeStruct((max(size, 1),), np.uint8)
        results = [workspace, *_host.loss_results(scores, bool(weights))]
        queue = _compat.buffer_callback(functools.partial(_queue_loss, options), results)
        _, costs, *gradients = queue(scores, transcripts, counted, *weights)
        return [costs, *(_reordered(g, jnp.argsort(order, axis=1)) for g in gradients)]


def _try_local_devices() -> None:
    """Done while lowering: to load kernels or allocate during a collective can hang the GPUs."""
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
    """XLA calls this as it queues the program's other work, and it waits for none of that."""
    workspace, costs, *gradient = map(_view_of, outputs)
    if not gpu.has_passed(gpu.device_of(workspace.address)):
        fill = functools.partial(_host.fill_loss, options)
        _through_cpu(fill, context, outputs[1:], scores, *transcripts, *weights)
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


def downloading(fill: _host.Fill, results: Sequence[Any], *inputs: jax.Array) -> Any:
    """Unlike `jax.pure_callback`, this works when JAX_PLATFORMS leaves out the CPU."""
    return _compat.buffer_callback(functools.partial(_through_cpu, fill), results)(*inputs)


def _through_cpu(fill: _host.Fill, context: Any, outputs: Sequence[Any], *inputs: Any) -> None:
    copies = [np.empty(buffer.shape, buffer.dtype) for buffer in inputs]
    results = [np.empty(buffer.shape, buffer.dtype) for buffer in outputs]
    for copy, buffer in zip(copies, inputs, strict=True):
        gpu.copy(address_of(copy), _view_of(buffer).address, copy.nbytes, context.stream)
    fill(results, *copies)
    for result, buffer in zip(results, outputs, strict=True):
        gpu.copy(_view_of(buffer).address, address_of(result), result.nbytes, context.stream)
