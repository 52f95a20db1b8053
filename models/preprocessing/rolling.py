"""Running statistics along the track, which pass over masked points."""

import numpy as np

from models.parameters import TrainLevelParameters
from slabwatch.arrays import F32, F64, Ints
from slabwatch.jit import compiled

STRIDE_M = 3
"""Quantiles are taken over every third point: the optics leave nothing finer to miss."""


@compiled()
def local_mean(values: F32, metres: int) -> F32:
    """The mean around each point of (row, point) values; NaN where the value itself is."""
    rows, points = values.shape
    mean, half = np.empty((rows, points), np.float32), metres // 2
    total, count = np.zeros(points + 1), np.zeros(points + 1)
    for row in range(rows):
        for point in range(points):
            known = not np.isnan(values[row, point])
            total[point + 1] = total[point] + (values[row, point] if known else 0)
            count[point + 1] = count[point] + known
        for point in range(points):
            low, high = max(0, point - half), min(points, point + half + 1)
            masked = np.isnan(values[row, point])
            mean[row, point] = np.nan if masked else (total[high] - total[low]) / (count[high] - count[low])
    return mean


@compiled()
def bridged(values: F32, metres: int) -> F32:
    """(row, point) values, with a line drawn across each masked run of up to that length."""
    result = values.copy()
    for row in result:
        last = -1
        for point in range(len(row)):
            if not np.isnan(row[point]):
                if last >= 0 and point - last - 1 <= metres:
                    for between in range(last + 1, point):
                        row[between] = row[last] + (row[point] - row[last]) * (between - last) / (
                            point - last
                        )
                last = point
    return result


@compiled()
def _quantiles(samples: F32, metres: int, share: float) -> F64:
    """Around each sample, from a window that is kept sorted, and that keeps its length at the ends."""
    size = min(len(samples), metres // STRIDE_M | 1)
    window, result = samples[:size].copy(), np.empty(len(samples))
    for done in range(1, size):
        _sift(window, done, done + 1)
    rank = round(share * (size - 1))
    result[:] = window[rank]
    for first in range(1, len(samples) - size + 1):
        at = 0
        while window[at] != samples[first - 1]:
            at += 1
        window[at] = samples[first + size - 1]
        _sift(window, at, size)
        result[first + size // 2] = window[rank]
    result[len(samples) - size + size // 2 :] = window[rank]
    return result


@compiled(inline=True)
def _sift(window: F32, at: int, size: int) -> None:
    value = window[at]
    while at > 0 and window[at - 1] > value:
        window[at] = window[at - 1]
        at -= 1
    while at + 1 < size and window[at + 1] < value:
        window[at] = window[at + 1]
        at += 1
    window[at] = value


@compiled()
def _spread(known: Ints, sampled: F64, out: F32) -> None:
    """Lines between the samples at the known points, level beyond them."""
    out[: known[0]], out[known[-1] :] = sampled[0], sampled[-1]
    for at in range(len(known) - 1):
        slope = (sampled[at + 1] - sampled[at]) / (known[at + 1] - known[at])
        for point in range(known[at], known[at + 1]):
            out[point] = sampled[at] + slope * (point - known[at])


@compiled()
def local_quantile(values: F32, metres: int, share: float) -> F32:
    """Around each point of one row; 0 if all of it is masked."""
    known, result = np.flatnonzero(~np.isnan(values))[::STRIDE_M].copy(), np.zeros(len(values), np.float32)
    if len(known):
        _spread(known, _quantiles(values[known], metres, share), result)
    return result


def train_level(values: F32, parameters: TrainLevelParameters) -> F32:
    """The slowly varying part of (band, point) values, which is the train's doing and not the track's.

    It lies between the medians of the track on either side, so it follows a change of speed, however
    abrupt, but nothing under about 60 m long.
    """
    windows_m = parameters.side_window_m, parameters.side_offset_m, parameters.near_window_m
    return _train_level(values, *windows_m, parameters.step_db)


@compiled()
def _train_level(values: F32, side_m: int, side_offset_m: int, near_m: int, step_db: float) -> F32:
    known, level = np.flatnonzero(~np.isnan(values[0]))[::STRIDE_M].copy(), np.zeros(values.shape, np.float32)
    offset, reach = side_offset_m // STRIDE_M, near_m // 2 // STRIDE_M
    for band in range(len(values) if len(known) else 0):
        samples = values[band][known]
        wide, near = _quantiles(samples, side_m, 0.5), _quantiles(samples, near_m, 0.5)
        chosen = np.empty(len(known))
        for at in range(len(known)):
            left, right = wide[max(at - offset, 0)], wide[min(at + offset, len(known) - 1)]
            # Right beside a step, the louder side's level is the safe guess: it can raise no case.
            here = (
                near[max(at - reach, 0) : at + reach + 1].max() if abs(left - right) > step_db else near[at]
            )
            chosen[at] = min(max(here, min(left, right)), max(left, right))
        _spread(known, chosen, level[band])
    return level
