"""Checks each *piece* that time warping matched: a stretch over which the offset between the runs is steady.

A search through kilometres of track finds some resemblance for almost any 100 m. A piece is therefore kept
only if it beats chance by enough for its length, and if no better piece has claimed that part of the
inspection.
"""

from itertools import pairwise

import numpy as np

from geometry_batch.alignment.correlation import SEGMENT
from geometry_batch.signals import samples
from slabwatch.arrays import F32, F64, Ints

NODE = samples(2)
"""The distance, in samples, between *nodes*: the points at which the offset between the runs is found."""
STRAY_LAG = samples(25)
"""A change in the offset between the runs of more than this many samples begins a new piece."""
LONGEST_BREAK = samples(80) // NODE
"""A piece goes on across this many unmatched nodes."""
LEAST_EVIDENCE = 2.7
"""The least evidence for a piece: its correlation on Fisher's scale, as a multiple of chance, times the root
of its length in 100 m segments. Chance is 2.5 standard deviations or so, which makes this about 7.
"""
LONGEST_STRAY = samples(500) // NODE
"""The longest piece, in nodes, that may be a resemblance to track elsewhere even though it beats chance."""


def keep_true_pieces(reference: F32, inspection: F32, lags: F64, chance: float) -> None:
    """Set to NaN, in place, the lags (indexed by node) of pieces that are no true match.

    `reference` and `inspection` are the runs' roughness (indexed by rail and sample).
    """
    pieces = _pieces(lags)
    evidence = [_evidence(reference, inspection, lags, piece) / np.arctanh(chance) for piece in pieces]
    claimed = np.zeros(inspection.shape[1] // NODE + 1, bool)
    for index in np.argsort(evidence)[::-1]:
        nodes = pieces[index]
        there = (nodes + lags[nodes] / NODE).astype(np.int64).clip(0, len(claimed) - 1)
        if evidence[index] < LEAST_EVIDENCE or claimed[there].mean() > 0.5:
            lags[nodes] = np.nan
        else:
            lags[nodes[claimed[there]]] = np.nan
            claimed[there.min() : there.max() + 1] = True
    for before, after in pairwise(piece for piece in _pieces(lags) if len(piece) > LONGEST_STRAY):
        low, high = sorted(lags[[before[-1], after[0]]])
        between = lags[before[-1] + 1 : after[0]]
        between[(between < low - STRAY_LAG) | (between > high + STRAY_LAG)] = np.nan


def _pieces(lags: F64) -> list[Ints]:
    """Return the nodes of each piece."""
    known = np.flatnonzero(np.isfinite(lags))
    breaks = (np.abs(np.diff(lags[known])) > STRAY_LAG) | (np.diff(known) > LONGEST_BREAK)
    return np.split(known, np.flatnonzero(breaks) + 1) if len(known) else []


def _evidence(reference: F32, inspection: F32, lags: F64, nodes: Ints) -> float:
    """Return a piece's correlation on Fisher's scale, times the root of its length in segments."""
    at = nodes[:, None] * NODE + np.arange(0, NODE, 4)
    there = at + lags[nodes, None].astype(np.int64)
    x, y = reference.take(at, axis=1, mode="clip"), inspection.take(there, axis=1, mode="clip")
    both = (x * y != 0) & (there >= 0) & (there < inspection.shape[1])
    x, y = x[both], y[both]
    correlation = min(float(x @ y / np.sqrt((x @ x) * (y @ y) + 1e-9)), 0.999)
    return float(np.arctanh(max(correlation, 0)) * np.sqrt(both.any(axis=0).sum() * 4 / SEGMENT))
