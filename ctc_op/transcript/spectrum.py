"""How fast the spectrum of a recording changes. That peaks where one sound follows another."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ctc_op._core.arrays import Array

_STEP, _WINDOW = 0.005, 0.02  # in seconds
_BANDS, _HIGHEST_FREQUENCY = 24, 8000.0
_PRE_EMPHASIS = 0.97  # at 16 kHz
_COMPARED = 3  # the change at a time compares the mean spectra of this many steps on each side
# This fraction of a block's mean power is added before the logarithm, so that changes in quieter
# sound hardly count.
_FLOOR = 1e-3
_LEAST_CHANGE = 1e-3
_BLOCK = 4000  # steps that are analysed at once


class SpectralChange(NamedTuple):
    """For every `step` seconds, the mean squared rise and fall of the log-mel spectrum."""

    rise: Array
    fall: Array
    step: float


def spectral_change(samples: Array, rate: float) -> SpectralChange:
    """The spectral change of one channel's samples, which may have any scale and sample rate.

    They are analysed in blocks, so the working memory hardly grows with the recording.
    """
    hop, width = max(1, round(_STEP * rate)), max(2, round(_WINDOW * rate))
    size = 1 << (width - 1).bit_length()
    filters, window = _mel_filters(np.fft.rfftfreq(size, 1 / rate)), np.hanning(width)
    change = np.empty((2, len(samples) // hop + 1), np.float32)
    for first in range(0, change.shape[1], _BLOCK):
        last = min(first + _BLOCK, change.shape[1])
        start = (first - _COMPARED) * hop - width // 2
        block = _excerpt(samples, start, start + (last - first + 2 * _COMPARED - 1) * hop + width)
        spectra = np.fft.rfft(sliding_window_view(block, width)[::hop] * window, size)
        power = (spectra.real**2 + spectra.imag**2) @ filters
        levels = np.log(power + _FLOOR * power.mean() + np.finfo(float).tiny)
        means = sliding_window_view(levels, _COMPARED, axis=0).mean(axis=-1)
        difference = means[_COMPARED + 1 :] - means[: -_COMPARED - 1]
        change[0, first:last] = (difference.clip(min=0) ** 2).mean(axis=1)
        change[1, first:last] = (difference.clip(max=0) ** 2).mean(axis=1)
    change += _LEAST_CHANGE
    return SpectralChange(change[0], change[1], hop / rate)


def _excerpt(samples: Array, start: int, end: int) -> Array:
    """samples[start:end], with silence where that lies outside the recording."""
    inside = samples[max(0, start) : end].astype(np.float64)
    if not np.isfinite(inside).all():
        raise ValueError("the audio's samples include NaN or infinity")
    before = max(0, -start)
    return np.pad(inside, (before, end - start - before - len(inside)))


def _mel_filters(frequencies: Array) -> Array:
    """Triangular filters, [frequencies, bands]. They include the pre-emphasis."""
    highest = min(_HIGHEST_FREQUENCY, frequencies[-1])
    bands = (_BANDS + 1) * np.log1p(frequencies / 700) / np.log1p(highest / 700)
    triangles = np.maximum(0, 1 - abs(bands[:, None] - np.arange(1, _BANDS + 1)))
    emphasis = abs(1 - _PRE_EMPHASIS * np.exp(-1j * np.pi * frequencies / _HIGHEST_FREQUENCY)) ** 2
    return np.asarray(triangles * emphasis[:, None])
