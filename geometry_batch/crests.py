"""Finds and measures the places where the track has risen in the shape of an arch."""

from dataclasses import dataclass, fields
from functools import cache, cached_property

import numpy as np
from scipy.ndimage import correlate1d, maximum_filter1d

from geometry_batch.planting import SHAPES
from geometry_batch.signals import STEP_M, filled, filtered, running_median, samples
from slabwatch.arrays import F32, F64, Bools, Ints

THIN = 2
POINT_M = THIN * STEP_M
SPIKE = samples(2) + 1
"""A median over this many samples removes a spike 1 m long."""
SOUGHT_M = (5.5, 8.5)
"""Wavelengths of the matched filters."""
FITTED_M = np.array([2, 2.5, 3, 3.5, *np.arange(4, 12, 0.5), 12, 13, 14, 16, 18, 21, 25, 30])
ARCHED_M = (3.5, 18.0)
"""The paper's arches are under 10 m; a bell-shaped one fits as a much longer hump."""
AROUND = np.arange(-32, 33)
"""The points over which a crest is fitted."""
LEAST_MM, LEAST_SIGMAS = 0.4, 3.0
"""Where the runs differ by less, no window is drawn."""
NOISE_M = 240
NOISIEST_MM, NOISY_SIGMAS = 0.3, 5.0
"""Noisier track is not assessed, and a crest in it is taken only if it stands out this far."""
LEAST_NOISE_MM = 0.07
"""However well a car repeats itself, healthy track moves this much between seasons."""
REPEATABILITY = 0.035
"""The share of a fault's size by which two runs over it differ."""
ONE_RAIL = 0.75
"""A slab lifts both rails, so a rise in one alone counts for less."""

_TAPER = np.cos(np.pi / 2 * AROUND / (AROUND[-1] + 1))
_WEIGHTS = _TAPER**2 / (_TAPER**2).sum()


@dataclass(frozen=True)
class Crests:
    """Arrays are [crest], or [rail, crest]."""

    sample: Ints
    sigmas: F32
    """The rise over the noise of the track around it."""
    growth_mm: F32
    """[rail, crest]; NaN for a rail that was not measured."""
    wavelength_m: F64
    fit: F32
    """The share of the change nearby that an arch's shape explains."""

    def where(self, chosen: Bools | Ints) -> "Crests":
        return Crests(*(getattr(self, each.name)[..., chosen] for each in fields(self)))


class Change:
    """How the level has changed, without spikes, slab curl and bridge camber, at every `THIN`th sample."""

    def __init__(self, reference_mm: F32, inspection_mm: F32, gain: float) -> None:
        difference = inspection_mm - np.float32(gain) * reference_mm
        self._known: Bools = np.isfinite(difference[:, ::THIN])
        self._reference: F32 = filled(reference_mm)[:, ::THIN]
        whole = running_median(filled(difference), SPIKE)
        # Arches must not pass for noise, nor a row of them for something that repeats.
        rise = _matched(whole[:, ::THIN], SOUGHT_M[0]).max(axis=0)
        loud = rise > np.maximum(0.8, 2.5 * _spread(rise, self._known[0] | self._known[1], NOISE_M))
        self._calm = ~maximum_filter1d(loud, round(14 / POINT_M) | 1)
        quiet = filled(np.where(np.repeat(self._calm, THIN)[: whole.shape[1]], whole, np.float32(np.nan)))
        change = whole - quiet + filtered(quiet, repeats=False)
        self._change: F32 = change[:, ::THIN] * self._known.any(axis=1, keepdims=True)

    @cached_property
    def _evidence(self) -> tuple[F32, F32, F32]:
        """At each point: the largest rise in mm, that in sigmas, and the noise."""
        left, right = self._known
        best_mm, best, least_noise = (np.full(len(left), value, np.float32) for value in (0, 0, np.inf))
        both = maximum_filter1d(left, 13) & maximum_filter1d(right, 13)
        for wavelength_m in SOUGHT_M:
            rises = _matched(self._change, wavelength_m)
            faults = maximum_filter1d(np.abs(_matched(self._reference, wavelength_m)).max(axis=0), 13)
            views = (
                (rises[0], left, both),
                (rises[1], right, both),
                (rises.mean(axis=0), left & right, False),
            )
            for rise, known, partial in views:
                noise = np.maximum(_spread(rise, known & self._calm, NOISE_M), np.float32(LEAST_NOISE_MM))
                seen = maximum_filter1d(known, 5)
                sigmas = seen * rise / np.hypot(noise, np.float32(REPEATABILITY) * faults)
                np.maximum(best, np.where(partial, np.float32(ONE_RAIL) * sigmas, sigmas), out=best)
                np.maximum(best_mm, seen * rise, out=best_mm)
                np.minimum(least_noise, noise, out=least_noise, where=seen)
        return best_mm, best, least_noise

    @property
    def noise_mm(self) -> F32:
        """At each point, the standard deviation of a measured growth."""
        return self._evidence[2]

    def crests(self, least_mm: float = LEAST_MM, least_sigmas: float = LEAST_SIGMAS) -> Crests:
        rise_mm, sigmas, noise_mm = self._evidence
        peak = (sigmas == maximum_filter1d(sigmas, 13)) & (sigmas > NOISY_SIGMAS * (noise_mm > NOISIEST_MM))
        points = np.flatnonzero(peak & (rise_mm >= least_mm) & ((sigmas >= least_sigmas) | (rise_mm >= 2)))
        profile, growth_mm, wavelength_m, match = self._fitted(points)
        # Beside a dip, and beyond a large arch's troughs, the car's filter leaves a swell.
        near = np.abs(AROUND) * POINT_M <= 9
        height = profile - np.median(profile, axis=1, keepdims=True)
        crest, trough = (
            height[:, np.abs(AROUND) <= 2].max(axis=1),
            AROUND[near][height[:, near].argmin(axis=1)],
        )
        dip = self._fitted(points + trough, sign=-1)[3]
        swell = ((dip > 1.1 * match) & (crest < -1.6 * height[:, near].min(axis=1))) | (
            crest < 0.2 * np.abs(height).max(axis=1)
        )
        fit = match**2 / (_levelled(profile) ** 2).sum(axis=1).clip(1e-9)
        arched = (wavelength_m >= ARCHED_M[0]) & (wavelength_m <= ARCHED_M[1])
        return Crests(points * THIN, sigmas[points], growth_mm, wavelength_m, fit).where(arched & ~swell)

    def growth_at(self, sample: Ints) -> F32:
        """How far the track has risen or sunk at each of these, as an arch of the usual length would."""
        points = sample // THIN
        rises = np.einsum(
            "rcp,p->rc", self._change.take(points[:, None] + AROUND, 1, mode="clip"), _kernel(7.0)
        )
        known = self._known[:, points]
        growth: F32 = np.where(
            known.any(axis=0), (rises * known).sum(axis=0) / known.sum(axis=0).clip(1), np.nan
        )
        return growth

    def _fitted(self, points: Ints, sign: int = 1) -> tuple[F32, F32, F64, F32]:
        """The rails' common profile [crest, point], and the growth, length and match of its best shape."""
        around: F32 = sign * self._change.take(points[:, None] + AROUND, axis=1, mode="clip")
        known = self._known.take(points[:, None] + np.arange(-2, 3), axis=1, mode="clip").any(axis=2)
        shares = (around @ _kernel(SOUGHT_M[0])).clip(1e-6) * known
        profile: F32 = np.einsum("rc,rcp->cp", shares / shares.sum(axis=0).clip(1e-6), around)
        shapes, heights, means = _shapes()
        matches = _levelled(profile) @ shapes.T
        best = matches.argmax(axis=1)
        growth = np.einsum("rcp,cp->rc", _levelled(around), shapes[best]) * heights[best]
        # The car's filter sinks the track around an arch, and the paper's δ is the crest's own rise.
        growth += (around @ _WEIGHTS - growth * means[best]).clip(-0.3 * np.abs(growth), 0)
        return profile, np.where(known, growth, np.nan), FITTED_M[best % len(FITTED_M)], matches.max(axis=1)


def _matched(values: F32, wavelength_m: float) -> F32:
    matched: F32 = correlate1d(values, np.trim_zeros(_kernel(wavelength_m)))
    return matched


@cache
def _kernel(wavelength_m: float) -> F32:
    """Gives the height of a hump of this length, whatever slope it stands on."""
    hump, wider = (
        SHAPES["hump"](AROUND * POINT_M / length_m) for length_m in (wavelength_m, 12 + wavelength_m)
    )
    kernel = hump - wider * hump.sum() / wider.sum()
    return np.asarray(kernel / (kernel @ hump), np.float32)


def _levelled(values: F32) -> F32:
    """Tapered to the ends of `AROUND`, and without a straight line."""
    line = np.linalg.qr(np.stack([_TAPER, _TAPER * AROUND], axis=1))[0]
    return np.asarray(values * _TAPER - (values * _TAPER) @ line @ line.T, np.float32)


@cache
def _shapes() -> tuple[F32, F32, F32]:
    """[shape, point] of unit length, the height of each, and its weighted mean for a height of 1."""
    raw = [
        SHAPES[name](AROUND * POINT_M / length_m) for name in ("hump", "hat", "wave") for length_m in FITTED_M
    ]
    levelled = _levelled(np.array(raw))
    heights = 1 / np.linalg.norm(levelled, axis=1)
    return levelled * heights[:, None], heights, np.array(raw) @ _WEIGHTS


def _spread(values: F32, usable: Bools, length_m: float) -> F32:
    """The standard deviation around each point, from the median size of the usable values."""
    stride = 5
    at = np.flatnonzero(usable[::stride]) * stride
    if len(at) < 3:
        return np.zeros(len(values), np.float32)
    median = running_median(np.abs(values[at]), round(length_m / POINT_M / stride))
    # A noisy stretch counts in full right up to its ends.
    median = maximum_filter1d(median, round(length_m / POINT_M / stride / 2) | 1)
    coarse = np.interp(np.arange(0, len(values), stride), at, 1.4826 * median).astype(np.float32)
    return np.repeat(coarse, stride)[: len(values)]
