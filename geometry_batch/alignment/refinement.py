"""The third step of alignment: refines the offsets found every 2 m into a continuous map from one run to the
other, good to a few centimetres.
"""

import numpy as np
from scipy.linalg import solveh_banded
from scipy.ndimage import uniform_filter1d

from geometry_batch.alignment.dtw import joined_nodes
from geometry_batch.alignment.pieces import NODE
from geometry_batch.signals import FREQUENCY, filled, filtered, samples, usual_power
from slabwatch.arrays import F32, F64, Bools

FLEXIBILITIES = ((0.03, 2001), (0.05, 61), (0.1, 41))
"""The degrees of smoothing of the lag (the offset between the runs) among which cross-validation chooses.
Each setting gives how far the lag may wander from its trend, in samples per 2 m node, and the number of nodes
over which that trend is taken.
"""
HELD_OUT_NODES = 5
"""The length, in nodes, of the alternate stretches that the cross-validation leaves out."""
ROUNDS = 3
"""The number of Gauss-Newton steps that refine the offset between the runs."""
SLIP_NODES = 15
"""The number of 2 m nodes over which the change in offset between the runs is averaged, to find wheel
slip.
"""
SLIP = 0.04
"""The measuring wheel is taken to have slipped where the offset between the runs changes faster or slower
than its trend by more than this many samples per 2 m node.
"""
SLIP_GAIN = 4
"""How much less the alignment is smoothed where the measuring wheel slips, so that it can follow the slip."""
MOST_DRIFT = 0.1
"""The fastest steady change in the offset between the runs that a worn wheel causes, in samples per 2 m
node.
"""
JUMP_SEARCH = samples(8)
"""How far, in samples, to search on either side of a jump in the mileage for the exact sample where it
occurs.
"""


def refined_places(reference_mm: F32, inspection_mm: F32, node_lags: F64) -> F64:
    """For each sample of the reference, return the position in the inspection that shows the same piece of
    track, or NaN if there is none.
    """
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
    """Interpolate the offset between the runs from the 2 m nodes to every sample, but never across a jump."""
    steps = np.pad(np.diff(lags) * joined, 1)
    within = (np.arange(NODE) + 0.5) / NODE - 0.5
    spread: F64 = (
        lags[:, None] + np.outer(steps[:-1], within.clip(None, 0)) + np.outer(steps[1:], within.clip(0))
    )
    return spread.ravel()[:count]


def _sampled(signal: F32, places: F64) -> F32:
    """Interpolate a signal (indexed by rail and sample) linearly at `places`, giving NaN beyond its ends."""
    below = np.floor(places).astype(np.int64)
    part = np.where((below >= 0) & (below < signal.shape[1] - 1), places - below, np.nan).astype(np.float32)
    low = signal.take(below, axis=1, mode="clip")
    return low + part * (signal.take(below + 1, axis=1, mode="clip") - low)


def _gauss_newton_terms(
    reference: F32, inspection: F32, lags: F64, matched: Bools, joined: Bools
) -> tuple[F64, F64]:
    """Return each 2 m node's weight in the fit, and that weight times the change in offset that would best
    match the runs there.

    A node has less weight where the runs differ, so that an arch or a spike cannot distort the alignment.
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
    """Smooth the offset between the runs, given that it drifts slowly except where the measuring wheel
    slips.
    """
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
    """Choose how much to smooth the alignment, by which choice best predicts stretches left out of the fit.

    With too little smoothing, the alignment would bend to match the two runs' random noise.
    """
    fold = np.arange(len(lags)) // HELD_OUT_NODES % 2 == 0

    def error(flexibility: tuple[float, int]) -> float:
        change = _smoothed(weight * fold, pull * fold, lags, joined, flexibility) - lags
        return float(((weight * change - 2 * pull) * change)[~fold].sum())

    return min(FLEXIBILITIES, key=error)


def _place_jump(reference: F32, inspection: F32, places: F64, near: int, before: float, after: float) -> None:
    """Find the exact sample at which the offset between the runs jumps, and correct `places` around it.

    Where the offset jumps down, the inspection has skipped that much track, which is left unmatched.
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
