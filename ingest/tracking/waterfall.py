"""The recent past of the fibre: levels by cell for the tracker, energies by channel for the scans."""

from collections import deque

import numpy as np
from numpy.typing import NDArray

from slabwatch.arrays import F32, F64, Ints
from slabwatch.jit import compiled

CELL_M = 5.0
TRACKED_BANDS = 2
"""Trains are followed in the bands up to 150 Hz, which hold most of their energy."""
HISTORY_S = 180.0
"""A 600 m train at 20 km/h needs nearly this long to clear a window."""
LOUD_DB = 10.0

FLOOR_BLOCK_S = 1.0
FLOOR_SPELL_S = 20.0
FLOOR_SPELLS = 15
FLOOR_DROP_DB = 3.0
"""The floor is never more than this above the quietest second of the present spell."""
START_UP_S = 60.0
BORROWED_DB = 6.0
"""At start-up, a cell louder than the quiet part of the fibre by more than this may be under a train."""

with np.errstate(invalid="ignore"):
    HALF_DB: F32 = 10 * np.log10((np.arange(1 << 16, dtype=np.uint32) << 16 | 0x8000).view(np.float32))
    """The level of each upper half of a float32. Looking it up costs a tenth of a logarithm."""


class NoiseFloor:
    """Each channel's floor: the lower quartile, over five minutes, of each spell's quietest second."""

    def __init__(self, channels: int, frame_s: float) -> None:
        self.db = np.full(channels, np.nan, np.float32)
        self._block_frames = max(1, round(FLOOR_BLOCK_S / frame_s))
        self._block = np.zeros(channels, np.float32)
        self._quietest = self.db.copy()
        self._settled = self.db.copy()
        self._spells: deque[F32] = deque(maxlen=FLOOR_SPELLS)
        self._frames = 0

    def add(self, level_db: F32) -> bool:
        """Take in a frame, and say whether the floor has moved."""
        self._block += level_db
        self._frames += 1
        blocks, within = divmod(self._frames, self._block_frames)
        if within:
            return False
        np.fmin(self._quietest, self._block / self._block_frames, out=self._quietest)
        self._block[:] = 0
        allowance = FLOOR_DROP_DB if len(self._spells) >= 4 else 0.0
        floor = np.fmin(self._settled, self._quietest + np.float32(allowance))
        self.db = np.where(np.isnan(floor), self.db, floor)
        if blocks % round(FLOOR_SPELL_S / FLOOR_BLOCK_S) == 0:
            self._spells.append(self._quietest)
            self._settled = np.sort(self._spells, axis=0)[(len(self._spells) - 1) // 4]
            self._quietest = np.full_like(self.db, np.nan)
        return True


@compiled()
def _pool(level_db: F32, floor_db: F32, channels: Ints, bounds: Ints, cell_db: F32) -> None:
    """Each cell's mean level. Pooling in dB keeps one loud channel from drowning its cell, and going by
    way of the floor keeps a channel that drops out from moving it."""
    for cell in range(len(cell_db)):
        over, floor, heard, known = 0.0, 0.0, 0, 0
        for channel in channels[bounds[cell] : bounds[cell + 1]]:
            if np.isnan(floor_db[channel]):
                floor_db[channel] = level_db[channel]
            if not np.isnan(floor_db[channel]):
                floor += floor_db[channel]
                known += 1
            if not np.isnan(level_db[channel]):
                over += level_db[channel] - floor_db[channel]
                heard += 1
        cell_db[cell] = over / heard + floor / known if heard else np.nan


@compiled()
def _keep(energy: F32, halves: NDArray[np.uint16], half_db: F32) -> F32:
    """Put (band, channel) energy into the ring, and give each channel's level in the tracked bands."""
    bits, tracked = energy.view(np.uint32), np.zeros(energy.shape[1], np.float32)
    for band in range(len(energy)):
        for channel in range(energy.shape[1]):
            halves[band, channel] = bits[band, channel] >> 16
        for channel in range(energy.shape[1] if band < TRACKED_BANDS else 0):
            tracked[channel] += energy[band, channel]
    tracked_bits = tracked.view(np.uint32)
    for channel in range(len(tracked)):
        tracked[channel] = half_db[tracked_bits[channel] >> 16]
    return tracked


class Waterfall:
    """Rings of frames, in which frame `k` lies at `k % depth`."""

    def __init__(self, chainage_m: F64, bands: int, frame_s: float) -> None:
        self.chainage_m, self.frame_s = chainage_m, frame_s
        self.depth = max(16, round(HISTORY_S / frame_s))
        self.frames = 0
        beside = np.flatnonzero(np.isfinite(chainage_m))
        self._channels = beside[np.argsort(chainage_m[beside], kind="stable")]
        rising = chainage_m[self._channels]
        starts = np.flatnonzero(np.diff((rising - rising[:1]) // CELL_M, prepend=-1))
        self._bounds = np.append(starts, len(rising))
        self.cell_m: F64 = np.add.reduceat(rising, starts) / np.diff(self._bounds)
        """Each cell's chainage, rising."""

        self.floor = NoiseFloor(len(chainage_m), frame_s)
        self.own_floor_db = np.full(len(starts), np.nan, np.float32)
        self.cell_floor_db = self.own_floor_db.copy()
        """(cell): at start-up, no higher than the rest of the fibre suggests."""
        self.cell_db = np.empty((self.depth, len(starts)), np.float32)
        """(frame, cell), not yet over the floor: a search applies the floor as it is known by then."""
        self.is_hole = np.ones(self.depth, bool)
        self.last_loud = np.zeros(len(starts), np.int64)
        self.energy: NDArray[np.uint16] = np.empty((self.depth, bands, len(chainage_m)), np.uint16)
        """(frame, band, channel) as the upper halves of float32, which is exact to 0.03 dB."""

    @property
    def starting_up(self) -> bool:
        return self.frames * self.frame_s < START_UP_S

    def add(self, energy: F32) -> None:
        at = self.frames % self.depth
        self.is_hole[at] = False
        level_db = _keep(energy, self.energy[at], HALF_DB)
        moved = self.floor.add(level_db)
        _pool(level_db, self.floor.db, self._channels, self._bounds, self.cell_db[at])
        if moved or not self.frames:
            _pool(self.floor.db, self.floor.db, self._channels, self._bounds, self.own_floor_db)
            known = np.sort(self.own_floor_db[np.isfinite(self.own_floor_db)]) if self.starting_up else ()
            ceiling_db = known[len(known) // 5] + BORROWED_DB if len(known) else np.inf
            floor_db = np.minimum(self.own_floor_db, np.float32(ceiling_db))
            # A floor that falls at start-up shows that what went before was loud.
            self.last_loud[floor_db < self.cell_floor_db - BORROWED_DB] = self.frames + 1
            self.cell_floor_db = floor_db
        self.frames += 1
        self.last_loud[self.cell_db[at] > self.cell_floor_db + LOUD_DB] = self.frames

    def add_holes(self, frames: int) -> None:
        at = (self.frames + np.arange(min(frames, self.depth))) % self.depth
        self.is_hole[at], self.cell_db[at] = True, np.nan
        self.energy[at] = np.float32(np.nan).view(np.uint32) >> 16
        self.frames += frames

    def over_floor(self, cells: slice, first: int) -> F32:
        """(cell, frame) in dB over the floor, from frame `first` up to now."""
        recent = self.cell_db[np.arange(first, self.frames) % self.depth, cells]
        return np.ascontiguousarray((recent - self.cell_floor_db[cells]).T)
