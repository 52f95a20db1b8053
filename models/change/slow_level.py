"""Estimates the train's own level in a scan, which varies along the track only slowly or in steps."""

import numpy as np

from models.change.cells import CELL_M
from models.change.parameters import LineModelParameters
from models.preprocessing.rolling import STRIDE, interpolate, running_quantiles
from slabwatch.arrays import F32
from slabwatch.jit import compiled


def slow_level(values_db: F32, parameters: LineModelParameters) -> F32:
    """Return the slowly varying part of (band, cell) values: midway between the medians on either side.

    Where the medians before and after a place differ widely, as at the start of a speed restriction, any
    value between them counts as the train's own level. The edge of a long change therefore never reads as a
    local rise or drop.
    """
    window, offset = parameters.side_window_m // CELL_M, parameters.side_offset_m // CELL_M
    return _slow_level(values_db, window, offset // STRIDE, parameters.step_db)


@compiled()
def _slow_level(values_db: F32, window: int, offset: int, step_db: float) -> F32:
    known, level = (
        np.flatnonzero(~np.isnan(values_db[0]))[::STRIDE].copy(),
        np.zeros(values_db.shape, np.float32),
    )
    low, high = np.empty(values_db.shape[1], np.float32), np.empty(values_db.shape[1], np.float32)
    lower, higher = np.empty(len(known)), np.empty(len(known))
    for band in range(len(values_db) if len(known) else 0):
        row = values_db[band]
        medians = running_quantiles(row[known], window, 0.5)
        for at in range(len(known)):
            left, right = medians[max(at - offset, 0)], medians[min(at + offset, len(known) - 1)]
            lower[at], higher[at] = min(left, right), max(left, right)
        interpolate(known, lower, low)
        interpolate(known, higher, high)
        for cell in range(len(row)):
            if high[cell] - low[cell] > step_db and not np.isnan(row[cell]):
                level[band, cell] = min(max(row[cell], low[cell]), high[cell])
            else:
                level[band, cell] = (low[cell] + high[cell]) / 2
    return level
