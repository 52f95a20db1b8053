"""Listens to the rows of a tap test, for its taps and for the trains that reveal slack loops."""

import numpy as np

from daemon.commissioning.taps import Tap, TapFinder
from ingest.envelope.bands import TRACKED_BANDS
from ingest.envelope.frames import Envelope
from ingest.rows import Layout, Rows
from ingest.tracking.tracker import Observation, Tracker
from slabwatch.arrays import F64
from slabwatch.observations.passage import DIRECTIONS, Passage
from slabwatch.observations.scan import Scan
from slabwatch.position.track_map import UNMAPPED
from slabwatch.site.config import Trains


class TapListener:
    """Collects taps and passages from rows. The trains' scans also show how well each channel hears."""

    def __init__(self, trains: Trains) -> None:
        self._envelope, self._tracker = Envelope(), Tracker(trains)
        self.finder = TapFinder()
        self.passages: list[Passage] = []
        """The trains heard.

        During a tap test, trains are followed without a track map, so their positions are fibre distances.
        """
        self.layout: Layout | None = None
        self._fibre_m = np.empty(0)
        self._levels: dict[int, F64] = {}
        """For each direction, two rows [2, channel] in fibre order: the sum of each channel's relative level
        in dB over the trains, and the number of trains in that sum.
        """

    def push(self, rows: Rows) -> None:
        """Take the next block of rows."""
        if self.layout is None:
            self.layout, self._fibre_m = rows.layout, np.unique(rows.layout.fibre_m)
            self._levels = {direction: np.zeros((2, len(self._fibre_m))) for direction in DIRECTIONS}
        for frame in self._envelope.push(rows):
            self.finder.push(frame)
            self._add_observations(self._tracker.push(frame, UNMAPPED))

    def finish(self) -> None:
        """Complete the last tap and the last passage. Call this when the data ends."""
        self.finder.finish()
        self._add_observations(self._tracker.finish())

    def taps(self) -> list[Tap]:
        """Return the taps so far.

        Each tap's position is corrected for how loudly each channel hears, as measured from passing trains.
        """
        if self.layout is None:
            return []
        total_db, count = np.transpose(list(self._levels.values()), (1, 0, 2))
        # Part of a train's pattern comes from its track and not the cable, so the mean is shrunk towards 0.
        coupling_db = (total_db / np.maximum(count, 1)).sum(axis=0) / (1 + (count > 0).sum(axis=0))
        return self.finder.taps(lambda fibre_m: np.interp(fibre_m, self._fibre_m, coupling_db))

    def _add_observations(self, observations: list[Observation]) -> None:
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
