"""Learns what level each place normally has under the trains of each track."""

import numpy as np

from models.parameters import BaselineParameters
from models.preprocessing.grid import POINTS
from models.saved_state import Arrays
from slabwatch.arrays import F32, Bools
from slabwatch.cases.tally import track_index
from slabwatch.jit import compiled


class Baseline:
    """Keeps two running means of each place's level, and its variance, as (track, band, point) arrays.

    The *frozen* mean stops at the end of commissioning, so slow decay cannot move it. The *adapting* mean
    goes on following the trains. The means and the variance are NaN until a train has shown the place.
    """

    def __init__(self, features: int, parameters: BaselineParameters) -> None:
        self._parameters = parameters
        self.frozen_db = np.full((2, features, POINTS), np.nan, np.float32)
        self.adapting_db = self.frozen_db.copy()
        self.variance_db2 = self.frozen_db.copy()
        self.trains = np.zeros((2, POINTS), np.float32)
        """An array by track and point: the number of trains that each place has been learned from."""

    def state(self) -> Arrays:
        return {
            "baseline.frozen_db": self.frozen_db,
            "baseline.adapting_db": self.adapting_db,
            "baseline.variance_db2": self.variance_db2,
            "baseline.trains": self.trains,
        }

    def learn(self, direction: int, level_db: F32, allowed: Bools) -> None:
        """Take in one train's (band, point) levels, at the points that are allowed or still warming up."""
        at, tuning = track_index(direction), self._parameters
        _learn(
            level_db,
            allowed | (self.trains[at] < tuning.warm_up_trains),
            (self.frozen_db[at], self.adapting_db[at], self.variance_db2[at], self.trains[at]),
            (tuning.commissioning_trains, tuning.adapting_trains, tuning.variance_trains),
            (tuning.prior_sd_db, tuning.prior_trains),
            (tuning.clip_sd, tuning.early_clip_trains),
        )

    def forget(self, points: Bools) -> None:
        """Drop the baseline at these points, so that it is learned afresh, as after a repair."""
        for learned in (self.frozen_db, self.adapting_db, self.variance_db2):
            learned[..., points] = np.nan
        self.trains[:, points] = 0


@compiled()
def _learn(
    level_db: F32,
    allowed: Bools,
    learned: tuple[F32, F32, F32, F32],
    memories: tuple[int, int, int],
    prior: tuple[float, int],
    clip: tuple[float, int],
) -> None:
    frozen, adapting, variance, trains = learned
    commissioning_trains, adapting_trains, variance_trains = memories
    prior_sd_db, prior_trains = prior
    clip_sd, early_clip_trains = clip
    for point in range(len(trains)):
        if not allowed[point] or np.isnan(level_db[0, point]):
            continue
        trains[point] += 1
        n = trains[point]
        for feature in range(len(level_db)):
            at = feature, point
            if n == 1:
                adapting[at], variance[at] = level_db[at], prior_sd_db**2
            else:
                limit = clip_sd * np.sqrt(variance[at]) * (1 + early_clip_trains / n)
                step = min(max(level_db[at] - adapting[at], -limit), limit)
                adapting[at] += step / min(n, adapting_trains)
                memory = min(n + prior_trains, variance_trains)
                variance[at] += (step * step * (1 - 1 / n) - variance[at]) / memory
            if n <= commissioning_trains:
                frozen[at] = adapting[at]
