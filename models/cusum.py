"""Adds up evidence over trains with Page's CUSUM: a running sum that never falls below zero."""

import numpy as np

from models.parameters import CusumParameters
from slabwatch.arrays import F32
from slabwatch.cases.tally import TIME_OF_DAY_BINS, track_index
from slabwatch.jit import compiled


class Cusum:
    """Keeps several sums for each place: one of all trains, one per track and one per time-of-day bin.

    With a single sum, a defect of one track or of the afternoon heat would be outweighed by the other trains.
    """

    def __init__(self, features: int, places: int, parameters: CusumParameters) -> None:
        self._limits = np.float32(parameters.most_per_train), np.float32(parameters.ceiling)
        self.sums = np.zeros((3 + TIME_OF_DAY_BINS, features, places), np.float32)
        """An array by group of trains, feature and place: the sums of evidence, scaled so that 1 raises a
        case.
        """

    def add(self, time_bin: int, track: int, steps: F32) -> F32:
        """Add one train's (feature, place) evidence to the sums for all trains, its track and its hour.

        Evidence that is NaN adds nothing. Returns the largest of the three updated sums wherever this train's
        own evidence is positive, and 0 elsewhere.
        """
        largest = np.zeros_like(steps)
        for group in (0, 1 + track_index(track), 3 + time_bin):
            _add(self.sums[group], steps, largest, *self._limits)
        return largest


@compiled()
def _add(sums: F32, steps: F32, largest: F32, most: np.float32, ceiling: np.float32) -> None:
    zero = np.float32(0)
    for feature in range(len(sums)):
        for place in range(sums.shape[1]):
            at = feature, place  # this loop has no branches, so that it vectorises
            step = zero if np.isnan(steps[at]) else min(max(steps[at], -most), most)
            sums[at] = total = min(max(sums[at] + step, zero), ceiling)
            largest[at] = max(largest[at], total if step > 0 else zero)
