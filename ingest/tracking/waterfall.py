"""The last minutes of the fibre: each cell's level for following trains, and each channel's for scans."""

from collections import deque

import numpy as np
from numpy.typing import NDArray

from ingest.envelope.bands import TRACKED_BANDS
from ingest.tracking.parameters import NoiseFloorParameters, TrackerParameters
from slabwatch.arrays import F32, F64, Bools, Ints
from slabwatch.jit import compiled

CELL_M = 5.0
"""Channels are averaged into cells this long, so that tracking costs the same at any channel spacing."""
OVERLOADED = 0x8000
"""An energy is never negative, so the sign bit of a stored one marks a channel that was overloaded."""
MIN_DEPTH_FRAMES = 16
"""The waterfall holds at least this many frames, even for a recording whose frames are very far apart."""

with np.errstate(invalid="ignore"):
    DB_BY_UPPER_BITS: F32 = 10 * np.log10(
        (np.arange(1 << 16, dtype=np.uint32) << 16 | 0x8000).view(np.float32)
    )
    """A table of float32 energies in dB, indexed by the energy's upper 16 bits. A look-up in the table takes
    a tenth of the time of computing a logarithm.
    """


class NoiseFloor:
    """Estimates each channel's level with no vehicle near.

    The quietest second of every 20 s is kept for five minutes, and the floor is the lower quartile of those.
    """

    def __init__(self, channels: int, frame_s: float, parameters: NoiseFloorParameters) -> None:
        self._parameters = parameters
        self.db = np.full(channels, np.nan, np.float32)
        """The noise floor of each channel; NaN until the channel has been heard."""
        self._block_frames = max(1, round(parameters.block_s / frame_s))
        self._block_total_db = np.zeros(channels, np.float32)
        self._quietest_db = self.db.copy()
        self._long_term_db = self.db.copy()
        self._intervals_db: deque[F32] = deque(maxlen=parameters.kept_intervals)
        self._frames = 0

    def add(self, level_db: F32) -> bool:
        """Take in one frame's level for each channel, and return whether the floor was updated."""
        self._block_total_db += level_db
        self._frames += 1
        blocks, within_block = divmod(self._frames, self._block_frames)
        if within_block:
            return False
        parameters = self._parameters
        np.fmin(self._quietest_db, self._block_total_db / self._block_frames, out=self._quietest_db)
        self._block_total_db[:] = 0
        warmed_up = len(self._intervals_db) >= parameters.warm_up_intervals
        allowance_db = parameters.max_above_quietest_db if warmed_up else 0.0
        floor_db = np.fmin(self._long_term_db, self._quietest_db + np.float32(allowance_db))
        self.db = np.where(np.isnan(floor_db), self.db, floor_db)
        if blocks % round(parameters.interval_s / parameters.block_s) == 0:
            self._intervals_db.append(self._quietest_db)
            rank = int((len(self._intervals_db) - 1) * parameters.quantile_share)
            self._long_term_db = np.sort(self._intervals_db, axis=0)[rank]
            self._quietest_db = np.full_like(self.db, np.nan)
        return True


@compiled()
def _average_into_cells(level_db: F32, floor_db: F32, channels: Ints, bounds: Ints, cell_db: F32) -> None:
    """Write the mean level of each cell's channels into `cell_db`.

    The mean is taken in dB, so that one loud channel does not dominate its cell. Levels are averaged relative
    to their channels' noise floors, so that the cell's level does not jump when a channel drops out.
    """
    for cell in range(len(cell_db)):
        total_over_db, heard = 0.0, 0
        total_floor_db, known = 0.0, 0
        for channel in channels[bounds[cell] : bounds[cell + 1]]:
            if np.isnan(floor_db[channel]):
                floor_db[channel] = level_db[channel]
            if not np.isnan(floor_db[channel]):
                total_floor_db += floor_db[channel]
                known += 1
            if not np.isnan(level_db[channel]):
                total_over_db += level_db[channel] - floor_db[channel]
                heard += 1
        cell_db[cell] = total_over_db / heard + total_floor_db / known if heard else np.nan


@compiled()
def _store_energy(energy: F32, upper_bits: NDArray[np.uint16], db_by_upper_bits: F32) -> F32:
    """Store (band, channel) energy at half precision in `upper_bits`, and return each channel's level in dB
    in the bands used for tracking.
    """
    bits = energy.view(np.uint32)
    tracked = np.zeros(energy.shape[1], np.float32)
    for band in range(len(energy)):
        for channel in range(energy.shape[1]):
            upper_bits[band, channel] = bits[band, channel] >> 16
        for channel in range(energy.shape[1] if band < TRACKED_BANDS else 0):
            tracked[channel] += energy[band, channel]
    tracked_bits = tracked.view(np.uint32)
    for channel in range(len(tracked)):
        tracked[channel] = db_by_upper_bits[tracked_bits[channel] >> 16]
    return tracked


class Waterfall:
    """The most recent `depth` frames, in ring buffers: frame number `k` is at index `k % depth`."""

    def __init__(self, chainage_m: F64, bands: int, frame_s: float, parameters: TrackerParameters) -> None:
        self._parameters = parameters.waterfall
        self.chainage_m = chainage_m
        """The chainage of each channel; NaN for a channel that is not beside the track."""
        self.frame_s = frame_s
        self.depth = max(MIN_DEPTH_FRAMES, round(parameters.waterfall.history_s / frame_s))
        self.frames = 0
        """How many frames have been added, gaps included. The tracker uses this count as its clock."""
        on_track = np.flatnonzero(np.isfinite(chainage_m))
        self._channels = on_track[np.argsort(chainage_m[on_track], kind="stable")]
        sorted_m = chainage_m[self._channels]
        starts = np.flatnonzero(np.diff((sorted_m - sorted_m[:1]) // CELL_M, prepend=-1))
        self._bounds = np.append(starts, len(sorted_m))
        self.cell_m: F64 = np.add.reduceat(sorted_m, starts) / np.diff(self._bounds)
        """The chainage of each cell, in increasing order."""

        self.floor = NoiseFloor(len(chainage_m), frame_s, parameters.noise_floor)
        self.measured_floor_db = np.full(len(starts), np.nan, np.float32)
        """The mean noise floor of each cell's channels."""
        self.cell_floor_db = self.measured_floor_db.copy()
        """The noise floor that searches use for each cell: the measured one, but capped at start-up in case a
        train was there.
        """
        self.cell_db = np.empty((self.depth, len(starts)), np.float32)
        """Levels by (frame, cell). Levels are stored without subtracting the noise floor, so that a search
        can subtract the newest estimate of it.
        """
        self.is_gap = np.ones(self.depth, bool)
        """Whether each frame is missing from the stream."""
        self.last_loud_frame = np.zeros(len(starts), np.int64)
        """For each cell, the frame count when it was last loud."""
        self.energy: NDArray[np.uint16] = np.empty((self.depth, bands, len(chainage_m)), np.uint16)
        """Energies by (frame, band, channel), as the upper 16 bits of float32, which is exact to 0.03 dB."""

    def add(self, energy: F32, overloaded: Bools | None = None) -> None:
        """Append one frame of (band, channel) energy, with whether each channel was overloaded."""
        at = self.frames % self.depth
        self.is_gap[at] = False
        level_db = _store_energy(energy, self.energy[at], DB_BY_UPPER_BITS)
        if overloaded is not None:
            self.energy[at, 0, overloaded.nonzero()] |= OVERLOADED
        floor_updated = self.floor.add(level_db)
        _average_into_cells(level_db, self.floor.db, self._channels, self._bounds, self.cell_db[at])
        if floor_updated or not self.frames:
            self._update_cell_floors()
        self.frames += 1
        self.last_loud_frame[self.cell_db[at] > self.cell_floor_db + self._parameters.loud_db] = self.frames

    def _update_cell_floors(self) -> None:
        parameters, measured_db = self._parameters, self.measured_floor_db
        _average_into_cells(self.floor.db, self.floor.db, self._channels, self._bounds, measured_db)
        cap_db = np.inf
        if self.frames * self.frame_s < parameters.start_up_s:
            known_db = np.sort(measured_db[np.isfinite(measured_db)])
            if len(known_db):
                quiet_db = known_db[int(len(known_db) * parameters.start_up_quiet_share)]
                cap_db = quiet_db + parameters.start_up_margin_db
        floor_db = np.minimum(measured_db, np.float32(cap_db))
        # A floor that falls sharply shows that the earlier frames were loud, so they must be searched.
        self.last_loud_frame[floor_db < self.cell_floor_db - parameters.start_up_margin_db] = self.frames + 1
        self.cell_floor_db = floor_db

    def add_gap(self, frames: int) -> None:
        """Append this many missing frames, as NaN."""
        at = (self.frames + np.arange(min(frames, self.depth))) % self.depth
        self.is_gap[at] = True
        self.cell_db[at] = np.nan
        self.energy[at] = np.float32(np.nan).view(np.uint32) >> 16
        self.frames += frames

    def over_floor(self, cells: slice, first_frame: int) -> F32:
        """Return levels by (cell, frame) in dB above the noise floor, from `first_frame` up to now."""
        recent_db = self.cell_db[np.arange(first_frame, self.frames) % self.depth, cells]
        return np.ascontiguousarray((recent_db - self.cell_floor_db[cells]).T)
