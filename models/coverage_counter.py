"""Counts the trains that gave no usable level for each fragment, to tell which track is not monitored."""

import numpy as np
from numpy.typing import NDArray

from models.preprocessing.grid import FRAGMENT_POINTS, FRAGMENTS, origin_m
from models.preprocessing.normalise import NormalisedScan
from models.saved_state import Arrays
from slabwatch.arrays import Bools
from slabwatch.cases.tally import track_index
from slabwatch.observations.fragment_coverage import MAX_SPACING_M, MISSED_TRAINS, FragmentState
from slabwatch.observations.scan import Scan

MISSES_PER_SCAN = 2
"""One usable scan makes up for this many missed trains, so a place needs a third of its trains."""
MAX_MISSED = MISSED_TRAINS + 2 * MISSES_PER_SCAN - 1
"""No more misses than this are counted, so two usable scans in a row always make a place monitored again."""


class CoverageCounter:
    """Counts, for each fragment of one section, the trains that gave no usable level there.

    The argument `ready` is always a (track, point) mask of the places where a case can be raised.
    """

    def __init__(self, blind_trains: int) -> None:
        self._blind_trains = blind_trains
        self._missed = np.full((2, FRAGMENTS), -1, np.int32)
        """By track and fragment: the missed trains that no scan has made up for; −1 before the first."""
        self._lost = np.zeros((2, FRAGMENTS), np.int32)
        """By track and fragment: the trains missed for no known reason since the place was last monitored."""
        self._cause = np.zeros((2, FRAGMENTS), np.uint8)
        """By track and fragment: the `FragmentState` that says why the last missed train was missed."""
        self.is_sparse = np.zeros(FRAGMENTS, bool)
        """By fragment: whether the last scan's channels were too far apart there."""

    def state(self) -> Arrays:
        return {
            "missed_trains": self._missed,
            "lost_trains": self._lost,
            "missed_cause": self._cause,
            "is_sparse": self.is_sparse,
        }

    def add(self, scan: Scan, view: NormalisedScan) -> None:
        """Count one train against the fragments that it missed, and for those that it showed."""
        own, points = track_index(view.track), FRAGMENT_POINTS
        usable, held = ~np.isnan(view.track_db[0, points]), view.held[points]
        self._missed[own] = np.where(self._missed[own] < 0, MISSED_TRAINS * ~usable, self._missed[own])
        self._missed[own] = np.maximum(self._missed[own] - MISSES_PER_SCAN * usable, 0)
        # A spoilt scan can be put on the wrong track, so its misses also count for its direction's track.
        for at in {own, track_index(view.direction)}:
            missed = ~(usable | held) & (self._missed[at] >= 0)
            self._missed[at] = np.minimum(self._missed[at] + missed, MAX_MISSED)
            cause = np.where(view.unlike[points], FragmentState.UNLIKE.value, FragmentState.NOT_HEARD.value)
            self._cause[at] = np.where(usable, self._cause[at], cause)
        self._lost[own] += ~(usable | held | view.always_faint[points])
        self._lost[own, usable & (self._missed[own] < MISSED_TRAINS)] = 0
        # Weather can hide the fibre's pattern from many trains, but a changed fibre shows it to none.
        self._lost[usable & (self._cause == FragmentState.UNLIKE.value)] = 0
        self.is_sparse[:] = _between_distant_channels(scan)

    def coverage(self, ready: Bools, is_unsettled: bool) -> NDArray[np.uint8]:
        """Return the `FragmentState` of each (track, fragment)."""
        cover = np.where(ready[:, FRAGMENT_POINTS], FragmentState.MONITORED, FragmentState.WARMING_UP)
        cover[:, self.is_sparse] = FragmentState.SPARSE
        cover = np.where(self._missed >= MISSED_TRAINS, self._cause, cover)
        cover[self._missed < 0] = FragmentState.NO_TRAIN_YET
        if is_unsettled:
            cover[cover == FragmentState.MONITORED] = FragmentState.LESS_SENSITIVE
        return np.asarray(cover, np.uint8)

    def blind(self, ready: Bools) -> Bools:
        """The fragments that were monitored, and that one track's trains have long stopped showing."""
        return np.asarray((ready[:, FRAGMENT_POINTS] & (self._lost >= self._blind_trains)).any(axis=0))


def _between_distant_channels(scan: Scan) -> Bools:
    """Return a mask of the fragments whose middle lies between two channels that are too far apart."""
    channel_m = np.sort(
        scan.chainage_m, kind="stable"
    )  # the quickest sort of values that are nearly in order
    [before] = np.nonzero(np.diff(channel_m) > MAX_SPACING_M)
    middle_m = origin_m(scan.section) + FRAGMENT_POINTS[:, None]
    return np.asarray(((channel_m[before] < middle_m) & (middle_m <= channel_m[before + 1])).any(axis=1))
