"""Evidence gathered over trains: Page's CUSUM, in several lanes at once."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from models.baseline import side
from slabwatch.arrays import F32
from slabwatch.cases.tally import SPELLS, spell_of

MOST_PER_TRAIN = 0.24
"""Of the threshold, so that it takes at least five trains to raise a case."""
CEILING = 1.3
"""Of the threshold, so that evidence of a defect that has gone soon drains."""


@dataclass
class Evidence:
    """One lane counts every train, one each direction's, and one each spell's of the day.

    A defect of one track, or of the afternoon heat, would otherwise be outvoted by the trains that miss it.
    """

    sums: F32
    """(lane, feature, place), where 1 is the threshold."""

    @classmethod
    def empty(cls, features: int, places: int) -> Self:
        return cls(np.zeros((3 + SPELLS, features, places), np.float32))

    def add(self, time: float, direction: int, steps: F32, spell_steps: F32) -> F32:
        """Count one train's (feature, place) steps, NaN where it saw nothing.

        Returns the strongest lane's sum wherever this train itself speaks for a defect, else 0.
        """
        lanes = [0, 1 + side(direction), 3 + spell_of(time)]
        each = np.nan_to_num(np.clip(np.array([steps, steps, spell_steps]), -MOST_PER_TRAIN, MOST_PER_TRAIN))
        self.sums[lanes] = sums = np.clip(self.sums[lanes] + each, 0, CEILING)
        return np.asarray(np.where(steps > 0, sums.max(axis=0), np.float32(0)))

    def strongest(self) -> F32:
        """(place)."""
        return np.asarray(self.sums.max(axis=(0, 1)))
