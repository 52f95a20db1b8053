"""Counts the trains that gave no usable level for each fragment, to tell which track is not monitored."""

import numpy as np
from numpy.typing import NDArray

from models.baseline import side
from models.preprocessing.grid import FRAGMENT_POINTS, FRAGMENTS
from models.preprocessing.normalise import NormalisedScan
from models.saved_state import Arrays
from slabwatch.arrays import Bools
from slabwatch.observations.fragment_coverage import MISSED_TRAINS, FragmentState


class CoverageCounter:
    """Counts, for each fragment of one section, the trains in a row that gave no usable level there.

    The argument `ready` is always a (track, point) mask of the places where a case can be raised.
    """

    def __init__(self, blind_trains: int) -> None:
        self._blind_trains = blind_trains
        self._missed = np.full((2, FRAGMENTS), -1, np.int32)
        """An array by track and fragment: the trains in a row that showed nothing usable; −1 before the
        first.
        """
        self._cause = np.zeros((2, FRAGMENTS), np.uint8)
        """An array by track and fragment: the `FragmentState` that says why the last train missed the
        fragment.
        """

    def state(self) -> Arrays:
        return {"missed_trains": self._missed, "missed_cause": self._cause}

    def add(self, scan: NormalisedScan) -> None:
        """Count one train against the fragments that it missed, and reset the counts of those it showed."""
        at, points = side(scan.track), FRAGMENT_POINTS
        usable, held = ~np.isnan(scan.track_db[0, points]), scan.held[points]
        missed = np.where(self._missed[at] < 0, MISSED_TRAINS, self._missed[at] + ~held)
        self._missed[at] = np.where(usable, 0, missed)
        self._cause[at] = np.where(scan.unlike[points], FragmentState.UNLIKE, FragmentState.NOT_HEARD)

    def coverage(self, ready: Bools, is_unsettled: bool) -> NDArray[np.uint8]:
        """Return the `FragmentState` of each (track, fragment)."""
        cover = np.where(ready[:, FRAGMENT_POINTS], FragmentState.MONITORED, FragmentState.WARMING_UP)
        cover = np.where(self._missed >= MISSED_TRAINS, self._cause, cover)
        cover[self._missed < 0] = FragmentState.NO_TRAIN_YET
        if is_unsettled:
            cover[cover == FragmentState.MONITORED] = FragmentState.LESS_SENSITIVE
        return np.asarray(cover, np.uint8)

    def blind(self, ready: Bools) -> Bools:
        """The fragments that were monitored, and that one track's trains have long stopped showing."""
        return np.asarray((ready[:, FRAGMENT_POINTS] & (self._missed >= self._blind_trains)).any(axis=0))
