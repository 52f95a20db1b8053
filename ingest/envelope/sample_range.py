"""Watches each channel's highest and lowest samples, to undo wraps and to tell clipped and stuck channels.

Phase that is sent as integers *wraps*: past the type's highest value it carries on from the lowest. Each step
between two rows is therefore read as the shorter way round, which is right while true steps stay below half
the type's range. A channel whose steps come near that, or that clips, is *overloaded*.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ingest.envelope.tiles import GROUP, TILE
from slabwatch.arrays import F32, Bools
from slabwatch.jit import compiled

MAX_STEP_SHARE = 0.375
"""A step of over this share of an integer type's range is so near to half that others may have passed it."""
CLIPPING_FRAMES = 3
"""A channel clips at its highest or lowest value so far once this many frames have reached exactly that."""
MIN_CLIPPING_COUNTS = 64
"""An integer channel that spans no more than this in a frame is not taken to clip, because quiet noise
repeats its extremes anyway.
"""
REMEMBERED_FRAMES = 6000
"""The extremes are forgotten after this many frames, so that one glitch cannot hide clipping for good."""


class RangeState(NamedTuple):
    """What the compiled loops keep about the frame under way. Every array is by channel."""

    period: float
    """The range at which the samples' type wraps, or infinity for floats."""
    last: NDArray[Any]
    highest: NDArray[Any]
    lowest: NDArray[Any]
    too_fast: Bools


@compiled(inline=True)
def _larger(a: Any, b: Any) -> Any:
    return a if a > b else b


@compiled(inline=True)
def _smaller(a: Any, b: Any) -> Any:
    return a if a < b else b


@compiled()
def note_extremes(
    samples: NDArray[Any], row: int, averaged: int, tile: int, width: int, ranges: RangeState
) -> bool:
    """Take one group of a tile's rows into the frame's extremes, and return whether any step may be large."""
    first, highest, lowest = np.uint64(tile * TILE), ranges.highest, ranges.lowest
    top, bottom = highest[first], lowest[first]
    for at in range(row, row + GROUP * averaged, GROUP):
        for offset in range(np.uint64(width)):
            c = first + offset
            s0, s1, s2 = samples[at, c], samples[at + 1, c], samples[at + 2, c]
            s3, s4 = samples[at + 3, c], samples[at + 4, c]
            highest[c] = _larger(_larger(_larger(s0, s1), _larger(s2, s3)), _larger(s4, highest[c]))
            lowest[c] = _smaller(_smaller(_smaller(s0, s1), _smaller(s2, s3)), _smaller(s4, lowest[c]))
    if ranges.period == np.inf:
        return False
    for offset in range(np.uint64(width)):
        top, bottom = _larger(highest[first + offset], top), _smaller(lowest[first + offset], bottom)
    return bool(np.float64(top) - np.float64(bottom) > MAX_STEP_SHARE * ranges.period)


@compiled()
def unwrap(
    samples: NDArray[Any],
    row: int,
    averaged: int,
    tile: int,
    width: int,
    ranges: RangeState,
    x: F32,
    inputs: F32,
) -> None:
    """Undo the wraps in `x`, the averages of one group of a tile's rows.

    Whole turns are added to what came *before* each wrap, including the filters' two last `inputs`. The
    values thereby stay near the samples' own, however many turns the phase has made.
    """
    period, first = np.float32(ranges.period), tile * TILE
    max_step = np.float32(MAX_STEP_SHARE) * period
    highest, lowest = ranges.highest[first : first + width], ranges.lowest[first : first + width]
    is_wide = np.zeros(TILE, np.bool_)
    for c in range(width):
        is_wide[c] = np.float32(highest[c]) - np.float32(lowest[c]) > max_step
    for word, any_wide in enumerate(is_wide.view(np.uint64)):  # eight channels at a look, as few are wide
        for c in range(8 * word, 8 * word + 8 if any_wide else 0):
            if not is_wide[c]:
                continue
            before = np.float32(samples[row - 1, first + c] if row else ranges.last[first + c])
            for at in range(GROUP * averaged):
                value = np.float32(samples[row + at, first + c])
                step, before = value - before, value
                if abs(step) <= max_step:
                    continue
                ranges.too_fast[first + c] |= abs(step) < period - max_step
                if abs(step) > period / 2:
                    turn = period if step > 0 else -period
                    inputs[c] += turn
                    inputs[c + TILE] += turn
                    for member in range(at // averaged):
                        x[c + member * TILE] += turn
                    x[c + at // averaged * TILE] += turn * (at % averaged) / averaged


@compiled()
def _count_limit(
    extremes: NDArray[Any], is_top: bool, limits: NDArray[Any], frames: NDArray[np.uint8], clips: Bools
) -> None:
    """Count a frame's extremes towards each channel's limit on that side, and mark those that clip there."""
    for c in range(len(extremes)):  # no branches here, so that it vectorises
        value, limit, count = extremes[c], limits[c], frames[c]
        is_within = (value <= limit) if is_top else (value >= limit)
        clips[c] |= (value == limit) & (count >= CLIPPING_FRAMES - 1)
        more = np.uint8(count + np.uint8((value == limit) & (count < CLIPPING_FRAMES)))
        frames[c] = more if is_within else np.uint8(1)
        limits[c] = limit if is_within else value


@compiled()
def _end_frame(
    ranges: RangeState, limits: NDArray[Any], frames: NDArray[np.uint8], is_stuck: Bools, overloaded: Bools
) -> bool:
    """Judge each channel by the frame's extremes, start the next frame, and return whether any overloaded."""
    period, last, highest, lowest, too_fast = ranges
    min_span = np.float32(0 if period == np.inf else MIN_CLIPPING_COUNTS)
    _count_limit(highest, True, limits[0], frames[0], overloaded)
    _count_limit(lowest, False, limits[1], frames[1], overloaded)
    found = 0
    for c in range(len(last)):
        is_wide = np.float32(highest[c]) - np.float32(lowest[c]) > min_span
        overloaded[c] = is_overloaded = (overloaded[c] & is_wide) | too_fast[c]
        found |= is_overloaded
    for c in range(len(last)):
        is_stuck[c] = highest[c] == lowest[c]
        highest[c] = lowest[c] = last[c]
    too_fast[:] = False
    return bool(found)


class SampleRange:
    """Follows the extremes of a stream's samples, frame by frame, starting from `first_row`.

    Clipping shows as frames that reach exactly the same extreme, so it is found without knowing the limits of
    the interrogator's converter.
    """

    def __init__(self, first_row: NDArray[Any]) -> None:
        period = np.inf if first_row.dtype.kind == "f" else 2.0 ** (8 * first_row.itemsize)
        last, highest, lowest = (first_row.copy() for _ in range(3))
        self.state = RangeState(period, last, highest, lowest, np.zeros(len(first_row), bool))
        self._limits = np.array([first_row, first_row])
        """The extremes so far, by (highest or lowest, channel)."""
        self._limit_frames = np.zeros(self._limits.shape, np.uint8)
        """How many frames have reached each of the extremes so far."""
        self._frames = 0

    def restart(self, first_row: NDArray[Any]) -> None:
        """Carry on from `first_row` after a gap, across which no step is known."""
        self.state.last[:] = first_row

    def end_frame(self) -> tuple[Bools, Bools | None]:
        """Return whether each channel was stuck in this frame, and whether overloaded (None if none was)."""
        self._frames += 1
        if self._frames % REMEMBERED_FRAMES == 0:
            self._limits[:], self._limit_frames[:] = self.state.last, 0
        is_stuck, overloaded = np.zeros((2, len(self.state.last)), bool)
        found = _end_frame(self.state, self._limits, self._limit_frames, is_stuck, overloaded)
        return is_stuck, overloaded if found else None
