"""The arching paper's own fine alignment: each 100 m is shifted whole, then warped with its ends fixed."""

import numpy as np

from geometry_batch.alignment.correlation import SEGMENT
from geometry_batch.alignment.dtw import BAND
from geometry_batch.alignment.pieces import NODE
from geometry_batch.signals import filled
from slabwatch.arrays import F32, F64, Ints
from slabwatch.jit import compiled

ALPHA = 3.0
"""The weight of the penalty on stretching: the paper's α."""
MOST_SHIFT = 4
"""The furthest that warping may move a sample, in samples: the paper's k."""


def segment_places(reference_mm: F32, inspection_mm: F32, node_lags: F64) -> F64:
    """For each sample of the reference, return the position in the inspection that shows the same piece of
    track, or NaN if there is none.

    The offsets that time warping found are used only to choose the right correlation peak for each segment.
    """
    reference, inspection = filled(reference_mm), filled(inspection_mm)
    lags = np.repeat(node_lags, NODE)[: reference.shape[1]]
    places = np.full(len(lags), np.nan)
    for start in range(0, len(lags), SEGMENT):
        at = start + np.flatnonzero(np.isfinite(lags[start : start + SEGMENT]))
        if len(at) > MOST_SHIFT:
            segment = reference[:, at[0] : at[-1] + 1]
            whole = np.arange(at[0], at[-1] + 1)
            trials = round(float(np.median(lags[at]))) + np.arange(-BAND, BAND + 1)
            candidates = inspection.take(whole + trials[:, None], axis=1, mode="clip")
            centred = candidates - candidates.mean(axis=2, keepdims=True)
            rho = np.einsum("rs,rts->t", segment, centred) / np.sqrt((centred**2).sum(axis=(0, 2)) + 1e-9)
            path = pinned_warp(
                np.ascontiguousarray(segment), np.ascontiguousarray(candidates[:, rho.argmax()])
            )
            places[at] = np.interp(at - at[0], path, whole + trials[rho.argmax()])
    return places


@compiled()
def pinned_warp(reference: F32, inspection: F32) -> Ints:
    """Warp two segments (indexed by rail and sample) of equal length on to each other, with both ends fixed.

    The result gives, for each sample of the inspection, the sample of the reference that it matches: P(j) in
    the paper's equations 2 to 4.
    """
    count, width = reference.shape[1], 2 * MOST_SHIFT + 1
    total = np.full((count, width), np.inf)  # [j, P(j) − j + k]
    came_from = np.zeros((count, width), np.int64)
    total[0, MOST_SHIFT] = 0
    for j in range(1, count):
        for shift in range(max(0, MOST_SHIFT - j), min(width, count - j + MOST_SHIFT)):
            for old in range(min(width, shift + 2)):
                cost = total[j - 1, old] + ALPHA * (shift - old) ** 2
                if cost < total[j, shift]:
                    total[j, shift], came_from[j, shift] = cost, old
            for rail in range(len(reference)):
                total[j, shift] += (inspection[rail, j] - reference[rail, j + shift - MOST_SHIFT]) ** 2
    path, shift = np.empty(count, np.int64), MOST_SHIFT
    for j in range(count - 1, -1, -1):
        path[j], shift = j + shift - MOST_SHIFT, came_from[j, shift]
    return path
