"""Picks short, local blows out of the frames."""

from collections import deque
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import maximum_filter1d

from ingest.envelope.frames import Frame, frame_rows
from ingest.tracking.waterfall import BORROWED_DB, TRACKED_BANDS, NoiseFloor
from slabwatch.arrays import F32, F64

CELL_M = 1.5
BEFORE, AFTER = 2, 3
"""Frames from a blow's own to those in which it has not begun, and is over."""
RISE_DB, NEIGHBOUR_RISE_DB = 8.5, 4.0
"""Over those frames. The optics spread a blow over channels, which a glitch is not."""
QUIET_DB = 12.0
"""A blow counts only where its surroundings are this near their floor, which under a train they are not."""
CALM_DB, RESTLESS_RISE_DB = 4.0, 13.0
"""Further than the first over its floor, a cell may be beside a beating machine, and must rise more."""
LOCAL_DB = 8.0
AROUND_M, PEAK_M = 60.0, 30.0


@dataclass(frozen=True)
class Blow:
    time: float
    peak_m: float
    rise_db: float
    cell_m: F64
    level_db: F64
    """(cell around the peak): the blow's own energy, so that no machine or noisy channel draws it aside."""


class BlowFinder:
    """For one layout. It keeps under a second of the past."""

    def __init__(self, frame: Frame) -> None:
        self.layout = layout = frame.layout
        self._order = np.argsort(layout.fibre_m, kind="stable")
        rising = layout.fibre_m[self._order]
        self._starts = np.flatnonzero(np.diff((rising - rising[0]) // CELL_M, prepend=-1))
        self._cell_m: F64 = np.add.reduceat(rising, self._starts) / np.diff(self._starts, append=len(rising))
        step_m = float(np.median(np.diff(self._cell_m))) if len(self._cell_m) > 1 else CELL_M
        self._around, self._peak = (max(2, round(metres / step_m)) for metres in (AROUND_M, PEAK_M))
        self._frame_s = frame_rows(layout.rate_hz) / layout.rate_hz
        self._floor = NoiseFloor(len(self._cell_m), self._frame_s)
        self._recent: deque[tuple[float, F32]] = deque(maxlen=BEFORE + 1 + AFTER)

    def push(self, frame: Frame) -> list[Blow]:
        """The blows that this frame shows to be over. One that spans two frames may be given for both."""
        self._pool(frame)
        if len(self._recent) <= BEFORE + AFTER:
            return []
        levels_db = np.array([level for _, level in self._recent], np.float64)
        background_db = np.maximum(levels_db[0], levels_db[-1])
        rise_db = levels_db[BEFORE] - background_db
        if not (rise_db >= RISE_DB).any():
            return []
        energy = 10 ** (levels_db / 10)
        background = energy[[0, -1]].mean(axis=0)
        own = (energy[BEFORE - 1 : BEFORE + 2] - background).sum(axis=0)
        own_db = 10 * np.log10(np.maximum(own, np.minimum(background, np.median(background))))
        risen_db = np.where(rise_db >= RISE_DB, own_db, -np.inf)
        peaks = (rise_db >= RISE_DB) & (risen_db >= maximum_filter1d(risen_db, 2 * self._peak + 1))
        # A recording may begin under a train, whose level must not pass for the floor.
        over_db = background_db - np.fmin(self._floor.db, np.percentile(background_db, 20) + BORROWED_DB)
        blows, time = [], self._recent[BEFORE][0]
        for cell in np.flatnonzero(peaks).tolist():
            near, around = (slice(max(0, cell - cells), cell + cells + 1) for cells in (1, self._around))
            if (
                np.count_nonzero(rise_db[near] >= NEIGHBOUR_RISE_DB) >= 2
                and np.median(over_db[around]) < QUIET_DB
                and (rise_db[cell] >= RESTLESS_RISE_DB or np.median(over_db[near]) < CALM_DB)
                and rise_db[cell] - np.percentile(rise_db[around], 20) >= LOCAL_DB
            ):
                peak = float(self._cell_m[cell]), float(rise_db[cell])
                blows.append(Blow(time, *peak, self._cell_m[around], own_db[around].copy()))
        return blows

    def _pool(self, frame: Frame) -> None:
        level_db = 10 * np.log10(frame.energy[:TRACKED_BANDS].sum(axis=0)[self._order])
        live = np.isfinite(level_db)
        total, count = (np.add.reduceat(a, self._starts) for a in (np.where(live, level_db, 0), live * 1))
        if self._recent and abs(frame.time - self._recent[-1][0] - self._frame_s) > self._frame_s / 2:
            self._recent.clear()
        if (heard := count > 0).any():
            cell_db = np.interp(self._cell_m, self._cell_m[heard], total[heard] / count[heard])
            self._floor.add(cell_db.astype(np.float32))
            self._recent.append((frame.time, cell_db.astype(np.float32)))
