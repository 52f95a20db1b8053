"""Fits the shapes of arches, and of spikes, to the change around some crests."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.ndimage import uniform_filter1d

from geometry_batch.signals import STEP_M
from geometry_batch.training.planted_arches import SHAPES
from slabwatch.arrays import F32, F64, Bools, Ints

THIN = 2
POINT_M = THIN * STEP_M
"""The change is kept at every second sample."""
AROUND = np.arange(-32, 33)
"""The points over which a crest is fitted."""
FITTED_M = np.array([2, 2.5, 3, 3.5, *np.arange(4, 12, 0.5), 12, 13, 14, 16, 18, 21, 25, 30])
SPIKES_M, SHORTEST_ARCH_M = (2.0, 2.75), 5.0
"""Lengths at the foot."""

_FROM_CREST_M = AROUND * POINT_M
_TAPER = np.cos(np.pi / 2 * AROUND / (AROUND[-1] + 1))
_WEIGHTS = _TAPER**2 / (_TAPER**2).sum()
_ARCH_SHAPES = ("hump", "hat", "wave")


@dataclass(frozen=True)
class Fit:
    """Arrays are [crest], or as they say."""

    profile: F32
    """[crest, point]: the rails' mean, weighted by how far each has risen."""
    growth_mm: F32
    """[rail, crest]; NaN for a rail that was not measured."""
    wavelength_m: F64
    match: F32
    """The profile's projection on the best shape."""

    @property
    def explained(self) -> F32:
        share: F32 = self.match**2 / (_levelled(self.profile) ** 2).sum(axis=1).clip(1e-9)
        return share


def fitted(around: F32, known: Bools) -> Fit:
    """From the change [rail, crest, point], and which [rail, crest] were measured."""
    shares = (around @ kernel(SHORTEST_ARCH_M)).clip(1e-6) * known
    profile: F32 = np.einsum("rc,rcp->cp", shares / shares.sum(axis=0).clip(1e-6), around)
    shapes, heights, means = _arches()
    matches = _levelled(profile) @ shapes.T
    best = matches.argmax(axis=1)
    growth = np.einsum("rcp,cp->rc", _levelled(around), shapes[best]) * heights[best]
    # The car's filter sinks the track around an arch, and the paper's δ is the crest's own rise.
    growth += (around @ _WEIGHTS - growth * means[best]).clip(-0.3 * np.abs(growth), 0)
    return Fit(profile, np.where(known, growth, np.nan), FITTED_M[best % len(FITTED_M)], matches.max(axis=1))


def breadth(profile: F32) -> F32:
    """How much better an arch fits each [crest, point] than a spike does: over 1 if it is the better."""
    offsets_m = np.arange(-1, 1.1, STEP_M)
    spikes = _levelled(
        np.array([SHAPES["hump"]((_FROM_CREST_M - m) / w) for w in SPIKES_M for m in offsets_m])
    )
    spikes /= np.linalg.norm(spikes, axis=1, keepdims=True)
    arches = _arches()[0][np.resize(FITTED_M >= SHORTEST_ARCH_M, len(_arches()[0]))]
    as_arch, as_spike = ((_levelled(profile) @ shapes.T).max(axis=1) for shapes in (arches, spikes))
    ratio: F32 = as_arch / as_spike.clip(1e-6)
    return ratio


def is_swell(crest: Fit, trough: Fit) -> Bools:
    """Beside a dip, and beyond a large arch's troughs, the car's filter leaves a swell that is no arch.

    `trough` is fitted upside down, at `deepest(crest)`.
    """
    height = crest.profile - np.median(crest.profile, axis=1, keepdims=True)
    top = height[:, np.abs(_FROM_CREST_M) <= 1].max(axis=1)
    depth = -height[np.arange(len(height)), deepest(crest) - AROUND[0]]
    swell: Bools = (trough.match > 1.1 * crest.match) & (top < 1.6 * depth)
    swell |= (trough.match > crest.match) & (top < depth)
    swell |= top < 0.2 * np.abs(height).max(axis=1)
    return swell


def deepest(crest: Fit) -> Ints:
    """The lowest point within 9 m, counted from each crest."""
    near = np.abs(_FROM_CREST_M) <= 9
    lowest: Ints = AROUND[near].take(uniform_filter1d(crest.profile, 5)[:, near].argmin(axis=1))
    return lowest


@cache
def kernel(wavelength_m: float, shape: str = "hump") -> F32:
    """Gives the height of an arch of this length and shape, whatever slope it stands on."""
    arch = SHAPES[shape](_FROM_CREST_M / wavelength_m).round(3)
    wider = SHAPES["hump"](_FROM_CREST_M / (12 + wavelength_m))
    weights = arch - wider * arch.sum() / wider.sum()
    return np.asarray(weights / (weights @ arch), np.float32)


def _levelled(values: F32) -> F32:
    """Tapered to the ends of `AROUND`, and without a straight line."""
    line = np.linalg.qr(np.stack([_TAPER, _TAPER * AROUND], axis=1))[0]
    return np.asarray(values * _TAPER - (values * _TAPER) @ line @ line.T, np.float32)


@cache
def _arches() -> tuple[F32, F32, F32]:
    """[shape, point] of unit length, the height of each, and its weighted mean for a height of 1."""
    placed_m = [_FROM_CREST_M + offset_m for offset_m in (0, -0.35, 0.35)]
    raw = np.array([SHAPES[name](m / w) for name in _ARCH_SHAPES for m in placed_m for w in FITTED_M])
    heights = 1 / np.linalg.norm(_levelled(raw), axis=1)
    return _levelled(raw) * heights[:, None], heights, raw @ _WEIGHTS
