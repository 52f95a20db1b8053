"""Measures a train's scan: the level of each channel while the train was over it."""

import numpy as np
from numpy.typing import NDArray

from ingest.envelope.bands import TRACKED_BANDS
from ingest.tracking.parameters import ScanParameters
from ingest.tracking.trajectory import Trajectory
from ingest.tracking.waterfall import OVERLOADED, Waterfall
from slabwatch.arrays import F32, F64, Bools, Ints
from slabwatch.jit import compiled

STORED_STEPS_PER_DB = 128 / (10 * np.log10(2))
"""Read as an integer, a stored energy is nearly a logarithm, with 128 steps to each doubling."""
SLIP_FALL_DB = 2.0
"""A phase slip is a step, so it is at least this much weaker in every band above the lowest. A wheel's blow
on a defect is not, and must stay in the scan.
"""


@compiled()
def _mean_energy(
    ring: NDArray[np.uint16],
    now: int,
    channels: Ints,
    first: F64,
    last: F64,
    max_overloaded_share: float,
    slip_db: float,
) -> tuple[F32, Bools]:
    """Return the mean energy by (band, channel), from each channel's `first` frame to its `last`, and whether
    each channel was spoilt.

    A mean is NaN if any of its frames is a gap, or is not in the waterfall's ring buffer. It is also NaN for
    a spoilt channel: one overloaded in too many frames, or with a slip `slip_db` above the rest in band 0.
    """
    depth, bands, _ = ring.shape
    mean = np.full((bands, len(channels)), np.nan, np.float32)
    is_spoilt = np.zeros(len(channels), np.bool_)
    for at, channel in enumerate(channels):
        begin, end = round(first[at]), round(last[at]) + 1
        if not max(0, now - depth) <= begin < end <= now:
            continue
        frames, lowest_peak = end - begin, 0
        is_overloaded = has_slip = False
        for band in range(bands):
            total, index = np.float32(0), begin % depth
            overloaded = steps = most_steps = 0
            for _ in range(frames):
                stored = ring[index, band, channel] & (OVERLOADED - 1)
                overloaded += ring[index, band, channel] >= OVERLOADED
                steps, most_steps = steps + stored, max(most_steps, stored)
                # The lower 16 bits were not stored. Their middle value, 0x8000, avoids a bias.
                total += np.uint32((np.uint32(stored) << 16) | 0x8000).view(np.float32)
                index = index + 1 if index + 1 < depth else 0
            if band == 0:
                is_overloaded, lowest_peak = overloaded > max_overloaded_share * frames, most_steps
                has_slip = most_steps - steps / frames > slip_db * STORED_STEPS_PER_DB
            elif most_steps > lowest_peak - SLIP_FALL_DB * STORED_STEPS_PER_DB:
                has_slip = False
            mean[band, at] = total / frames
        if is_overloaded or has_slip:
            is_spoilt[at], mean[:, at] = True, np.nan
    return mean, is_spoilt


class ScanExtractor:
    """Collects one train's scan as the train goes, because the waterfall keeps only the last minutes."""

    def __init__(self, waterfall: Waterfall, parameters: ScanParameters) -> None:
        self._waterfall = waterfall
        self._parameters = parameters
        self._level_db = np.full(waterfall.energy.shape[1:], np.nan, np.float32)
        self._unmeasured = np.isfinite(waterfall.chainage_m)
        self.is_spoilt = np.zeros(len(self._unmeasured), bool)
        """Whether each channel is masked because it was overloaded, or slipped, under this train."""
        self.reported_sections: set[int] = set()

    def measure_passed_channels(self, trajectory: Trajectory, beyond_m: float) -> None:
        """Measure the train's level at each channel that it has newly passed, up to `beyond_m` past where it
        was seen.
        """
        waterfall, parameters = self._waterfall, self._parameters
        low_m, high_m = trajectory.cell_m[0] - beyond_m, trajectory.cell_m[-1] + beyond_m
        reached = (waterfall.chainage_m >= low_m) & (waterfall.chainage_m <= high_m)
        channels = np.flatnonzero(self._unmeasured & reached)
        self._unmeasured[channels] = False
        head, tail = trajectory.edges_at(waterfall.chainage_m[channels])
        trim = parameters.trim_share * (tail - head)
        energy, self.is_spoilt[channels] = _mean_energy(
            waterfall.energy,
            waterfall.frames,
            channels,
            head + trim,
            tail - trim,
            parameters.max_overloaded_share,
            parameters.slip_db,
        )
        first = head - parameters.background_from_m * trajectory.pace
        last = head - parameters.background_to_m * trajectory.pace
        background, _ = _mean_energy(waterfall.energy, waterfall.frames, channels, first, last, 1.0, np.inf)
        train_db = 10 * np.log10(energy[:TRACKED_BANDS].sum(axis=0))
        background_db = 10 * np.log10(background[:TRACKED_BANDS].sum(axis=0))
        clear = train_db - np.fmax(background_db, waterfall.floor.db[channels]) >= parameters.min_contrast_db
        self._level_db[:, channels] = np.where(clear, 10 * np.log10(energy), np.nan)

    def masked_levels(
        self, channels: slice, trajectory: Trajectory, oncoming: list[Trajectory], others: list[Trajectory]
    ) -> F32:
        """Return levels in dB by (band, channel), with NaN where the train was not followed or not alone.

        An oncoming train always masks the places where it was met. Any other vehicle masks a place only if it
        is nearly as loud as the train.
        """
        chainage_m = np.nan_to_num(self._waterfall.chainage_m[channels], nan=trajectory.cell_m[0])
        clean = trajectory.followed(chainage_m)
        for train in oncoming:
            clean &= ~trajectory.meets(train, chainage_m)
        for other in others:
            if other.level_db > trajectory.level_db - self._parameters.min_lead_over_vehicle_db:
                clean &= ~(trajectory.meets(other, chainage_m) & other.followed(chainage_m))
        return np.where(clean, self._level_db[:, channels], np.float32(np.nan))
