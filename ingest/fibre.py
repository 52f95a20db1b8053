"""Notices a cut fibre from its noise alone, so that no train is needed to show it."""

from collections import deque
from dataclasses import dataclass

import numpy as np

from ingest.waterfall import Waterfall
from slabwatch.arrays import F32

STEADY_S = 5
"""Even at 20 km/h, a train that covers the far end of the fibre moves its near edge within this time."""
SETTLED_S = 3
CHANGED_DB = 5.0
MIN_CHANGED_SHARE, EDGE_SLACK_CELLS = 0.9, 1
MIN_DEAD_CELLS, MIN_ALTERED_CELLS = 4, 12
SHARP_CELLS = 3
MAX_SPREAD_DB = 3.0


@dataclass(frozen=True)
class Cut:
    time: float
    chainage_m: float


class CutWatch:
    """Past a break there is no light: the channels go dead, or to the detector's own noise, or to random
    phase. Whichever it is, it reaches the far end, begins sharply, stays put and is the same all along."""

    def __init__(self, waterfall: Waterfall, orientation: int) -> None:
        self._waterfall, self._outward = waterfall, orientation
        self._second_frames = max(1, round(1 / waterfall.frame_s))
        self._floors: deque[F32] = deque(maxlen=STEADY_S + SETTLED_S)
        self._edges: deque[int | None] = deque(maxlen=STEADY_S)
        self._reported: int | None = None

    def check(self, time: float) -> Cut | None:
        """Call after each frame."""
        waterfall = self._waterfall
        if waterfall.frames % self._second_frames:
            return None
        second = waterfall.cell_db[
            np.arange(waterfall.frames - self._second_frames, waterfall.frames) % waterfall.depth
        ]
        if np.isnan(second).all(axis=1).any() and not np.isnan(second).all():
            return None
        self._floors.append(waterfall.own_floor_db[:: self._outward].copy())
        if len(self._floors) < STEADY_S + SETTLED_S:
            return None
        self._edges.append(_edge(second.mean(axis=0)[:: self._outward], self._floors[0]))
        edges = [edge for edge in self._edges if edge is not None]
        if not edges:
            self._reported = None
        if len(edges) < STEADY_S or max(edges) - min(edges) > EDGE_SLACK_CELLS or self._reported is not None:
            return None
        self._reported = edge = sorted(edges)[STEADY_S // 2]
        cell_m = waterfall.cell_m[:: self._outward]
        return Cut(time, float(cell_m[max(0, edge - 1) : edge + 1].mean()))


def _edge(level_db: F32, floor_db: F32) -> int | None:
    """The first cell, going outward, of a changed stretch that runs to the fibre's end."""
    rise_db = level_db - floor_db
    was_live = ~np.isnan(floor_db)
    changed = ~(np.abs(rise_db) < CHANGED_DB)
    score = np.cumsum(np.where(was_live, np.where(changed, 1.0, -1.0), 0.0)[::-1])
    edge = len(score) - 1 - int(score.argmax())
    beyond = rise_db[edge:][was_live[edge:]]
    if len(beyond) < MIN_DEAD_CELLS or changed[edge:][was_live[edge:]].mean() < MIN_CHANGED_SHARE:
        return None
    if np.isnan(beyond).mean() >= MIN_CHANGED_SHARE:
        return edge
    # A change from the very first channel is one of gain, and one that fades in is a machine's.
    if edge < SHARP_CELLS or len(beyond) < MIN_ALTERED_CELLS:
        return None
    even = any(np.ptp(np.nanpercentile(part, [15, 85])) < MAX_SPREAD_DB for part in (level_db[edge:], beyond))
    near = np.abs(rise_db[edge - SHARP_CELLS : edge - 1])
    sharp = (
        np.nanmedian(np.abs(beyond)) - np.nan_to_num(near).max() >= CHANGED_DB / 2
        and not (near >= CHANGED_DB).all()
    )
    return edge if even and sharp else None
