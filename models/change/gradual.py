"""Tests the history of mean levels for a change that is too slow, or too small, to show from train to train.

The test also finds a step that came together with rain or a restart, once later states of the line have shown
that it lasts. It keeps the size of each growing change true by fitting that change again every day.
"""

import numpy as np

from models.change.cells import CELL_M, CELLS, around
from models.change.course_fit import Course, CourseFit, FittedChange
from models.change.known_changes import KnownChanges
from models.change.mean_history import MeanHistory
from models.change.spread import against_surroundings, extent, robust_spread
from models.change.threshold import SelfCalibratingThreshold
from models.parameters import DetectionParameters
from models.preprocessing.grid import runs
from models.saved_state import Arrays
from slabwatch.arrays import F32, Bools
from slabwatch.times import DAY_S


class GradualTest:
    """Keeps one section's history of mean levels, and tests it once a day for a ramp or a step."""

    def __init__(self, bands: int, parameters: DetectionParameters) -> None:
        self._parameters = tuning = parameters.gradual
        self._margin_m = parameters.known_change.margin_m
        budget = parameters.false_cases_per_km_year * tuning.budget_share
        self.threshold = SelfCalibratingThreshold("gradual", budget, tuning.threshold)
        self.history = MeanHistory(bands, parameters.history)
        self._squared_z = np.ones((tuning.place_lag_days, CELLS), np.float32)
        """An array by day and cell, oldest first: how far each place strayed from the rest of the line."""
        self._place_variance = np.ones(CELLS, np.float32)
        """An array by cell: the long-run mean of `_squared_z`, which is large where groundwater acts."""
        self._tests = np.zeros(1)

    def state(self) -> Arrays:
        own: Arrays = {
            "gradual.squared_z": self._squared_z,
            "gradual.place_variance": self._place_variance,
            "gradual.tests": self._tests,
        }
        return own | self.history.state() | self.threshold.state()

    def take_out(self, change: FittedChange) -> None:
        """Subtract a newly found change from the stored means, so that it is not found again."""
        self.history.subtract(change.cells, change.course.at(self.history.times), change.size_db)
        self._squared_z[:, change.cells] = self._place_variance[change.cells]

    def test(self, now: float, tested: Bools, known: KnownChanges, steepness_db: F32) -> list[FittedChange]:
        """Return the ramps and steps that pass the threshold, and a correction to each growing change."""
        tuning, times = self._parameters, self.history.times
        if len(times) < tuning.least_days or np.count_nonzero(tested) * CELL_M < tuning.least_m:
            return []
        onsets = dict.fromkeys(max(now - days * DAY_S, times[0]) for days in tuning.ramp_days)
        ramps = [Course(onset, now, True) for onset in onsets]
        courses = ramps + [Course(onset, now, False) for onset in ((times[1:-1] + times[2:]) / 2).tolist()]
        fit = CourseFit(courses, times, self.history.means_db, tested, tuning.fit)
        short = max(1, sum(ramp.days < tuning.place_ramp_days for ramp in ramps))
        self._learn_variance(fit.z[-1, :short], tested & known.healthy)
        variance = np.maximum(self._place_variance, tuning.least_place_variance)
        z = fit.z / np.sqrt(variance + (steepness_db / tuning.steep_db) ** 2)
        self.threshold.watch(now, int(np.count_nonzero(tested)))
        corrections = [
            self._correct_growth(ramps, fit, z, cells, rate_db, since)
            for cells, rate_db, since in known.growing_changes()
            if tested[(cells.start + cells.stop) // 2]
        ]
        return corrections + self._new_changes(courses, fit, z * ~known.growing, known)

    def _new_changes(
        self, courses: list[Course], fit: CourseFit, z: F32, known: KnownChanges
    ) -> list[FittedChange]:
        """Return the peaks of the (feature, course, cell) z-scores that pass the threshold."""
        tuning, now, healthy = self._parameters, courses[0].now, known.healthy
        is_ramp, days = np.array([(each.is_ramp, each.days) for each in courses]).T[..., None]
        least_db = np.array([self._least_db(*each) for each in zip(courses, fit.plain_db[-1], strict=True)])
        is_credible = np.abs(fit.size_db) >= least_db[:, None]
        is_credible &= (z > 0) | (is_ramp == 0) | ~healthy
        is_short = days < np.where(is_ramp, tuning.short_ramp_days, tuning.short_step_days)
        extra = np.where(is_short, tuning.short_extra, tuning.step_extra * (1 - is_ramp))
        at_known = np.where(known.has_grown, -tuning.rough_size_bonus, tuning.known_extra * is_ramp)
        extra = extra + np.where(healthy, tuning.drop_extra * (z < 0), at_known)
        is_hidden = fit.plain_db * np.sign(z) < tuning.plain_share * least_db[:, None]
        heights = (np.abs(z) - extra - tuning.hidden_extra * is_hidden) * is_credible
        heights[:-1] -= tuning.one_band_extra
        changes, passing = [], heights.max(axis=(0, 1)) > self.threshold.levels[0]
        for start, stop in runs(passing, tuning.same_peak_m // CELL_M).tolist():
            among = heights[..., start:stop]
            feature, course, cell = map(int, np.unravel_index(among.argmax(), among.shape))
            line, peak = z[feature, course], start + cell
            height = among.max() - abs(line[peak]) + against_surroundings(line, peak, tuning.surroundings)
            cells = extent(line, peak)
            if height > self.threshold.value:
                # The penalties decide only whether there is a change. The likeliest course gives its size.
                is_steady = is_ramp * (days >= tuning.least_steady_days)
                bonus = tuning.steady_bonus * np.log2(np.minimum(days, tuning.steady_days)) * is_steady
                fits = z[feature, :, peak] * np.sign(line[peak]) + bonus[:, 0]
                course = int(np.where(is_credible[feature, :, peak], fits, -np.inf).argmax())
                self.threshold.discount(now, cells)
                cells = around(cells, self._margin_m)
                changes.append(FittedChange(cells, courses[course], fit.profile_db(course, peak)[:, cells]))
            elif healthy[peak]:
                self.threshold.count(now, cells, height)
        return changes

    def _least_db(self, course: Course, plain_db: F32) -> float:
        """Return the least size of a new change with this course, given the course's size at every cell.

        Where the weather moves the whole line, it also mimics growth that is small or slow.
        """
        tuning = self._parameters
        if not course.is_ramp:
            return tuning.least_step_db
        in_weather_db = np.interp(course.days, tuning.slow_ramp_days, tuning.least_ramp_db)
        spread_db = robust_spread(plain_db, 1.0)
        return float(np.interp(spread_db, tuning.weather_db, (tuning.least_step_db, in_weather_db)))

    def _correct_growth(
        self, ramps: list[Course], fit: CourseFit, z: F32, cells: slice, rate_db: F32, since: float
    ) -> FittedChange:
        """Return today's correction to a change that has grown `since` a time, at a (band, cell) rate."""
        tuning, peak = self._parameters, cells.start + int(rate_db.max(axis=0).argmax())
        heights = np.abs(z[:, : len(ramps), peak]).max(axis=0)
        if heights.max() > tuning.growing_threshold:
            # The rate has changed. The change keeps its shape, since a few days measure that too roughly.
            ramp = int(heights.argmax())
            share = (rate_db * fit.profile_db(ramp, peak)[:, cells]).sum() / (rate_db**2).sum()
            return FittedChange(cells, ramps[ramp], share * rate_db)
        onset = max(since, ramps[0].now - tuning.refit_days * DAY_S)
        ramp = int(np.argmin([abs(each.onset - onset) for each in ramps]))
        size_db = np.float32(tuning.refit_share) * fit.profile_db(ramp, peak)[:, cells]
        return FittedChange(cells, ramps[ramp], size_db)

    def _learn_variance(self, z: F32, learned: Bools) -> None:
        """Note today's (course, cell) z-scores, and learn each place's variance from those of some weeks ago.

        The delay keeps a growing defect from raising its own threshold before it is found.
        """
        tuning = self._parameters
        self._tests += 1
        if (days := self._tests[0] - tuning.place_lag_days) > 0:
            memory = min(days + tuning.place_prior_days, tuning.place_days)
            self._place_variance += (self._squared_z[0] - self._place_variance) / np.float32(memory)
        today = np.convolve(np.minimum(z**2, tuning.place_clip_sd**2).mean(axis=0), (0.25, 0.5, 0.25), "same")
        self._squared_z[:-1] = self._squared_z[1:]
        self._squared_z[-1] = np.where(learned, today, self._place_variance)
