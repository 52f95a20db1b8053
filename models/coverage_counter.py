"""Which of a section's fragments the trains are really showing."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from models.baseline import side
from models.preprocessing.grid import FRAGMENT_POINTS, FRAGMENTS
from models.preprocessing.normalise import NormalisedScan
from slabwatch.arrays import Bools
from slabwatch.observations.fragment_coverage import MISSED_TRAINS, Cover

BLIND_TRAINS = 20


@dataclass
class CoverageCounter:
    """Arrays are (direction, fragment)."""

    missed: NDArray[np.int32]
    """Trains in a row that showed nothing usable; −1 before the direction's first."""
    cause: NDArray[np.uint8]

    @classmethod
    def empty(cls) -> Self:
        return cls(np.full((2, FRAGMENTS), -1, np.int32), np.zeros((2, FRAGMENTS), np.uint8))

    def add(self, view: NormalisedScan) -> None:
        at, points = side(view.direction), FRAGMENT_POINTS
        usable, held = ~np.isnan(view.aligned[0, points]), view.held[points]
        missed = np.where(self.missed[at] < 0, MISSED_TRAINS, self.missed[at] + ~held)
        self.missed[at] = np.where(usable, 0, missed)
        self.cause[at] = np.where(view.unlike[points], Cover.UNLIKE, Cover.NOT_HEARD)

    def coverage(self, armed: Bools) -> NDArray[np.uint8]:
        """Each fragment's `Cover`, the worse of the directions that have had trains. `armed` is by point."""
        cover = np.where(armed[:, FRAGMENT_POINTS], Cover.MONITORED, Cover.WARMING_UP)
        cover = np.where(self.missed >= MISSED_TRAINS, self.cause, cover)
        return np.asarray(np.where(self.missed < 0, 0, cover).max(axis=0), np.uint8)

    def lost(self, armed: Bools) -> Bools:
        """Fragments that were monitored, and that a direction's trains have long stopped showing."""
        return np.asarray((armed[:, FRAGMENT_POINTS] & (self.missed >= BLIND_TRAINS)).any(axis=0))
