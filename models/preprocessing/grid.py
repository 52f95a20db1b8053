"""Defines the grid, one point a metre, on which a section is scored, and resamples scans onto that grid."""

from collections.abc import Iterable

import numpy as np

from models.parameters import ResamplingParameters
from slabwatch.arrays import F32, F64, Bools, Ints
from slabwatch.jit import compiled
from slabwatch.observations.scan import MARGIN_M, Scan
from slabwatch.position.chainage import FRAGMENT_M, SECTION_M

POINTS = SECTION_M + 2 * MARGIN_M
FRAGMENTS = SECTION_M // FRAGMENT_M
FRAGMENT_POINTS = MARGIN_M + FRAGMENT_M // 2 + FRAGMENT_M * np.arange(FRAGMENTS)
"""The index of the grid point at, or half a metre before, the middle of each fragment."""


def origin_m(section: int) -> int:
    """The chainage of the section's first point."""
    return section * SECTION_M - MARGIN_M


def section_span(section: int) -> tuple[float, float]:
    """The chainages between which a section's points lie, margins included."""
    return origin_m(section), origin_m(section) + POINTS


def points_in(section: int, stretches: Iterable[tuple[float, float]]) -> Bools:
    """Return a mask (by point) of the section's points that lie in any of the stretches of chainage."""
    return newly_marked(section, np.zeros(POINTS), [(stretch, 1.0) for stretch in stretches])


def newly_marked(
    section: int, since: F64, dated_stretches: Iterable[tuple[tuple[float, float], float]]
) -> Bools:
    """Return a mask (indexed by point) of the points in a stretch whose time is later than the point's
    `since`.

    `since` (indexed by point) is updated in place, so that each repair or accepted change is acted on only
    once.
    """
    marked = np.zeros(POINTS, bool)
    if flat := [value for (from_m, to_m), time in dated_stretches for value in (from_m, to_m, time)]:
        _mark(np.array(flat, np.float64).reshape(-1, 3), origin_m(section), since, marked)
    return marked


@compiled()
def _mark(dated_stretches: F64, first_m: int, since: F64, marked: Bools) -> None:
    for from_m, to_m, time in dated_stretches:
        first, last = max(np.rint(from_m - first_m), 0), min(np.rint(to_m - first_m), POINTS - 1)
        for point in range(int(min(first, POINTS)), int(max(last, -1)) + 1):
            if since[point] < time:
                since[point], marked[point] = time, True


@compiled()
def _resample(
    offset_m: F64,
    level_db: F32,
    faults: tuple[Bools, float],
    widest_spacing_m: float,
    dense_spacing_m: float,
    spike_db: float,
    least_share: float,
) -> F32:
    """Resample each band's levels from channels to points, with triangular weights
    as wide as the spacing.

    The weights average dense channels and interpolate between sparse ones.
    """
    bad, drift_m = faults
    total = np.zeros((len(level_db), POINTS), np.float32)
    heard, present, capped_db = np.zeros(POINTS), np.zeros(POINTS), np.zeros(len(level_db))
    for channel, at_m in enumerate(offset_m):
        if np.isnan(at_m):
            continue
        half_m = np.inf
        for other in (channel - 1, channel + 1):
            if 0 <= other < len(offset_m) and abs(offset_m[other] - at_m) < half_m:
                half_m = abs(offset_m[other] - at_m)
        # Where channels are much closer than the optics resolve, one far above both neighbours is noisy.
        # A noisy channel is capped, since a mask that varied with the trains' loudness would read as change.
        dense, usable = (
            half_m < dense_spacing_m and 0 < channel < len(offset_m) - 1,
            not (0 <= at_m + drift_m < POINTS and bad[int(at_m + drift_m)]),
        )
        for band, row in enumerate(level_db):
            usable &= np.isfinite(row[channel])
            cap_db = np.fmax(row[channel - 1], row[channel + 1]) + spike_db if dense else np.inf
            capped_db[band] = np.fmin(row[channel], cap_db)
        half_m = 1.0 if half_m == np.inf else min(max(half_m, 1.0), widest_spacing_m)
        for point in range(
            max(0, int(np.ceil(at_m - half_m))), min(POINTS, int(np.floor(at_m + half_m)) + 1)
        ):
            weight = 1 - abs(point - at_m) / half_m
            present[point] += weight
            if usable:
                heard[point] += weight
                for band in range(len(level_db)):
                    total[band, point] += weight * capped_db[band]
    for point in range(POINTS):
        enough = heard[point] >= least_share * max(present[point], 1.0)
        for band in range(len(level_db)):
            total[band, point] = total[band, point] / heard[point] if enough else np.nan
    return total


def resampled(scan: Scan, bands: int, parameters: ResamplingParameters, bad: Bools, drift_m: float) -> F32:
    """Return the scan's levels (indexed by band and point) in dB, with NaN where it is masked or there is no
    fibre.

    If one band is asked for and the scan has several, their powers are summed. The channels are moved back
    by `drift_m`, the fibre's thermal drift.
    """
    level_db = _resample(
        scan.chainage_m - (origin_m(scan.section) + drift_m),
        np.ascontiguousarray(scan.level_db),
        (bad, drift_m),
        parameters.widest_spacing_m,
        parameters.dense_spacing_m,
        parameters.spike_db,
        parameters.least_heard_share,
    )
    if bands == len(level_db):
        return level_db
    loudest = level_db.max(axis=0, keepdims=True)
    return np.asarray(loudest + 10 * np.log10((10 ** ((level_db - loudest) / 10)).sum(axis=0)), np.float32)


def widened(marked: Bools, metres: int) -> Bools:
    """Return the mask (indexed by point) with each marked stretch extended by `metres` at both ends."""
    wide = marked.copy()
    for start, stop in runs(marked, 0):
        wide[max(0, start - metres) : stop + metres] = True
    return wide


@compiled()
def runs(marked: Bools, bridge: int) -> Ints:
    """Return the marked stretches as [run, (start, stop)], joined across gaps of up to `bridge` elements."""
    found, count = np.empty((len(marked), 2), np.int64), 0
    for at in range(len(marked)):
        if marked[at]:
            if count == 0 or at - found[count - 1, 1] > bridge:
                found[count, 0] = at
                count += 1
            found[count - 1, 1] = at + 1
    return found[:count]
