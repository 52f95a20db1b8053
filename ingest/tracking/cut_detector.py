"""Notices a cut fibre from its noise alone, so that no train is needed to show it."""

from collections import deque
from dataclasses import dataclass

import numpy as np

from ingest.tracking.waterfall import Waterfall
from slabwatch.arrays import F32, Bools

AGREEING_S, RECENT_S = 4, 7
"""The edge must stay put for so many of the last seconds. Even at 20 km/h, a train's would not."""
REFERENCE_S = 20
"""The floor soon follows a change, so levels are compared with the floor of this long ago."""
QUIET_DB, LOUD_DB, EVEN_DB = 3.0, 6.0, 2.5
MIN_SHARE = 0.85
MIN_DEAD_CELLS, MIN_CELLS = 4, 12


@dataclass(frozen=True)
class Cut:
    time: float
    chainage_m: float


class CutWatch:
    """Past a break there is no light: the channels go dead, fall to the detector's own noise, or give
    random phase. Whichever it is, it begins sharply, stays put and reaches the far end."""

    def __init__(self, waterfall: Waterfall, orientation: int) -> None:
        self._waterfall, self._outward = waterfall, orientation
        self._second_frames = max(1, round(1 / waterfall.frame_s))
        self._floors: deque[F32] = deque(maxlen=REFERENCE_S)
        self._edges: deque[int | None] = deque(maxlen=RECENT_S)
        self._reported = False

    def check(self, time: float) -> Cut | None:
        """Call after each frame."""
        waterfall = self._waterfall
        if waterfall.frames % self._second_frames:
            return None
        frames = np.arange(waterfall.frames - self._second_frames, waterfall.frames) % waterfall.depth
        frames = frames[~waterfall.is_hole[frames]]
        self._floors.append(waterfall.own_floor_db[:: self._outward].copy())
        if not len(frames):
            return None
        edge = _edge(waterfall.cell_db[frames].mean(axis=0)[:: self._outward], self._floors[0])
        self._edges.append(edge)
        edges = [each for each in self._edges if each is not None]
        self._reported &= bool(edges)
        if edge is None or self._reported or sum(abs(each - edge) <= 1 for each in edges) < AGREEING_S:
            return None
        self._reported = True
        return Cut(time, float(waterfall.cell_m[:: self._outward][max(0, edge - 1) : edge + 1].mean()))


def _edge(level_db: F32, floor_db: F32) -> int | None:
    """The first cell, going outward, of a changed stretch that runs to the fibre's end."""
    lit, rise_db = ~np.isnan(floor_db), level_db - floor_db
    if not lit.any() or abs(np.nan_to_num(rise_db[lit][-MIN_DEAD_CELLS:], nan=np.inf)).max() < QUIET_DB:
        return None
    if (edge := _run_to_end(np.isnan(level_db), lit, MIN_DEAD_CELLS)) is not None:
        return edge
    lit &= ~np.isnan(level_db)
    if not lit.any():
        return None
    # From the first channel on, a change is one of gain. Down to the usual floor, a machine has stopped.
    edge = _run_to_end(rise_db < -QUIET_DB, lit, MIN_CELLS)
    if edge and lit[:edge].sum() >= MIN_DEAD_CELLS:
        usual_db = min(np.nanpercentile(level_db[:edge], 30), np.nanmedian(floor_db[:edge]))
        return _run_to_end((rise_db < -QUIET_DB) & (level_db < usual_db - QUIET_DB), lit, MIN_CELLS)
    # A train or a machine is loud unevenly, as the coupling varies.
    even = np.abs(level_db - np.median(level_db[lit][-MIN_CELLS:])) < EVEN_DB
    edge = _run_to_end((rise_db > LOUD_DB) & even, lit, MIN_CELLS)
    if edge and lit[:edge].sum() >= MIN_DEAD_CELLS:
        return edge if np.nanmedian(rise_db[:edge]) < np.nanmedian(rise_db[edge:]) - LOUD_DB else None
    return None


def _run_to_end(changed: Bools, counted: Bools, least: int) -> int | None:
    score = np.cumsum((np.where(changed, 1, -2) * counted)[::-1])
    edge = len(score) - 1 - int(score.argmax())
    beyond = changed[edge:][counted[edge:]]
    return edge if len(beyond) >= least and beyond.mean() >= MIN_SHARE else None
