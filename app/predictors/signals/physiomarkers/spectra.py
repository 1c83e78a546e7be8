"""Signal processing: Fourier and wavelet coefficients, and spectral density.

These use NumPy alone, because importing scipy.signal would slow the service's start.
"""

from functools import lru_cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from app.chart.arrays import Floats
from app.predictors.signals.physiomarkers.batch import Columns, WindowBatch, features

HARMONICS = range(1, 11)
WELCH_BINS = (2, 5, 8)
WELCH_SEGMENT = 256
WAVELET_WIDTHS = (2, 5, 10, 20)
WAVELET_POSITIONS = range(15)
# The wavelet is tabulated as PyWavelets tabulates it, since the coefficients depend on the table.
WAVELET_REACH, WAVELET_POINTS = 8, 4096


@features(*(f"fourier_amplitude_{harmonic}" for harmonic in HARMONICS))
def fourier(batch: WindowBatch) -> Columns:
    """Return the amplitudes of the first ten harmonics.

    Unlike real parts, amplitudes do not depend on where in a cycle the window starts.
    """
    return np.abs(np.fft.rfft(batch.centred, axis=1)[:, HARMONICS]).T


@features(*(f"welch_density_{index}" for index in WELCH_BINS))
def welch(batch: WindowBatch) -> Columns:
    """Return the one-sided power density, averaged over Hann-tapered segments that overlap by half."""
    size = min(batch.length, WELCH_SEGMENT)
    segments = sliding_window_view(batch.centred, size, axis=1)[:, :: size - size // 2]
    taper = np.hanning(size + 1)[:-1]
    spectrum = np.fft.rfft((segments - segments.mean(axis=2, keepdims=True)) * taper)[:, :, WELCH_BINS]
    return 2 * (np.abs(spectrum) ** 2).mean(axis=1).T / (taper @ taper)


@features(*(f"wavelet_{width}_at_{position}" for width in WAVELET_WIDTHS for position in WAVELET_POSITIONS))
def wavelets(batch: WindowBatch) -> Columns:
    """Return the continuous Mexican hat transform at the window's first samples, with zeros beyond its ends."""
    return np.vecdot(_wavelet_weights(batch.length)[:, None, :], batch.values)


@lru_cache(maxsize=8)
def _wavelet_weights(length: int) -> Floats:
    """Return each coefficient's weights on the window's samples. The transform is linear, so they are fixed."""
    t = np.linspace(-WAVELET_REACH, WAVELET_REACH, WAVELET_POINTS)
    spacing = t[1] - t[0]
    hat = 2 / (np.sqrt(3) * np.pi**0.25) * (1 - t**2) * np.exp(-(t**2) / 2)
    area = np.cumsum(hat) * spacing
    offset = np.arange(length) - np.array(WAVELET_POSITIONS)[:, None]
    weights = []
    for width in WAVELET_WIDTHS:
        reach = WAVELET_REACH * width
        # A sample's weight is the area of the stretched wavelet over that sample's interval.
        boundaries = (np.arange(2 * reach + 1) / (width * spacing)).astype(int)
        kernel = np.sqrt(width) * np.diff(area[boundaries], prepend=0, append=0)
        weights.append(np.interp(offset, np.arange(len(kernel)) - reach - 1, kernel, left=0, right=0))
    return np.concatenate(weights)


EXTRACTORS = (fourier, welch, wavelets)
