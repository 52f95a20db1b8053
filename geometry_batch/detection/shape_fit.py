"""Fits the shapes of arches and of spikes to the change in level around each crest."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.ndimage import maximum_filter1d, uniform_filter1d

from geometry_batch.signals import STEP_M, running_median
from geometry_batch.training.planted_arches import CHORD_M, SHAPES, seen_shape
from slabwatch.arrays import F32, F64, Bools, Ints

THIN = 2
"""The change in level is stored only once in this many samples of the grid, at what are called *points*."""
POINT_M = THIN * STEP_M
"""The distance between neighbouring points at which the change in level is stored."""
AROUND = np.arange(-32, 33)
"""The positions on either side of a crest, counted in half-metre points, over which its shape is fitted."""
LOCAL_M = 240
"""The length of track over which the local noise and roughness are estimated."""
FITTED_M = np.array([2, 2.5, 3, 3.5, *np.arange(4, 12, 0.5), 12, 13, 14, 16, 18, 21, 25, 30])
"""The lengths of arch that the fit tries."""
SPIKES_M = (2.0, 2.75)
"""The lengths of spike that the fit tries, measured at the spike's foot."""
SHORTEST_ARCH_M = 5.0
"""When deciding whether a crest is an arch or a spike, only arches at least this long at the foot are
tried.
"""
CHORD_PREFERENCE = 1.03
"""For a car with a chord, another shape must fit this many times better than the chord's to be chosen."""

_FROM_CREST_M = AROUND * POINT_M
_TAPER = np.cos(np.pi / 2 * AROUND / (AROUND[-1] + 1))
_WEIGHTS = _TAPER**2 / (_TAPER**2).sum()
_ARCH_SHAPES = ("hump", "hat", "wave")


@dataclass(frozen=True)
class ShapeFit:
    """The arch shape that best fits each crest. Arrays are indexed by crest unless they say otherwise."""

    profile: F32
    """The change in level (indexed by crest and point): the mean of the rails, weighted by how far each has
    risen.
    """
    growth_mm: F32
    """The fitted rise (indexed by rail and crest); NaN for a rail that was not measured."""
    wavelength_m: F64
    match: F32
    """How strongly the best arch shape is present in the change in level (their dot product), which is larger
    for a better or taller fit.
    """

    @property
    def explained(self) -> F32:
        """The share of the change in level around each crest, as a sum of squares, that the best arch shape
        explains.
        """
        share: F32 = self.match**2 / (_levelled(self.profile) ** 2).sum(axis=1).clip(1e-9)
        return share


def around(values: F32 | Bools, points: Ints) -> F32:
    """Cut the values (indexed by rail, crest and point) around each crest out of values (indexed by rail and
    point).
    """
    return values.take(points[:, None] + AROUND, axis=1, mode="clip").astype(np.float32)


def local_deviation(values: F32, usable: Bools) -> F32:
    """Estimate the standard deviation around each point, from the median size of the usable values."""
    stride = 5
    at = np.flatnonzero(usable[::stride]) * stride
    if len(at) < 3:
        return np.zeros(len(values), np.float32)
    median = running_median(np.abs(values[at]), round(LOCAL_M / POINT_M / stride))
    # The running maximum keeps the estimate high right up to the ends of a noisy stretch.
    median = maximum_filter1d(median, round(LOCAL_M / POINT_M / stride / 2) | 1)
    coarse = np.interp(np.arange(0, len(values), stride), at, 1.4826 * median).astype(np.float32)
    return np.repeat(coarse, stride)[: len(values)]


def fitted(change_mm: F32, known: Bools, has_chord: bool) -> ShapeFit:
    """Fit an arch to the change in level (indexed by rail, crest and point) around each crest.

    `known` (indexed by rail and crest) marks the rails that were measured there. With `has_chord`, an
    arch is also tried as a chord shows it, so that its fitted length is the true one.
    """
    shares = (change_mm @ kernel(SHORTEST_ARCH_M)).clip(1e-6) * known
    profile: F32 = np.einsum("rc,rcp->cp", shares / shares.sum(axis=0).clip(1e-6), change_mm)
    shapes, heights, means = _arches(has_chord)
    matches = _levelled(profile) @ shapes.T
    chorded = np.arange(len(shapes)) >= len(_arches(False)[0])
    best = (matches * np.where(chorded, CHORD_PREFERENCE, 1)).argmax(axis=1)
    growth = np.einsum("rcp,cp->rc", _levelled(change_mm), shapes[best]) * heights[best]
    # The car's filter lowers the track around an arch. Growth is the crest's own rise, so that is taken off.
    growth += (change_mm @ _WEIGHTS - growth * means[best]).clip(-0.3 * np.abs(growth), 0)
    return ShapeFit(
        profile, np.where(known, growth, np.nan), FITTED_M[best % len(FITTED_M)], matches.max(axis=1)
    )


def breadth(profile: F32) -> F32:
    """Return how much better an arch fits each profile (indexed by crest and point) than a spike: over 1 if
    it does.
    """
    offsets_m = np.arange(-1, 1.1, STEP_M)
    spikes = _levelled(
        np.array([SHAPES["hump"]((_FROM_CREST_M - m) / w) for w in SPIKES_M for m in offsets_m])
    )
    spikes /= np.linalg.norm(spikes, axis=1, keepdims=True)
    arches = _arches(False)[0][np.resize(FITTED_M >= SHORTEST_ARCH_M, len(_arches(False)[0]))]
    as_arch, as_spike = ((_levelled(profile) @ shapes.T).max(axis=1) for shapes in (arches, spikes))
    ratio: F32 = as_arch / as_spike.clip(1e-6)
    return ratio


def is_swell(crest: ShapeFit, trough: ShapeFit) -> Bools:
    """Mark the crests that are only a *swell*: the false rise that the geometry car's filter leaves beside a
    dip.

    Such a false rise also appears beyond the troughs of a large arch. `trough` is the fit to the change
    turned upside down, centred on `deepest(crest)`.
    """
    height = crest.profile - np.median(crest.profile, axis=1, keepdims=True)
    top = height[:, np.abs(_FROM_CREST_M) <= 1].max(axis=1)
    depth = -height[np.arange(len(height)), deepest(crest) - AROUND[0]]
    swell: Bools = (trough.match > 1.1 * crest.match) & (top < 1.6 * depth)
    swell |= (trough.match > crest.match) & (top < depth)
    swell |= top < 0.2 * np.abs(height).max(axis=1)
    return swell


def deepest(crest: ShapeFit) -> Ints:
    """Return the offset, in points, from each crest to the lowest point within 9 m of it."""
    near = np.abs(_FROM_CREST_M) <= 9
    lowest: Ints = AROUND[near].take(uniform_filter1d(crest.profile, 5)[:, near].argmin(axis=1))
    return lowest


@cache
def kernel(wavelength_m: float, shape: str = "hump") -> F32:
    """Return the filter weights (indexed by point) that measure an arch's height, whatever slope it is on."""
    arch = SHAPES[shape](_FROM_CREST_M / wavelength_m).round(3)
    wider = SHAPES["hump"](_FROM_CREST_M / (12 + wavelength_m))
    weights = arch - wider * arch.sum() / wider.sum()
    return np.asarray(weights / (weights @ arch), np.float32)


def _levelled(values: F32 | F64) -> F32:
    """Taper profiles [..., point] towards their ends, and remove the best straight line from each."""
    line = np.linalg.qr(np.stack([_TAPER, _TAPER * AROUND], axis=1))[0]
    return np.asarray(values * _TAPER - (values * _TAPER) @ line @ line.T, np.float32)


@cache
def _arches(has_chord: bool) -> tuple[F32, F32, F32]:
    """Return the arch templates (indexed by shape and point), each scaled to a norm of 1.

    The other two results are each template's height, and its weighted mean when its height is 1.
    """
    placed_m = [_FROM_CREST_M + offset_m for offset_m in (0, -0.35, 0.35)]
    kinds = [(name, 0.0) for name in _ARCH_SHAPES] + [("hump", CHORD_M)] * has_chord
    raw = np.array(
        [seen_shape(name, w, m, chord_m) for name, chord_m in kinds for m in placed_m for w in FITTED_M]
    )
    heights = 1 / np.linalg.norm(_levelled(raw), axis=1)
    return _levelled(raw) * heights[:, None], heights, raw @ _WEIGHTS
