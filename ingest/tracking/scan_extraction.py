"""Cuts a train's scan from the waterfall as the train goes."""

import numpy as np
from numpy.typing import NDArray

from ingest.tracking.trajectory import Trajectory
from ingest.tracking.waterfall import TRACKED_BANDS, Waterfall
from slabwatch.arrays import F32, F64, Ints
from slabwatch.jit import compiled

TRIM = 0.15
"""The share of the pulse left out at each end, where the level is still rising or falling."""
BACKGROUND_M = (100.0, 60.0)
"""A channel's background is what it heard while the train was this far away, and coming."""
MIN_CONTRAST_DB = 6.0
"""With less over its background, a channel is deaf, noisy or beside a machine."""
AS_LOUD_DB = 6.0
"""A vehicle that is no train still spoils the scan of one that is less than this much louder."""


@compiled()
def _mean_energy(ring: NDArray[np.uint16], now: int, channels: Ints, first: F64, last: F64) -> F32:
    """(band, channel) between two frames; NaN if any of them is a hole or is not in the ring."""
    depth, bands, _ = ring.shape
    mean = np.full((bands, len(channels)), np.nan, np.float32)
    for at, channel in enumerate(channels):
        begin, end = round(first[at]), round(last[at]) + 1
        if max(0, now - depth) <= begin < end <= now:
            for band in range(bands):
                total = np.float32(0)
                for frame in range(begin, end):
                    # The half step makes up for the bits cut off.
                    bits = np.uint32((np.uint32(ring[frame % depth, band, channel]) << 16) | 0x8000)
                    total += bits.view(np.float32)
                mean[band, at] = total / (end - begin)
    return mean


class Scanner:
    """One train's scan so far."""

    def __init__(self, waterfall: Waterfall) -> None:
        self._waterfall = waterfall
        self._level_db = np.full(waterfall.energy.shape[1:], np.nan, np.float32)
        self._uncut = np.isfinite(waterfall.chainage_m)
        self.taken: set[int] = set()
        """The sections that have been given out."""

    def advance(self, trace: Trajectory, beyond_m: float) -> None:
        """Cut the channels that the trace has reached, while the waterfall still holds them."""
        waterfall = self._waterfall
        reached = (waterfall.chainage_m >= trace.x[0] - beyond_m) & (
            waterfall.chainage_m <= trace.x[-1] + beyond_m
        )
        channels = np.flatnonzero(self._uncut & reached)
        self._uncut[channels] = False
        head, tail = trace.edges_at(waterfall.chainage_m[channels])
        trim, ring, now = TRIM * (tail - head), waterfall.energy, waterfall.frames
        energy = _mean_energy(ring, now, channels, head + trim, tail - trim)
        far, near = (head - distance_m * abs(trace.slowness) for distance_m in BACKGROUND_M)
        background = _mean_energy(ring, now, channels, far, near)
        heard_db, background_db = (10 * np.log10(e[:TRACKED_BANDS].sum(axis=0)) for e in (energy, background))
        clear = heard_db - np.fmax(background_db, waterfall.floor.db[channels]) >= MIN_CONTRAST_DB
        self._level_db[:, channels] = np.where(clear, 10 * np.log10(energy), np.nan)

    def take(
        self, channels: slice, trace: Trajectory, trains: list[Trajectory], others: list[Trajectory]
    ) -> F32:
        """(band, channel) in dB; NaN where the train was not followed, or not alone."""
        chainage_m = np.nan_to_num(self._waterfall.chainage_m[channels], nan=trace.x[0])
        clean = trace.followed(chainage_m)
        for train in trains:
            clean &= ~trace.meets(train, chainage_m)
        for other in others:
            if other.level_db > trace.level_db - AS_LOUD_DB:
                clean &= ~(trace.meets(other, chainage_m) & other.followed(chainage_m))
        return np.where(clean, self._level_db[:, channels], np.float32(np.nan))
