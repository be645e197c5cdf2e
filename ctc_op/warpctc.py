"""A binding for any library with warp-ctc's C interface, with the calls that neon programs make."""

from __future__ import annotations

import itertools
import math
import os
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ctc_op._core import gpu
from ctc_op._core.arrays import Array
from ctc_op._core.buffers import Buffer, as_handle, on_cpu, on_gpu
from ctc_op._core.call import check
from ctc_op._core.inputs import Names, as_counts, make_batch
from ctc_op._core.library import LIBRARY_NAME, ffi, lib, library_path, load
from ctc_op._core.options import Options, as_int
from ctc_op._core.views import CUDA, View

__all__ = ["CTC", "WarpCTC"]

_NAMES = Names("acts", "lbls", "utt_lens", "lbl_lens", batch_first=None)
_SUFFIXES = {"float32": "", "float64": "_double"}
_LOCATIONS = {"cpu": 0, "gpu": 1}


class _Sizes(NamedTuple):
    """The arguments that `get_workspace_size` and `compute_ctc_loss` share, in their order."""

    label_counts: Array  # int32
    frame_counts: Array
    classes: int
    utterances: int


class WarpCTC:
    """Calls a library with warp-ctc's C interface, after checking all that it would trust.

    Args:
        on_device: "cpu" or "gpu".
        blank_label: the blank's class; -1 is the last.
        library: the library's file or folder. By default the folder that the environment variable
            WARP_CTC_PATH names, or else ctc-op's own library.
    """

    def __init__(
        self,
        on_device: str = "cpu",
        blank_label: int = 0,
        library: str | os.PathLike[str] | None = None,
    ) -> None:
        if on_device not in _LOCATIONS:
            raise ValueError(f"on_device must be 'cpu' or 'gpu', not {on_device!r}")
        self.on_device = on_device
        self.blank_label = as_int(blank_label, "blank_label")
        self._path = Path(library or os.environ.get("WARP_CTC_PATH") or library_path())
        if self._path.is_dir():
            self._path /= LIBRARY_NAME
        if not self._path.is_file():
            origin = "library" if library else "WARP_CTC_PATH"
            raise FileNotFoundError(f"{origin}: there is no warp-ctc library at {self._path}")
        self._lib = load(str(self._path.resolve()))
        self._function("compute_ctc_loss")
        self._is_own_library = self._path.samefile(library_path())
        if on_device == "gpu" and self._is_own_library:
            gpu.require()

    def bind_to_cpu(
        self,
        acts: Array,
        lbls: ArrayLike,
        utt_lens: ArrayLike,
        lbl_lens: ArrayLike,
        grads: Array | None,
        costs: Array,
        n_threads: int = 1,
    ) -> None:
        """Fill `costs` [N] and `grads` (like `acts`, or None) from dense logits `acts` [T, N, A].

        Lengths count frames and labels. As in warp-ctc, an utterance that is too short for its
        labels costs 0. `n_threads=0` leaves the number of threads to the library.
        """
        scores = on_cpu(acts, "acts")
        gradients = None if grads is None else on_cpu(grads, "grads")
        _check_buffers(scores, gradients, on_cpu(costs, "costs"))
        if as_int(n_threads, "n_threads") < 0:
            raise ValueError(f"n_threads must not be negative, but is {n_threads}")
        labels, sizes = self._checked(scores, lbls, utt_lens, lbl_lens)
        if sizes.utterances == 0:
            return
        options = self._options("cpu", n_threads, sizes.classes)
        workspace = np.empty(self._workspace_size(scores.dtype, sizes, options), np.uint8)
        if grads is not None:
            grads.fill(0)  # Baidu's build writes only the frames that it uses
        function = "compute_ctc_loss" + _SUFFIXES[scores.dtype]
        self._call(function, acts, grads, labels, *sizes, costs, workspace, options)

    def get_gpu_workspace_size(
        self,
        lbl_lens: ArrayLike,
        utt_lens: ArrayLike,
        nout: int,
        bsz: int,
        *,
        dtype: DTypeLike = np.float32,
    ) -> int:
        """Bytes of workspace that `bind_to_gpu` needs for `bsz` utterances of `nout` classes."""
        classes, utterances = as_int(nout, "nout"), as_int(bsz, "bsz")
        if (name_of_dtype := str(np.dtype(dtype))) not in _SUFFIXES:
            raise TypeError(f"dtype must be float32 or float64, not {name_of_dtype}")
        if not -1 <= self.blank_label < classes or classes < 1:
            raise ValueError(f"blank_label is {self.blank_label}, but nout is {classes}")
        label_counts = _as_lengths(lbl_lens, "lbl_lens", utterances, lib.CTC_OP_MAX_LABELS)
        frame_counts = _as_lengths(utt_lens, "utt_lens", utterances, lib.CTC_OP_MAX_FRAMES)
        sizes = _Sizes(label_counts, frame_counts, classes, utterances)
        return self._workspace_size(name_of_dtype, sizes, self._options("gpu", 0, classes))

    def bind_to_gpu(
        self,
        acts: Any,
        grads: Any,
        lbls: ArrayLike,
        lbl_lens: ArrayLike,
        utt_lens: ArrayLike,
        costs: Any,
        workspace: Any,
        scratch_size: int,
        stream: Any,
    ) -> None:
        """As `bind_to_cpu`, on `stream`: a pycuda `Stream`, an integer handle or None.

        `acts` and `grads` are anything with `__cuda_array_interface__`. So is `workspace`, or it
        is a device address; it has `scratch_size` bytes. Labels and lengths are on the host, and
        `costs` is on either side. The call returns when the results are there.
        """
        scores, handle = on_gpu(acts, "acts"), as_handle(stream, "stream")
        gradients = None if grads is None else on_gpu(grads, "grads")
        results = (on_cpu if isinstance(costs, np.ndarray) else on_gpu)(costs, "costs")
        scratch = _as_workspace(workspace, scratch_size)
        _check_buffers(scores, gradients, results, scratch)
        labels, sizes = self._checked(scores, lbls, utt_lens, lbl_lens)
        if sizes.utterances == 0:
            return
        options = self._options("gpu", handle, sizes.classes)
        size = self._workspace_size(scores.dtype, sizes, options)
        if scratch.nbytes < size:
            raise ValueError(
                f"scratch_size is {scratch_size}, but these lengths need {size} in {scores.dtype}"
            )

        if self._is_own_library:
            gpu.require(gpu.device_of(scratch.address), handle)
        unwritten = range(0)
        if gradients:
            # Frames that the library leaves alone are set to 0. Ours writes all of them up to the
            # longest utterance's last, but Baidu's writes only those that it uses.
            written = int(sizes.frame_counts.max()) if self._is_own_library else 0
            start = gradients.address + written * (gradients.nbytes // max(scores.shape[0], 1))
            unwritten = range(start, gradients.address + gradients.nbytes)
        gpu.prepare(handle, [b for b in (scratch, scores, gradients, results) if b], unwritten)
        function = "compute_ctc_loss" + _SUFFIXES[scores.dtype]
        self._call(function, scores, gradients, labels, *sizes, results, scratch, options)

    def _checked(
        self, acts: View, lbls: ArrayLike, utt_lens: ArrayLike, lbl_lens: ArrayLike
    ) -> tuple[Array, _Sizes]:
        """The labels, concatenated as int32, and the sizes, once every value has been checked."""
        batch = make_batch(acts, lbls, utt_lens, lbl_lens, Options(self.blank_label), _NAMES)
        check(batch)
        arrays = batch.live_labels()[1], batch.all_label_counts(), batch.all_frame_counts()
        labels, label_counts, frame_counts = (array.astype(np.int32) for array in arrays)
        _, utterances, classes = acts.shape
        return labels, _Sizes(label_counts, frame_counts, classes, utterances)

    def _options(self, device: str, threads_or_stream: int, classes: int) -> tuple[int, int, int]:
        """The fields of a `ctcOptions`."""
        return _LOCATIONS[device], threads_or_stream, self.blank_label % classes

    def _workspace_size(self, dtype: str, sizes: _Sizes, options: tuple[int, int, int]) -> int:
        size = ffi.new("size_t*")
        self._call("get_workspace_size" + _SUFFIXES[dtype], *sizes, options, size)
        return int(size[0])

    def _function(self, name: str) -> Any:
        try:
            return getattr(self._lib, name)
        except ffi.error:
            raise ValueError(f"{self._path} has no function {name}") from None

    def _call(self, name: str, *arguments: Any) -> None:
        if status := self._function(name)(*map(_as_c, arguments)):
            reason = ffi.string(self._lib.ctcGetStatusString(status))
            raise RuntimeError(f"{name} of {self._path} failed: {os.fsdecode(reason)}")


CTC = WarpCTC  # ngraph's name for it


def _as_c(argument: Any) -> Any:
    """An array, a buffer or None as a pointer. cffi converts the rest by itself."""
    if isinstance(argument, np.ndarray):
        return ffi.from_buffer(argument)
    if isinstance(argument, Buffer):
        return ffi.cast("void*", argument.address)
    return ffi.NULL if argument is None else argument


def _as_lengths(given: ArrayLike, name: str, utterances: int, limit: int) -> Array:
    values = as_counts(given, name, (-1, utterances), _NAMES._replace(scores="bsz")).array()
    if (is_wrong := (values < 0) | (values > limit)).any():
        n = is_wrong.argmax()
        raise ValueError(f"{name}: utterance {n} has length {values[n]}, not 0 to {limit}")
    return values.astype(np.int32)


def _as_workspace(workspace: Any, size: int) -> Buffer:
    """The first `size` bytes of an array on the GPU, or at an address."""
    size, stream = as_handle(size, "scratch_size"), None
    if hasattr(workspace, "__cuda_array_interface__"):
        array = on_gpu(workspace, "workspace")
        if array.nbytes < size or not (array.is_dense and array.is_writeable):
            raise ValueError(f"workspace must be {size} writeable, contiguous bytes")
        workspace, stream = array.address, array.stream
    if not (address := as_handle(workspace, "workspace")):
        raise ValueError("workspace is missing")
    return Buffer(address, (size,), (1,), "uint8", CUDA, nbytes=size, stream=stream)


def _check_buffers(
    acts: Buffer, grads: Buffer | None, costs: Buffer, workspace: Buffer | None = None
) -> None:
    numbers = {"acts": acts, "costs": costs} | ({"grads": grads} if grads else {})
    for name, buffer in numbers.items():
        if buffer.dtype not in _SUFFIXES or buffer.dtype != acts.dtype:
            wanted = "float32 or float64" if buffer is acts else f"{acts.dtype} like acts"
            raise TypeError(f"{name} must be {wanted}, not {buffer.dtype}")
        if not buffer.is_dense:
            raise ValueError(f"{name} must be C-contiguous and aligned")
        if name != "acts" and not buffer.is_writeable:
            raise ValueError(f"{name} is read-only")
    if len(acts.shape) != 3:
        raise ValueError(f"acts must be [T, N, A], but its shape is {acts.shape}")
    if grads and grads.shape != acts.shape:
        raise ValueError(f"grads has shape {grads.shape}, but acts has shape {acts.shape}")
    if (count := math.prod(costs.shape)) != acts.shape[1]:
        raise ValueError(f"costs holds {count} values, but acts has {acts.shape[1]} utterances")
    buffers = numbers | ({"workspace": workspace} if workspace else {})
    for earlier, later in itertools.combinations(buffers, 2):
        if buffers[later].overlaps(buffers[earlier]):
            raise ValueError(f"{later} overlaps {earlier}")
