"""What each place normally looks like, per direction."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

from models.grid import POINTS, points_in
from slabwatch.arrays import F32, F64, Bools
from slabwatch.jit import compiled

COMMISSIONING_TRAINS = 50
"""Per direction: about two days, so that every hour has been seen."""
ADAPTING_TRAINS = 50
"""Short enough to follow the weather. What is too slow for it shows against the frozen baseline."""
VARIANCE_TRAINS = 200
PRIOR_SD_DB, PRIOR_TRAINS = 1.5, 3
CLIP_SD = 2.5
"""A train pulls the baseline no harder than one this many standard deviations off."""


def side(direction: int) -> int:
    """A direction's index."""
    return (1 - direction) // 2


@dataclass
class Baseline:
    """Arrays are (direction, feature, point), or the last of those axes that apply."""

    frozen: F32
    """The mean of the commissioning trains, which slow decay cannot move. NaN until the first."""
    adapting: F32
    variance: F32
    count: F32
    """(direction, point)."""
    since: F64
    """(point): when the place last started afresh."""

    @classmethod
    def empty(cls, features: int) -> Self:
        unknown = np.full((2, features, POINTS), np.nan, np.float32)
        return cls(
            unknown,
            unknown.copy(),
            unknown.copy(),
            np.zeros((2, POINTS), np.float32),
            np.full(POINTS, -np.inf),
        )

    def learn(self, direction: int, values: F32, allowed: Bools) -> None:
        """Take in one train's (feature, point) values at the allowed points."""
        at = side(direction)
        _learn(
            values,
            allowed,
            self.frozen[at],
            self.adapting[at],
            self.variance[at],
            self.count[at],
            ADAPTING_TRAINS,
        )

    def restart(self, section: int, marks: Iterable[tuple[tuple[float, float], float]]) -> Bools:
        """Forget the places whose mark is newer than their last fresh start, and say which they were."""
        fresh = np.zeros(POINTS, bool)
        for stretch, time in marks:
            due = points_in(section, [stretch]) & (self.since < time)
            self.since[due] = time
            fresh |= due
        if fresh.any():
            self.frozen[..., fresh] = self.adapting[..., fresh] = self.variance[..., fresh] = np.nan
            self.count[:, fresh] = 0
        return fresh


@compiled()
def _learn(
    values: F32, allowed: Bools, frozen: F32, adapting: F32, variance: F32, count: F32, memory: int
) -> None:
    for point in range(len(count)):
        if not allowed[point] or np.isnan(values[0, point]):
            continue
        count[point] += 1
        n = count[point]
        for feature in range(len(values)):
            at = feature, point
            if n == 1:
                adapting[at], variance[at] = values[at], PRIOR_SD_DB**2
            else:
                # The first trains may be the odd ones, so they are soon outvoted.
                limit = CLIP_SD * np.sqrt(variance[at]) * (1 + 4 / n)
                step = min(max(values[at] - adapting[at], -limit), limit)
                adapting[at] += step / min(n, memory)
                variance[at] += (step * step * (1 - 1 / n) - variance[at]) / min(
                    n + PRIOR_TRAINS, VARIANCE_TRAINS
                )
            if n <= COMMISSIONING_TRAINS:
                frozen[at] = adapting[at]
