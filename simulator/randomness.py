"""Seeded randomness: a separate generator for each purpose, and noise that is smooth along the track."""

import zlib

import numpy as np
from scipy.ndimage import convolve1d

from slabwatch.arrays import F32

RESOLUTION_M = 5.8
"""The interrogator's optical resolution: each channel averages the vibration over this length of fibre."""
RESOLUTION_SD_M = RESOLUTION_M / 2.355
"""The standard deviation of a Gaussian blur whose full width at half maximum is that resolution."""
SHARED_BY_BANDS = 0.7
"""The share of the variance of each random pattern of gain along the track that is the same in all frequency
bands.
"""
_OFFSET_M = np.arange(-30, 31)
_FINE_KERNEL = np.exp(-0.5 * (_OFFSET_M / (RESOLUTION_SD_M)) ** 2)
_BROAD_KERNEL = np.exp(-0.5 * (_OFFSET_M / 10.0) ** 2)


def stream(seed: int, purpose: str, *keys: float) -> np.random.Generator:
    """Return a random generator that depends on these arguments alone.

    Each purpose has its own generator, so that drawing more numbers for one never changes the numbers drawn
    for another.
    """
    return np.random.default_rng(
        [seed, zlib.crc32(purpose.encode()), *(round(k * 1e3) % 2**63 for k in keys)]
    )


def smooth_field(rng: np.random.Generator, count: int, points: int, broad: float) -> F32:
    """Return `count` curves of smooth noise with unit variance, indexed by curve and point on a 1 m grid.

    The noise is smoothed over the optical resolution, and `broad` is the weight of a further smoothing over
    tens of metres.
    """
    kernel = _FINE_KERNEL + broad * _BROAD_KERNEL
    white = rng.standard_normal((count, points), dtype=np.float32)
    field: F32 = convolve1d(white, kernel / np.linalg.norm(kernel), mode="wrap")
    return field


def band_fields(rng: np.random.Generator, points: int, broad: float) -> F32:
    """Return smooth noise (indexed by band and point) with unit variance, most of which the three bands
    share.
    """
    fields = smooth_field(rng, 4, points, broad)
    return np.asarray(SHARED_BY_BANDS**0.5 * fields[0] + (1 - SHARED_BY_BANDS) ** 0.5 * fields[1:])
