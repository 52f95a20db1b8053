"""Moving means and quantiles along the track, which skip masked (NaN) points."""

import numpy as np

from models.parameters import TrainLevelParameters
from slabwatch.arrays import F32, F64, Ints
from slabwatch.jit import compiled

STRIDE = 3
"""Quantiles use one point in this many metres, because the interrogator resolves nothing finer."""


@compiled()
def local_mean(values: F32, metres: int) -> F32:
    """Return the mean of values (indexed by row and point) over `metres` around each point. Masked points
    stay NaN.
    """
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
    """Return values (indexed by row and point) with each masked run of up to `metres` filled by linear
    interpolation.
    """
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
def running_quantiles(samples: F32, metres: int, share: float) -> F64:
    """Return the `share` quantile around each sample. At the ends, the window shifts instead of shrinking."""
    size = min(len(samples), metres // STRIDE | 1)
    window, result = samples[:size].copy(), np.empty(len(samples))
    for done in range(1, size):
        _move_into_order(window, done, done + 1)
    rank = round(share * (size - 1))
    result[:] = window[rank]
    for first in range(1, len(samples) - size + 1):
        at = 0
        while window[at] != samples[first - 1]:
            at += 1
        window[at] = samples[first + size - 1]
        _move_into_order(window, at, size)
        result[first + size // 2] = window[rank]
    result[len(samples) - size + size // 2 :] = window[rank]
    return result


@compiled(inline=True)
def _move_into_order(window: F32, at: int, size: int) -> None:
    value = window[at]
    while at > 0 and window[at - 1] > value:
        window[at] = window[at - 1]
        at -= 1
    while at + 1 < size and window[at + 1] < value:
        window[at] = window[at + 1]
        at += 1
    window[at] = value


@compiled()
def interpolate(known: Ints, sampled: F64, out: F32) -> None:
    """Fill `out` by linear interpolation between the `known` points, and with constants beyond them."""
    out[: known[0]], out[known[-1] :] = sampled[0], sampled[-1]
    for at in range(len(known) - 1):
        slope = (sampled[at + 1] - sampled[at]) / (known[at + 1] - known[at])
        for point in range(known[at], known[at + 1]):
            out[point] = sampled[at] + slope * (point - known[at])


@compiled()
def local_quantile(values: F32, metres: int, share: float) -> F32:
    """Return the `share` quantile of values (by point) around each point, or zeros if all are masked."""
    known, result = np.flatnonzero(~np.isnan(values))[::STRIDE].copy(), np.zeros(len(values), np.float32)
    if len(known):
        interpolate(known, running_quantiles(values[known], metres, share), result)
    return result


def train_level(values: F32, parameters: TrainLevelParameters) -> F32:
    """Return the slowly varying part of values (indexed by band and point), which comes from the train, not
    the track.

    The train's level is kept between the medians of the track on either side of each point, so it follows
    even an abrupt change of speed, but not a rise or dip shorter than about 60 m.
    """
    windows_m = parameters.side_window_m, parameters.side_offset_m, parameters.near_window_m
    return _train_level(values, *windows_m, parameters.step_db)


@compiled()
def _train_level(values: F32, side_m: int, side_offset_m: int, near_m: int, step_db: float) -> F32:
    known, level = np.flatnonzero(~np.isnan(values[0]))[::STRIDE].copy(), np.zeros(values.shape, np.float32)
    offset, reach = side_offset_m // STRIDE, near_m // 2 // STRIDE
    for band in range(len(values) if len(known) else 0):
        samples = values[band][known]
        wide, near = running_quantiles(samples, side_m, 0.5), running_quantiles(samples, near_m, 0.5)
        chosen = np.empty(len(known))
        for at in range(len(known)):
            left, right = wide[max(at - offset, 0)], wide[min(at + offset, len(known) - 1)]
            # Right beside a step, the louder side's level is the safe guess: it can raise no case.
            here = (
                near[max(at - reach, 0) : at + reach + 1].max() if abs(left - right) > step_db else near[at]
            )
            chosen[at] = min(max(here, min(left, right)), max(left, right))
        interpolate(known, chosen, level[band])
    return level
