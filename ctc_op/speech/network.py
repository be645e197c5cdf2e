"""Running a Hugging Face CTC model on samples of any length."""

from __future__ import annotations

import contextlib
import os

import numpy as np
import torch
from tqdm import tqdm

from ctc_op._core.arrays import Array
from ctc_op.speech import precision
from ctc_op.speech.loading import first_line, load

# Attention's memory is quadratic in the input's length, so a long recording is run in overlapping
# chunks. The chunk size also respects a limit of macOS before 15.1, where a convolution on the GPU
# has at most 65,536 outputs: wav2vec2's first convolution makes one for every 5 samples.
_CHUNK, _CONTEXT = 320_000, 32_000  # in samples; a chunk includes the context on both its sides
_BATCH_SIZES = {"cuda": 8}  # in chunks; one already keeps a CPU busy
_BAR = "listening: {l_bar}{bar}| {remaining} left"
_FIRST_PROCESS = os.getpid()


class Network:
    """A model on its device, in its precision.

    Attributes:
        stride: the samples in a frame.
    """

    def __init__(
        self,
        name: str,
        device: str | None,
        progress: bool,
        language: str | None,
        dtype: str | torch.dtype | None,
    ) -> None:
        _guard_against_fork()
        self._device, self._progress = _choose_device(device), progress
        self._batch_size = _BATCH_SIZES.get(self._device.type, 1)
        self.dtype = precision.choose_dtype(dtype, self._device)
        self.model = load(name, language)
        self.rate, self.stride = self.model.rate, self.model.samples_per_frame()
        if self.dtype != torch.float32:
            precision.prepare(self.model.module, self.dtype, self._device)
        self.model.module.to(self._device)

    def logits(self, samples: Array) -> Array:
        """Run the model on overlapping chunks, trim the overlaps, and concatenate the logits."""
        _guard_against_fork()
        context = _CONTEXT // self.stride
        step = _CHUNK // self.stride - 2 * context  # in frames
        starts = range(0, max(0, len(samples) - _CHUNK) + step * self.stride, step * self.stride)
        chunks = [samples[start : start + _CHUNK] for start in starts]

        outputs: list[Array] = []
        with tqdm(chunks, bar_format=_BAR, disable=None if self._progress else True) as bar:
            while len(outputs) < len(chunks):
                batch = chunks[len(outputs) : len(outputs) + self._batch_size]
                # The last chunk is shorter and runs alone, since padding would change its logits.
                batch = [chunk for chunk in batch if len(chunk) == len(batch[0])]
                try:
                    outputs.extend(self._run(batch))
                    bar.update(len(batch))
                except torch.OutOfMemoryError:
                    if len(batch) == 1:
                        raise
                    self._batch_size = len(batch) // 2

        last = len(outputs) - 1
        return np.concatenate(
            [
                output[context if i else 0 : None if i == last else context + step]
                for i, output in enumerate(outputs)
            ]
        )

    def _run(self, chunks: list[Array]) -> Array:
        inputs = self.model.extract(chunks)
        if self.model.frames_of(self.model.input_length(inputs)) < 1:
            raise ValueError(
                f"{len(chunks[0]) / self.rate:.2f} s of sound is too short for the model"
            )
        with torch.inference_mode(), contextlib.ExitStack() as stack:
            if self.dtype != torch.float32:
                stack.enter_context(torch.autocast(self._device.type, self.dtype))
            output = self.model.module(**inputs.to(self._device))
        logits: Array = output.logits.float().cpu().numpy()
        return logits


def _guard_against_fork() -> None:
    """Use one thread in a forked child, which would hang waiting for its parent's OpenMP pool."""
    if os.getpid() != _FIRST_PROCESS:
        torch.set_num_threads(1)


def _choose_device(device: str | None) -> torch.device:
    if device is None:
        is_apple = torch.backends.mps.is_available()
        device = "cuda" if torch.cuda.is_available() else "mps" if is_apple else "cpu"
    try:
        return torch.empty(0, device=device).device
    except (RuntimeError, AssertionError) as error:
        raise ValueError(f"cannot use the device {device}: {first_line(error)}") from None
