"""Keeps one section's *known changes*: the local rises and drops that the tests have already found."""

import numpy as np

from models.change.cells import CELLS, filtered
from models.change.line_model import Explanation
from models.change.parameters import KnownChangeParameters
from models.preprocessing.grid import runs
from models.saved_state import Arrays
from slabwatch.arrays import F32, Bools
from slabwatch.times import DAY_S


class KnownChanges:
    """Measures each newly found change over its first trains, then holds that size until a test alters it.

    Holding a change's size fixed keeps the weather out of that size, because ordinary variation is learned by
    the prediction of healthy track instead.
    """

    def __init__(self, bands: int, parameters: KnownChangeParameters) -> None:
        self._parameters = parameters
        self.size_db = np.zeros((2, bands, CELLS), np.float32)
        """An array by track, band and cell: the size of the change found at each place, and exactly 0 on
        healthy track.
        """
        self.growth_db_per_day = np.zeros((bands, CELLS), np.float32)
        self._grows_since = np.zeros(CELLS)
        self._extreme_db = np.zeros(CELLS, np.float32)
        """An array by cell: the size furthest from 0 that each change has had at the end of a day."""
        self.came_gradually = np.zeros(CELLS, bool)
        self._measured_trains = np.full((2, CELLS), np.inf, np.float32)
        """An array by track and cell: how many trains have measured each change, or infinity once its size is
        fixed.
        """
        self._time = np.full(1, np.nan)

    def state(self) -> Arrays:
        return {
            "known.size_db": self.size_db,
            "known.growth_db_per_day": self.growth_db_per_day,
            "known.came_gradually": self.came_gradually,
            "known.measured_trains": self._measured_trains,
            "known.grows_since": self._grows_since,
            "known.extreme_db": self._extreme_db,
            "known.time": self._time,
        }

    @property
    def healthy(self) -> Bools:
        """An array by cell: a mask of the places at which no change has been found on either track."""
        return np.asarray((self.size_db[0, 0] == 0) & (self.size_db[1, 0] == 0))

    @property
    def growing(self) -> Bools:
        """An array by cell: a mask of the places whose change is expected to go on growing day by day."""
        return np.asarray(self.growth_db_per_day.any(axis=0))

    @property
    def has_grown(self) -> Bools:
        """An array by cell: a mask of the changes that are growing, or that grew at some time."""
        return np.asarray(self._grows_since != 0)

    def growing_changes(self) -> list[tuple[slice, F32, float]]:
        """Return each growing change's cells, its (band, cell) growth a day, and the time of its onset."""
        return [
            (slice(start, stop), self.growth_db_per_day[:, start:stop], self._grows_since[start:stop].min())
            for start, stop in runs(self.growing, 0).tolist()
        ]

    def steepness_db(self) -> F32:
        """An array by cell: the weighted slope of steady changes, whose flanks magnify position errors."""
        slope_db = np.abs(np.gradient(self.size_db.mean(axis=(0, 1))))
        return np.asarray(slope_db * ~self.growing * np.float32(self._parameters.flank_weight))

    def advance(self, time: float) -> None:
        """Enlarge each growing change by its daily rate, for the time since the last train."""
        if self.growth_db_per_day.any():
            days = min(max((time - self._time[0]) / DAY_S, 0), self._parameters.most_growth_days)
            self.size_db += self.growth_db_per_day * np.float32(days)
        self._time[0] = time

    def add_sudden(self, track: int, cells: slice, size_db: F32, trains: F32) -> None:
        """Record a (band, cell) change that `trains` trains have shown, and begin to refine its size."""
        self.size_db[track, :, cells] += size_db
        if (size_db * self.growth_db_per_day[:, cells]).sum() < 0:  # a fall ends the change's growth
            for grown, rate_db, _ in self.growing_changes():
                rate_db *= not (grown.start < cells.stop and cells.start < grown.stop)
        self._measured_trains[track, cells] = trains * self._parameters.first_estimate_share

    def add_gradual(self, cells: slice, size_db: F32, days: float | None) -> None:
        """Record a (band, cell) change of both tracks that grew over `days`, or in one step if None."""
        self.came_gradually[cells] |= self.healthy[cells] & (days is not None)
        self.size_db[..., cells] += size_db
        if days is None:  # the next trains refine a step, and show whether it is on both tracks
            self._measured_trains[:, cells] = self._parameters.fitted_step_trains
            return
        self._grows_since[cells][~self.growing[cells]] = self._time[0] - days * DAY_S
        self.growth_db_per_day[:, cells] += size_db / np.float32(days)
        # Only a rise is carried on into the future. A fall is followed by the tests as it comes.
        growth = filtered(self.growth_db_per_day, self._parameters.size_kernel)
        for start, stop in runs(self.growing, 0).tolist():
            part = growth[:, start:stop]
            if part.max() < max(self._parameters.least_growth_db_per_day, -part.min()):
                self.growth_db_per_day[:, start:stop] = 0

    def measure_afresh(self, track: int, cells: Bools) -> None:
        """Let the next trains of a track replace the size at these cells, as after a repair."""
        self._measured_trains[track, cells] = self.growth_db_per_day[:, cells] = 0

    def measure(self, scan: Explanation, tested: Bools, repaired: Bools) -> F32:
        """Refine the size of each newly found or `repaired` change with this train's scan.

        Returns the scan's (band, cell) departure from the prediction, with outliers clipped and the
        refinement subtracted.
        """
        residual_db = np.clip(scan.residual_db, -scan.limit_db, scan.limit_db)
        trains = self._measured_trains[scan.track]
        if (measuring := tested & (trains < np.inf)).any():
            residual_db[:, measuring & repaired] = scan.residual_db[:, measuring & repaired]
            trains[measuring] += scan.weight
            least_trains = np.where(repaired[measuring], np.float32(0), np.float32(1))
            moved_db = residual_db[:, measuring] * (scan.weight / np.maximum(trains[measuring], least_trains))
            self.size_db[scan.track][:, measuring] += moved_db
            residual_db[:, measuring] -= moved_db
            trains[trains >= self._parameters.measuring_trains] = np.inf
        return residual_db

    def gone(self) -> Bools:
        """Return a mask of the cells whose change is fully measured, and too small to tell from none."""
        tuning, gone = self._parameters, np.zeros(CELLS, bool)
        sizes_db = np.concatenate([filtered(each, tuning.size_kernel) for each in self.size_db])
        both_db = np.vstack([sizes_db, self._extreme_db]) * ~self.healthy
        self._extreme_db[:] = both_db[np.abs(both_db).argmax(axis=0), np.arange(CELLS)]
        busy = (self._measured_trains < np.inf).all(axis=0) | self.growing
        for start, stop in runs(~self.healthy, 0).tolist():
            extreme_db = max(self._extreme_db[start:stop], key=abs)
            shares = sizes_db[:, start:stop] / extreme_db
            is_small = np.abs(sizes_db[:, start:stop]).max() < tuning.gone_db or (
                shares.max() < tuning.gone_share and -shares.min() < tuning.overshoot_share
            )
            gone[start:stop] = is_small and not busy[start:stop].any()
        return gone

    def forget_on_track(self, track: int, cells: Bools) -> None:
        """Drop one track's changes at these cells."""
        self.size_db[track, :, cells], self._measured_trains[track, cells] = 0, np.inf
        self.came_gradually[cells & self.healthy] = False

    def forget(self, cells: Bools) -> None:
        """Drop the changes at these cells, so that the track there counts as healthy again."""
        self.size_db[..., cells] = self.growth_db_per_day[:, cells] = self.came_gradually[cells] = 0
        self._measured_trains[:, cells], self._extreme_db[cells], self._grows_since[cells] = np.inf, 0, 0
