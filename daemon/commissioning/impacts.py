"""Finds impacts in the frames: short, local rises in level, such as a knock beside the cable makes."""

from collections import deque
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import maximum_filter1d

from ingest.envelope.bands import TRACKED_BANDS
from ingest.envelope.frames import Frame, frame_rows
from ingest.tracking.parameters import DEFAULT_PARAMETERS
from ingest.tracking.waterfall import NoiseFloor
from slabwatch.arrays import F32, F64

IMPACT_CELL_M = 1.5
"""Channels are averaged into cells this many metres long, finer than the tracker's, to place a tap well."""
FRAMES_BEFORE = 2
"""The background level before an impact is read this many frames before its peak, when it has not begun."""
FRAMES_AFTER = 3
"""The background level after an impact is read this many frames after its peak, when it has died away."""
MIN_RISE_DB = 8.5
"""An impact must rise this far above the background before and after it, which noise seldom does."""
MIN_NEIGHBOUR_RISE_DB = 4.0
"""A cell beside an impact's loudest cell must rise by this many dB, because a real impact spreads and a
glitch does not.
"""
MAX_SURROUNDINGS_DB = 12.0
"""An impact is ignored if its surroundings are this far above their noise floor, as under a train."""
NOISY_CELL_DB = 4.0
"""A cell (a short piece of fibre) whose background is this far above its noise floor may be beside a
hammering machine, so an impact there must be stronger to count.
"""
MIN_NOISY_RISE_DB = 13.0
"""An impact in a cell that may be beside a machine must rise this far, so that the machine's beats are not
taken for the crew's knocks.
"""
MIN_LOCAL_RISE_DB = 8.0
"""An impact must rise this many dB more than the quieter fibre around it, so that a jolt to the whole cable
is not taken for a knock.
"""
SURROUNDINGS_M = 60.0
"""An impact's surroundings reach this many metres to each side, beyond where a knock is heard well."""
PEAK_M = 30.0
"""An impact must be the loudest within this many metres, so that one knock gives one impact."""


@dataclass(frozen=True)
class Impact:
    """One short, local rise in level, with its Unix time and the fibre distance of its loudest cell."""

    time: float
    peak_m: float
    rise_db: float
    cell_m: F64
    """The fibre distance of each cell in the impact's surroundings."""
    level_db: F64
    """The level in each cell around the impact.

    The background is subtracted, so that a machine nearby cannot shift the impact's peak.
    """


class ImpactFinder:
    """Finds the impacts in a stream of frames whose channels do not change.

    The finder keeps less than a second of frames.
    """

    def __init__(self, frame: Frame) -> None:
        self.layout = layout = frame.layout
        self._order = np.argsort(layout.fibre_m, kind="stable")
        sorted_m = layout.fibre_m[self._order]
        self._starts = np.flatnonzero(np.diff((sorted_m - sorted_m[0]) // IMPACT_CELL_M, prepend=-1))
        self._cell_m: F64 = np.add.reduceat(sorted_m, self._starts) / np.diff(
            self._starts, append=len(sorted_m)
        )
        step_m = float(np.median(np.diff(self._cell_m))) if len(self._cell_m) > 1 else IMPACT_CELL_M
        self._surrounding_cells, self._peak_cells = (
            max(2, round(metres / step_m)) for metres in (SURROUNDINGS_M, PEAK_M)
        )
        self._frame_s = frame_rows(layout.rate_hz) / layout.rate_hz
        self._floor = NoiseFloor(len(self._cell_m), self._frame_s, DEFAULT_PARAMETERS.noise_floor)
        self._recent: deque[tuple[float, F32]] = deque(maxlen=FRAMES_BEFORE + 1 + FRAMES_AFTER)

    def push(self, frame: Frame) -> list[Impact]:
        """Take a frame, and return the impacts that have just ended.

        An impact that spans two frames may be returned twice.
        """
        self._add_frame(frame)
        if len(self._recent) <= FRAMES_BEFORE + FRAMES_AFTER:
            return []
        levels_db = np.array([level for _, level in self._recent], np.float64)
        background_db = np.maximum(levels_db[0], levels_db[-1])
        rise_db = levels_db[FRAMES_BEFORE] - background_db
        if not (rise_db >= MIN_RISE_DB).any():
            return []
        energy = 10 ** (levels_db / 10)
        background = energy[[0, -1]].mean(axis=0)
        own = (energy[FRAMES_BEFORE - 1 : FRAMES_BEFORE + 2] - background).sum(axis=0)
        own_db = 10 * np.log10(np.maximum(own, np.minimum(background, np.median(background))))
        risen_db = np.where(rise_db >= MIN_RISE_DB, own_db, -np.inf)
        peaks = (rise_db >= MIN_RISE_DB) & (risen_db >= maximum_filter1d(risen_db, 2 * self._peak_cells + 1))
        # A recording may begin under a train, whose level must not pass for the floor.
        floor_cap_db = np.percentile(background_db, 20) + DEFAULT_PARAMETERS.waterfall.start_up_margin_db
        over_db = background_db - np.fmin(self._floor.db, floor_cap_db)
        impacts, time = [], self._recent[FRAMES_BEFORE][0]
        for cell in np.flatnonzero(peaks).tolist():
            near = slice(max(0, cell - 1), cell + 2)
            around = slice(max(0, cell - self._surrounding_cells), cell + self._surrounding_cells + 1)
            if (
                np.count_nonzero(rise_db[near] >= MIN_NEIGHBOUR_RISE_DB) >= 2
                and np.median(over_db[around]) < MAX_SURROUNDINGS_DB
                and (rise_db[cell] >= MIN_NOISY_RISE_DB or np.median(over_db[near]) < NOISY_CELL_DB)
                and rise_db[cell] - np.percentile(rise_db[around], 20) >= MIN_LOCAL_RISE_DB
            ):
                peak = float(self._cell_m[cell]), float(rise_db[cell])
                impacts.append(Impact(time, *peak, self._cell_m[around], own_db[around].copy()))
        return impacts

    def _add_frame(self, frame: Frame) -> None:
        level_db = 10 * np.log10(frame.energy[:TRACKED_BANDS].sum(axis=0)[self._order])
        live = np.isfinite(level_db)
        total = np.add.reduceat(np.where(live, level_db, 0), self._starts)
        count = np.add.reduceat(live * 1, self._starts)
        if self._recent and abs(frame.time - self._recent[-1][0] - self._frame_s) > self._frame_s / 2:
            self._recent.clear()
        if (heard := count > 0).any():
            cell_db = np.interp(self._cell_m, self._cell_m[heard], total[heard] / count[heard])
            self._floor.add(cell_db.astype(np.float32))
            self._recent.append((frame.time, cell_db.astype(np.float32)))
