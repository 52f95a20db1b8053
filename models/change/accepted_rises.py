"""Rises that people already know of, from the ledger or a dismissal. Only what goes beyond them is news."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

from models.preprocessing.grid import POINTS
from slabwatch.arrays import F32, F64, Bools
from slabwatch.cases.tally import spell_of

TRAINS, LEAST_TRAINS = 4, 2


@dataclass
class Acceptance:
    rise_db: F32
    """(feature, point), over the frozen baseline."""
    since: F64

    @classmethod
    def empty(cls, features: int) -> Self:
        return cls(np.zeros((features, POINTS), np.float32), np.full(POINTS, -np.inf))

    def accept(self, points: Bools, rises: Iterable[tuple[float, int, F32]]) -> None:
        """Accept the recent trains' (time, direction, rise), in the direction and hours that are worst."""
        groups = defaultdict(list)
        for time, direction, rise_db in sorted(rises, key=lambda rise: rise[0]):
            for group in ((direction, spell_of(time)), (direction, None)):
                groups[group].append(rise_db[:, points])
        worst_db = np.zeros_like(self.rise_db[:, points])
        for group_db in groups.values():
            last_db = np.array(group_db[-TRAINS:])
            seen = (~np.isnan(last_db)).sum(axis=0)
            mean_db = np.nansum(last_db, axis=0) / np.maximum(seen, 1)
            worst_db = np.maximum(worst_db, np.where(seen >= LEAST_TRAINS, mean_db, 0))
        self.rise_db[:, points] = worst_db
