"""Takes a second look at a place where the sudden test has found a peak that falls short of its threshold.

The prediction of each new scan takes in part of a small step, above all one that follows a new state of the
line. The second look fits a step to the whole library of recent scans at once, and so measures it in full.
It costs too much to be made everywhere after every train.
"""

import numpy as np

from models.change.cells import around
from models.change.course_fit import Course, CourseFit, FittedChange
from models.change.spread import against_surroundings, extent
from models.change.synthetic_control import SyntheticControl
from models.parameters import DetectionParameters
from slabwatch.arrays import F32, Bools


class SecondLook:
    """The fit of a step, at several ages, to the recent scans averaged in blocks of a few trains."""

    def __init__(
        self, library: SyntheticControl, tested: Bools, variance: F32, parameters: DetectionParameters
    ) -> None:
        """`variance` is each cell's noise, as a multiple of the section's."""
        self._parameters, self._margin_m = parameters.second_look, parameters.known_change.margin_m
        tuning = self._parameters
        slots = library.last_slots(parameters.library.recent_scans)[::-1].reshape(-1, tuning.block_trains)
        times, blocks_db = library.times[slots], library.scans_db[slots].mean(axis=1)
        onsets = (times[:-1, -1] + times[1:, 0]) / 2
        self._steps = [Course(float(onsets[-blocks]), float(times[-1, -1]), False) for blocks in tuning.ages]
        patterns_db = library.patterns_db * np.float32(tuning.pattern_share)
        self._fit = CourseFit(self._steps, times.mean(axis=1), blocks_db, tested, tuning.fit, patterns_db)
        self._z = self._fit.z / np.sqrt(variance)

    def step_at(self, cells: slice, threshold: float) -> tuple[FittedChange, int] | None:
        """Return the step at these cells and how many trains have shown it, unless it is too unsure.

        `threshold` is the sudden test's.
        """
        tuning, z = self._parameters, self._z[..., cells]
        heights = (np.abs(z) - tuning.drop_extra * (z < 0)) * (
            np.abs(self._fit.size_db[..., cells]) >= tuning.least_db
        )
        heights[:-1] -= tuning.one_band_extra
        feature, age, cell = map(int, np.unravel_index(heights.argmax(), heights.shape))
        line, peak = self._z[feature, age], cells.start + cell
        height = heights.max() - abs(line[peak]) + against_surroundings(line, peak, tuning.surroundings)
        if height < threshold - tuning.threshold_relief:
            return None
        cells = around(extent(line, peak), self._margin_m)
        change = FittedChange(cells, self._steps[age], self._fit.profile_db(age, peak)[:, cells])
        return change, tuning.ages[age] * tuning.block_trains
