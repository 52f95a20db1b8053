"""Whether a scan still shows the fibre's own pattern of coupling, and if that has moved, by how much."""

from dataclasses import dataclass

import numpy as np

from models.preprocessing.grid import POINTS
from models.preprocessing.rolling import local_mean
from slabwatch.arrays import F32, F64, Bools

PATTERN_M = 151
LIMIT_DB = 8.0
"""No one spot, ringing or deaf, outweighs the rest of the pattern."""
LIKENESS_M = 201
FAINT_PATTERN_DB2 = 2.0
"""A fibre with less pattern than about this always counts as itself."""
MAX_SHIFT_M, MIN_SHIFT_M = 300, 3
FFT_POINTS = POINTS + MAX_SHIFT_M
MIN_CORRELATION, MIN_GAIN = 0.6, 0.15
MIN_SIGNIFICANCE, DOUBTED_M = 3.0, 100
"""A long shift is rarer, and one of many more tried, so each so many metres cost a standard error."""
INDEPENDENT_M = 8
AS_GOOD_DB2 = 50.0


@dataclass(frozen=True)
class Shift:
    point: int
    """Where, coming from the interrogator, the shifted fibre begins."""
    uncertainty_m: float
    added_m: float
    """How far outward the pattern has moved: fibre added there, or if negative, removed."""


def pattern(level_db: F32, known: Bools) -> F32:
    """(point): the fine structure of (band, point) levels; NaN where not known."""
    mean = np.where(
        known, level_db.sum(axis=0, keepdims=True) / np.float32(len(level_db)), np.float32(np.nan)
    )
    return np.asarray(np.clip(mean - local_mean(mean, PATTERN_M), -LIMIT_DB, LIMIT_DB)[0])


def likeness(seen: F32, usual: F32, metres: int = LIKENESS_M) -> F32:
    """How much of the usual pattern shows around each point: 1 for all of it, 0 for none."""
    products = np.array([seen * usual, np.where(np.isnan(seen), seen, usual * usual)])
    shared, own = local_mean(products, metres)
    return np.asarray((shared + FAINT_PATTERN_DB2) / (own + FAINT_PATTERN_DB2))


def find_shift(seen: F32, usual: F32, doubtful: Bools, orientation: int) -> Shift | None:
    """The shift that makes the doubtful points match the usual pattern again, if there is one."""
    seen, usual = seen[::orientation], usual[::orientation]
    _, significance = _match(seen, usual, doubtful[::orientation])
    best = int(significance.argmax())
    added_m = best - MAX_SHIFT_M
    if abs(added_m) < MIN_SHIFT_M:
        return None
    point, uncertainty_m = _start_of_shift(seen, usual, added_m)
    correlation, significance = _match(seen, usual, np.arange(POINTS) >= point + max(added_m, 0))
    least = max(MIN_CORRELATION, correlation[MAX_SHIFT_M] + MIN_GAIN)
    if significance[best] < MIN_SIGNIFICANCE + abs(added_m) / DOUBTED_M or correlation[best] < least:
        return None
    # Coupling can change by 3 dB in a metre, so the map must be put right to a fraction of one.
    left, peak, right = correlation[np.clip([best - 1, best, best + 1], 0, 2 * MAX_SHIFT_M)].tolist()
    fraction = min(max((right - left) / max(2 * (2 * peak - left - right), 1e-6), -0.5), 0.5)
    return Shift(point if orientation > 0 else POINTS - 1 - point, uncertainty_m, added_m + fraction)


def _match(seen: F32, usual: F32, among: Bools) -> tuple[F64, F64]:
    """For each shift from −MAX_SHIFT_M on: the correlation, and that in standard errors (Fisher's z)."""
    here, there = (among & ~np.isnan(seen)).astype(np.float32), (~np.isnan(usual)).astype(np.float32)
    a, b = np.nan_to_num(seen) * here, np.nan_to_num(usual)
    ours, theirs = np.fft.rfft(
        np.array([[a, a * a, here, here], [b, there, b * b, there]], np.float64), FFT_POINTS
    )
    by_shift = np.fft.irfft(ours * theirs.conj())[:, np.arange(-MAX_SHIFT_M, MAX_SHIFT_M + 1)]
    shared, our_power, their_power, points = by_shift
    correlation = shared / np.sqrt(np.abs(our_power * their_power) + 1e-6)
    readings = np.maximum(points / INDEPENDENT_M - 3, 0)
    return correlation, np.arctanh(np.clip(correlation, -0.99, 0.99)) * np.sqrt(readings)


def _start_of_shift(seen: F32, usual: F32, added_m: int) -> tuple[int, float]:
    """The point up to which the usual pattern fits and from which the shifted one does, and how surely."""
    moved = np.roll(np.pad(usual, MAX_SHIFT_M, constant_values=np.nan), added_m)[MAX_SHIFT_M:-MAX_SHIFT_M]
    # Each point's misfit to either pattern, against its misfit to none. The added fibre fits neither.
    before, after = (np.append(0, np.nancumsum((seen - each) ** 2 - seen**2)) for each in (usual, moved))
    start = np.arange(POINTS)
    misfit = before[start] - after[np.minimum(start + max(added_m, 0), POINTS)]
    as_good = np.flatnonzero(misfit <= misfit.min() + AS_GOOD_DB2)
    if as_good[0] == 0:  # the section shows only that the splice lies before it
        return int(as_good[-1]), float(POINTS)
    point = round(np.average(as_good, weights=misfit.min() + AS_GOOD_DB2 - misfit[as_good]))
    return point, float(np.abs(as_good - point).max())
