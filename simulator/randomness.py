"""Seeded randomness: a stream of its own for each purpose, and fields that are smooth along the track."""

import zlib

import numpy as np
from scipy.ndimage import convolve1d

from slabwatch.arrays import F32

RESOLUTION_M = 5.8  # the interrogator's optical resolution
_OFFSET_M = np.arange(-30, 31)
_FINE = np.exp(-0.5 * (_OFFSET_M / (RESOLUTION_M / 2.355)) ** 2)
_BROAD = np.exp(-0.5 * (_OFFSET_M / 10.0) ** 2)


def stream(seed: int, purpose: str, *keys: float) -> np.random.Generator:
    """Random numbers that depend on these arguments alone, so that no draw disturbs another."""
    return np.random.default_rng(
        [seed, zlib.crc32(purpose.encode()), *(round(k * 1e3) % 2**63 for k in keys)]
    )


def smooth_field(rng: np.random.Generator, count: int, points: int, broad: float) -> F32:
    """Unit-variance noise [count, points] on a 1 m grid; `broad` weighs tens of metres against the optics."""
    kernel = _FINE + broad * _BROAD
    white = rng.standard_normal((count, points), dtype=np.float32)
    field: F32 = convolve1d(white, kernel / np.linalg.norm(kernel), mode="wrap")
    return field
