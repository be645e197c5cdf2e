"""A Hugging Face CTC model, from samples of any length to their logits."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from tqdm import tqdm

from ctc_op._core.arrays import Array

# Attention needs memory for the square of its input, so a long recording is heard in pieces that
# overlap. Before macOS 15.1 a convolution on the GPU has at most 65,536 outputs, and wav2vec2's
# first makes one for every 5 samples.
_PIECE, _CONTEXT = 320_000, 32_000  # in samples; a piece includes the context on both its sides
_PROBE = 10_240  # a multiple of every model's samples per frame
_BAR = "listening: {l_bar}{bar}| {remaining} left"
_FIRST_PROCESS = os.getpid()


class Network:
    """The model on its device, with what its files say about its input and its classes."""

    def __init__(self, name: str, device: str | None, progress: bool) -> None:
        _guard_against_fork()
        self._device, self._progress = _choose(device), progress
        self._model, self._extractor, tokenizer = _load(name)
        self._model.to(self._device).eval()
        self.rate: int = self._extractor.sampling_rate
        # Configurations state the stride in several ways, and some leave an adapter's out.
        short, long = (self._run(np.zeros(n * _PROBE, np.float32)) for n in (1, 2))
        self.stride = round(_PROBE / (len(long) - len(short)))

        tokens = {label: token for token, label in tokenizer.get_vocab().items()}
        self.tokens: list[str | None] = [tokens.get(c) for c in range(short.shape[1])]
        # The model's own loss takes this for the blank. The tokenizer's padding may be another.
        self.blank: int | None = self._model.config.pad_token_id
        if self.blank not in (None, *range(len(self.tokens))):
            raise ValueError(f"the blank of {name}, its pad_token_id, is not one of its classes")
        delimiter = getattr(tokenizer, "word_delimiter_token", None)
        self.delimiter: str | None = delimiter if delimiter in self.tokens else None

    def hear(self, samples: Array) -> Array:
        """The logits of each piece less its context, end to end."""
        _guard_against_fork()
        context = _CONTEXT // self.stride
        step = _PIECE // self.stride - 2 * context  # in frames
        starts = range(0, max(0, len(samples) - _PIECE) + step * self.stride, step * self.stride)
        pieces = []
        for start in tqdm(starts, bar_format=_BAR, disable=None if self._progress else True):
            kept = slice(context if start else 0, None if start == starts[-1] else context + step)
            pieces.append(self._run(samples[start : start + _PIECE])[kept])
        return np.concatenate(pieces)

    def _run(self, samples: Array) -> Array:
        inputs = self._extractor(samples, sampling_rate=self.rate, return_tensors="pt")
        with torch.inference_mode():
            logits: Array = self._model(**inputs.to(self._device)).logits[0].cpu().numpy()
        return logits


def _guard_against_fork() -> None:
    """A forked worker would wait for ever for its parent's OpenMP threads, which it lacks."""
    if os.getpid() != _FIRST_PROCESS:
        torch.set_num_threads(1)


def _choose(device: str | None) -> torch.device:
    if device is None:
        is_apple = torch.backends.mps.is_available()
        device = "cuda" if torch.cuda.is_available() else "mps" if is_apple else "cpu"
    try:
        return torch.empty(0, device=device).device
    except (RuntimeError, AssertionError) as error:
        raise ValueError(f"cannot use the device {device}: {_first_line(error)}") from None


def _load(name: str) -> tuple[Any, Any, Any]:
    if name.startswith((".", "/")) and not Path(name).is_dir():
        raise ValueError(f"cannot load the model {name}: there is no such folder")
    library: Any = transformers
    try:
        model, loading = library.AutoModelForCTC.from_pretrained(name, output_loading_info=True)
        extractor = library.AutoFeatureExtractor.from_pretrained(name)
        tokenizer = library.AutoTokenizer.from_pretrained(name)
    except Exception as error:  # Each missing or damaged file has an exception of its own.
        raise ValueError(f"cannot load the model {name}: {_first_line(error)}") from None
    # transformers would fill such a layer with random numbers.
    if any("_head." in key for key in loading["missing_keys"]):
        raise ValueError(f"the model {name} has no CTC layer; choose one that is fine-tuned")
    return model.float(), extractor, tokenizer


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]
