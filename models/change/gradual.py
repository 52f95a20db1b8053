"""Tests daily mean levels for a change that is too slow, or too small, to show from train to train.

The covariance between days is measured across the places of the section, so it captures whatever the whole
line has been through, such as rain, restarts and the season. Each place's daily means are fitted, by
generalised least squares with that covariance, to ramps and to steps that began on various days.
"""

from dataclasses import dataclass

import numpy as np

from models.change.cells import CELL_M, CELLS, filtered
from models.change.spread import against_surroundings, extent, robust_spread
from models.change.synthetic_control import SyntheticControl
from models.change.threshold import SelfCalibratingThreshold
from models.parameters import DetectionParameters
from models.preprocessing.grid import runs, widened
from models.preprocessing.rolling import local_mean
from models.saved_state import Arrays
from slabwatch.arrays import F32, F64, Bools
from slabwatch.times import DAY_S


@dataclass(frozen=True)
class Course:
    """The shape of a change over time, from 0 at its `onset` to 1 `now`: a steady ramp, or one step."""

    onset: float
    now: float
    is_ramp: bool

    @property
    def days(self) -> float:
        return (self.now - self.onset) / DAY_S

    def at(self, times: F64) -> F32:
        """Return the share of its present size that the change had reached at each of these times."""
        share = (
            np.clip((times - self.onset) / (self.now - self.onset), 0, 1)
            if self.is_ramp
            else times > self.onset
        )
        return np.asarray(share, np.float32)


@dataclass(frozen=True)
class GradualChange:
    """A place whose daily mean levels over the last weeks fit a steady ramp or a step."""

    cells: slice
    course: Course
    size_db: F32
    """An array by band and cell: the present size of the fitted ramp or step, at every place of the section.
    """


class GradualTest:
    """Keeps one section's daily mean levels, and tests them once a day for a ramp or a step."""

    def __init__(self, bands: int, parameters: DetectionParameters) -> None:
        self._parameters = tuning = parameters.gradual
        self._size_kernel = parameters.known_change.size_kernel
        budget = parameters.false_cases_per_km_year * tuning.budget_share
        self.threshold = SelfCalibratingThreshold("gradual", budget, tuning.threshold)
        self._days_db = np.zeros((tuning.days, bands, CELLS), np.float16)
        """An array by day, band and cell: each day's mean level over the usual level, oldest day first."""
        self._times = np.full(tuning.days, -np.inf)
        self._day_began = np.array([np.nan, 0])
        """The time at which the present day began, and how many scans had been learned by then."""

    def state(self) -> Arrays:
        own: Arrays = {
            "gradual.days_db": self._days_db,
            "gradual.times": self._times,
            "gradual.day_began": self._day_began,
        }
        return own | self.threshold.state()

    def close_day(self, time: float, library: SyntheticControl) -> bool:
        """Store the day's mean scan if a day with enough trains has passed, and return whether it has."""
        began, scans = self._day_began[0], library.added - int(self._day_began[1])
        if np.isnan(began) or time < began:
            self._day_began[:] = time, library.added
            self._times[self._times > time] = -np.inf  # the data's clock has been set back
        if not (time - began >= self._parameters.day_s and scans >= self._parameters.least_trains):
            return False
        self._day_began[:], slots = (time, library.added), library.last_slots(scans)
        self.add_day(float(library.times[slots].mean()), library.scans_db[slots].mean(axis=0))
        return True

    def add_day(self, time: float, mean_db: F32) -> None:
        """Store one day's (band, cell) mean levels, and drop the oldest day."""
        self._days_db[:-1], self._times[:-1] = self._days_db[1:], self._times[1:]
        self._days_db[-1], self._times[-1] = mean_db, time

    def take_out(self, cells: slice, course: Course, size_db: F32) -> None:
        """Subtract a newly found change from the stored daily means, so that it is not found again."""
        self._days_db[..., cells] -= course.at(self._times)[:, None, None] * size_db

    def test(
        self, now: float, tested: Bools, healthy: Bools, growing: Bools, steepness_db: F32
    ) -> list[GradualChange]:
        """Return the places whose daily means fit a ramp or a step well enough to pass the threshold.

        A place that is already known to be `growing` has a lower threshold, so that its growth rate is
        corrected.
        """
        tuning, filled = self._parameters, np.isfinite(self._times)
        times = self._times[filled]
        if len(times) < tuning.least_days or np.count_nonzero(tested) * CELL_M < tuning.least_m:
            return []
        days_db = self._days_db[filled].astype(np.float32)
        days_db -= days_db.mean(axis=0)
        fine_db = np.where(tested, days_db, np.float32(np.nan)).reshape(-1, CELLS)
        fine_db = (fine_db - local_mean(fine_db, tuning.fine_structure_m // CELL_M)).reshape(days_db.shape)
        features_db = np.array([filtered(day, tuning.kernel, tuning.spike_db) for day in fine_db]) * tested
        courses = self._courses(times, now)
        weights, z = self._fit(np.array([course.at(times) for course in courses]), features_db, tested)
        z /= np.sqrt(1 + (steepness_db / tuning.steep_db) ** 2)
        band_extra = np.array([tuning.one_band_extra] * (len(z) - 1) + [0])[:, None, None]
        course_extra = np.array([self._extra(course) for course in courses])[:, None]
        heights = np.abs(z) - band_extra - (course_extra + tuning.drop_extra * (z < 0)) * ~growing
        self.threshold.watch(now, int(np.count_nonzero(tested)))
        lowest = np.where(growing, tuning.growing_threshold, self.threshold.levels[0])
        changes = []
        for start, stop in runs(heights.max(axis=(0, 1)) > lowest, tuning.same_peak_m // CELL_M).tolist():
            among = heights[..., start:stop]
            feature, course, cell = map(int, np.unravel_index(among.argmax(), among.shape))
            line, peak = z[feature, course], start + cell
            height = among.max() - abs(line[peak]) + against_surroundings(line, peak, tuning.surroundings)
            # Threshold penalties decide only whether there is a change. The likeliest shape gives its size.
            cells, fits = extent(line, peak), z[feature, :, peak] * np.sign(line[peak])
            course = int(
                (
                    fits + [tuning.steady_bonus * np.log2(each.days) * each.is_ramp for each in courses]
                ).argmax()
            )
            size_db = np.tensordot(weights[course], days_db, 1).astype(np.float32)
            peak_db = np.abs(filtered(size_db, self._size_kernel)[feature, cells]).max()
            is_large = peak_db >= tuning.least_db
            is_slow = courses[course].is_ramp and peak_db < tuning.slow_db_per_day * courses[course].days
            if is_slow and not growing[peak]:
                height -= tuning.slow_extra
            if (
                (height > tuning.growing_threshold)
                if growing[peak]
                else (height > self.threshold.value and is_large)
            ):
                self.threshold.discount(now, cells)
                changes.append(GradualChange(cells, courses[course], size_db))
            elif healthy[peak] and is_large:
                self.threshold.count(now, cells, height)
        return changes

    def _extra(self, course: Course) -> float:
        """Return the amount by which the threshold is raised for a step or a short ramp.

        The weather mimics a step or a short ramp more often than a long ramp, as when one place dries out
        slowly.
        """
        tuning = self._parameters
        return tuning.short_extra * (course.days < tuning.short_days) if course.is_ramp else tuning.step_extra

    def _courses(self, times: F64, now: float) -> list[Course]:
        tuning, count = self._parameters, len(times)
        ramps = [Course(times[-min(days, count)], now, True) for days in tuning.ramp_days]
        steps = [
            Course(times[-days - 1 : -days + 1].mean(), now, False)
            for days in tuning.step_days
            if days < count - 1
        ]
        return list(dict.fromkeys(ramps + steps))

    def _fit(self, shapes: F32, features_db: F32, tested: Bools) -> tuple[F64, F32]:
        """Fit each candidate ramp or step, given as (course, day) shapes, to (day, feature, cell) levels.

        Returns (course, day) weights that turn daily levels into each shape's size, and (feature, course,
        cell) z-scores. Each place is fitted with a covariance from other places, so that a defect is not
        mistaken for ordinary variation.
        """
        tuning, centred = self._parameters, shapes - shapes.mean(axis=1, keepdims=True)
        fold = np.arange(CELLS) // (tuning.fold_m // CELL_M) % tuning.folds
        z, measuring = (
            np.zeros((features_db.shape[1], len(shapes), CELLS), np.float32),
            np.zeros(shapes.shape),
        )
        for each in range(tuning.folds):
            own = fold == each
            sample = features_db[:, -1, tested & ~widened(own, 2)].astype(np.float64)
            values, vectors = np.linalg.eigh(sample @ sample.T / max(1, sample.shape[1]))
            # The smaller half of the eigenvalues are those of noise, which a sample this small underrates.
            floor = max(float(np.median(values)), 1e-4)
            weights = centred @ vectors / (np.maximum(values, floor) + tuning.shrinkage * floor) @ vectors.T
            information = (weights * centred).sum(axis=1, keepdims=True)
            z[..., own] = np.tensordot(weights / np.sqrt(information), features_db[..., own], 1).swapaxes(
                0, 1
            )
            measuring += weights / information / tuning.folds
        for line in z.reshape(-1, CELLS):
            line /= max(robust_spread(line, 1.0), 1e-3)
        return measuring, z
