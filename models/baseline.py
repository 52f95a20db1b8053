"""What each place normally looks like, per direction."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from models.preprocessing.grid import POINTS
from slabwatch.arrays import F32, Bools
from slabwatch.jit import compiled

ARMED_TRAINS = 20
"""Per direction, before a place can raise a case."""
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

    @classmethod
    def empty(cls, features: int) -> Self:
        unknown = np.full((2, features, POINTS), np.nan, np.float32)
        return cls(unknown, unknown.copy(), unknown.copy(), np.zeros((2, POINTS), np.float32))

    def learn(self, direction: int, values: F32, allowed: Bools) -> None:
        """Take in one train's (feature, point) values, where allowed or still warming up."""
        at = side(direction)
        allowed = allowed | (self.count[at] < ARMED_TRAINS)
        _learn(
            values,
            allowed,
            self.frozen[at],
            self.adapting[at],
            self.variance[at],
            self.count[at],
            ADAPTING_TRAINS,
        )

    def forget(self, points: Bools) -> None:
        self.frozen[..., points] = self.adapting[..., points] = self.variance[..., points] = np.nan
        self.count[:, points] = 0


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
