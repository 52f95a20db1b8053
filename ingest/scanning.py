"""Cuts a train's scan from the waterfall as the train goes."""

import numpy as np
from numpy.typing import NDArray

from ingest.trace import Trace
from ingest.waterfall import TRACKED_BANDS, Waterfall
from slabwatch.arrays import F32, F64, Ints
from slabwatch.jit import compiled

TRIM = 0.15
"""The share of the pulse left out at each end, where the level is still rising or falling."""
BACKGROUND_M = (100.0, 60.0)
"""A channel's background is what it heard while the train was this far away, and coming."""
MIN_CONTRAST_DB = 6.0
"""With less over its background, a channel is deaf, noisy or beside a machine."""
CLEARANCE_M = 30.0


@compiled()
def _mean_energy(ring: NDArray[np.uint16], now: int, channels: Ints, first: F64, last: F64) -> F32:
    """(band, channel) between two frames; NaN if any of them is a hole or is not in the ring."""
    depth, bands, _ = ring.shape
    mean = np.full((bands, len(channels)), np.nan, np.float32)
    for at, channel in enumerate(channels):
        begin, end = round(first[at]), round(last[at]) + 1
        if max(0, now - depth) <= begin < end <= now:
            for band in range(bands):
                total = 0.0
                for frame in range(begin, end):
                    # The half step makes up for the bits cut off.
                    bits = np.uint32((np.uint32(ring[frame % depth, band, channel]) << 16) | 0x8000)
                    total += bits.view(np.float32)
                mean[band, at] = total / (end - begin)
    return mean


def levels_under(waterfall: Waterfall, trace: Trace, channels: Ints, chainage_m: F64) -> F32:
    """(band, channel) in dB while the train was over these channels; NaN where it was not heard whole."""
    head, tail = trace.edges_at(chainage_m)
    trim, pace = TRIM * (tail - head), abs(trace.slowness)
    ring, now = waterfall.energy, waterfall.frames
    energy = _mean_energy(ring, now, channels, head + trim, tail - trim)
    far, near = (head - distance_m * pace for distance_m in BACKGROUND_M)
    background = _mean_energy(ring, now, channels, far, near)
    heard_db, background_db = (10 * np.log10(e[:TRACKED_BANDS].sum(axis=0)) for e in (energy, background))
    clear = heard_db - np.fmax(background_db, waterfall.floor.db[channels]) >= MIN_CONTRAST_DB
    return np.where(clear, 10 * np.log10(energy), np.nan).astype(np.float32)


def spoiled_by(other: Trace, trace: Trace, chainage_m: F64) -> NDArray[np.bool_]:
    """Where the other vehicle was near these places while the train was over them."""
    head, tail = trace.edges_at(chainage_m)
    other_head, other_tail = other.edges_at(chainage_m)
    clearance = CLEARANCE_M * abs(other.slowness)
    return np.asarray((other_head - clearance < tail) & (other_tail + clearance > head))
