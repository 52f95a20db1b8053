"""Finds and measures *crests*: the places where the track has risen in the shape of an arch."""

from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np
from scipy.ndimage import maximum_filter1d

from geometry_batch.detection.car_errors import CarNotes, car_errors
from geometry_batch.detection.gone_dips import OrdinaryTrack
from geometry_batch.detection.shape_fit import (
    AROUND,
    POINT_M,
    THIN,
    around,
    breadth,
    deepest,
    fitted,
    is_swell,
    kernel,
    local_deviation,
)
from geometry_batch.signals import correlated, filled, filtered, running_mean, running_median
from slabwatch.arrays import F32, F64, Bools, Ints

SPIKE_SAMPLES = 7
"""The length of the median filter that takes the top off a spike. A longer filter would blunt a short
arch.
"""
MATCHED_FILTERS = (kernel(5.5), kernel(8.5), kernel(5.5, "wave"))
"""The filters that detect the shapes of an arch: a short hump, a long hump, and a short wave with troughs."""
SLAB_M = 6.45
"""The length of one track slab."""
ARCHED_M = (3.0, 18.0)
"""The range of fitted lengths that count as an arch. The arching paper's arches are under 10 m, but the range
goes further because a bell-shaped arch is fitted as a much longer hump.
"""
HEAVE_MM = 5.0
"""A rise of at least this height counts as an arch however long it is, as when three slabs lift together."""
MOST_CURL_MM = 2.0
"""The greatest repeating rise that is taken as the slabs' seasonal curl. A larger repeating rise may be a row
of arches.
"""
CURL_M = 40
"""Where a rise repeats from slab to slab by more than seasonal curl explains, this length of track around it
is listed as unassessed.
"""
LEAST_MM = 0.4
"""The least rise in the track that is examined as a possible arch."""
LEAST_SIGMAS = 3.0
"""The least rise that is examined as a possible arch, in standard deviations of the local noise."""
NOISIEST_MM = 0.3
"""Track is listed as unassessed where the standard deviation of a measured growth is above this."""
NOISY_SIGMAS = 5.0
"""The standard deviations by which a crest must stand out where the track is too noisy to assess."""
LEAST_NOISE_MM = 0.14
"""The least value that the estimated noise may take. However precise a geometry car is, spikes and the
seasons move a measured growth by about this amount.
"""
REPEATABILITY = 0.035
"""The share of a track fault's size by which two measurements of that fault differ."""
ONE_RAIL_WEIGHT = 0.75
"""A rise that only one of two measured rails shows counts as only this share of the evidence, since a real
arch lifts both rails.
"""
NO_CREST_ODDS = 2.5
"""The log-odds added in favour of a dip that has gone, where both rails are still below a car's chord."""


@dataclass(frozen=True)
class Crests:
    """The measurements of the places that may be arches. Arrays are indexed by crest unless they say
    otherwise.
    """

    sample: Ints
    """The crest's index on the reference's grid."""
    sigmas: F32
    """The rise, in standard deviations of the noise of the track around it."""
    growth_mm: F32
    """The rise since the reference (indexed by rail and crest); NaN for a rail that was not measured."""
    wavelength_m: F64
    fit: F32
    """The share of the nearby change in level that an arch's shape explains, from 0 to 1."""
    breadth: F32
    """How much better an arch fits than a spike does; under 1 where the spike fits better."""
    gone_dip_odds: F32
    """The log of how much likelier the levels are if a dip has gone than if a crest has grown."""

    def where(self, chosen: Bools | Ints) -> "Crests":
        """Select crests by a mask or by their indices."""
        return Crests(*(getattr(self, each.name)[..., chosen] for each in fields(self)))


class LevelChange:
    """The change in level between two aligned runs, with spikes, slab curl and bridge camber removed.

    The change in level is stored only at every second sample of the grid, and those samples are called
    *points*. `repeating` marks the points where a rise repeats from slab to slab by more than seasonal curl
    explains, and `errors` sizes the car's own errors. Where a method takes `exchanged`, it gives the result
    that the two runs would give if the reference were the later one.
    """

    def __init__(self, reference_mm: F32, inspection_mm: F32, notes: CarNotes) -> None:
        self.notes = notes
        difference = inspection_mm - reference_mm
        self._known: Bools = np.isfinite(difference[:, ::THIN])
        self._reference: F32 = filled(reference_mm)[:, ::THIN]
        difference = filled(difference)
        despiked = running_median(difference, SPIKE_SAMPLES)
        # Large changes are masked, so that arches do not count as noise, nor a row of them as curl.
        rises = correlated(despiked[:, ::THIN], MATCHED_FILTERS[0])
        self.errors = car_errors(rises, self._known, notes)
        rise = rises.max(axis=0)
        large_rise = np.maximum(rise, -rises.min(axis=0)) > np.maximum(
            0.8, 2.5 * local_deviation(rise, self._known[0] | self._known[1])
        )
        self._away_from_arches = ~maximum_filter1d(large_rise, round(14 / POINT_M) | 1)
        without_arches = filled(
            np.where(
                np.repeat(self._away_from_arches, THIN)[: despiked.shape[1]], despiked, np.float32(np.nan)
            )
        )
        repeats = without_arches - filtered(without_arches, repeats=False)
        curl_mm = correlated(repeats[:, ::THIN], MATCHED_FILTERS[0]).max(axis=0)
        self.repeating: Bools = maximum_filter1d(curl_mm > MOST_CURL_MM, round(CURL_M / POINT_M) | 1)
        change = despiked - repeats
        self._change: F32 = change[:, ::THIN] * self._known.any(axis=1, keepdims=True)
        self._with_spikes: F32 = self._change + running_mean(difference - despiked, 0.75)[:, ::THIN]
        if self.errors.tilted.any():
            for levels in (self._change, self._with_spikes):
                levels -= self.errors.tilted * (levels - levels.mean(axis=0))

    @cached_property
    def _evidence(self) -> tuple[F32, F32, F32]:
        """The largest rise in mm and in standard deviations (both indexed by `exchanged` and point), and the
        noise in mm (indexed by point).
        """
        left, right = self._known
        best_mm, best = np.zeros((2, 2, len(left)), np.float32)
        least_noise = np.full(len(left), np.inf, np.float32)
        both = maximum_filter1d(left, 13) & maximum_filter1d(right, 13)
        one_rail_weight = np.where(both, np.float32(ONE_RAIL_WEIGHT), np.float32(1))
        car_variance = self.errors.switch_mm**2 + self.errors.crawl_mm**2
        for weights in MATCHED_FILTERS:
            rises = correlated(self._change, weights)
            faults = maximum_filter1d(np.abs(correlated(self._reference, weights)).max(axis=0), 13)
            added_variance = car_variance + (np.float32(REPEATABILITY) * faults) ** 2
            views = (
                (rises[0], left, one_rail_weight),
                (rises[1], right, one_rail_weight),
                (rises.mean(axis=0), left & right, np.float32(1)),
            )
            for rise, known, weight in views:
                noise = np.maximum(
                    local_deviation(rise, known & self._away_from_arches),
                    np.float32(LEAST_NOISE_MM),
                )
                rise = rise * known
                for largest, values in (
                    (best_mm, rise),
                    (best, weight * rise / np.sqrt(noise**2 + added_variance)),
                ):
                    np.maximum(largest[0], values, out=largest[0])
                    np.maximum(largest[1], -values, out=largest[1])
                np.minimum(least_noise, noise, out=least_noise, where=maximum_filter1d(known, 5))
        return best_mm, best, np.sqrt(least_noise**2 + car_variance)

    @property
    def noise_mm(self) -> F32:
        """The standard deviation of a measured growth at each point, infinite where nothing was compared."""
        return self._evidence[2]

    def crests(
        self, least_mm: float = LEAST_MM, least_sigmas: float = LEAST_SIGMAS, *, exchanged: bool = False
    ) -> Crests:
        """Find and measure the places where the level has risen high enough, and in an arch's shape."""
        rise_mm, sigmas = (each[int(exchanged)] for each in self._evidence[:2])
        peak = (sigmas == maximum_filter1d(sigmas, 13)) & (
            sigmas > NOISY_SIGMAS * (self.noise_mm > NOISIEST_MM)
        )
        points = np.flatnonzero(peak & (rise_mm >= least_mm) & ((sigmas >= least_sigmas) | (rise_mm >= 2)))
        known: Bools = around(self._known, points)[..., np.abs(AROUND) <= 2].max(axis=2) > 0
        sign = -1 if exchanged else 1
        crest = fitted(sign * around(self._change, points), known, self.notes.has_chord)
        trough = fitted(-sign * around(self._change, points + deepest(crest)), known, self.notes.has_chord)
        broad = breadth(fitted(sign * around(self._with_spikes, points), known, False).profile)
        after_mm = self._reference[:, points] + self._change[:, points] * (not exchanged)
        no_crest = ((after_mm <= 0) | ~known).all(axis=0) & self.notes.has_chord
        gone_dip_odds = self._ordinary.gone_dip_odds(self._change, points, sign) + NO_CREST_ODDS * no_crest
        found = Crests(
            points * THIN,
            sigmas[points],
            crest.growth_mm,
            crest.wavelength_m,
            crest.explained,
            broad,
            gone_dip_odds,
        )
        arched = (crest.wavelength_m <= ARCHED_M[1]) | (np.fmax(*crest.growth_mm) >= HEAVE_MM)
        return found.where(arched & (crest.wavelength_m >= ARCHED_M[0]) & ~is_swell(crest, trough))

    @cached_property
    def _ordinary(self) -> OrdinaryTrack:
        return OrdinaryTrack(self._reference, self._known, self.notes.has_chord)

    @cached_property
    def _growth_mm(self) -> F32:
        rises = correlated(self._change, kernel(SLAB_M)) * self._known
        return np.where(self._known.any(axis=0), rises.sum(axis=0) / self._known.sum(axis=0).clip(1), np.nan)

    def growth_at(self, sample: Ints) -> F32:
        """Measure how far the track has risen, in mm, at each sample, by fitting an arch of one slab's
        length.
        """
        return self._growth_mm[sample // THIN]
