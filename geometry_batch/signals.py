"""The even grid on which runs are compared, and the filters that work on it."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft
from scipy.linalg import convolution_matrix
from scipy.ndimage import median_filter, uniform_filter1d

from slabwatch.arrays import F32, Bools, Ints

STEP_M = 0.25
BLOCK = 1024
"""Samples in a spectrum: 256 m, or eight spans of a viaduct."""
FREQUENCY = fft.rfftfreq(BLOCK, STEP_M).astype(np.float32)
"""Cycles a metre."""
LINES_BELOW = int(np.searchsorted(FREQUENCY, 0.5))
LINE_RATIO = 2.5
"""Noise passes this many times its median in one bin of eighty."""
LINE_NEIGHBOURS = 15

_TAPER = np.hanning(BLOCK + 1)[:-1].astype(np.float32)


def samples(length_m: float) -> int:
    return round(length_m / STEP_M)


def runs_of(mask: Bools) -> Ints:
    """[run, (start, end)] of each stretch that is true."""
    return np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)


def filled(values: F32) -> F32:
    """[rail, sample] with straight lines across its holes, so that a filter does not ring at them."""
    whole = np.array(values, order="C")
    for row in whole:
        holes = np.isnan(row)
        if holes.all():
            row[:] = 0
        elif holes.any():
            edges = (runs_of(holes) - [1, 0]).ravel()
            edges = edges[(edges >= 0) & (edges < len(row))]
            row[holes] = np.interp(np.flatnonzero(holes), edges, row[edges])
    return whole


def running_mean(values: F32, length_m: float) -> F32:
    mean: F32 = uniform_filter1d(values, samples(length_m) | 1)
    return mean


def running_median(values: F32, count: int) -> F32:
    """Along the last axis. SciPy's quick method takes one dimension only, so the rows are laid end to end."""
    half = count // 2
    padded = np.pad(values, [(0, 0)] * (values.ndim - 1) + [(half, half)], mode="reflect")
    median: F32 = median_filter(padded.ravel(), 2 * half + 1).reshape(padded.shape)
    return median[..., half:-half]


def correlated(values: F32, weights: F32) -> F32:
    """[rail, sample] under an odd number of weights, as one matrix product: twice as fast as SciPy."""
    hop, half, count = 64, len(weights) // 2, values.shape[1]
    padded = np.pad(values, [(0, 0), (half, half + -count % hop)], mode="symmetric")
    blocks = np.ascontiguousarray(sliding_window_view(padded, hop + 2 * half, axis=1)[:, ::hop])
    product: F32 = blocks @ convolution_matrix(weights, hop)
    return product.reshape(len(values), -1)[:, :count]


def filtered(values: F32, gain: F32 | None = None, *, repeats: bool = True) -> F32:
    """[rail, sample] through a filter over `FREQUENCY`.

    Without `repeats`, it also loses what comes back slab after slab or span after span, whatever their
    length. Such a shape is a narrow line in the spectrum, and is cut down to its neighbours. A lone shape,
    such as an arch, is broad, and passes whole.
    """
    hop, count = BLOCK // 2, values.shape[1]
    result = np.empty_like(values)
    for rail, row in enumerate(values):
        padded = np.pad(row, (hop, hop + -count % hop), mode="reflect")
        spectra = fft.rfft(sliding_window_view(padded, BLOCK)[::hop] * _TAPER)
        if not repeats:
            size = np.abs(spectra[:, :LINES_BELOW]) + np.float32(1e-9)
            usual = running_median(size, LINE_NEIGHBOURS)
            spectra[:, :LINES_BELOW] *= np.where(size > LINE_RATIO * usual, usual / size, 1)
        if gain is not None:
            spectra *= gain
        blocks = fft.irfft(spectra)
        result[rail] = (blocks[:-1, hop:] + blocks[1:, :hop]).ravel()[:count]
    return result


def usual_power(values: F32) -> F32:
    """The spectrum of [rail, sample] over `FREQUENCY`, unmoved by a few odd stretches. NaN is left out."""
    padded = np.pad(values, [(0, 0), (0, max(BLOCK - values.shape[1], 0))], constant_values=np.nan)
    blocks = sliding_window_view(padded, BLOCK, axis=1)[:, :: max(BLOCK // 2, values.shape[1] // 200)]
    blocks = blocks.reshape(-1, BLOCK)
    known = np.isfinite(blocks).sum(axis=1)
    blocks = np.nan_to_num(blocks[known >= 0.7 * known.max()])
    power = np.quantile(np.abs(fft.rfft(blocks * _TAPER)) ** 2, 0.7, axis=0).astype(np.float32)
    smoothed: F32 = uniform_filter1d(power, 40 // len(blocks) | 1).clip(0) + np.float32(1e-6)
    return smoothed
