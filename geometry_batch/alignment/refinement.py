"""The third step of alignment: turns the nodes' lags into a continuous map, good to a few centimetres."""

import numpy as np
from scipy.linalg import solveh_banded
from scipy.ndimage import uniform_filter1d

from geometry_batch.alignment.dtw import NODE, joined_nodes
from geometry_batch.signals import FREQUENCY, filled, filtered, samples, usual_power
from slabwatch.arrays import F32, F64, Bools

FLEXIBILITIES = ((0.03, 2001), (0.05, 61), (0.1, 41))
"""The settings of the smoother among which cross-validation chooses. Each gives how far the lag may wander
from its trend, in samples per node, and the number of nodes over which that trend is taken."""
HELD_OUT_NODES = 5
"""The length, in nodes, of the alternate stretches that the cross-validation leaves out."""
ROUNDS = 3
"""The number of Gauss-Newton steps that refine the lags."""
SLIP_NODES = 15
"""The number of nodes over which the drift of the lag is averaged, to find wheel slip."""
SLIP = 0.04
"""A drift that departs from its trend by more than this many samples per node is taken as wheel slip."""
SLIP_GAIN = 4
"""How strongly wheel slip loosens the smoother, so that the map can follow the slip."""
MOST_DRIFT = 0.1
"""The greatest steady drift of the lag that a worn wheel causes, in samples per node."""
JUMP_SEARCH = samples(8)
"""How far on either side of a node the exact sample of a jump is searched for, in samples."""


def refined_places(reference_mm: F32, inspection_mm: F32, node_lags: F64) -> F64:
    """Return the place on the inspection's grid of each sample of the reference, or NaN if it has none."""
    matched = np.isfinite(node_lags)
    joined = joined_nodes(node_lags)
    lags = np.nan_to_num(node_lags)
    count = reference_mm.shape[1]
    flexibility = None
    unmatched = ~np.repeat(matched, NODE)[:count]
    moved_mm = _sampled(inspection_mm, np.arange(count) + _sample_lags(lags, joined, count))
    moved_mm[:, unmatched] = np.nan
    gain = _coherence_gain(reference_mm, moved_mm)
    reference, inspection = (  # adding 0 × the level puts its holes back
        filtered(filled(level), gain) + 0 * level for level in (reference_mm, inspection_mm)
    )
    for _ in range(ROUNDS):
        weight, pull = _gauss_newton_terms(reference, inspection, lags, matched, joined)
        flexibility = flexibility or _cross_validated_flexibility(weight, pull, lags, joined)
        lags = _smoothed(weight, pull, lags, joined, flexibility)
    places = np.arange(count) + _sample_lags(lags, joined, count)
    places[unmatched] = np.nan
    for node in np.flatnonzero(~joined & matched[1:] & matched[:-1]):
        _place_jump(reference, inspection, places, int(node + 1) * NODE, lags[node], lags[node + 1])
    return places


def _coherence_gain(reference_mm: F32, moved_mm: F32) -> F32:
    """Design the filter that weighs each wavelength by how well the runs agree in it (Hannan-Thomson).

    The filter shuts out the slab's own length, at which summer's curl would be taken for a shift.
    """
    noise, total = usual_power(reference_mm - moved_mm), usual_power(reference_mm + moved_mm)
    shared = (total - noise).clip(0) / total
    gain: F32 = np.sqrt(shared / noise) * np.exp(-((FREQUENCY / 0.7) ** 4))
    gain /= gain.max() + np.float32(1e-9)
    return gain


def _sample_lags(lags: F64, joined: Bools, count: int) -> F64:
    """Interpolate each sample's lag linearly between joined nodes, and hold it constant towards a jump."""
    steps = np.pad(np.diff(lags) * joined, 1)
    within = (np.arange(NODE) + 0.5) / NODE - 0.5
    spread: F64 = (
        lags[:, None] + np.outer(steps[:-1], within.clip(None, 0)) + np.outer(steps[1:], within.clip(0))
    )
    return spread.ravel()[:count]


def _sampled(signal: F32, places: F64) -> F32:
    """Interpolate a signal [rail, sample] linearly at `places`, giving NaN beyond its ends."""
    below = np.floor(places).astype(np.int64)
    part = np.where((below >= 0) & (below < signal.shape[1] - 1), places - below, np.nan).astype(np.float32)
    low = signal.take(below, axis=1, mode="clip")
    return low + part * (signal.take(below + 1, axis=1, mode="clip") - low)


def _gauss_newton_terms(
    reference: F32, inspection: F32, lags: F64, matched: Bools, joined: Bools
) -> tuple[F64, F64]:
    """Return each node's weight, and its weight times the change of lag that would fit it best.

    A node has less weight where the runs differ, so that an arch or a spike cannot pull the map.
    """
    count = reference.shape[1]
    moved = _sampled(inspection, (np.arange(count) + _sample_lags(lags, joined, count))[::2])
    weight, pull = np.zeros(len(lags)), np.zeros(len(lags))
    for reference_rail, inspection_rail in zip(reference[:, ::2], moved, strict=True):
        slope, residual = np.gradient(reference_rail + inspection_rail) / 4, reference_rail - inspection_rail
        unknown = np.isnan(slope + residual)
        slope[unknown] = residual[unknown] = 0
        steepness, push, scatter = (
            np.add.reduceat(each, np.arange(0, len(residual), NODE // 2)) * matched
            for each in (slope * slope, slope * residual, residual * residual)
        )
        usual = np.median(scatter[scatter > 0]) if scatter.any() else 0
        variance = (usual + uniform_filter1d(scatter, 5).clip(0)) / (NODE // 2) + 1e-9
        weight += steepness / variance
        pull += push / variance
    return weight, pull


def _smoothed(weight: F64, pull: F64, lags: F64, joined: Bools, flexibility: tuple[float, int]) -> F64:
    """Fit smooth lags to the nodes, given that the lag drifts slowly except where a wheel slips."""
    wander, trend_nodes = flexibility
    drift = np.diff(lags) * joined
    steady = uniform_filter1d(drift, SLIP_NODES).clip(-MOST_DRIFT, MOST_DRIFT)
    trend = uniform_filter1d(steady, trend_nodes)
    slip = np.maximum(np.abs(uniform_filter1d(drift, SLIP_NODES) - trend) - SLIP, 0)
    spring = joined / (wander**2 + SLIP_GAIN * slip**2)
    force = np.pad(spring * (drift - trend), 1)
    bands = np.stack(
        [np.pad(-spring, (1, 0)), weight + np.pad(spring, (1, 0)) + np.pad(spring, (0, 1)) + 1e-3]
    )
    change: F64 = solveh_banded(bands, pull + np.diff(force), check_finite=False)
    return lags + change.clip(-4, 4).astype(np.float64)


def _cross_validated_flexibility(weight: F64, pull: F64, lags: F64, joined: Bools) -> tuple[float, int]:
    """Choose the flexibility that best predicts stretches left out of the fit.

    A more flexible map would warp the two runs' noise into agreement.
    """
    fold = np.arange(len(lags)) // HELD_OUT_NODES % 2 == 0

    def error(flexibility: tuple[float, int]) -> float:
        change = _smoothed(weight * fold, pull * fold, lags, joined, flexibility) - lags
        return float(((weight * change - 2 * pull) * change)[~fold].sum())

    return min(FLEXIBILITIES, key=error)


def _place_jump(reference: F32, inspection: F32, places: F64, near: int, before: float, after: float) -> None:
    """Find the exact sample at which the lag jumps, and correct `places` around it.

    Where the lag falls, the inspection has skipped that much track, which is left unmatched.
    """
    skipped = max(int(np.ceil(before - after)), 0)
    at = np.arange(max(near - JUMP_SEARCH - skipped, 0), min(near + JUMP_SEARCH + skipped, len(places)))
    if skipped >= len(at) or np.isnan(places[at]).any() or skipped > 10 * JUMP_SEARCH:
        return
    nearby: F32 = reference[:, at]
    residuals = [np.square(nearby - _sampled(inspection, at + np.float64(lag))) for lag in (before, after)]
    unknown = 2 * np.nanmean(np.append(nearby**2, 0))  # missing data costs as much as a wrong match
    first, second = (np.cumsum(np.pad(np.nan_to_num(m, nan=unknown).sum(axis=0), (1, 0))) for m in residuals)
    cut = int(np.argmin(first[: len(first) - skipped] - second[skipped:]))
    places[at] = at + np.where(at < at[0] + cut, before, after)
    places[at[cut : cut + skipped]] = np.nan
