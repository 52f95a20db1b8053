"""Fits each place's history of mean levels to ramps and steps, by generalised least squares.

The covariance between the means is measured across the places of the section, so it captures whatever the
whole line has been through, such as rain, restarts and the season.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from models.change.cells import CELL_M, CELLS, filtered
from models.change.parameters import CourseFitParameters
from models.change.spread import robust_spread
from models.preprocessing.rolling import local_mean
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
class FittedChange:
    """A place whose mean levels fit a steady ramp or a step, and the present (band, cell) size there."""

    cells: slice
    course: Course
    size_db: F32


class CourseFit:
    """The fit of several courses to the (mean, band, cell) levels of one section, at the `tested` cells.

    `z`, `size_db` and `plain_db` are arrays by feature, course and cell.
    """

    def __init__(
        self,
        courses: list[Course],
        times: F64,
        means_db: F32,
        tested: Bools,
        parameters: CourseFitParameters,
        patterns_db: F32 | None = None,
    ) -> None:
        """`patterns_db` holds the line's recurring patterns, which the fit may use to explain the means."""
        self._parameters, self._fold_cells = parameters, parameters.fold_m // CELL_M
        means_db = means_db - means_db.mean(axis=0)
        if patterns_db is not None:
            means_db = np.concatenate([means_db, patterns_db])
        means_db = np.where(tested, means_db, np.float32(np.nan))
        broad_db = local_mean(means_db.reshape(-1, CELLS), parameters.fine_structure_m // CELL_M)
        self._fine_db = np.nan_to_num(means_db - broad_db.reshape(means_db.shape))
        features_db = [filtered(mean, parameters.kernel, parameters.spike_db) for mean in self._fine_db]
        levels_db = np.stack(features_db, axis=1) * tested
        shapes = np.array([course.at(times) for course in courses])
        shapes -= shapes.mean(axis=1, keepdims=True)
        shapes = np.pad(shapes, ((0, 0), (0, len(means_db) - len(times))))

        self.plain_db = (shapes / (shapes**2).sum(axis=1, keepdims=True)) @ levels_db
        """Each course's size by ordinary least squares, which makes no allowance for the weather."""
        self.size_db = np.zeros_like(self.plain_db)
        """Each course's size, with the weather allowed for."""
        self.z = np.zeros_like(self.plain_db)
        """Each size as a multiple of its standard error, scaled to the scatter along the section."""
        self._weights = np.zeros((CELLS // self._fold_cells, *shapes.shape), np.float32)
        self._fit(shapes, levels_db, tested)

    def profile_db(self, course: int, cell: int) -> F32:
        """Return a course's unfiltered (band, cell) size, measured as suits the track around one cell."""
        return np.tensordot(self._weights[cell // self._fold_cells, course], self._fine_db, 1)

    def _fit(self, shapes: F32, levels_db: F32, tested: Bools) -> None:
        """Fit each *fold* of track with a covariance from other places, which a defect in it cannot alter."""
        tuning, sample_db = self._parameters, levels_db[-1].astype(np.float64)
        # The smaller half of the eigenvalues are those of noise, which a sample this small underrates.
        noise_db2 = np.median(np.linalg.eigvalsh(sample_db @ sample_db.T / np.count_nonzero(tested)))
        ridge = tuning.shrinkage * max(float(noise_db2), 1e-4) * np.eye(len(sample_db))
        for fold in np.unique(np.flatnonzero(tested) // self._fold_cells).tolist():
            own = slice(fold * self._fold_cells, (fold + 1) * self._fold_cells)
            away_m = CELL_M * np.maximum(own.start - np.arange(CELLS), np.arange(CELLS) + 1 - own.stop)
            nearness = 1 + tuning.near_weight * np.exp(-np.abs(away_m) / tuning.near_m)
            counts = tested * (away_m > tuning.guard_m) * nearness
            factor = cho_factor(sample_db * (counts / counts.sum()) @ sample_db.T + ridge, check_finite=False)
            weights = cho_solve(factor, shapes.T, check_finite=False).T
            information = (weights * shapes).sum(axis=1, keepdims=True)
            self._weights[fold] = weights / information
            self.size_db[..., own] = self._weights[fold] @ levels_db[..., own]
            self.z[..., own] = self.size_db[..., own] * np.sqrt(information)
        for line in self.z.reshape(-1, CELLS):
            line /= max(robust_spread(line, 1.0), 1e-3)
