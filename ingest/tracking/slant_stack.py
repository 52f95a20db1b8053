"""Compiled steps that find a vehicle's line in a window of the waterfall.

A slant stack adds up the levels along a sloping line. A slant stack's sum is largest along a vehicle's path,
which is how vehicles are found.

`levels_db` is always (cell, frame), in dB above the noise floor, and `mask` has the same axes. `offset_m` is
each cell's distance from the middle of the window. A line is given by the frame at which it passes the
window's middle, and by its slowness (frames per metre). Tuning values are passed as arguments, because numba
would compile a global's value into its cached code and miss later changes.
"""

import numpy as np
from numpy.typing import NDArray

from slabwatch.arrays import F32, F64
from slabwatch.jit import compiled

Mask = NDArray[np.int8]
"""A label for each (cell, frame) sample of a window, which says whether a vehicle has already been found
there: FREE, MARGIN or a `vehicle_label`.
"""
FREE = 0
"""The mask's label for a sample where no vehicle or disturbance has been found yet."""
MARGIN = 1
"""The mask's label for a sample just ahead of or behind a vehicle, or on a loud line that is no vehicle."""
VEHICLE = 2
"""The lower of the mask's two labels for a sample under a vehicle, one for each direction."""

COUNT_UNIT = 16384.0
"""This large number is added to each unmasked sample's level, so that one sum along a line gives both the
samples' count and their total level.
"""
MAX_LEVEL_DB = 100.0
"""Levels are clipped here, so that their total along a line stays below COUNT_UNIT."""
REFITS = 3
"""A vehicle's path is refitted this many times, each time giving less weight to the timings far from it,
which is enough for the fit to settle.
"""


def vehicle_label(slowness: float) -> int:
    """Return the mask's label for a vehicle that travels in the direction of this slowness."""
    return VEHICLE + (slowness < 0)


@compiled(fast=True)
def loudest_line(
    levels_db: F32,
    mask: Mask,
    offset_m: F64,
    slownesses: F64,
    min_visible_share: float,
    hidden_penalty_db: float,
) -> tuple[float, float, float]:
    """Return the mean level in dB, the frame and the slowness of the loudest line through free samples.

    Only the samples that no other vehicle has masked are averaged. Because a line is judged by its mean, a
    vehicle that is halfway through the window, or half hidden by another, is still found in preference to a
    line that merely crosses its path.
    """
    cells, frames = levels_db.shape
    free = np.zeros((cells, frames), np.float32)
    for cell in range(cells):
        for frame in range(frames):
            if mask[cell, frame] == FREE and not np.isnan(levels_db[cell, frame]):
                free[cell, frame] = min(max(levels_db[cell, frame], 0), MAX_LEVEL_DB) + COUNT_UNIT
    min_count = np.float32(cells * min_visible_share)
    penalty_per_cell_db = np.float32(hidden_penalty_db / cells)
    best = 0.0, 0.0, 0.0
    for slowness in slownesses:
        pad = int(abs(slowness) * np.abs(offset_m).max() / 2) + 1
        stack = np.zeros(frames + 2 * pad, np.float32)
        for cell in range(cells):
            shift = round(slowness * offset_m[cell]) - pad
            first, last = max(0, -shift), min(len(stack), frames - shift)
            if last > first:
                total, shifted = stack[first:last], free[cell, first + shift : last + shift]
                for at in range(len(total)):
                    total[at] += shifted[at]
        for at in range(len(stack)):
            count = np.floor(stack[at] * np.float32(1 / COUNT_UNIT))
            stack[at] = (stack[at] - count * np.float32(COUNT_UNIT)) / max(count, min_count)
            stack[at] -= penalty_per_cell_db * (np.float32(cells) - count)
        at = int(stack.argmax())
        if stack[at] > best[0]:
            best = float(stack[at]), float(at - pad), slowness
    return best


@compiled()
def smoothed(levels_db: F32, half_frames: int) -> F32:
    """Return the levels averaged over `half_frames` before and after each frame. Gaps stay NaN."""
    cells, frames = levels_db.shape
    result = np.full((cells, frames), np.nan, np.float32)
    for cell in range(cells):
        series = levels_db[cell]
        total, count = 0.0, 0
        for ahead in range(frames + half_frames):
            behind, at = ahead - 2 * half_frames - 1, ahead - half_frames
            if ahead < frames and not np.isnan(series[ahead]):
                total, count = total + series[ahead], count + 1
            if behind >= 0 and not np.isnan(series[behind]):
                total, count = total - series[behind], count - 1
            if at >= 0 and not np.isnan(series[at]):
                result[cell, at] = total / count
    return result


@compiled()
def parallel_line_levels(levels_db: F32, mask: Mask, line: F64, count: int, min_visible_share: float) -> F64:
    """Return the mean level along each of `count` parallel lines, one frame apart, starting with `line`.

    `line` gives the frame at which the first line passes each cell. A mean is NaN where gaps and other
    vehicles hide too much of its line.
    """
    cells, frames = levels_db.shape
    total, visible = np.zeros(count), np.zeros(count)
    for cell in range(cells):
        shift = round(line[cell])
        for at in range(max(0, -shift), min(count, frames - shift)):
            if mask[cell, at + shift] < VEHICLE and not np.isnan(levels_db[cell, at + shift]):
                total[at] += levels_db[cell, at + shift]
                visible[at] += 1
    for at in range(count):
        total[at] = total[at] / visible[at] if visible[at] >= cells * min_visible_share else np.nan
    return total


@compiled()
def find_edge(
    series_db: F32 | F64, start: int, step: int, threshold_db: float, dip_frames: int
) -> tuple[float, bool]:
    """Step from `start` to where the series falls below the threshold and stays there for `dip_frames`.

    Return the position of the fall, and whether the fall was seen rather than hidden by a gap or the series'
    end.
    """
    last, at = start, start + step
    below = 0
    while 0 <= at < len(series_db) and below < dip_frames:
        if series_db[at] >= threshold_db:
            last, below = at, 0
        elif not np.isnan(series_db[at]):
            below += 1
        at += step
    if below == 0 or np.isnan(series_db[last + step]) or not series_db[last] >= threshold_db:
        return float(last), False
    fall_db = float(series_db[last] - series_db[last + step])
    return last + step * float(series_db[last] - threshold_db) / fall_db, True


@compiled()
def measure_pulses(
    levels_db: F32,
    mask: Mask,
    middle_frame: F64,
    half_frames: float,
    min_level_db: float,
    edge_db: float,
    dip_frames: int,
    oncoming_label: int,
    min_beside_frames: float,
) -> F64:
    """Measure each cell's pulse (the rise and fall as a vehicle passes) around `middle_frame`: (head, tail,
    level in dB, frames seen) × cell.

    The time of a vehicle's head or tail is NaN where a gap, another vehicle or the window's border hides it.
    A pulse that runs into another vehicle may be only that vehicle's vibration, so only its level is
    returned, with no head or tail. In a crossing, however, a pulse that lasts `min_beside_frames` before it
    runs into the oncoming vehicle is timed as usual.
    """
    cells, frames = levels_db.shape
    found = np.full((4, cells), np.nan)
    for cell in range(cells):
        series = levels_db[cell]
        total, count = 0.0, 0
        first = max(0, round(middle_frame[cell] - half_frames))
        last = min(frames, round(middle_frame[cell] + half_frames) + 1)
        for frame in range(first, last):
            if not np.isnan(series[frame]):
                total, count = total + series[frame], count + 1
        if count == 0 or total / count < min_level_db:
            continue
        level_db = total / count
        peak = first
        for frame in range(first, last):
            if series[frame] > series[peak] or np.isnan(series[peak]):
                peak = frame
        head, head_seen = find_edge(series, peak, -1, level_db - edge_db, dip_frames)
        tail, tail_seen = find_edge(series, peak, 1, level_db - edge_db, dip_frames)
        found[2, cell] = level_db
        low = high = min(max(round(middle_frame[cell]), 0), frames - 1)
        while low > head and mask[cell, low] < VEHICLE:
            low -= 1
        while high < min(tail, frames - 1) and mask[cell, high] < VEHICLE:
            high += 1
        head_free = mask[cell, max(low, 0)] < VEHICLE
        tail_free = mask[cell, high] < VEHICLE
        crossed = max(mask[cell, low], mask[cell, high]) == oncoming_label and high - low >= min_beside_frames
        if (head_free and tail_free) or crossed:
            found[0, cell] = head if head_seen and head_free else np.nan
            found[1, cell] = tail if tail_seen and tail_free else np.nan
            found[3, cell] = tail - head if head_free and tail_free else high - low
    return found


@compiled(inline=True)
def _weight(residual_frames: float, slowness: float, tolerance_m: float) -> float:
    """Return the weight of one measured time in a line's fit: 1 on the line, falling to 0 at `tolerance_m`
    from it.
    """
    miss = residual_frames / (tolerance_m * abs(slowness))
    return 1 - miss * miss if abs(miss) < 1 else 0.0


@compiled()
def fit_line(
    offset_m: F64, picks: F64, min_slowness: float, max_slowness: float, tolerance_m: float
) -> tuple[float, float, float]:
    """Fit the line through most picks (the times at which a vehicle passed each cell), and return its
    support, frame and slowness, or zeros if there is none.

    A line's support is the total weight of its picks. Lines through pairs of measured times are tried and the
    best supported is kept, so the fit holds even when half of the times belong to something else.
    """
    x = offset_m
    best = 0.0, 0.0, 0.0
    for lag in (max(2, len(x) // 5), max(3, len(x) // 2)):
        for a in range(len(x) - lag):
            slowness = (picks[a + lag] - picks[a]) / (x[a + lag] - x[a])
            if min_slowness <= slowness <= max_slowness:
                middle, support = picks[a] - slowness * x[a], 0.0
                for b in range(len(x)):
                    support += _weight(picks[b] - middle - slowness * x[b], slowness, tolerance_m)
                if support > best[0]:
                    best = support, middle, slowness
    support, middle, slowness = best
    for _ in range(REFITS if support else 0):  # weighted least squares of time t on offset x
        sum_x = sum_t = sum_xx = sum_xt = support = 0.0
        for b in range(len(x)):
            weight = _weight(picks[b] - middle - slowness * x[b], slowness, tolerance_m)
            if weight:
                support += weight
                sum_x += weight * x[b]
                sum_t += weight * picks[b]
                sum_xx += weight * x[b] * x[b]
                sum_xt += weight * x[b] * picks[b]
        slowness = (support * sum_xt - sum_x * sum_t) / (support * sum_xx - sum_x * sum_x)
        middle = (sum_t - slowness * sum_x) / support
        if not min_slowness <= slowness <= max_slowness:
            return 0.0, 0.0, 0.0
    return support, middle, slowness


@compiled()
def simultaneous_support(picks: F64, slowness: float, tolerance_m: float) -> float:
    """Return how well the measured times fit an event that shook every cell at once, on the same scale as
    `fit_line` gives for a vehicle of this slowness.
    """
    best = 0.0
    for time in picks:
        support = 0.0
        for other in picks:
            support += _weight(other - time, slowness, tolerance_m)
        best = max(best, support)
    return best


@compiled()
def add_to_mask(mask: Mask, first: F64, last: F64, label: int) -> None:
    """Label each cell's frames from `first` to `last`, unless those are NaN. A sample that already has a
    higher label keeps it, so a margin never overwrites a vehicle.
    """
    for cell in range(len(mask)):
        if not np.isnan(first[cell] + last[cell]):
            for frame in range(max(0, round(first[cell])), min(mask.shape[1], round(last[cell]) + 1)):
                mask[cell, frame] = max(mask[cell, frame], label)
