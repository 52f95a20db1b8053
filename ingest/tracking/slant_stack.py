"""Compiled steps that find one vehicle's line in a window of the waterfall.

Images are (cell, frame) in dB over the floor. `x` is each cell's distance in metres from the window's
middle, and a line is the frame at that middle and a slowness in frames per metre.
"""

import numpy as np
from numpy.typing import NDArray

from slabwatch.arrays import F32, F64
from slabwatch.jit import compiled

Claims = NDArray[np.int8]
FREE, SKIRT, BODY = 0, 1, 2
"""What has a sample: nothing; a vehicle's reach, or something that is no vehicle; a vehicle."""

UNSEEN_DB = 8.0
"""The handicap of a line none of which is seen: part of a line can more easily be loud than all of it."""
LOUDEST_DB = 100.0
COUNTED = 16384.0
"""Added to each free sample, so that one sum holds both their number and their total."""
EDGE_DB = 6.0
"""A vehicle's ends are where its level has fallen by this much."""
SMOOTHING_M = 5.0
TOLERANCE_M = 15.0


def body(slowness: float) -> int:
    """The claim of a vehicle that goes this way."""
    return BODY + (slowness < 0)


@compiled(fast=True)
def loudest_line(image: F32, claims: Claims, x: F64, slownesses: F64) -> tuple[float, float, float]:
    """The mean level, frame and slowness of the loudest line through the free samples.

    A line is judged by its free part, down to half, so that a vehicle halfway through the window, or
    half hidden by another, already outranks the lines that merely cross its path.
    """
    cells, frames = image.shape
    free = np.zeros((cells, frames), np.float32)
    for cell in range(cells):
        for frame in range(frames):
            if claims[cell, frame] == FREE and not np.isnan(image[cell, frame]):
                free[cell, frame] = min(max(image[cell, frame], 0), LOUDEST_DB) + COUNTED
    best = 0.0, 0.0, 0.0
    for slowness in slownesses:
        pad = int(abs(slowness) * np.abs(x).max() / 2) + 1
        stack = np.zeros(frames + 2 * pad, np.float32)
        for cell in range(cells):
            shift = round(slowness * x[cell]) - pad
            first, last = max(0, -shift), min(len(stack), frames - shift)
            if last > first:
                total, row = stack[first:last], free[cell, first + shift : last + shift]
                for at in range(len(total)):
                    total[at] += row[at]
        for at in range(len(stack)):
            count = np.floor(stack[at] * np.float32(1 / COUNTED))
            stack[at] = (stack[at] - count * np.float32(COUNTED)) / max(count, np.float32(cells / 2))
            stack[at] -= np.float32(UNSEEN_DB / cells) * (np.float32(cells) - count)
        at = int(stack.argmax())
        if stack[at] > best[0]:
            best = float(stack[at]), float(at - pad), slowness
    return best


@compiled()
def smoothed(image: F32, slowness: float) -> F32:
    """The image averaged over a few metres of travel; holes stay holes."""
    half = max(1, round(SMOOTHING_M * abs(slowness)))
    cells, frames = image.shape
    result = np.full((cells, frames), np.nan, np.float32)
    for cell in range(cells):
        row, total, count = image[cell], 0.0, 0
        for ahead in range(frames + half):
            behind, at = ahead - 2 * half - 1, ahead - half
            if ahead < frames and not np.isnan(row[ahead]):
                total, count = total + row[ahead], count + 1
            if behind >= 0 and not np.isnan(row[behind]):
                total, count = total - row[behind], count - 1
            if at >= 0 and not np.isnan(row[at]):
                result[cell, at] = total / count
    return result


@compiled()
def profile(image: F32, claims: Claims, line: F64, count: int) -> F64:
    """The mean level of `count` parallel lines, from `line` on; NaN where too little is seen."""
    cells, frames = image.shape
    total, seen = np.zeros(count), np.zeros(count)
    for cell in range(cells):
        shift = round(line[cell])
        for at in range(max(0, -shift), min(count, frames - shift)):
            if claims[cell, at + shift] < BODY and not np.isnan(image[cell, at + shift]):
                total[at] += image[cell, at + shift]
                seen[at] += 1
    for at in range(count):
        total[at] = total[at] / seen[at] if seen[at] >= cells / 8 else np.nan
    return total


@compiled()
def walk(series: F32 | F64, start: int, step: int, threshold: float, dip: int) -> tuple[float, bool]:
    """Where the series falls below the threshold for good, and whether that crossing was seen."""
    last, at, below = start, start + step, 0
    while 0 <= at < len(series) and below < dip:
        if series[at] >= threshold:
            last, below = at, 0
        elif not np.isnan(series[at]):
            below += 1
        at += step
    if below == 0 or np.isnan(series[last + step]) or not series[last] >= threshold:
        return float(last), False
    return last + step * float(series[last] - threshold) / float(series[last] - series[last + step]), True


@compiled()
def pulses(
    image: F32, claims: Claims, middle: F64, half: float, dip: int, oncoming: int, least_frames: float
) -> F64:
    """Each cell's pulse around frame `middle`: (head, tail, level, frames seen) × cell.

    An end is NaN where a hole, another vehicle or the image's border hides it. A pulse that runs into
    another vehicle may be only that one's skirt, and gives only its level, unless that vehicle's claim is
    `oncoming` and the pulse lasts `least_frames`.
    """
    cells, frames = image.shape
    found = np.full((4, cells), np.nan)
    for cell in range(cells):
        series = image[cell]
        total, count = 0.0, 0
        first, last = max(0, round(middle[cell] - half)), min(frames, round(middle[cell] + half) + 1)
        for frame in range(first, last):
            if not np.isnan(series[frame]):
                total, count = total + series[frame], count + 1
        if count == 0 or total / count < EDGE_DB + 1:
            continue
        level = total / count
        start = first
        for frame in range(first, last):
            if series[frame] > series[start] or np.isnan(series[start]):
                start = frame
        head, head_seen = walk(series, start, -1, level - EDGE_DB, dip)
        tail, tail_seen = walk(series, start, 1, level - EDGE_DB, dip)
        found[2, cell] = level
        low = high = min(max(round(middle[cell]), 0), frames - 1)
        while low > head and claims[cell, low] < BODY:
            low -= 1
        while high < min(tail, frames - 1) and claims[cell, high] < BODY:
            high += 1
        head_free, tail_free = claims[cell, max(low, 0)] < BODY, claims[cell, high] < BODY
        crossed = max(claims[cell, low], claims[cell, high]) == oncoming and high - low >= least_frames
        if (head_free and tail_free) or crossed:
            found[0, cell] = head if head_seen and head_free else np.nan
            found[1, cell] = tail if tail_seen and tail_free else np.nan
            found[3, cell] = tail - head if head_free and tail_free else high - low
    return found


@compiled(inline=True)
def _weight(residual: float, slowness: float) -> float:
    miss = residual / (TOLERANCE_M * abs(slowness))
    return 1 - miss * miss if abs(miss) < 1 else 0.0


@compiled()
def fit_edge(x: F64, frame: F64, least: float, most: float) -> tuple[float, float, float]:
    """The support, frame and slowness of the line through most of these picks, within limits of slowness.

    Lines through pairs of picks compete, so that half of the picks may belong to something else.
    """
    best = 0.0, 0.0, 0.0
    for lag in (max(2, len(x) // 5), max(3, len(x) // 2)):
        for a in range(len(x) - lag):
            slowness = (frame[a + lag] - frame[a]) / (x[a + lag] - x[a])
            if least <= slowness <= most:
                middle, support = frame[a] - slowness * x[a], 0.0
                for b in range(len(x)):
                    support += _weight(frame[b] - middle - slowness * x[b], slowness)
                if support > best[0]:
                    best = support, middle, slowness
    support, middle, slowness = best
    for _ in range(3 if support else 0):
        sx = st = sxx = sxt = support = 0.0
        for b in range(len(x)):
            w = _weight(frame[b] - middle - slowness * x[b], slowness)
            if w:
                support, sx, st = support + w, sx + w * x[b], st + w * frame[b]
                sxx, sxt = sxx + w * x[b] * x[b], sxt + w * x[b] * frame[b]
        slowness = (support * sxt - sx * st) / (support * sxx - sx * sx)
        middle = (st - slowness * sx) / support
        if not least <= slowness <= most:
            return 0.0, 0.0, 0.0
    return support, middle, slowness


@compiled()
def fit_still(frame: F64, slowness: float) -> float:
    """The support, judged as for a line of this slowness, for picks that all fall at one time."""
    best = 0.0
    for time in frame:
        support = 0.0
        for other in frame:
            support += _weight(other - time, slowness)
        best = max(best, support)
    return best


@compiled()
def claim(claims: Claims, first: F64, last: F64, kind: int) -> None:
    """Mark each cell's frames from `first` to `last`, where those are numbers."""
    for cell in range(len(claims)):
        if not np.isnan(first[cell] + last[cell]):
            for frame in range(max(0, round(first[cell])), min(claims.shape[1], round(last[cell]) + 1)):
                claims[cell, frame] = max(claims[cell, frame], kind)
