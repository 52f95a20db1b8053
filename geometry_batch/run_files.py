"""Reads one run of the geometry car from its files, and cleans it."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.ndimage import maximum_filter1d, median_filter, minimum_filter1d, uniform_filter1d

from geometry_batch.runs import GeometryRun, crawls_m
from geometry_batch.signals import STEP_M, runs_of
from geometry_batch.site.inbox import files_of, label
from slabwatch.arrays import F32, Bools, Ints
from slabwatch.errors import SlabwatchError
from slabwatch.tables.dates import dates_in
from slabwatch.tables.inspections import ColumnOptions, RunFile, has_header, read_run_file
from slabwatch.tables.reader import fold

ROW_SPACINGS_M = (0.01, 1.25)
"""The least and the greatest spacing of a run's rows. A coarser run cannot show an arch 5 m long."""
SHORTEST_M = 100.0
"""The least length of measured track that a run must have to be aligned."""
LONGEST_M = 3_000_000.0
"""The longest run that is accepted, which bounds the memory that a comparison needs."""
STRAY_M = 50.0
"""A row whose mileage is further than this from its neighbours' is taken as damaged, and left out."""
STUCK_M = 15.0
"""A level that stays exactly the same for longer than this comes from a stuck sensor, and is left out."""
DEAD_M = 40.0
"""The length of track over which the level's standard deviation is taken, to find a dead sensor."""
DEAD_MM = 0.04
"""A level whose standard deviation over `DEAD_M` is below this is only a dead sensor's own noise."""


def read_runs(
    sources: Sequence[Sequence[Path]], layout: ColumnOptions, others: bool = False
) -> list[GeometryRun]:
    """Read one run from each list of files or folders.

    With `others`, the last run also keeps its other columns of numbers.
    """
    runs, headings = [], set()
    for source in sources:
        parts: list[tuple[GeometryRun, list[str]]] = []
        passed_over: list[str] = []
        for each in source:
            found, left = _parts(each, layout, others and source is sources[-1])
            parts, passed_over = [*parts, *found], [*passed_over, *left]
        headings |= {fold(heading) for _, part_headings in parts for heading in part_headings}
        run = replace(
            _joined(label(source[0]), [part for part, _ in parts]),
            passed_over=tuple(passed_over),
            posts=layout.posts,
        )
        runs.append(run if run.days else replace(run, days=frozenset(dates_in(run.name, layout.zone))))
    if absent := [name for name in layout.named if name and fold(name) not in headings]:
        raise SlabwatchError(f"no file has a column headed {absent[0]!r}; check its spelling")
    return runs


def _parts(
    source: Path, layout: ColumnOptions, others: bool
) -> tuple[list[tuple[GeometryRun, list[str]]], list[str]]:
    """Read a file, or each file of a folder. Return each part of the run with its headings, and the names of
    the other files.

    A car saves its reports beside the run, so a file that cannot be read as a run is passed over. If it has
    the run's own header, it is a damaged part, and is refused.
    """
    parts, errors = [], {}
    for path in files_of(source):
        try:
            recording = read_run_file(path, layout, others)
            parts.append((_cleaned(path, recording), recording.headings))
        except SlabwatchError as error:
            errors[path] = error
    if not (parts or errors):
        raise SlabwatchError(f"{source}: the folder is empty")
    if not parts:
        raise errors[max(errors, key=lambda path: path.exists() and path.stat().st_size)]
    for path, refusal in errors.items():
        if has_header(path, parts[0][1]):
            raise refusal
    return parts, [label(path) for path in errors]


def _joined(name: str, parts: list[GeometryRun]) -> GeometryRun:
    """Join the files of one run in order of mileage, and refuse a run that is too short or too long."""
    parts = sorted(parts, key=lambda part: part.chainage_m[0])
    for index in range(1, len(parts)):
        before, part = parts[index - 1], parts[index]
        new = np.flatnonzero(part.chainage_m > before.chainage_m[-1])
        if len(new) < len(part.chainage_m) / 2:
            raise SlabwatchError(
                f"{before.name} and {part.name} cover the same track, so are not one run;"
                " give one of them, or compare several inspections with `slabwatch geometry season`"
            )
        if before.route.contradicts(part.route):
            raise SlabwatchError(
                f"{before.name} ({before.route}) and {part.name} ({part.route}) are not one run"
            )
        parts[index] = _rows(part, new)
    shared = [heading for heading in parts[0].others if all(heading in part.others for part in parts)]
    run = GeometryRun(
        name,
        np.concatenate([part.chainage_m for part in parts]),
        np.concatenate([part.level_mm for part in parts], axis=1),
        {heading: np.concatenate([part.others[heading] for part in parts]) for heading in shared},
        next((part.days for part in parts if part.days), frozenset()),
        max((part.route for part in parts), key=lambda route: len(str(route))),
        np.concatenate([part.switches_m for part in parts]),
        np.concatenate([part.crawls_m for part in parts]),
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
        str(path),
        recording.chainage_m,
        recording.level_mm,
        recording.others,
        frozenset(recording.days),
        recording.route,
        recording.switches_m,
        crawls_m(recording.chainage_m, recording.speed_kmh),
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
