"""Evidence gathered over trains: Page's CUSUM, in several lanes at once."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from models.baseline import side
from slabwatch.arrays import F32
from slabwatch.cases.tally import SPELLS, spell_of
from slabwatch.jit import compiled

MOST_PER_TRAIN = 0.27
"""Of the threshold, so that it takes at least four trains to raise a case."""
CEILING = 1.3
"""Of the threshold, so that evidence of a defect that has gone soon drains."""


@dataclass
class Cusum:
    """One lane counts every train, one each direction's, and one each spell's of the day.

    A defect of one track, or of the afternoon heat, would otherwise be outvoted by the trains that miss it.
    """

    sums: F32
    """(lane, feature, place), where 1 is the threshold."""

    @classmethod
    def empty(cls, features: int, places: int) -> Self:
        return cls(np.zeros((3 + SPELLS, features, places), np.float32))

    def add(self, time: float, direction: int, steps: F32, direction_steps: F32, spell_steps: F32) -> F32:
        """Count one train's (feature, place) steps in each of its lanes, NaN where it saw nothing.

        Returns the strongest lane's sum wherever this train itself speaks for a defect, else 0.
        """
        strongest = np.zeros_like(steps)
        for lane, each in (
            (0, steps),
            (1 + side(direction), direction_steps),
            (3 + spell_of(time), spell_steps),
        ):
            _add(self.sums[lane], each, strongest)
        return strongest

    def strongest(self) -> F32:
        """(place)."""
        return np.asarray(self.sums.max(axis=(0, 1)))


@compiled()
def _add(sums: F32, steps: F32, strongest: F32) -> None:
    zero, most, ceiling = np.float32(0), np.float32(MOST_PER_TRAIN), np.float32(CEILING)
    for feature in range(len(sums)):
        for place in range(sums.shape[1]):
            at = feature, place  # no branches here, so that it vectorises
            step = zero if np.isnan(steps[at]) else min(max(steps[at], -most), most)
            sums[at] = total = min(max(sums[at] + step, zero), ceiling)
            strongest[at] = max(strongest[at], total if step > 0 else zero)
