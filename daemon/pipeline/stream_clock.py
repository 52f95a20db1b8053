"""Tells the processor that time is passing in the stream, even while no train is followed."""

from dataclasses import dataclass
from math import inf

import numpy as np

from ingest.tracking.tracker import Tracker
from slabwatch.position.chainage import SECTION_M

TICK_S = 30.0
"""The time between ticks, on the data's clock. It is also long enough to measure a noise floor."""


@dataclass(frozen=True)
class Tick:
    """A report that rows have been listened to up to `time`."""

    time: float
    noise_db: dict[int, float]
    """The median noise floor of each section in which it is known."""


class StreamClock:
    """Makes a `Tick` at regular steps of the data's clock, and whenever that clock jumps."""

    def __init__(self, tracker: Tracker) -> None:
        self._tracker, self._last = tracker, -inf

    def ticks(self, time: float) -> list[Tick]:
        """Return the tick, if one is due, for the frame of this time that the tracker has just taken."""
        if abs(time - self._last) < TICK_S or not (snapshot := self._tracker.snapshot()):
            return []
        self._last, waterfall = time, snapshot.waterfall
        known = np.isfinite(waterfall.measured_floor_db) & (
            snapshot.frames * waterfall.frame_s > 0.9 * TICK_S
        )
        floor_db, sections = waterfall.measured_floor_db[known], waterfall.cell_m[known] // SECTION_M
        medians = {int(each): float(np.median(floor_db[sections == each])) for each in np.unique(sections)}
        return [Tick(time, medians)]
