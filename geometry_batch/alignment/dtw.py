"""Second alignment: dynamic time warping with the paper's penalty on stretching, along the whole run."""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from geometry_batch.alignment.correlation import DRIFT, HOP, SEGMENT
from geometry_batch.signals import runs_of, samples
from slabwatch.arrays import F32, F64, Bools, Ints
from slabwatch.jit import compiled

NODE = samples(2)
"""The lag is followed at this interval."""
BAND = samples(5)
"""Either side of a segment's lag."""
OVERHANG = samples(150) // NODE
"""How far a lag is tried beyond the segments that matched with it."""
LIKENESS = 0.45
"""The correlation at which a match is as good as none."""
STRETCH_COST, JUMP_COST, PARTING_COST = 8.0, 70.0, 50.0
"""For a sample of stretch in a node, squared; for any jump; and for leaving the match or joining it again.
A metre of good match earns about 4."""
WORST_NODE = 12.0
"""The most that one node's difference costs, or an arch would be worth jumping around."""
JUMP = 2.5
"""Samples between neighbouring nodes; no wheel slips so fast."""
LONGEST_BRIDGE = samples(80) // NODE
"""The runs may differ for this long, as at a large arch, if they go on with the same lag."""
LONGEST_ROW, ROW_DRIFT, ROW_POWER = samples(300) // NODE, samples(1.5), 6.0
"""A row of large arches drowns the match for longer. It is told from another route by an all but equal
length, and by this many times the reference's power."""
ROW_PIECE = samples(33)
"""That power must be in most pieces of this length, since another route may have a large fault."""
PARTING_DOUBT, PARTING_GUARD = samples(150) // NODE, samples(16) // NODE
"""Different track can look alike for a while, so the match is judged again this near to a parting."""
LONGEST_STRAY, STRAY_LAG = samples(500) // NODE, samples(25)
"""A match this short, and this far outside the lags before and after it, is a chance likeness elsewhere."""
UNUSED = -(1 << 40)


def node_lags(reference: F32, inspection: F32, segment_lags: F64, levels_mm: tuple[F32, F32]) -> F64:
    """The lag of each node between two textures, in whole samples; NaN where they are not the same track."""
    lanes = _lanes(segment_lags, -(-reference.shape[1] // NODE))
    came_from = np.empty((len(lanes), 2 * (2 * BAND + 1) + 1), np.uint8)
    totals, states = np.empty((2, came_from.shape[1]), np.float32), np.empty(len(lanes), np.int64)
    _warp(reference, inspection, lanes, came_from, totals, states)
    lane, shift = np.divmod(states, 2 * BAND + 1)
    lags = np.where(lane < 2, lanes[np.arange(len(lanes)), lane % 2] + shift - BAND, np.nan)
    _drop_strays(lags)
    _bridge(lags, *levels_mm)
    doubtful = np.zeros(len(lags), bool)
    for start, end in runs_of(np.isnan(lags)):
        for edge, way in ((start - 1, -1), (end, 1)):
            if 0 <= edge < len(lags) and _both_go_on(reference, inspection, edge - 3 * way, lags[edge]):
                doubtful[_chance_likeness(reference, inspection, lags, edge, way)] = True
    return np.where(doubtful, np.nan, lags)


def joined_nodes(lags: F64) -> Bools:
    """Whether the map runs on from each node to the next."""
    return np.abs(np.diff(lags)) < JUMP


def _drop_strays(lags: F64) -> None:
    known = np.flatnonzero(np.isfinite(lags))
    pieces = np.split(known, np.flatnonzero(np.abs(np.diff(lags[known])) > STRAY_LAG) + 1)
    for before, after in pairwise(piece for piece in pieces if len(piece) > LONGEST_STRAY):
        low, high = sorted(lags[[before[-1], after[0]]])
        between = lags[before[-1] + 1 : after[0]]
        between[(between < low - STRAY_LAG) | (between > high + STRAY_LAG)] = np.nan


def _bridge(lags: F64, reference_mm: F32, inspection_mm: F32) -> None:
    """Straighten the path wherever it leaves a lag and soon comes back, so that no arch is warped away."""
    breaks = np.flatnonzero(~joined_nodes(lags) & (np.isfinite(lags[:-1]) | np.isfinite(lags[1:])))
    done = 0
    for index, start in enumerate(breaks):
        ends = breaks[index + 1 : np.searchsorted(breaks, start + LONGEST_BRIDGE, side="right")] + 1
        ends = ends[np.abs(lags[ends] - lags[start]) <= DRIFT]
        if start >= done and len(ends):
            done = ends[-1]
            lags[start : done + 1] = np.linspace(lags[start], lags[done], done - start + 1)
    for start, end in runs_of(np.isnan(lags)):
        inside = start > 0 and end < len(lags) and end - start <= LONGEST_ROW
        if inside and abs(lags[end] - lags[start - 1]) <= ROW_DRIFT:
            at = np.arange(start * NODE, end * NODE)
            ours, theirs = reference_mm[:, at], inspection_mm.take(at + round(lags[end]), axis=1, mode="clip")
            both = np.isfinite(ours + theirs)
            if both.any() and _usual_variance(theirs, both) > ROW_POWER * _usual_variance(ours, both):
                lags[start - 1 : end + 1] = np.linspace(lags[start - 1], lags[end], end - start + 2)


def _usual_variance(level_mm: F32, known: Bools) -> float:
    count = max(level_mm.shape[1] // ROW_PIECE, 1)
    pieces = zip(*(np.array_split(each, count, axis=1) for each in (level_mm, known)), strict=True)
    return float(np.median([piece[usable].var() for piece, usable in pieces if usable.any()]))


def _both_go_on(reference: F32, inspection: F32, node: int, lag: float) -> bool:
    """Whether both runs have levels at this node, so that it was they that parted and no data that ended."""
    places = ((reference, node * NODE), (inspection, node * NODE + round(lag)))
    return all(0 <= sample < run.shape[1] and run[:, sample].any() for run, sample in places)


def _chance_likeness(reference: F32, inspection: F32, lags: F64, edge: int, way: int) -> Ints:
    """The nodes from a parting's edge inwards that match worse than the track beyond them."""
    nodes = edge + way * np.arange(2 * PARTING_DOUBT)
    nodes = nodes[(nodes >= 0) & (nodes < len(lags))]
    nodes = nodes[np.isfinite(lags[nodes])]
    at = nodes[:, None] * NODE + np.arange(NODE)
    x = reference.take(at, axis=1, mode="clip")
    y = inspection.take(at + lags[nodes, None].astype(np.int64), axis=1, mode="clip")
    miss = ((x - y) ** 2 * (x * y != 0)).mean(axis=(0, 2)).clip(None, 1.5)  # or an arch would count
    poor = max(1.8 * miss[len(miss) // 2 :].mean(), 0.55)
    excess = np.cumsum(np.append(0, miss[:PARTING_DOUBT] - poor))
    return nodes[: excess.argmax() + PARTING_GUARD]


def _lanes(segment_lags: F64, nodes: int) -> Ints:
    """[node, 2] lags to warp around. Each run of agreeing segments takes the lane that the last did not.

    Near a jump both lags are therefore on offer, and the warping finds where one gives way to the other.
    """
    lanes = np.full((nodes, 2), UNUSED)
    middles = (np.arange(len(segment_lags)) * HOP + SEGMENT // 2) // NODE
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
    reference: F32, inspection: F32, lanes: Ints, came_from: NDArray[np.uint8], totals: F32, states: Ints
) -> None:
    """Fills `states` with the cheapest path. A state is a lane and a shift; the last is no match."""
    width = 2 * BAND + 1
    apart, best = 2 * width, 0
    for state in range(apart + 1):
        totals[1, state] = 0
    for node in range(len(lanes)):
        now, before = totals[node % 2], totals[1 - node % 2]
        floor = before[best]
        leaves = floor + PARTING_COST < before[apart]
        now[apart] = PARTING_COST if leaves else before[apart] - floor
        came_from[node, apart] = best if leaves else apart
        entry = PARTING_COST if best == apart else JUMP_COST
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
                        way = before[first + old] - floor + STRETCH_COST * stretch * stretch
                        if way < cost:
                            cost, source = way, first + old
                miss = 0.0
                for sample in range(node * NODE, (node + 1) * NODE, 2):
                    other = sample + lag + shift - BAND
                    if sample < reference.shape[1] and 0 <= other < inspection.shape[1]:
                        for rail in range(len(reference)):
                            x, y = reference[rail, sample], inspection[rail, other]
                            if x * y != 0:  # the squared difference, less what unrelated track would give
                                miss += (x - y) * (x - y) - (1 - LIKENESS) * (x * x + y * y)
                now[first + shift], came_from[node, first + shift] = cost + min(miss, WORST_NODE), source
        for state in range(apart + 1):
            if now[state] < now[best]:
                best = state
    for node in range(len(lanes) - 1, -1, -1):
        states[node] = best
        best = came_from[node, best]
