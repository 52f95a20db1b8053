"""The compiled loop that passes every sample through three band-pass filters and sums their energy.

A second-order Butterworth band-pass is (1 − z⁻²)² over two pairs of poles, whatever its edges. The numerator
(1 − z⁻²)² is therefore computed once for all three bands, and it also removes any constant offset exactly.

Rows that come faster than the top band needs are first averaged in twos, fours or more, which at least halves
the arithmetic. Averaging rows weakens vibration above the top band, and what remains aliases mostly into that
band.

numba's cache notices only a change of this file. After editing a compiled function that `accumulate` calls
from another module, touch this file too.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ingest.envelope.interference_kernel import InterferenceState, estimate
from ingest.envelope.sample_range import RangeState, note_extremes, unwrap
from ingest.envelope.tiles import GROUP, TILE
from slabwatch.arrays import F32, Bools
from slabwatch.jit import compiled

BANDS = 3
"""The compiled loop always filters this many bands, because a fixed number lets the compiler unroll the
loop.
"""
# A tile's state is SLOTS runs of TILE values. The first four slots hold the last two inputs and their
# differences. Each band then has five slots: the last two outputs of each of its two pole pairs, and its
# summed energy.
INPUT_SLOTS = 4
BAND_SLOTS = 5
SLOTS = INPUT_SLOTS + BANDS * BAND_SLOTS


def design(bands_hz: list[tuple[float, float]], rate_hz: float) -> tuple[F32, F32]:
    """Return the feedback coefficients by (band, 4), and the gain by which to multiply each band's energy."""
    from scipy.signal import butter  # imported late: it takes a second, and scans files do not need it

    feedback = np.zeros((BANDS, 4), np.float32)
    gain = np.zeros(len(bands_hz), np.float32)
    for band, edges in enumerate(bands_hz):
        sections = butter(2, edges, "bandpass", fs=rate_hz, output="sos")
        feedback[band] = -sections[:, 4:].ravel()
        gain[band] = np.prod(sections[:, 0]) ** 2
    return feedback, gain


def new_state(channels: int) -> F32:
    """Return a zeroed filter state, with one row for each tile (a group of channels filtered together),
    holding each state variable for all of the tile's channels in turn.
    """
    return np.zeros((-(-channels // TILE), SLOTS * TILE), np.float32)


@compiled(inline=True, fast=True)
def _filter_band(state: F32, at: int, a: tuple[Any, ...], run: tuple[Any, ...]) -> None:
    """Pass one channel's `run` of inputs through one band's poles `a`, and add up the output's energy."""
    p1, p2, q1, q2 = state[at], state[at + TILE], state[at + 2 * TILE], state[at + 3 * TILE]
    energy = state[at + 4 * TILE]
    for u in run:
        p = u + a[1] * p2 + a[0] * p1
        q = p + a[3] * q2 + a[2] * q1
        p1, p2, q1, q2, energy = p, p1, q, q1, energy + q * q
    state[at], state[at + TILE], state[at + 2 * TILE], state[at + 3 * TILE] = p1, p2, q1, q2
    state[at + 4 * TILE] = energy


@compiled(fast=True)
def _filter(x: F32, removed: F32 | None, feedback: F32, state: F32, width: int) -> None:
    """Pass GROUP averaged rows of one group of channels, laid end to end in `x`, through the filters of all
    bands. `removed`, laid out like `x`, is taken off the rows' differences first.
    """
    f = feedback
    low = f[0, 0], f[0, 1], f[0, 2], f[0, 3]
    middle = f[1, 0], f[1, 1], f[1, 2], f[1, 3]
    high = f[2, 0], f[2, 1], f[2, 2], f[2, 3]
    for c in range(width):
        x0, x1, x2, x3, x4 = x[c], x[c + TILE], x[c + 2 * TILE], x[c + 3 * TILE], x[c + 4 * TILE]
        d0, d1, d2, d3, d4 = x0 - state[c], x1 - state[c + TILE], x2 - x0, x3 - x1, x4 - x2
        if removed is not None:
            d0, d1, d2 = d0 - removed[c], d1 - removed[c + TILE], d2 - removed[c + 2 * TILE]
            d3, d4 = d3 - removed[c + 3 * TILE], d4 - removed[c + 4 * TILE]
        run = d0 - state[c + 2 * TILE], d1 - state[c + 3 * TILE], d2 - d0, d3 - d1, d4 - d2
        state[c], state[c + TILE], state[c + 2 * TILE], state[c + 3 * TILE] = x3, x4, d3, d4
        _filter_band(state, c + INPUT_SLOTS * TILE, low, run)
        _filter_band(state, c + (INPUT_SLOTS + BAND_SLOTS) * TILE, middle, run)
        _filter_band(state, c + (INPUT_SLOTS + 2 * BAND_SLOTS) * TILE, high, run)


@compiled(inline=True, fast=True)
def _average(samples: NDArray[Any], row: int, averaged: int, first: int, width: int, x: F32) -> None:
    """Average one tile's samples, from `row` on, into the GROUP rows of `x`."""
    share = np.float32(1 / max(averaged, 2))
    # Unsigned indices spare the test for a negative one, which would keep the loops from vectorising.
    start, channels = np.uint64(first), np.uint64(width)
    for member in range(GROUP):
        one, to = row + member * averaged, np.uint64(member * TILE)
        other = one + (averaged > 1)
        for c in range(channels):
            pair = np.float32(samples[one, start + c]) + np.float32(samples[other, start + c])
            x[to + c] = pair * share
        for more in range(one + 2, one + averaged):
            for c in range(channels):
                x[to + c] += np.float32(samples[more, start + c]) * share


@compiled(fast=True)
def accumulate(
    samples: NDArray[Any],
    averaged: int,
    feedback: F32,
    states: F32,
    ranges: RangeState,
    interference: InterferenceState,
) -> None:
    """Filter (row, channel) samples and add their energy to `states`, undoing wraps and interference.

    `averaged` rows are averaged into one. `averaged` must be 1 or even, and the number of rows must be a
    multiple of GROUP × `averaged`.
    """
    x, removed = np.empty(GROUP * TILE, np.float32), np.empty(GROUP * TILE, np.float32)
    for tile in range(len(states)):
        state, first = states[tile], tile * TILE
        width = min(TILE, samples.shape[1] - first)
        for row in range(0, len(samples), GROUP * averaged):
            may_wrap = note_extremes(samples, row, averaged, tile, width, ranges)
            _average(samples, row, averaged, first, width, x)
            if may_wrap:
                unwrap(samples, row, averaged, tile, width, ranges, x, state)
            if len(interference.notches) or len(interference.reference):
                estimate(x, state, row // averaged, tile, width, interference, removed)
                _filter(x, removed, feedback, state, width)
            else:
                _filter(x, None, feedback, state, width)
    last, newest = ranges.last, samples[-1]
    for c in range(len(last)):
        last[c] = newest[c]


@compiled(inline=True)
def _reset_channel(state: F32, c: int, value: float) -> None:
    """Put a channel's filters in the steady state for a constant input, so that an offset does not ring."""
    state[c] = state[c + TILE] = value
    state[c + 2 * TILE] = state[c + 3 * TILE] = 0
    for slot in range(INPUT_SLOTS, SLOTS):
        if (slot - INPUT_SLOTS) % BAND_SLOTS != BAND_SLOTS - 1:
            state[c + slot * TILE] = 0


@compiled()
def restart(first_row: F32, states: F32) -> None:
    """Restart the filters from `first_row`, as after a gap, but keep the energy summed so far."""
    for channel in range(len(first_row)):
        _reset_channel(states[channel // TILE], channel % TILE, first_row[channel])


@compiled()
def collect_energy(states: F32, scale: F32, is_stuck: Bools, energy: F32) -> None:
    """Move the energy into `energy` (band, channel), as NaN where a channel is stuck or not finite.

    The filters of a stuck or non-finite channel are reset. Without that reset, one NaN would stay in a
    channel's filters for ever, and a silent channel would decay into denormal numbers, which are slow.
    """
    for tile in range(len(states)):
        state, first = states[tile], tile * TILE
        width = min(TILE, energy.shape[1] - first)
        broken = is_stuck[first : first + TILE].copy()
        for band in range(BANDS):
            at = (INPUT_SLOTS + band * BAND_SLOTS + BAND_SLOTS - 1) * TILE
            if band < len(energy):
                out, summed, factor = energy[band, first : first + TILE], state[at : at + TILE], scale[band]
                for c in range(width):
                    out[c] = mean = summed[c] * factor
                    broken[c] |= not (mean > 0) & (mean < np.float32(np.inf))
            state[at : at + TILE] = 0
        for c in range(width):
            if broken[c]:
                energy[:, first + c] = np.nan
                _reset_channel(state, c, state[c + TILE])
