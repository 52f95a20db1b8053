"""One run of the geometry car, and its resampling to an even grid."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy.ndimage import median_filter, uniform_filter1d

from geometry_batch.signals import STEP_M
from slabwatch.arrays import F32, F64
from slabwatch.errors import SlabwatchError
from slabwatch.position.chainage import EVEN_POSTS, Posts
from slabwatch.tables.run_notes import Route

RAILS = ("left", "right")
LONGEST_GAP_M = 200.0
"""However long a gap in a run's mileage is, it is stored as at most this length of empty samples."""
BRIDGED_M = 1.0
"""A hole in the levels up to this length is filled by interpolation."""
CRAWL_SHARE = 0.6
"""The car crawls where its speed is under this share of its usual speed nearby."""
CRAWL_KMH = (5.0, 15.0)
"""The car always crawls under the first of these speeds, and never over the second."""
USUAL_SPEED_ROWS = 2001
"""The number of rows, usually 500 m of them, whose median speed is the car's usual speed nearby."""


@dataclass(frozen=True)
class GeometryRun:
    """One journey of the geometry car: the longitudinal level of both rails at each mileage.

    The rows are in order of travel, reversed if need be so that the mileage rises between its jumps. A
    *place* is a position on the run's own even grid, counted in samples of `STEP_M` from its first row.
    """

    name: str
    chainage_m: F64
    level_mm: F32
    """The longitudinal level (indexed by rail and row), left rail first; NaN where nothing was measured."""
    others: dict[str, F32] = field(default_factory=dict)
    """The file's other columns of numbers (indexed by row), by heading."""
    days: frozenset[float] = frozenset()
    """The days, in Unix seconds, that the run's written date could mean: none, one, or two if it is
    ambiguous."""
    route: Route = field(default_factory=Route)
    switches_m: F64 = field(default_factory=lambda: np.empty(0))
    """The mileages that are marked as switches."""
    crawls_m: F64 = field(default_factory=lambda: np.empty(0))
    """The mileages at which the car crawled or stood."""
    passed_over: tuple[str, ...] = ()
    """The names of the files in the run's folder that are no part of it."""
    posts: Posts = EVEN_POSTS
    """The kilometre posts by which the mileage was made continuous, and by which its places are written."""

    @cached_property
    def step_m(self) -> float:
        """The usual distance between neighbouring rows."""
        return float(np.median(np.abs(np.diff(self.chainage_m))))

    @cached_property
    def place(self) -> F64:
        """Each row's position on the grid, in samples.

        Where the recorded mileage jumps back, the position still advances by one row's step, so that it
        always rises.
        """
        steps_m = np.diff(self.chainage_m, prepend=self.chainage_m[0] - self.step_m)
        steps_m = np.where(steps_m > 0, np.minimum(steps_m, LONGEST_GAP_M), self.step_m)
        return np.round((np.cumsum(steps_m) - self.step_m) / STEP_M, 4)

    @cached_property
    def grid_mm(self) -> F32:
        """The levels (indexed by rail and sample), resampled to one sample every `STEP_M`."""
        at = np.arange(int(self.place[-1]) + 1, dtype=np.float64)
        return np.stack([self.values_at(at, level) for level in self._smoothed()])

    def chainage_at(self, place: F64) -> F64:
        """Convert places on the grid to the mileage that the run recorded there."""
        return np.interp(place, self.place, self.chainage_m)

    def place_at(self, chainage_m: F64, beyond: float | None = None) -> F64:
        """Convert mileages to places on the grid.

        A mileage outside the run gives `beyond`, or by default the place of the nearer end.
        """
        order = np.argsort(self.chainage_m, kind="stable")
        return np.interp(chainage_m, self.chainage_m[order], self.place[order], beyond, beyond)

    def values_at(self, place: F64, values: F32) -> F32:
        """Interpolate one of the run's columns (indexed by row) at places on its grid, giving NaN in the
        run's gaps.
        """
        known = np.isfinite(values)
        if not known.any():
            return np.full(len(place), np.nan, np.float32)
        rows = self.place[known]
        found = np.interp(place, rows, values[known], left=np.nan, right=np.nan).astype(np.float32)
        gaps = np.flatnonzero(np.diff(rows) * STEP_M > max(BRIDGED_M + STEP_M, 1.5 * self.step_m))
        if len(gaps):
            edges = np.stack([rows[gaps] + 1e-3, rows[gaps + 1] - 1e-3], axis=1).ravel()
            found[np.searchsorted(edges, place) % 2 == 1] = np.nan
        return found

    def tied(self, ties: F64) -> "GeometryRun":
        """Return the run with its mileage corrected by tie points [tie, (recorded, true)].

        The correction is linear between tie points, and constant beyond the first and the last of them.
        """
        first_m, last_m = self.chainage_m.min(), self.chainage_m.max()
        if ties[-1, 0] < first_m - LONGEST_GAP_M or ties[0, 0] > last_m + LONGEST_GAP_M:
            raise SlabwatchError(
                f"{self.name} runs from {first_m:.0f} to {last_m:.0f} m, and no tie is in that range;"
                " check that the ties are for this line"
            )
        return self.renumbered(
            self.chainage_m + np.interp(self.chainage_m, ties[:, 0], ties[:, 1] - ties[:, 0])
        )

    def renumbered(self, chainage_m: F64) -> "GeometryRun":
        """Return the run with another mileage for each row, to which its switches and crawls move too."""
        switches_m, crawls_m = (
            np.interp(self.place_at(each_m), self.place, chainage_m)
            for each_m in (self.switches_m, self.crawls_m)
        )
        return replace(self, chainage_m=chainage_m, switches_m=switches_m, crawls_m=crawls_m)

    def _smoothed(self) -> F32:
        """Average a finely sampled run over one step of the grid, so that resampling does not alias its
        noise.
        """
        width = int(STEP_M / self.step_m + 0.01) | 1
        if width == 1:
            return self.level_mm
        known = np.isfinite(self.level_mm)
        total = uniform_filter1d(np.where(known, self.level_mm, 0), width)
        return np.where(known, total / uniform_filter1d(known, width, output=np.float32).clip(1e-3), np.nan)


def crawls_m(chainage_m: F64, speed_kmh: F64 | None) -> F64:
    """Return the mileage of each row at which the car crawled or stood, where its levels cannot be trusted.

    A steady low speed is no crawl, because the noise of a long stretch can be measured.
    """
    if speed_kmh is None or not (speed_kmh > CRAWL_KMH[0]).any() or not (speed_kmh < CRAWL_KMH[1]).any():
        return np.empty(0)
    moving = np.diff(chainage_m, prepend=np.nan) != 0
    usual_kmh = median_filter(np.nan_to_num(speed_kmh[moving], nan=np.inf), USUAL_SPEED_ROWS, mode="mirror")
    slow = speed_kmh < (CRAWL_SHARE * usual_kmh).clip(*CRAWL_KMH)[np.cumsum(moving) - 1]
    return np.unique(chainage_m[slow])
