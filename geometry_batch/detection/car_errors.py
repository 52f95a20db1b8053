"""Finds where the geometry car's own errors could pass for an arch, and says how large they may be.

At a switch the two rails' errors oppose each other, so their mean is nearly free of error, and an arch can
still be seen in it. Where the car crawls the errors agree, and only a very large arch can be told from them.
"""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import maximum_filter1d, uniform_filter1d

from geometry_batch.alignment.align import Alignment
from geometry_batch.detection.shape_fit import POINT_M, THIN
from geometry_batch.signals import FREQUENCY, runs_of, usual_power
from geometry_batch.training.planted_arches import CHORD_M
from slabwatch.arrays import F32, F64, Bools, Ints

SWITCH_M = 40.0
"""A switch can disturb the levels up to this far from its mark."""
SWITCH_MM = 0.14
"""The standard deviation that a switch adds to the mean of the rails, even where they do not oppose."""
ONE_RAIL_SWITCH_MM = 1.5
"""The standard deviation that is allowed for near a switch where only one rail was measured."""
OPPOSED_MM = 0.7
"""One rail rising by this much while the other falls by as much shows a switch, whether marked or not."""
MANY_SWITCHES_PER_KM = 0.2
"""If the levels show more switches than this, a rise of one rail alone is nowhere trusted."""
ARCH_TILT = 0.2
"""An arch lifts the rails unequally, but half their difference is at most this share of their mean."""
LEAST_TILT_MM = 0.25
"""Half the rails' difference, beyond what an arch explains, from which only their mean is used."""
USUAL_LEAK = 0.35
"""The usual error in the mean of the rails at a switch, as a share of half their difference. A pair of
runs whose own switches show less lowers this share.
"""
FEWEST_PEAKS = 5
"""A pair with fewer errors at switches than this makes up the number with `USUAL_LEAK`."""
SLOWING_M = 5.0
"""Within this distance of either end of a crawl, the car's errors are smaller than in its middle."""
SLOWING_MM = 0.22
"""The standard deviation that is allowed for at the ends of a crawl."""
CRAWL_MM = 0.8
"""The standard deviation that is allowed for where the car crawled. It is about twice the errors' own,
because they have a long tail.
"""
CHORD_NULL = 0.5
"""A car measures by a chord if the power at half the chord's length is under this share of that beside it."""


@dataclass(frozen=True)
class CarNotes:
    """What is known of the car and the line, apart from the change in level. Masks are indexed by point."""

    switches: Bools
    """The marks of switches, from either run or from the ledger."""
    crawls: Bools
    """Where the car crawled, in either run."""
    has_chord: bool
    """Whether the car measures from a chord, which gives an arch a dip on each side."""
    hides_crawls: bool
    """Whether the car is a slow one, with a chord, and a run does not show where it crawled."""


@dataclass(frozen=True)
class CarErrors:
    """The errors that are allowed for. Arrays are indexed by point."""

    switch_mm: F32
    """The standard deviation that switches add to a measured growth."""
    crawl_mm: F32
    tilted: F32
    """1 where only the mean of the rails can be trusted, falling smoothly to 0 elsewhere."""


def car_notes(alignment: Alignment, listed_switches_m: F64) -> CarNotes:
    """Collect both runs' marks and crawls, and the ledger's switches, on the reference's points."""
    reference, inspection = alignment.reference, alignment.inspection

    def marked(reference_m: F64, recorded_m: F64) -> Bools:
        mask = np.zeros(len(alignment.place), bool)
        if len(recorded_m):
            reference_m = np.append(reference_m, alignment.carried(recorded_m))
        if len(reference_m):
            place = reference.place_at(reference_m, np.nan)
            mask[place[np.isfinite(place)].astype(np.int64)] = True
        return np.logical_or.reduceat(mask, np.arange(0, len(mask), THIN))

    chord = has_chord(reference.grid_mm)
    return CarNotes(
        marked(np.append(reference.switches_m, listed_switches_m), inspection.switches_m),
        marked(reference.crawls_m, inspection.crawls_m),
        chord,
        chord and not (len(reference.crawls_m) and len(inspection.crawls_m)),
    )


def has_chord(level_mm: F32) -> bool:
    """Whether levels (indexed by rail and sample) lack the wavelength to which a 10 m chord is blind."""
    power = usual_power(level_mm)
    longer, null, shorter = (
        power[np.abs(FREQUENCY * CHORD_M / 2 - share) < width].mean()
        for share, width in ((0.75, 0.1), (1, 0.04), (1.3, 0.15))
    )
    return bool(null < CHORD_NULL * min(longer, shorter))


def car_errors(rises_mm: F32, known: Bools, notes: CarNotes) -> CarErrors:
    """Size the car's errors from each rail's rise (indexed by rail and point), where `known` marks it."""
    both = known[0] & known[1]
    mean, half_difference = (np.abs(rises_mm[0] + sign * rises_mm[1]) * both / 2 for sign in (1, -1))
    opposed = half_difference - mean > OPPOSED_MM
    near_switch = _widened(notes.switches | opposed, SWITCH_M)
    shown = np.count_nonzero(np.diff(np.flatnonzero(opposed), prepend=-np.inf) > SWITCH_M / POINT_M)
    suspect = near_switch | (shown > MANY_SWITCHES_PER_KM * both.sum() * POINT_M / 1000)
    tilt_mm = (half_difference - ARCH_TILT * mean).clip(0) * suspect
    switch_mm = np.float32(SWITCH_MM) * near_switch + np.float32(ONE_RAIL_SWITCH_MM) * (near_switch & ~both)
    tilted = np.zeros(len(both), np.float32)
    if suspect.any():
        peaks = np.flatnonzero((tilt_mm > OPPOSED_MM) & (tilt_mm == maximum_filter1d(tilt_mm, _width(8))))
        leak = _leak(mean, half_difference, peaks)
        switch_mm = np.hypot(switch_mm, leak * maximum_filter1d(tilt_mm, _width(3)))
        uniform_filter1d(_widened(tilt_mm > LEAST_TILT_MM, 8) & both, _width(2), output=tilted)
    return CarErrors(switch_mm, _crawl_mm(notes.crawls), tilted * both)


def _leak(mean_mm: F32, half_difference_mm: F32, peaks: Ints) -> np.float32:
    """Estimate the error in the rails' mean, as a share of half their difference, from these peaks.

    A capped quantile is used, so that an arch at one of the switches does not hide itself.
    """
    usual = [USUAL_LEAK] * max(FEWEST_PEAKS - len(peaks), 0)
    share = np.quantile(np.append(mean_mm[peaks] / half_difference_mm[peaks], usual), 0.7)
    return np.float32(min(share, USUAL_LEAK))


def _crawl_mm(crawls: Bools) -> F32:
    """Return the standard deviation to allow for at each point, which is largest in the middle of a crawl."""
    crawl_mm = np.float32(SLOWING_MM) * _widened(crawls, SLOWING_M)
    for start, end in runs_of(_widened(crawls, 1)):
        edge = min((end - start) // 4, round(SLOWING_M / POINT_M))
        crawl_mm[start + edge : end - edge] = CRAWL_MM
    return crawl_mm


def _width(reach_m: float) -> int:
    return 2 * round(reach_m / POINT_M) + 1


def _widened(mask: Bools, reach_m: float) -> Bools:
    return maximum_filter1d(mask, _width(reach_m)) if mask.any() else mask
