"""The paper's own second alignment: each 100 m is shifted whole, then warped with its ends pinned."""

import numpy as np

from geometry_batch.alignment.correlation import SEGMENT
from geometry_batch.alignment.dtw import BAND, NODE
from geometry_batch.signals import filled
from slabwatch.arrays import F32, F64, Ints
from slabwatch.jit import compiled

ALPHA, FARTHEST = 3.0, 4
"""The paper's α and k."""


def segment_places(reference_mm: F32, inspection_mm: F32, node_lags: F64) -> F64:
    """As `refining.refined_places`. The nodes only say which correlation peak is the right one."""
    reference, inspection = filled(reference_mm), filled(inspection_mm)
    lags = np.repeat(node_lags, NODE)[: reference.shape[1]]
    places = np.full(len(lags), np.nan)
    for start in range(0, len(lags), SEGMENT):
        at = start + np.flatnonzero(np.isfinite(lags[start : start + SEGMENT]))
        if len(at) > FARTHEST:
            ours, whole = reference[:, at[0] : at[-1] + 1], np.arange(at[0], at[-1] + 1)
            trials = round(float(np.median(lags[at]))) + np.arange(-BAND, BAND + 1)
            theirs = inspection.take(whole + trials[:, None], axis=1, mode="clip")
            centred = theirs - theirs.mean(axis=2, keepdims=True)
            rho = np.einsum("rs,rts->t", ours, centred) / np.sqrt((centred**2).sum(axis=(0, 2)) + 1e-9)
            path = pinned_warp(np.ascontiguousarray(ours), np.ascontiguousarray(theirs[:, rho.argmax()]))
            places[at] = np.interp(at - at[0], path, whole + trials[rho.argmax()])
    return places


@compiled()
def pinned_warp(reference: F32, inspection: F32) -> Ints:
    """P(j) of equations 2 to 4: the sample of `reference` that each of `inspection` matches."""
    count, width = reference.shape[1], 2 * FARTHEST + 1
    total = np.full((count, width), np.inf)  # [j, P(j) − j + k]
    came_from = np.zeros((count, width), np.int64)
    total[0, FARTHEST] = 0
    for j in range(1, count):
        for shift in range(max(0, FARTHEST - j), min(width, count - j + FARTHEST)):
            for old in range(min(width, shift + 2)):
                way = total[j - 1, old] + ALPHA * (shift - old) ** 2
                if way < total[j, shift]:
                    total[j, shift], came_from[j, shift] = way, old
            for rail in range(len(reference)):
                total[j, shift] += (inspection[rail, j] - reference[rail, j + shift - FARTHEST]) ** 2
    path, shift = np.empty(count, np.int64), FARTHEST
    for j in range(count - 1, -1, -1):
        path[j], shift = j + shift - FARTHEST, came_from[j, shift]
    return path
