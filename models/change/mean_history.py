"""Keeps most of a year of one section's mean levels: daily for the last weeks, and coarser before that."""

import numpy as np

from models.change.cells import CELLS
from models.change.parameters import HistoryParameters
from models.change.synthetic_control import SyntheticControl
from models.saved_state import Arrays
from slabwatch.arrays import F32, F64


class MeanHistory:
    """Averages the scans of each day, and merges the older days into means of several days each.

    The older means reach back over many restarts of the interrogator, so they show a place's lasting level.
    """

    def __init__(self, bands: int, parameters: HistoryParameters) -> None:
        self._parameters, rows = parameters, parameters.older_means + parameters.daily_means
        self._means_db = np.zeros((rows, bands, CELLS), np.float32)
        """An array by mean, band and cell: the level over the usual level, oldest first."""
        self._times = np.zeros(rows)
        self._days = np.zeros(rows)
        """How many days each mean holds, which is 0 where there is no mean yet."""
        self._day_began = np.array([np.nan, 0])
        """The time at which the present day began, and how many scans had been learned by then."""

    def state(self) -> Arrays:
        return {
            "history.means_db": self._means_db,
            "history.times": self._times,
            "history.days": self._days,
            "history.day_began": self._day_began,
        }

    @property
    def times(self) -> F64:
        """The mean time of the trains in each mean, oldest first."""
        return self._times[self._days > 0]

    @property
    def means_db(self) -> F32:
        """A copy of the (mean, band, cell) levels, oldest first."""
        return self._means_db[self._days > 0]

    def close_day(self, time: float, library: SyntheticControl) -> bool:
        """Store the day's mean scan if a day with enough trains has passed, and return whether it has."""
        began, scans = self._day_began[0], library.added - int(self._day_began[1])
        if np.isnan(began) or time < began:
            self._day_began[:] = time, library.added
            self._days[self._times > time] = 0  # the data's clock has been set back
        if not (time - began >= self._parameters.day_s and scans >= self._parameters.least_trains):
            return False
        self._day_began[:], slots = (time, library.added), library.last_slots(scans)
        self.add_day(float(library.times[slots].mean()), library.scans_db[slots].mean(axis=0))
        return True

    def add_day(self, time: float, mean_db: F32) -> None:
        """Store one day's (band, cell) mean levels, and merge the oldest daily mean into the older means."""
        oldest_day = self._parameters.older_means
        newest_older, first_moved = oldest_day - 1, 0
        if self._days[newest_older] < self._parameters.days_merged:
            first_moved = oldest_day
            if self._days[oldest_day]:
                self._days[newest_older] += 1
                for array in (self._means_db, self._times):
                    array[newest_older] += (array[oldest_day] - array[newest_older]) / self._days[
                        newest_older
                    ]
        for array, newest in ((self._means_db, mean_db), (self._times, time), (self._days, 1)):
            array[first_moved:-1] = array[first_moved + 1 :]
            array[-1] = newest

    def subtract(self, cells: slice, shares: F32, size_db: F32) -> None:
        """Subtract a (band, cell) change from the means, each of which shows the given share of it."""
        self._means_db[self._days > 0, :, cells] -= shares[:, None, None] * size_db
