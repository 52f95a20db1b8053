"""Measures a vehicle's level and length from how the vibration rises and falls as it passes, averaged over
the places that it passed.
"""

from dataclasses import dataclass

import numpy as np

from ingest.tracking import slant_stack
from ingest.tracking.parameters import ProfileParameters
from ingest.tracking.slant_stack import Mask
from slabwatch.arrays import F32, F64


@dataclass(frozen=True)
class LevelProfile:
    """How the vibration rises and falls as one vehicle passes, averaged over the places along its path."""

    level_db: float
    """The vehicle's level above the noise floor."""
    head_frames: float
    """The time, in frames, from the vehicle's line on the waterfall to its head; negative when the head
    passes first.
    """
    tail_frames: float
    """The time, in frames, from the vehicle's line on the waterfall to its tail."""
    falls_db: tuple[float, float]
    """How far the level has fallen a little ahead of the head and behind the tail; NaN where hidden."""

    @classmethod
    def across(
        cls, levels_db: F32, mask: Mask, line: F64, slowness: float, parameters: ProfileParameters
    ) -> "LevelProfile":
        """Measure the profile of (cell, frame) levels across `line`, which gives a frame for each cell."""
        pace, dip = abs(slowness), dip_frames(slowness, parameters)
        fall_frames = round(parameters.fall_distance_m * pace)
        centre = min(2 * levels_db.shape[1], round(parameters.longest_vehicle_m * pace)) + fall_frames
        mean_db = slant_stack.parallel_line_levels(
            levels_db, mask, line - centre, 2 * centre + 1, parameters.min_visible_share
        )
        near_db = np.fmax(mean_db[centre - dip : centre + dip + 1], -np.inf)  # NaN becomes -inf
        peak, level_db = centre - dip + int(near_db.argmax()), float(near_db.max())
        if level_db < parameters.edge_db:
            return cls(0.0, 0.0, 0.0, (np.nan, np.nan))

        # The peak may be a locomotive or a flat wheel. A long, even plateau around it is the train's level.
        lowest_db = max(level_db - parameters.max_peak_db, level_db * parameters.min_plateau_share)
        first, last = (round(slant_stack.find_edge(mean_db, peak, way, lowest_db, dip)[0]) for way in (-1, 1))
        if last - first > parameters.min_plateau_m * pace:
            plateau_db = mean_db[first : last + 1]
            plateau_db = np.sort(plateau_db[~np.isnan(plateau_db)])
            upper_quartile_db = plateau_db[len(plateau_db) * 3 // 4]
            if upper_quartile_db - plateau_db[len(plateau_db) // 4] < parameters.max_plateau_spread_db:
                level_db = min(level_db, upper_quartile_db)

        # Averaging over cells fills the dips between bogies, so a dip of half the length ends the vehicle.
        edge_db = level_db - parameters.edge_db
        head, tail = (slant_stack.find_edge(mean_db, peak, way, edge_db, dip // 2)[0] for way in (-1, 1))
        beyond = np.clip([round(head) - fall_frames, round(tail) + fall_frames], 0, 2 * centre)
        ahead_db, behind_db = mean_db[beyond]
        return cls(level_db, head - centre, tail - centre, (level_db - ahead_db, level_db - behind_db))

    @property
    def duration_frames(self) -> float:
        return self.tail_frames - self.head_frames

    @property
    def both_ends_seen(self) -> bool:
        return not np.isnan(self.falls_db).any()


def dip_frames(slowness: float, parameters: ProfileParameters) -> int:
    """Return how many frames a dip in level must last to be the end of a vehicle of this slowness (frames per
    metre).
    """
    return max(2, round(parameters.max_dip_m * abs(slowness)))
