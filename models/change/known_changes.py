"""The local changes that the tests have found in one section, and their present size."""

import numpy as np

from models.change.cells import CELLS, filtered
from models.change.line_model import Explanation
from models.parameters import KnownChangeParameters
from models.preprocessing.grid import runs
from models.saved_state import Arrays
from slabwatch.arrays import F32, Bools
from slabwatch.times import DAY_S


class KnownChanges:
    """A change is measured over its first trains, and then held at that size until a test finds another.

    Holding it still is what keeps the weather out of its size: all that the tests take for ordinary goes into
    the library instead.
    """

    def __init__(self, bands: int, parameters: KnownChangeParameters) -> None:
        self._parameters = parameters
        self.size_db = np.zeros((2, bands, CELLS), np.float32)
        """(track, band, cell). It is exactly 0 on healthy track."""
        self.growth_db_per_day = np.zeros((bands, CELLS), np.float32)
        self.came_gradually = np.zeros(CELLS, bool)
        self._measured_trains = np.full((2, CELLS), np.inf, np.float32)
        """(track, cell): the trains that have measured each change. It is infinite once that is over."""
        self._time = np.full(1, np.nan)

    def state(self) -> Arrays:
        return {
            "known.size_db": self.size_db,
            "known.growth_db_per_day": self.growth_db_per_day,
            "known.came_gradually": self.came_gradually,
            "known.measured_trains": self._measured_trains,
            "known.time": self._time,
        }

    @property
    def healthy(self) -> Bools:
        """(cell): where no change is known."""
        return np.asarray((self.size_db[0, 0] == 0) & (self.size_db[1, 0] == 0))

    @property
    def growing(self) -> Bools:
        return np.asarray(self.growth_db_per_day[0] != 0)

    def advance(self, time: float) -> None:
        """Let the changes that are growing grow up to this time."""
        if self.growth_db_per_day.any():
            days = min(max((time - self._time[0]) / DAY_S, 0), self._parameters.most_growth_days)
            self.size_db += self.growth_db_per_day * np.float32(days)
        self._time[0] = time

    def add_sudden(self, track: int, cells: slice, size_db: F32, trains: F32) -> None:
        """Add a (band, cell) change that so many trains have shown, and begin to measure it."""
        self.size_db[track, :, cells] += size_db
        self._measured_trains[track, cells] = np.minimum(trains / 2, self._parameters.first_estimate_trains)

    def add_gradual(self, cells: slice, size_db: F32, days: float | None) -> None:
        """Add a (band, cell) change of both tracks, which has grown over so many days, or came at once."""
        self.came_gradually[cells] |= self.healthy[cells] & (days is not None)
        self.size_db[..., cells] += size_db
        if days is None:
            return
        self.growth_db_per_day[:, cells] += size_db / np.float32(days)
        # Only a rise is carried on into the future. A fall is followed by the tests as it comes.
        growth = filtered(self.growth_db_per_day, self._parameters.size_kernel)
        for start, stop in runs(self.growing, 0).tolist():
            part = growth[:, start:stop]
            if part.max() < max(self._parameters.least_growth_db_per_day, -part.min()):
                self.growth_db_per_day[:, start:stop] = 0

    def measure(self, scan: Explanation, tested: Bools) -> F32:
        """Refine the size of each new change by this train. Returns the clipped residual that is then left."""
        residual_db = np.clip(scan.residual_db, -scan.limit_db, scan.limit_db)
        trains = self._measured_trains[scan.track]
        if (measuring := tested & (trains < np.inf)).any():
            trains[measuring] += scan.weight
            moved_db = residual_db[:, measuring] * (scan.weight / np.maximum(trains[measuring], 1))
            self.size_db[scan.track][:, measuring] += moved_db
            residual_db[:, measuring] -= moved_db
            trains[trains >= self._parameters.measuring_trains] = np.inf
        return residual_db

    def gone(self) -> Bools:
        """The cells of the changes that have been measured, and are now too small to be told from none."""
        tuning, gone = self._parameters, np.zeros(CELLS, bool)
        size_db = np.abs([filtered(each, tuning.size_kernel) for each in self.size_db]).max(axis=(0, 1))
        busy = (self._measured_trains < np.inf).all(axis=0) | self.growing
        for start, stop in runs(~self.healthy, 0).tolist():
            cells = slice(start, stop)
            gone[cells] = size_db[cells].max() < tuning.gone_db and not busy[cells].any()
        return gone

    def forget(self, cells: Bools) -> None:
        self.size_db[..., cells] = self.growth_db_per_day[:, cells] = self.came_gradually[cells] = 0
        self._measured_trains[:, cells] = np.inf
