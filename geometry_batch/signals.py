"""The even grid on which runs are compared, and the filters that work on it."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft
from scipy.linalg import convolution_matrix
from scipy.ndimage import median_filter, uniform_filter1d

from slabwatch.arrays import F32, Bools, Ints

STEP_M = 0.25
"""The distance between samples of the grid, which is the geometry car's usual sampling step."""
BLOCK = 1024
"""The number of samples in each Fourier transform: 256 m, or eight spans of a viaduct."""
FREQUENCY = fft.rfftfreq(BLOCK, STEP_M).astype(np.float32)
"""The spatial frequency of each bin of a block's spectrum, in cycles per metre."""
PERIODIC_BINS = int(np.searchsorted(FREQUENCY, 0.5))
"""The number of bins that are searched for periodic shapes: those of wavelengths over 2 m."""
PERIODIC_RATIO = 2.5
"""A frequency bin with this many times the median of its neighbours holds a shape that repeats, such as that
of the slabs.  Noise alone passes this ratio in one bin of eighty.
"""
PERIODIC_NEIGHBOURS = 15
"""The number of neighbouring bins whose median a bin is compared with, to find periodic shapes."""

_TAPER = np.hanning(BLOCK + 1)[:-1].astype(np.float32)


def samples(length_m: float) -> int:
    """Convert a length of track to a whole number of samples of the grid."""
    return round(length_m / STEP_M)


def runs_of(mask: Bools) -> Ints:
    """Return the bounds [stretch, (start, end)] of each unbroken stretch of True; `end` is exclusive."""
    return np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)


def filled(values: F32) -> F32:
    """Copy levels (indexed by rail and sample) with each hole bridged by a straight line, so that filters do
    not ring.
    """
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
    """Average the values along their last axis, over a centred window of `length_m`."""
    mean: F32 = uniform_filter1d(values, samples(length_m) | 1)
    return mean


def running_median(values: F32, count: int) -> F32:
    """Take the running median of `count` values along the last axis.

    SciPy's fast median filter works on one dimension only, so the rows are padded and laid end to end.
    """
    half = count // 2
    padded = np.pad(values, [(0, 0)] * (values.ndim - 1) + [(half, half)], mode="reflect")
    median: F32 = median_filter(padded.ravel(), 2 * half + 1).reshape(padded.shape)
    return median[..., half:-half]


def correlated(values: F32, weights: F32) -> F32:
    """Cross-correlate values (indexed by rail and sample) with an odd number of weights.

    The cross-correlation is computed as one matrix product, which is twice as fast as SciPy's `correlate1d`.
    """
    hop, half, count = 64, len(weights) // 2, values.shape[1]
    padded = np.pad(values, [(0, 0), (half, half + -count % hop)], mode="symmetric")
    blocks = np.ascontiguousarray(sliding_window_view(padded, hop + 2 * half, axis=1)[:, ::hop])
    product: F32 = blocks @ convolution_matrix(weights, hop)
    return product.reshape(len(values), -1)[:, :count]


def filtered(values: F32, gain: F32 | None = None, *, repeats: bool = True) -> F32:
    """Filter values (indexed by rail and sample) with a gain for each bin of `FREQUENCY`.

    With `repeats=False`, any shape that repeats slab after slab or span after span is removed too, whatever
    its period. A repeating shape is a narrow peak in the spectrum, and is cut down to the level of the bins
    beside it. A lone shape, such as an arch, has a broad spectrum and passes unchanged.
    """
    hop, count = BLOCK // 2, values.shape[1]
    result = np.empty_like(values)
    for rail, row in enumerate(values):
        ends = hop, hop + -count % hop
        # A mirror image would look like a repeat, so the level fades to its mean beyond the ends.
        padded = (
            np.pad(row, ends, "reflect")
            if repeats
            else np.pad(row, ends, "linear_ramp", end_values=row.mean())
        )
        spectra = fft.rfft(sliding_window_view(padded, BLOCK)[::hop] * _TAPER)
        if not repeats:
            size = np.abs(spectra[:, :PERIODIC_BINS]) + np.float32(1e-9)
            usual = running_median(size, PERIODIC_NEIGHBOURS)
            spectra[:, :PERIODIC_BINS] *= np.where(size > PERIODIC_RATIO * usual, usual / size, 1)
        if gain is not None:
            spectra *= gain
        blocks = fft.irfft(spectra)
        result[rail] = (blocks[:-1, hop:] + blocks[1:, :hop]).ravel()[:count]
    return result


def usual_power(values: F32) -> F32:
    """Estimate the power of values (indexed by rail and sample) in each bin of `FREQUENCY`.

    The estimate is a quantile over 256 m blocks, so that a few odd stretches do not change it. Blocks with
    much NaN are left out.
    """
    padded = np.pad(values, [(0, 0), (0, max(BLOCK - values.shape[1], 0))], constant_values=np.nan)
    blocks = sliding_window_view(padded, BLOCK, axis=1)[:, :: max(BLOCK // 2, values.shape[1] // 200)]
    blocks = blocks.reshape(-1, BLOCK)
    known = np.isfinite(blocks).sum(axis=1)
    blocks = np.nan_to_num(blocks[known >= 0.7 * known.max()])
    power = np.quantile(np.abs(fft.rfft(blocks * _TAPER)) ** 2, 0.7, axis=0).astype(np.float32)
    smoothed: F32 = uniform_filter1d(power, 40 // len(blocks) | 1).clip(0) + np.float32(1e-6)
    return smoothed
