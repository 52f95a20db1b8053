"""Follows the places that have just been repaired, until their new level has been measured.

A repair keeps the place's healthy level, and the change from that level is measured afresh. A good repair may
leave the level a few dB higher, or far lower if the defect was older than the monitoring, so such a change
then becomes part of the healthy level. A larger rise stays a known change, and can raise a case.
"""

import numpy as np

from models.change.cells import CELL_M, CELLS, filtered
from models.change.known_changes import KnownChanges
from models.change.parameters import KnownChangeParameters
from models.preprocessing.grid import runs, widened
from models.saved_state import Arrays
from slabwatch.arrays import F32, Bools
from slabwatch.cases.repair import CHECK_TRAINS, MOST_LEFT_DB, allowed_left_db

BORNE_OUT_DB = MOST_LEFT_DB + 1
"""Where a case's own check has borne a repair out, only a rise above this size overrules that check."""


class RepairedPlaces:
    """Keeps, for one section, the places whose level is being measured after a repair."""

    def __init__(self, known: KnownChanges, parameters: KnownChangeParameters) -> None:
        self._known, self._parameters = known, parameters
        self._allowed_db = np.zeros((2, CELLS), np.float32)
        """An array by track and cell: the rise that a good repair may leave, and 0 where none is followed."""
        self._trains = np.zeros((2, CELLS), np.int32)
        self._before_db = np.zeros_like(known.size_db)
        """An array by track, band and cell: the known changes as they were when the repair was claimed."""

    def state(self) -> Arrays:
        return {
            "repaired.allowed_db": self._allowed_db,
            "repaired.trains": self._trains,
            "repaired.before_db": self._before_db,
        }

    def followed(self, track: int) -> Bools:
        """Return a mask of the cells whose level on this track is still being measured after a repair."""
        return np.asarray(self._allowed_db[track] > 0)

    def begin(self, track: int, cells: Bools) -> None:
        """Start to measure the change at these cells afresh."""
        rise_db = self._size_db(track)[-1]
        for start, stop in runs(cells, 0).tolist():
            before_db = float(rise_db[start:stop].max())
            is_known = before_db > 2 * self._parameters.gone_db
            self._allowed_db[track, start:stop] = allowed_left_db(before_db) if is_known else MOST_LEFT_DB
        self._trains[track, cells] = 0
        self._before_db[track, :, cells] = self._known.size_db[track, :, cells]
        self._known.measure_afresh(track, cells)

    def shape_db(self, track: int) -> F32:
        """Return the (feature, cell) known changes, with each repaired place as it was before the repair.

        A repair is read at the defect's old peak, since the peak of a few trains' noise would overstate it.
        """
        size_db = np.where(self.followed(track), self._before_db[track], self._known.size_db[track])
        return filtered(size_db, self._parameters.size_kernel)

    def forget(self, cells: Bools) -> None:
        self._allowed_db[:, cells] = 0

    def settle(self, track: int, tested: Bools, under_case: Bools, checked: Bools) -> F32:
        """Count one train, and return the (band, cell) change that now becomes part of the healthy level.

        Nothing is settled `under_case`, where the repair has failed, nor while a case's repair is `checked`.
        """
        allowed_db, reach = self._allowed_db[track], self._parameters.margin_m // CELL_M
        failed = under_case & (allowed_db > 0)
        self._known.forget_on_track(track, failed & (self._before_db[track, 0] == 0))
        allowed_db[failed] = 0
        followed = allowed_db > 0
        allowed_db[followed & checked] = BORNE_OUT_DB
        self._trains[track] += followed & tested
        measured = followed & ~checked & (self._trains[track] >= CHECK_TRAINS)
        size_db = self._size_db(track)
        healthy = measured & ~widened(followed & (size_db[-1] > allowed_db), 2 * reach)
        # So few trains measure a small change worse than the old level does, so the old level is kept there.
        moved = healthy & widened(np.abs(size_db).max(axis=0) > self._parameters.gone_db, reach)
        moved_db = self._known.size_db[track] * moved
        self._known.forget_on_track(track, healthy)
        allowed_db[measured] = 0
        return np.asarray(moved_db)

    def _size_db(self, track: int) -> F32:
        return filtered(self._known.size_db[track], self._parameters.size_kernel)
