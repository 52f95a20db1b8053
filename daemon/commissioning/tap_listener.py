"""What commissioning takes from a stream of rows: its taps, and the trains that show the slack."""

import numpy as np

from daemon.commissioning.taps import Tap, TapFinder
from ingest.envelope.frames import Envelope
from ingest.rows import Layout, Rows
from ingest.tracking.tracker import Observation, Tracker
from ingest.tracking.waterfall import TRACKED_BANDS
from slabwatch.arrays import F64
from slabwatch.observations.passage import DIRECTIONS, Passage
from slabwatch.observations.scan import Scan
from slabwatch.position.track_map import UNMAPPED
from slabwatch.site.config import Trains


class TapListener:
    def __init__(self, trains: Trains) -> None:
        self._envelope, self._tracker = Envelope(), Tracker(trains)
        self.finder = TapFinder()
        self.passages: list[Passage] = []
        """Followed with no map, so in fibre distances."""
        self.layout: Layout | None = None
        self._fibre_m = np.empty(0)
        self._levels: dict[int, F64] = {}
        """By direction, (total dB and trains, channel in fibre order)."""

    def push(self, rows: Rows) -> None:
        if self.layout is None:
            self.layout, self._fibre_m = rows.layout, np.unique(rows.layout.fibre_m)
            self._levels = {direction: np.zeros((2, len(self._fibre_m))) for direction in DIRECTIONS}
        for frame in self._envelope.push(rows):
            self.finder.push(frame)
            self._keep(self._tracker.push(frame, UNMAPPED))

    def finish(self) -> None:
        self.finder.finish()
        self._keep(self._tracker.finish())

    def taps(self) -> list[Tap]:
        """The taps so far, placed with what the trains have shown of the fibre's uneven coupling."""
        if self.layout is None:
            return []
        total_db, count = np.transpose(list(self._levels.values()), (1, 0, 2))
        # Part of each track's pattern is its own, and says nothing of a knock: so the mean is shrunk.
        shared_db = (total_db / np.maximum(count, 1)).sum(axis=0) / (1 + (count > 0).sum(axis=0))
        return self.finder.taps(lambda fibre_m: np.interp(fibre_m, self._fibre_m, shared_db))

    def _keep(self, observations: list[Observation]) -> None:
        for observation in observations:
            if isinstance(observation, Passage):
                self.passages.append(observation)
            elif isinstance(observation, Scan):
                level_db = observation.level_db[:TRACKED_BANDS].mean(axis=0)
                if (heard := np.isfinite(level_db)).any():
                    channels = self._fibre_m[:-1].searchsorted(observation.axis_m[heard])
                    total_db, count = self._levels[observation.direction]
                    total_db[channels] += level_db[heard] - np.median(level_db[heard])
                    count[channels] += 1
