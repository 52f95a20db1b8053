"""Reads one run of the geometry car from its files, cleans it, and resamples it to an even grid."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np
from scipy.ndimage import maximum_filter1d, median_filter, minimum_filter1d, uniform_filter1d

from geometry_batch.signals import STEP_M, runs_of
from geometry_batch.site.inbox import files_of, label
from slabwatch.arrays import F32, F64, Bools, Ints
from slabwatch.errors import SlabwatchError
from slabwatch.tables.dates import dates_in
from slabwatch.tables.inspections import ColumnOptions, RunFile, read_run_file
from slabwatch.tables.reader import fold

RAILS = ("left", "right")
ROW_SPACINGS_M = (0.01, 1.25)
"""The least and the greatest spacing of a run's rows. A coarser run cannot show an arch 5 m long."""
SHORTEST_M = 100.0
"""The least length of measured track that a run must have to be aligned."""
LONGEST_M = 3_000_000.0
"""The longest run that is accepted, which bounds the memory that a comparison needs."""
STRAY_M = 50.0
"""A row whose mileage is further than this from its neighbours' is taken as damaged, and left out."""
LONGEST_GAP_M = 200.0
"""However long a gap in a run's mileage is, it is stored as at most this length of empty samples."""
BRIDGED_M = 1.0
"""A hole in the levels up to this length is filled by interpolation."""
STUCK_M = 15.0
"""A level that stays exactly the same for longer than this comes from a stuck sensor, and is left out."""
DEAD_M = 40.0
"""The length of track over which the level's standard deviation is taken, to find a dead sensor."""
DEAD_MM = 0.04
"""A level whose standard deviation over `DEAD_M` is below this is only a dead sensor's own noise."""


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
        error_m = np.interp(self.chainage_m, ties[:, 0], ties[:, 1] - ties[:, 0])
        return replace(self, chainage_m=self.chainage_m + error_m)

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


def read_runs(
    sources: Sequence[Sequence[Path]], layout: ColumnOptions, others: bool = False
) -> list[GeometryRun]:
    """Read one run from each list of files or folders.

    With `others`, the last run also keeps its other columns of numbers.
    """
    runs, headings = [], set()
    for source in sources:
        if not (paths := [path for each in source for path in files_of(each)]):
            raise SlabwatchError(f"{source[0]}: the folder is empty")
        parts = [read_run_file(path, layout, others and source is sources[-1]) for path in paths]
        headings |= {fold(heading) for part in parts for heading in part.headings}
        run = _joined(label(source[0]), paths, parts)
        runs.append(run if run.days else replace(run, days=frozenset(dates_in(run.name))))
    if absent := [name for name in layout.named if name and fold(name) not in headings]:
        raise SlabwatchError(f"no file has a column headed {absent[0]!r}; check its spelling")
    return runs


def _joined(name: str, paths: Sequence[Path], recordings: Sequence[RunFile]) -> GeometryRun:
    """Join the files of one run in order of mileage, and refuse a run that is too short or too long."""
    parts = sorted(map(_cleaned, paths, recordings), key=lambda part: part.chainage_m[0])
    for index in range(1, len(parts)):
        before, part = parts[index - 1], parts[index]
        new = np.flatnonzero(part.chainage_m > before.chainage_m[-1])
        if len(new) < len(part.chainage_m) / 2:
            raise SlabwatchError(
                f"{before.name} and {part.name} cover the same track, so are not one run; give one of them"
            )
        parts[index] = _rows(part, new)
    shared = [heading for heading in parts[0].others if all(heading in part.others for part in parts)]
    run = GeometryRun(
        name,
        np.concatenate([part.chainage_m for part in parts]),
        np.concatenate([part.level_mm for part in parts], axis=1),
        {heading: np.concatenate([part.others[heading] for part in parts]) for heading in shared},
        next((part.days for part in parts if part.days), frozenset()),
    )
    measured_m = np.isfinite(run.level_mm).any(axis=0).sum() * run.step_m
    if measured_m < SHORTEST_M:
        cause = f"only {measured_m:.0f} m has a level that varies; at least {SHORTEST_M:.0f} m is needed"
        raise SlabwatchError(f"{name}: {cause}")
    if run.place[-1] * STEP_M > LONGEST_M:
        raise SlabwatchError(f"{name}: longer than the limit of {LONGEST_M / 1000:,.0f} km; split it")
    return run


def _cleaned(path: Path, recording: RunFile) -> GeometryRun:
    """Put one file's rows in order, drop stray and repeated rows, and blank out faulty sensors' levels."""
    run = GeometryRun(
        str(path), recording.chainage_m, recording.level_mm, recording.others, frozenset(recording.days)
    )
    steps = np.sign(np.diff(run.chainage_m))
    rising, falling = (steps > 0).sum(), (steps < 0).sum()
    if rising + falling < 5:
        raise SlabwatchError(f"{path}: too few different mileages to be a run; check the mileage column")
    if min(rising, falling) > 0.1 * len(steps):  # a spreadsheet has sorted it by another column
        run = _rows(run, np.argsort(run.chainage_m, kind="stable"))
    elif falling > rising:
        run = _rows(run, slice(None, None, -1))
    if np.abs(np.diff(run.chainage_m)).max() > STRAY_M:
        stray = np.abs(run.chainage_m - median_filter(run.chainage_m, 5, mode="mirror")) > STRAY_M
        run = _rows(run, np.flatnonzero(~stray))
    if not steps.all():
        run = _without_repeats(run)
    if len(run.chainage_m) < 5 or not ROW_SPACINGS_M[0] <= run.step_m <= ROW_SPACINGS_M[1]:
        step_m = np.median(np.abs(np.diff(recording.chainage_m)))
        cause = (
            f"rows are {step_m:g} m apart, where {ROW_SPACINGS_M[0]:g} to {ROW_SPACINGS_M[1]:g} m is needed"
        )
        raise SlabwatchError(f"{path}: {cause}; check the mileage's column and unit")
    for level in run.level_mm:
        same = runs_of(np.diff(level) == 0)
        for start, end in same[(same[:, 1] - same[:, 0]) * run.step_m > STUCK_M]:
            level[start : end + 1] = np.nan
        level[_is_dead(level, round(DEAD_M / run.step_m) | 1)] = np.nan
    return run


def _is_dead(level_mm: F32, rows: int) -> Bools:
    """Mark each row that lies in a window of `rows` rows over which the level hardly varies."""
    known = np.isfinite(level_mm)
    values = np.where(known, level_mm, 0)
    flat: Bools = uniform_filter1d(values**2, rows) - uniform_filter1d(values, rows) ** 2 < DEAD_MM**2
    if not flat.any():
        return flat
    dead: Bools = maximum_filter1d(flat & minimum_filter1d(known, rows), rows)
    return dead


def _without_repeats(run: GeometryRun) -> GeometryRun:
    """Give each row a mileage of its own.

    Where repeated mileages are rare the car stood still, so those rows are dropped. Where repeated mileages
    are common the mileage was rounded, so the rows are spread evenly.
    """
    firsts = np.flatnonzero(np.diff(run.chainage_m, prepend=np.nan) != 0)
    counts = np.diff(firsts, append=len(run.chainage_m))
    if np.mean(counts > 1) < 0.2:
        return _rows(run, firsts)
    rows = np.arange(len(run.chainage_m))
    spread = replace(run, chainage_m=np.interp(rows, firsts + (counts - 1) / 2, run.chainage_m[firsts]))
    return _rows(spread, slice(counts[0] // 2, len(rows) - counts[-1] // 2))


def _rows(run: GeometryRun, rows: Ints | slice) -> GeometryRun:
    others = {heading: values[rows] for heading, values in run.others.items()}
    return replace(run, chainage_m=run.chainage_m[rows], level_mm=run.level_mm[:, rows], others=others)
