"""The second step of alignment: dynamic time warping (DTW) follows the *lag*, the offset between the two
runs, along the whole run.

The lag is found at *nodes* 2 m apart, with the arching paper's penalty on stretching. The lag may also jump,
where the mileage does, or have no match, where the runs *diverge* because one took another track.
"""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from geometry_batch.alignment.correlation import DRIFT, HOP, SEGMENT
from geometry_batch.alignment.pieces import NODE, keep_true_pieces
from geometry_batch.signals import runs_of, samples
from slabwatch.arrays import F32, F64, Bools, Ints
from slabwatch.jit import compiled

BAND = samples(5)
"""How far, in samples, time warping may move the offset between the runs from the one that correlation
found.
"""
OVERHANG = samples(150) // NODE
"""How far, in 2 m nodes, an offset that correlation found is also tried beyond the segments where it
matched.
"""
NEUTRAL_CHANCES = 1.3
"""Time warping finds it as costly to match a place as to leave it unmatched where the runs' correlation is
this many times that of chance, on Fisher's scale. Warping lifts unrelated track above a rigid search's best.
"""
STRETCH_COST = 8.0
"""The cost to time warping of changing the offset between the runs by one sample within 2 m; the cost grows
with the square of the change. For scale, a metre of well-matched track lowers an alignment's cost by about 4.
"""
JUMP_COST = 70.0
"""The cost to time warping of a jump in the offset between the runs, whatever the jump's size."""
DIVERGENCE_COST = 50.0
"""The cost to time warping of going from matched to unmatched track, or back."""
MOST_NODE_COST = 12.0
"""The most that a mismatch between the runs can cost at one 2 m node. Without this cap, the alignment would
jump to avoid every arch, since the runs differ there.
"""
JUMP = 2.5
"""If the offset between the runs changes by this many samples or more within 2 m, the mileage has jumped,
since no wheel slips so fast.
"""
LONGEST_BRIDGE = samples(80) // NODE
"""The runs may differ for this many 2 m nodes, as at a large arch, and still count as the same track if the
offset between them is the same afterwards.
"""
LONGEST_ROW = samples(300) // NODE
"""The longest unmatched stretch, in nodes, that may be a row of large arches and not another route."""
LONGEST_SWITCHES = samples(800) // NODE
"""The longest unmatched stretch, in nodes, that may be a group of switches and not another route."""
SWITCHES_CORRELATION = 0.75
"""Such a stretch is the same track if the mean of its rails correlates by more than this between the runs."""
ROW_DRIFT = samples(1.5)
"""The most that the offset between the runs may change, in samples, across a row of arches. A larger change
means that the car took another route, of a different length.
"""
ROW_VARIANCE_RATIO = 6.0
"""An unmatched stretch is taken for a row of arches only if the inspection's variance there is over this many
times the reference's, both there and over the whole run.
"""
ROW_PIECE = samples(33)
"""The variance of a possible row of arches is the median over pieces of this many samples, so that one large
fault on another route does not pass for such a row.
"""
RECHECKED_NODES = samples(150) // NODE
"""Where the runs part on to different tracks, the match of this many 2 m nodes on each side is checked again,
because different track can look alike for a while.
"""
GUARD_NODES = samples(16) // NODE
"""Where the runs part on to different tracks, this many further 2 m nodes are always left unmatched, as a
margin.
"""
UNUSED = -(1 << 40)
"""The placeholder in the table of candidate offsets between the runs, where a node has no candidate."""


def node_lags(
    reference: F32, inspection: F32, segment_lags: F64, levels_mm: tuple[F32, F32], chance: float
) -> F64:
    """Find the lag (the offset between the runs, in samples) at each 2 m node, from both runs' roughness
    (indexed by rail and sample).

    A node has NaN where the two runs are not on the same track.
    """
    lags = _warped(reference, inspection, segment_lags, chance)
    middles = _middles(len(segment_lags)).clip(None, len(lags) - 1)
    matched = np.isfinite(lags[middles])
    keep_true_pieces(reference, inspection, lags, chance)
    if (dropped := matched & np.isnan(lags[middles])).any():  # a chance match may have displaced a true one
        lags = _warped(reference, inspection, np.where(dropped, np.nan, segment_lags), chance)
        keep_true_pieces(reference, inspection, lags, chance)
    _bridge(lags, *levels_mm)
    by_chance = np.zeros(len(lags), bool)
    for start, end in runs_of(np.isnan(lags)):
        for edge, direction in ((start - 1, -1), (end, 1)):
            if 0 <= edge < len(lags) and _both_have_levels(
                reference, inspection, edge - 3 * direction, lags[edge]
            ):
                by_chance[_chance_matches(reference, inspection, lags, edge, direction)] = True
    return np.where(by_chance, np.nan, lags)


def _warped(reference: F32, inspection: F32, segment_lags: F64, chance: float) -> F64:
    """Return the lag at each node on the path of least cost, or NaN where that path has no match."""
    lanes = _lanes(segment_lags, -(-reference.shape[1] // NODE))
    came_from = np.empty((len(lanes), 2 * (2 * BAND + 1) + 1), np.uint8)
    totals = np.empty((2, came_from.shape[1]), np.float32)
    states = np.empty(len(lanes), np.int64)
    neutral = float(np.tanh(NEUTRAL_CHANCES * np.arctanh(chance)))
    _warp(reference, inspection, lanes, neutral, came_from, totals, states)
    lane, shift = np.divmod(states, 2 * BAND + 1)
    return np.where(lane < 2, lanes[np.arange(len(lanes)), lane % 2] + shift - BAND, np.nan)


def _middles(segments: int) -> Ints:
    """Return the node at the middle of each segment."""
    return (np.arange(segments) * HOP + SEGMENT // 2) // NODE


def joined_nodes(lags: F64) -> Bools:
    """Mark each 2 m node from which the offset between the runs continues to the next node with no jump or
    gap.
    """
    return np.abs(np.diff(lags)) < JUMP


def _bridge(lags: F64, reference_mm: F32, inspection_mm: F32) -> None:
    """Undo any jump in the offset between the runs that is soon reversed, so that the alignment cannot skip
    over an arch. Also match across a gap that a row of arches or a group of switches has caused.
    """
    breaks = np.flatnonzero(~joined_nodes(lags) & (np.isfinite(lags[:-1]) | np.isfinite(lags[1:])))
    done = 0
    for index, start in enumerate(breaks):
        ends = breaks[index + 1 : np.searchsorted(breaks, start + LONGEST_BRIDGE, side="right")] + 1
        ends = ends[np.abs(lags[ends] - lags[start]) <= DRIFT]
        if start >= done and len(ends):
            done = ends[-1]
            lags[start : done + 1] = np.linspace(lags[start], lags[done], done - start + 1)
    for start, end in runs_of(np.isnan(lags)):
        inside = start > 0 and end < len(lags) and end - start <= LONGEST_SWITCHES
        if inside and abs(lags[end] - lags[start - 1]) <= ROW_DRIFT:
            across = np.linspace(lags[start - 1], lags[end], end - start + 2)
            at = np.arange(start * NODE, end * NODE)
            there = at + np.repeat(across[1:-1].round().astype(np.int64), NODE)
            before_mm, after_mm = reference_mm[:, at], inspection_mm.take(there, axis=1, mode="clip")
            if _means_agree(before_mm, after_mm) or _is_row_of_arches(before_mm, after_mm, reference_mm):
                lags[start - 1 : end + 1] = across


def _means_agree(before_mm: F32, after_mm: F32) -> bool:
    """Whether the mean of the rails is alike in both runs, as it is among switches."""
    means_mm = np.stack([before_mm.mean(axis=0), after_mm.mean(axis=0)])
    means_mm = means_mm[:, np.isfinite(means_mm).all(axis=0)]
    measured = means_mm.shape[1] > samples(40) and np.ptp(means_mm, axis=1).all()
    return bool(measured and np.corrcoef(means_mm)[0, 1] > SWITCHES_CORRELATION)


def _is_row_of_arches(before_mm: F32, after_mm: F32, reference_mm: F32) -> bool:
    """Whether a stretch's levels (indexed by rail and sample) have grown far beyond any other route's."""
    both = np.isfinite(before_mm + after_mm)
    if not both.any() or before_mm.shape[1] > LONGEST_ROW * NODE:
        return False
    usual = max(_usual_variance(before_mm, both), float(np.nanvar(reference_mm[:, ::37])))
    return _usual_variance(after_mm, both) > ROW_VARIANCE_RATIO * usual


def _usual_variance(level_mm: F32, known: Bools) -> float:
    """Return the median variance of levels (by rail and sample) over pieces of `ROW_PIECE` samples."""
    count = max(level_mm.shape[1] // ROW_PIECE, 1)
    pieces = zip(*(np.array_split(each, count, axis=1) for each in (level_mm, known)), strict=True)
    return float(np.median([piece[usable].var() for piece, usable in pieces if usable.any()]))


def _both_have_levels(reference: F32, inspection: F32, node: int, lag: float) -> bool:
    """Return whether both runs have levels at a node, which tells a run on another track from a gap in the
    data.
    """
    places = ((reference, node * NODE), (inspection, node * NODE + round(lag)))
    return all(0 <= sample < run.shape[1] and run[:, sample].any() for run, sample in places)


def _chance_matches(reference: F32, inspection: F32, lags: F64, edge: int, direction: int) -> Ints:
    """Return the nodes, next to where the runs part on to different tracks, that match worse than the track
    further away.
    """
    nodes = edge + direction * np.arange(2 * RECHECKED_NODES)
    nodes = nodes[(nodes >= 0) & (nodes < len(lags))]
    nodes = nodes[np.isfinite(lags[nodes])]
    at = nodes[:, None] * NODE + np.arange(NODE)
    x = reference.take(at, axis=1, mode="clip")
    y = inspection.take(at + lags[nodes, None].astype(np.int64), axis=1, mode="clip")
    # The mismatch is capped, so that an arch is not taken for different track.
    mismatch = ((x - y) ** 2 * (x * y != 0)).mean(axis=(0, 2)).clip(None, 1.5)
    poor = max(1.8 * mismatch[len(mismatch) // 2 :].mean(), 0.55)
    excess = np.cumsum(np.append(0, mismatch[:RECHECKED_NODES] - poor))
    return nodes[: excess.argmax() + GUARD_NODES]


def _lanes(segment_lags: F64, nodes: int) -> Ints:
    """Return up to two candidate lags (offsets between the runs) (indexed by node and lane) for time warping
    to search around at each node.

    The result's two columns, or *lanes*, are filled in turn by successive stretches of steady lag. Near a
    jump in the mileage, the lags from before and after it are therefore both available, and the warping finds
    where one gives way to the other.
    """
    lanes = np.full((nodes, 2), UNUSED)
    middles = _middles(len(segment_lags))
    breaks = np.flatnonzero(~(np.abs(np.diff(segment_lags)) <= DRIFT)) + 1
    pieces = [(a, b) for a, b in pairwise([0, *breaks, len(segment_lags)]) if np.isfinite(segment_lags[a])]
    for number, (first, end) in enumerate(pieces):
        start = max(middles[first] - OVERHANG, 0)
        if number >= 2:
            start = max(start, (middles[pieces[number - 2][1] - 1] + middles[first]) // 2)
        at = np.arange(start, min(middles[end - 1] + OVERHANG, nodes))
        lanes[at, number % 2] = np.interp(at, middles[first:end], segment_lags[first:end]).round()
    return lanes


@compiled(fast=True)
def _warp(
    reference: F32,
    inspection: F32,
    lanes: Ints,
    neutral: float,
    came_from: NDArray[np.uint8],
    totals: F32,
    states: Ints,
) -> None:
    """Fill `states` with the alignment of least total cost, as one state for each 2 m node.

    Each state is one of the node's two candidate offsets and a small shift from it, except the last state,
    which means that the node has no match. Track that correlates by `neutral` costs the same either way.
    """
    width = 2 * BAND + 1
    no_match, best = 2 * width, 0
    for state in range(no_match + 1):
        totals[1, state] = 0
    for node in range(len(lanes)):
        now, before = totals[node % 2], totals[1 - node % 2]
        floor = before[best]
        leaves = floor + DIVERGENCE_COST < before[no_match]
        now[no_match] = DIVERGENCE_COST if leaves else before[no_match] - floor
        came_from[node, no_match] = best if leaves else no_match
        entry = DIVERGENCE_COST if best == no_match else JUMP_COST
        for lane in range(2):
            lag, first = lanes[node, lane], lane * width
            moved = lag - lanes[node - 1, lane] if node else 0
            for shift in range(width):
                if lag == UNUSED:
                    now[first + shift] = 1e9
                    continue
                cost, source = entry, best
                for stretch in range(-2, 3):
                    old = shift + moved + stretch
                    if 0 <= old < width:
                        candidate = before[first + old] - floor + STRETCH_COST * stretch * stretch
                        if candidate < cost:
                            cost, source = candidate, first + old
                mismatch = 0.0
                for sample in range(node * NODE, (node + 1) * NODE, 2):
                    other = sample + lag + shift - BAND
                    if sample < reference.shape[1] and 0 <= other < inspection.shape[1]:
                        for rail in range(len(reference)):
                            x, y = reference[rail, sample], inspection[rail, other]
                            if x * y != 0:  # the squared difference, less what unrelated track would give
                                mismatch += (x - y) * (x - y) - (1 - neutral) * (x * x + y * y)
                now[first + shift], came_from[node, first + shift] = (
                    cost + min(mismatch, MOST_NODE_COST),
                    source,
                )
        for state in range(no_match + 1):
            if now[state] < now[best]:
                best = state
    for node in range(len(lanes) - 1, -1, -1):
        states[node] = best
        best = came_from[node, best]
