"""The compiled loops that work out how much of each channel is steady tones and common-mode noise.

They work on *differences*: each averaged row less the one two before it. The band filters begin with that
step anyway, and it leaves neither an offset nor a wrap.
"""

from typing import NamedTuple

import numpy as np

from ingest.envelope.tiles import GROUP, TILE
from slabwatch.arrays import F32
from slabwatch.jit import compiled


class InterferenceState(NamedTuple):
    """What is taken out of the rows. With no notches and an empty reference, nothing is."""

    notches: F32
    """By (tone, 3): the gain and the two feedback coefficients of a narrow band-pass at each tone."""
    resonators: F32
    """The state of those band-passes, by (tone, 2, channel)."""
    reference: F32
    """The common-mode noise in each of the block's differences, with the tones taken out."""
    gains: F32
    """How strongly each channel carries the reference."""
    unexplained: F32
    """For each channel, the frame's sum of the reference times what is left of the channel."""


@compiled(fast=True)
def take_out_tones(row: F32, notches: F32, resonators: F32, first: int) -> None:
    """Take the tones out of one row of differences, whose channels begin at `first`."""
    for tone in range(len(notches)):
        gain, a1, a2 = notches[tone, 0], notches[tone, 1], notches[tone, 2]
        last, earlier = resonators[tone, 0, first:], resonators[tone, 1, first:]
        for c in range(len(row)):
            now = row[c] + a1 * last[c] + a2 * earlier[c]
            row[c] -= gain * (now - earlier[c])
            earlier[c], last[c] = last[c], now


@compiled()
def take_out_tones_in_time(rows: F32, notches: F32, resonators: F32) -> None:
    """Take the tones out of (row, channel) differences."""
    for row in range(len(rows)):
        take_out_tones(rows[row], notches, resonators, 0)


@compiled(fast=True)
def estimate(
    x: F32, inputs: F32, at: int, tile: int, width: int, interference: InterferenceState, removed: F32
) -> None:
    """Write into `removed` the interference in the differences of `x`, one group of a tile's averaged rows.

    `inputs` begins with the two rows before `x`, and `at` is the group's first row in the reference.
    """
    first = tile * TILE
    gains, unexplained = interference.gains[first:], interference.unexplained[first:]
    for member in range(GROUP):
        now, left = x[member * TILE :], removed[member * TILE : member * TILE + width]
        before = inputs[member * TILE :] if member < 2 else x[(member - 2) * TILE :]
        for c in range(width):
            left[c] = now[c] - before[c]
        take_out_tones(left, interference.notches, interference.resonators, first)
        if len(interference.reference):
            common = interference.reference[at + member]
            for c in range(width):
                left[c] -= gains[c] * common
                unexplained[c] += left[c] * common
        for c in range(width):
            left[c] = now[c] - before[c] - left[c]


@compiled(fast=True)
def learn_gains(
    interference: InterferenceState, power: float, noise: F32, certainty: F32, kept: float
) -> None:
    """Move each channel's gain towards what this frame showed, and reset the channels that broke in it.

    This is a least-squares fit in which a frame counts by the reference's `power` over the channel's `noise`,
    so that trains count for little. `certainty` is the weight of earlier frames, of which the share `kept`
    lasts.
    """
    gains, unexplained = interference.gains, interference.unexplained
    for c in range(len(gains) if power > 0 else 0):
        total = np.float32(kept) * certainty[c] + np.float32(power) / noise[c]
        gain = gains[c] + unexplained[c] / noise[c] / total
        is_sound = abs(gain) < np.float32(np.inf)
        gains[c], certainty[c] = (gain, total) if is_sound else (gains[c], certainty[c])
    unexplained[:] = 0
    for c in range(len(gains)):
        if np.isnan(noise[c]):
            interference.resonators[:, :, c] = 0
