"""Third alignment: from whole samples at each node to one continuous map, good to a few centimetres."""

import numpy as np
from scipy.linalg import solveh_banded
from scipy.ndimage import uniform_filter1d

from geometry_batch.alignment.dtw import NODE, joined_nodes
from geometry_batch.signals import FREQUENCY, filled, filtered, samples, usual_power
from slabwatch.arrays import F32, F64, Bools

SUPPLENESSES = ((0.03, 2001), (0.05, 61), (0.1, 41))
"""The data chooses among these: how far the lag wanders from its trend, in samples a node, and over how many
nodes that trend is taken."""
HELD_OUT_NODES = 5
ROUNDS = 3
SLIP_NODES, SLIP, SLIP_GAIN = 15, 0.04, 4
"""Where the lag has left its trend by more than `SLIP` samples a node, the map may follow it more freely."""
STEADY = 0.1
"""Samples a node: the most that a worn wheel drifts."""
CUT_DOUBT = samples(8)


def refined_places(reference_mm: F32, inspection_mm: F32, node_lags: F64) -> F64:
    """The place on the inspection's grid of each sample of the reference; NaN where there is none."""
    matched = np.isfinite(node_lags)
    joined = joined_nodes(node_lags)
    lags, count, suppleness = np.nan_to_num(node_lags), reference_mm.shape[1], None
    unmatched = ~np.repeat(matched, NODE)[:count]
    moved_mm = _sampled(inspection_mm, np.arange(count) + _spread(lags, joined, count))
    moved_mm[:, unmatched] = np.nan
    gain = _telling_gain(reference_mm, moved_mm)
    reference, inspection = (  # adding 0 × the level puts its holes back
        filtered(filled(level), gain) + 0 * level for level in (reference_mm, inspection_mm)
    )
    for _ in range(ROUNDS):
        weight, pull = _evidence(reference, inspection, lags, matched, joined)
        suppleness = suppleness or _likeliest(weight, pull, lags, joined)
        lags = _smoothed(weight, pull, lags, joined, suppleness)
    places = np.arange(count) + _spread(lags, joined, count)
    places[unmatched] = np.nan
    for node in np.flatnonzero(~joined & matched[1:] & matched[:-1]):
        _place_cut(reference, inspection, places, int(node + 1) * NODE, lags[node], lags[node + 1])
    return places


def _telling_gain(reference_mm: F32, moved_mm: F32) -> F32:
    """The filter that weighs each wavelength by how well the runs agree in it (Hannan and Thomson's).

    It shuts out the slab's own length, at which summer's curl would pass for a shift.
    """
    noise, total = usual_power(reference_mm - moved_mm), usual_power(reference_mm + moved_mm)
    shared = (total - noise).clip(0) / total
    gain: F32 = np.sqrt(shared / noise) * np.exp(-((FREQUENCY / 0.7) ** 4))
    gain /= gain.max() + np.float32(1e-9)
    return gain


def _spread(lags: F64, joined: Bools, count: int) -> F64:
    """Each sample's lag: straight between joined nodes, and level towards a jump."""
    steps = np.pad(np.diff(lags) * joined, 1)
    within = (np.arange(NODE) + 0.5) / NODE - 0.5
    spread: F64 = (
        lags[:, None] + np.outer(steps[:-1], within.clip(None, 0)) + np.outer(steps[1:], within.clip(0))
    )
    return spread.ravel()[:count]


def _sampled(signal: F32, places: F64) -> F32:
    """[rail, place] by straight lines; NaN beyond the ends."""
    below = np.floor(places).astype(np.int64)
    part = np.where((below >= 0) & (below < signal.shape[1] - 1), places - below, np.nan).astype(np.float32)
    low = signal.take(below, axis=1, mode="clip")
    return low + part * (signal.take(below + 1, axis=1, mode="clip") - low)


def _evidence(reference: F32, inspection: F32, lags: F64, matched: Bools, joined: Bools) -> tuple[F64, F64]:
    """Each node's weight, and its weighted wish for a change of lag: one step of Gauss and Newton.

    A node counts for less where the runs differ, so that an arch or a spike cannot pull the map.
    """
    count = reference.shape[1]
    moved = _sampled(inspection, (np.arange(count) + _spread(lags, joined, count))[::2])
    weight, pull = np.zeros(len(lags)), np.zeros(len(lags))
    for ours, theirs in zip(reference[:, ::2], moved, strict=True):
        slope, miss = np.gradient(ours + theirs) / 4, ours - theirs
        unknown = np.isnan(slope + miss)
        slope[unknown] = miss[unknown] = 0
        steepness, push, scatter = (
            np.add.reduceat(each, np.arange(0, len(miss), NODE // 2)) * matched
            for each in (slope * slope, slope * miss, miss * miss)
        )
        usual = np.median(scatter[scatter > 0]) if scatter.any() else 0
        variance = (usual + uniform_filter1d(scatter, 5).clip(0)) / (NODE // 2) + 1e-9
        weight += steepness / variance
        pull += push / variance
    return weight, pull


def _smoothed(weight: F64, pull: F64, lags: F64, joined: Bools, suppleness: tuple[float, int]) -> F64:
    """The lags that best fit the evidence, for a drift that is slow except where a wheel has slipped."""
    wander, trend_nodes = suppleness
    drift = np.diff(lags) * joined
    steady = uniform_filter1d(drift, SLIP_NODES).clip(-STEADY, STEADY)
    trend = uniform_filter1d(steady, trend_nodes)
    slip = np.maximum(np.abs(uniform_filter1d(drift, SLIP_NODES) - trend) - SLIP, 0)
    spring = joined / (wander**2 + SLIP_GAIN * slip**2)
    force = np.pad(spring * (drift - trend), 1)
    bands = np.stack(
        [np.pad(-spring, (1, 0)), weight + np.pad(spring, (1, 0)) + np.pad(spring, (0, 1)) + 1e-3]
    )
    change: F64 = solveh_banded(bands, pull + np.diff(force), check_finite=False)
    return lags + change.clip(-4, 4).astype(np.float64)


def _likeliest(weight: F64, pull: F64, lags: F64, joined: Bools) -> tuple[float, int]:
    """The suppleness that best predicts stretches left out of the fit; more would warp noise to agree."""
    fold = np.arange(len(lags)) // HELD_OUT_NODES % 2 == 0

    def error(suppleness: tuple[float, int]) -> float:
        change = _smoothed(weight * fold, pull * fold, lags, joined, suppleness) - lags
        return float(((weight * change - 2 * pull) * change)[~fold].sum())

    return min(SUPPLENESSES, key=error)


def _place_cut(reference: F32, inspection: F32, places: F64, near: int, before: float, after: float) -> None:
    """Find the sample at which the lag jumps. Where it falls, the inspection has skipped that much track."""
    skipped = max(int(np.ceil(before - after)), 0)
    at = np.arange(max(near - CUT_DOUBT - skipped, 0), min(near + CUT_DOUBT + skipped, len(places)))
    if skipped >= len(at) or np.isnan(places[at]).any() or skipped > 10 * CUT_DOUBT:
        return
    ours: F32 = reference[:, at]
    misses = [np.square(ours - _sampled(inspection, at + np.float64(lag))) for lag in (before, after)]
    unknown = 2 * np.nanmean(np.append(ours**2, 0))  # no data is no better than a wrong match
    first, second = (np.cumsum(np.pad(np.nan_to_num(m, nan=unknown).sum(axis=0), (1, 0))) for m in misses)
    cut = int(np.argmin(first[: len(first) - skipped] - second[skipped:]))
    places[at] = at + np.where(at < at[0] + cut, before, after)
    places[at[cut : cut + skipped]] = np.nan
