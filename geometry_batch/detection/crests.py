"""Finds and measures the places where the track has risen in the shape of an arch."""

from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np
from scipy.ndimage import maximum_filter1d

from geometry_batch.detection.shape_fit import (
    AROUND,
    POINT_M,
    THIN,
    breadth,
    deepest,
    fitted,
    is_swell,
    kernel,
)
from geometry_batch.signals import correlated, filled, filtered, running_mean, running_median
from slabwatch.arrays import F32, F64, Bools, Ints

SPIKE = 7
"""A median over this many samples takes the top off a spike; a longer one would blunt a short arch."""
SOUGHT = (kernel(5.5), kernel(8.5), kernel(5.5, "wave"))
"""The matched filters."""
SLAB_M = 6.45
ARCHED_M = (3.0, 18.0)
"""The paper's arches are under 10 m; a bell-shaped one fits as a much longer hump."""
HEAVE_MM = 5.0
"""A rise this large counts however long it is, as when three slabs lift together."""
MOST_CURL_MM, CURL_M = 2.0, 40
"""A larger rise that repeats may be a row of arches, so the track within half this length is not assessed."""
LEAST_MM, LEAST_SIGMAS = 0.4, 3.0
"""Where the runs differ by less, no window is drawn."""
NOISE_M = 240
NOISIEST_MM, NOISY_SIGMAS = 0.3, 5.0
"""Noisier track is not assessed, and a crest in it is taken only if it stands out this far."""
LEAST_NOISE_MM = 0.14
"""However quiet a car is, spikes and the seasons move a measured growth by this much."""
REPEATABILITY = 0.035
"""The share of a fault's size by which two runs over it differ."""
ONE_RAIL = 0.75
"""A slab lifts both rails, so a rise in one alone counts for less."""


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
    breadth: F32
    """Under 1 where a spike fits better."""

    def where(self, chosen: Bools | Ints) -> "Crests":
        return Crests(*(getattr(self, each.name)[..., chosen] for each in fields(self)))


class Change:
    """How the level has changed, without spikes, slab curl and bridge camber, at every `THIN`th sample."""

    def __init__(self, reference_mm: F32, inspection_mm: F32) -> None:
        difference = inspection_mm - reference_mm
        self._known: Bools = np.isfinite(difference[:, ::THIN])
        self._reference: F32 = filled(reference_mm)[:, ::THIN]
        difference = filled(difference)
        whole = running_median(difference, SPIKE)
        # Arches must not pass for noise, nor a row of them for something that repeats.
        rise = correlated(whole[:, ::THIN], SOUGHT[0]).max(axis=0)
        loud = rise > np.maximum(0.8, 2.5 * _spread(rise, self._known[0] | self._known[1], NOISE_M))
        self._calm = ~maximum_filter1d(loud, round(14 / POINT_M) | 1)
        quiet = filled(np.where(np.repeat(self._calm, THIN)[: whole.shape[1]], whole, np.float32(np.nan)))
        repeats = quiet - filtered(quiet, repeats=False)
        curl_mm = correlated(repeats[:, ::THIN], SOUGHT[0]).max(axis=0)
        self.repeating: Bools = maximum_filter1d(curl_mm > MOST_CURL_MM, round(CURL_M / POINT_M) | 1)
        change = whole - repeats
        self._change: F32 = change[:, ::THIN] * self._known.any(axis=1, keepdims=True)
        self._with_spikes: F32 = self._change + running_mean(difference - whole, 0.75)[:, ::THIN]

    @cached_property
    def _evidence(self) -> tuple[F32, F32, F32]:
        """At each point: the largest rise in mm, that in sigmas, and the noise."""
        left, right = self._known
        best_mm, best, least_noise = (np.full(len(left), value, np.float32) for value in (0, 0, np.inf))
        both = maximum_filter1d(left, 13) & maximum_filter1d(right, 13)
        for weights in SOUGHT:
            rises = correlated(self._change, weights)
            faults = maximum_filter1d(np.abs(correlated(self._reference, weights)).max(axis=0), 13)
            views = (
                (rises[0], left, both),
                (rises[1], right, both),
                (rises.mean(axis=0), left & right, False),
            )
            for rise, known, partial in views:
                noise = np.maximum(_spread(rise, known & self._calm, NOISE_M), np.float32(LEAST_NOISE_MM))
                seen = maximum_filter1d(known, 5)
                sigmas = seen * rise / np.sqrt(noise**2 + (np.float32(REPEATABILITY) * faults) ** 2)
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
        known: Bools = _around(self._known, points)[..., np.abs(AROUND) <= 2].max(axis=2) > 0
        crest = fitted(_around(self._change, points), known)
        trough = fitted(-_around(self._change, points + deepest(crest)), known)
        broad = breadth(fitted(_around(self._with_spikes, points), known).profile)
        found = Crests(
            points * THIN, sigmas[points], crest.growth_mm, crest.wavelength_m, crest.explained, broad
        )
        arched = (crest.wavelength_m <= ARCHED_M[1]) | (np.fmax(*crest.growth_mm) >= HEAVE_MM)
        return found.where(arched & (crest.wavelength_m >= ARCHED_M[0]) & ~is_swell(crest, trough))

    @cached_property
    def _growth_mm(self) -> F32:
        rises = correlated(self._change, kernel(SLAB_M)) * self._known
        return np.where(self._known.any(axis=0), rises.sum(axis=0) / self._known.sum(axis=0).clip(1), np.nan)

    def growth_at(self, sample: Ints) -> F32:
        """How far the track has risen or sunk at each of these, as an arch of a slab's length would."""
        return self._growth_mm[sample // THIN]


def _around(values: F32 | Bools, points: Ints) -> F32:
    """[rail, crest, point]"""
    return values.take(points[:, None] + AROUND, axis=1, mode="clip").astype(np.float32)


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
