"""The one pass over every sample: three band-pass filters and their energy.

A second-order Butterworth band-pass is (1 − z⁻²)² over two pairs of poles, whatever its edges. So
the bands share that numerator, which also removes any offset exactly, and each adds only its poles.

Rows that come faster than the top band needs are first averaged in twos or fours, which halves the
arithmetic or better. What lies above the top band then folds, weakened, mostly into that band.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from slabwatch.arrays import F32
from slabwatch.jit import compiled

BANDS = 3
GROUP = 5
"""Averaged rows filtered between one load of a channel's state and its store. Messages come in tens."""
TILE = 2064
"""Channels whose state is kept together in the cache. A power of two would make its slots collide there."""

# A tile's state is SLOTS runs of TILE values: the last two inputs and their differences, the value
# on which the last frame rested, then for each band two outputs of both pole pairs and the energy.
RESTING = 4
INPUTS = 5
PER_BAND = 5
SLOTS = INPUTS + BANDS * PER_BAND


def design(bands_hz: list[tuple[float, float]], rate_hz: float) -> tuple[F32, F32]:
    """Each band's feedback coefficients (band, 4), and the factor (band) that its energy lacks."""
    from scipy.signal import butter  # a second to import, which replaying scans need not pay

    feedback = np.zeros((BANDS, 4), np.float32)
    gain = np.zeros(len(bands_hz), np.float32)
    for band, edges in enumerate(bands_hz):
        sections = butter(2, edges, "bandpass", fs=rate_hz, output="sos")
        feedback[band] = -sections[:, 4:].ravel()
        gain[band] = np.prod(sections[:, 0]) ** 2
    return feedback, gain


def new_state(channels: int) -> F32:
    """(tile, slot × channel in the tile)."""
    return np.zeros((-(-channels // TILE), SLOTS * TILE), np.float32)


@compiled(inline=True, fast=True)
def _band(state: F32, at: int, a: tuple[Any, ...], run: tuple[Any, ...]) -> None:
    p1, p2, q1, q2 = state[at], state[at + TILE], state[at + 2 * TILE], state[at + 3 * TILE]
    energy = state[at + 4 * TILE]
    for u in run:
        p = u + a[1] * p2 + a[0] * p1
        q = p + a[3] * q2 + a[2] * q1
        p1, p2, q1, q2, energy = p, p1, q, q1, energy + q * q
    state[at], state[at + TILE], state[at + 2 * TILE], state[at + 3 * TILE] = p1, p2, q1, q2
    state[at + 4 * TILE] = energy


@compiled(fast=True)
def _filter(x: F32, feedback: F32, state: F32, width: int) -> None:
    """Take GROUP averaged rows of one tile, laid end to end, through the filters."""
    f = feedback
    low = f[0, 0], f[0, 1], f[0, 2], f[0, 3]
    middle = f[1, 0], f[1, 1], f[1, 2], f[1, 3]
    high = f[2, 0], f[2, 1], f[2, 2], f[2, 3]
    for c in range(width):
        x0, x1, x2, x3, x4 = x[c], x[c + TILE], x[c + 2 * TILE], x[c + 3 * TILE], x[c + 4 * TILE]
        d0, d1, d2, d3, d4 = x0 - state[c], x1 - state[c + TILE], x2 - x0, x3 - x1, x4 - x2
        run = d0 - state[c + 2 * TILE], d1 - state[c + 3 * TILE], d2 - d0, d3 - d1, d4 - d2
        state[c], state[c + TILE], state[c + 2 * TILE], state[c + 3 * TILE] = x3, x4, d3, d4
        _band(state, c + INPUTS * TILE, low, run)
        _band(state, c + (INPUTS + PER_BAND) * TILE, middle, run)
        _band(state, c + (INPUTS + 2 * PER_BAND) * TILE, high, run)


@compiled(fast=True)
def accumulate(samples: NDArray[Any], averaged: int, feedback: F32, states: F32) -> None:
    """Filter (row, channel) samples and add their energy to `states`.

    `averaged` is 1 or even, and the rows are a multiple of GROUP times it.
    """
    x, share = np.empty(GROUP * TILE, np.float32), np.float32(1 / max(averaged, 2))
    for tile in range(len(states)):
        state, width = states[tile], min(TILE, samples.shape[1] - tile * TILE)
        # Unsigned indices spare the test for a negative one, which would keep the loops from vectorising.
        first, channels = np.uint64(tile * TILE), np.uint64(width)
        for row in range(0, len(samples), GROUP * averaged):
            for member in range(GROUP):
                one, to = row + member * averaged, np.uint64(member * TILE)
                other = one + (averaged > 1)
                for c in range(channels):
                    pair = np.float32(samples[one, first + c]) + np.float32(samples[other, first + c])
                    x[to + c] = pair * share
                for more in range(one + 2, one + averaged):
                    for c in range(channels):
                        x[to + c] += np.float32(samples[more, first + c]) * share
            _filter(x, feedback, state, width)


@compiled(inline=True)
def _settle(state: F32, c: int, value: float) -> None:
    """Put a channel in the steady state of a constant input, from which an offset does not ring."""
    state[c] = state[c + TILE] = value
    state[c + 2 * TILE] = state[c + 3 * TILE] = 0
    for slot in range(INPUTS, SLOTS):
        if (slot - INPUTS) % PER_BAND != PER_BAND - 1:
            state[c + slot * TILE] = 0


@compiled()
def restart(first_row: F32, states: F32) -> None:
    """Forget the rows before `first_row`, but keep their energy."""
    for channel in range(len(first_row)):
        _settle(states[channel // TILE], channel % TILE, first_row[channel])


@compiled()
def harvest(states: F32, scale: F32, energy: F32) -> None:
    """Move the energy into `energy` (band, channel), as NaN where a channel is stuck or not finite.

    Such a channel restarts, so that one NaN does not last and silence does not decay into denormals.
    """
    broken = np.empty(TILE, np.bool_)
    for tile in range(len(states)):
        state, first = states[tile], tile * TILE
        width = min(TILE, energy.shape[1] - first)
        for c in range(width):  # no branches here, so that it vectorises
            last = state[c + TILE]
            rests = (state[c] == last) & (state[c + 2 * TILE] == 0) & (state[c + 3 * TILE] == 0)
            broken[c] = rests & (state[c + RESTING * TILE] == last)
            state[c + RESTING * TILE] = last if rests else np.float32(np.nan)
        for band in range(BANDS):
            at = (INPUTS + band * PER_BAND + PER_BAND - 1) * TILE
            if band < len(energy):
                out, summed, factor = energy[band, first : first + TILE], state[at : at + TILE], scale[band]
                for c in range(width):
                    out[c] = mean = summed[c] * factor
                    broken[c] |= not (mean > 0) & (mean < np.float32(np.inf))
            state[at : at + TILE] = 0
        for c in range(width):
            if broken[c]:
                energy[:, first + c] = np.nan
                _settle(state, c, state[c + TILE])
