"""Reads the tables of track geometry: a car's run, the ties that correct its mileage, and lists of arches."""

import csv
import re
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, tzinfo
from itertools import islice
from pathlib import Path

import numpy as np

from slabwatch.arrays import F32, F64
from slabwatch.errors import SlabwatchError
from slabwatch.position.chainage import EVEN_POSTS, Posts
from slabwatch.tables.dates import dates_in
from slabwatch.tables.distances import CHAINAGE, is_void, lacks_chainage, read_measurements, read_metres
from slabwatch.tables.reader import HEADER_WITHIN_ROWS, UNITS_M, Column, Table, fold, read_table
from slabwatch.tables.run_notes import Route, is_note, read_route, read_speed_kmh, switch_rows
from slabwatch.tables.sheets import Limits, open_sheets

LIMITS = Limits(megabytes=1000, cells=60_000_000, unpacked_megabytes=1000)
"""The size limits of one file of a run, which are far higher than those of other tables."""
UNITS_MM = {
    "mm": 1.0,
    "毫米": 1.0,
    "cm": 10.0,
    "m": 1000.0,
    "μm": 0.001,
    "um": 0.001,
    "in": 25.4,
    "inch": 25.4,
}
"""The number of millimetres in each unit that a level's heading may give."""
USUAL_LEVEL_MM = (0.06, 8.0)
"""The range in which the median size of the level lies on any track that is open to traffic.

A column with no unit is taken as millimetres only if its median size is within this usual range.
"""
LARGEST_LEVEL_MM = 90.0
"""A level larger than this is a car's code for no reading, such as 99.99 or −999."""
MOST_SHARE_WITHOUT_MILEAGE = 0.1
"""A file is refused if more than this share of its measured rows have no mileage."""

_LEVEL_SPELLINGS = (
    "{side}level {side}longitudinallevel longitudinallevel{side} level{side} {side}raillevel {s}ll ll{s}"
    " ll{side} {z}高低 高低{z} {z}轨高低 {z}軌高低 {z}高低中波 {z}高程 {s}profsc {s}prof {side}profile"
    " profile{side} {side}top top{side} {side}surface surface{side} {s}level level{s} {side}leveld1"
    " {s}lld1 {side}rail {side}"
)
LEFT = Column(
    "left_level_mm",
    _LEVEL_SPELLINGS.format(side="left", s="l", z="左"),
    units=UNITS_MM,
    unless="right_level_mm",
)
RIGHT = Column(
    "right_level_mm", _LEVEL_SPELLINGS.format(side="right", s="r", z="右"), required=False, units=UNITS_MM
)
MILEAGE = replace(CHAINAGE, spellings=f"{CHAINAGE.spellings} distance dist")
RECORDED_CHAINAGE = Column(
    "recorded_chainage_m", "recordedchainage recordedmileage recorded measured 检测里程 檢測里程"
)
TRUE_CHAINAGE = replace(
    CHAINAGE, spellings=f"truechainage ledgerchainage 台账里程 臺帳里程 {CHAINAGE.spellings}"
)


@dataclass(frozen=True)
class ColumnOptions:
    """The column headings and units that the user gives for a run's files. An empty text means not given."""

    chainage_column: str = ""
    left_column: str = ""
    right_column: str = ""
    chainage_unit: str = ""
    level_unit: str = ""
    posts: Posts = EVEN_POSTS
    """The site's kilometre posts. This and the next two come from site.yaml, if there is a site."""
    zone: tzinfo = UTC
    encoding: str | None = None

    @property
    def named(self) -> tuple[str, str, str]:
        """The headings given for the mileage, the left level and the right level."""
        return self.chainage_column, self.left_column, self.right_column


@dataclass(frozen=True)
class RunFile:
    """The contents of one file of a geometry car's run, with the rows in the file's own order."""

    chainage_m: F64
    level_mm: F32
    """The longitudinal level (indexed by rail and row), left rail first; NaN where nothing was measured."""
    others: dict[str, F32]
    """The file's other columns of numbers (indexed by row), by heading."""
    headings: list[str]
    days: set[float]
    """The days, in Unix seconds, that the date above the header or in the file's name could mean."""
    route: Route
    speed_kmh: F64 | None
    """The car's speed (indexed by row), or None if the file does not give it."""
    switches_m: F64
    """The mileage of each row that is marked as a switch."""


def read_run_file(path: Path, layout: ColumnOptions, others: bool) -> RunFile:
    """Read one file of a geometry car's run. With `others`, its other columns of numbers are read too."""
    columns = [
        replace(column, spellings=f"={fold(heading)} {column.spellings}") if heading else column
        for column, heading in zip((MILEAGE, LEFT, RIGHT), layout.named, strict=True)
    ]
    table = _rows_with_mileage(
        read_table(
            path,
            columns,
            LIMITS,
            numeric=True,
            others=lambda heading: others or is_note(heading),
            encoding=layout.encoding,
        )
    )
    if not len(table.row_numbers):
        raise SlabwatchError(f"{table.sheet.place}: there are no rows below the header")
    chainage_m = read_metres(table, MILEAGE.name, unit=layout.chainage_unit, sampled=True, posts=layout.posts)
    level_mm = np.stack([_level_mm(table, rail.name, layout.level_unit) for rail in (LEFT, RIGHT)])
    written = [
        days
        for line in (*table.preamble, path.name)
        if (days := dates_in(line.replace("\t", " "), layout.zone))
    ]
    days = min(written, key=len, default=set())
    notes = read_route(table.preamble), read_speed_kmh(table), chainage_m[switch_rows(table)]
    return RunFile(chainage_m, level_mm, _others(table) if others else {}, table.headings, days, *notes)


def has_header(path: Path, headings: list[str]) -> bool:
    """Whether a file has a row of exactly these headings near its top."""
    with suppress(SlabwatchError):
        for sheet in open_sheets(path, LIMITS):
            with suppress(csv.Error):
                if any([*map(str.strip, row)] == headings for row in islice(sheet.rows, HEADER_WITHIN_ROWS)):
                    return True
    return False


def _rows_with_mileage(table: Table) -> Table:
    """Drop the rows that have no mileage.

    No mileage is guessed for a row that lacks one, so such rows become a gap in the run.
    """
    void = np.flatnonzero(lacks_chainage(table))
    if not len(void):
        return table
    rails = [table.cells(rail.name)[void] for rail in (LEFT, RIGHT)]
    lost = void[~(is_void(rails[0]) & is_void(rails[1]))]
    if len(lost) > MOST_SHARE_WITHOUT_MILEAGE * (len(table.row_numbers) - len(void) + len(lost)):
        cause = f"{len(lost):,} rows from here on have levels but no mileage"
        raise table.error(
            lost[0], f"{cause}, which is over {MOST_SHARE_WITHOUT_MILEAGE:.0%} of the run; fill it in"
        )
    columns = {position: np.delete(cells, void) for position, cells in table.columns.items()}
    return replace(table, columns=columns, row_numbers=np.delete(table.row_numbers, void))


def _level_mm(table: Table, name: str, otherwise: str) -> F32:
    if name not in table.positions:
        return np.full(len(table.row_numbers), np.nan, np.float32)
    level, heading = read_measurements(table, table.positions[name]), table.heading(name)
    unit = table.units[name] if table.units[name] in UNITS_MM else otherwise
    if table.units[name] and not unit:
        raise SlabwatchError(f"{table.sheet.place}: unknown unit in {heading!r}; give --level-unit")
    level *= UNITS_MM.get(unit, 1)
    sizes = np.abs(level[:: len(level) // 10_000 + 1])
    sizes = sizes[sizes > 0]
    if not unit and len(sizes) and not USUAL_LEVEL_MM[0] <= np.median(sizes) <= USUAL_LEVEL_MM[1]:
        cause = f"{heading!r} has no unit, and values near {np.median(sizes):.2g} do not look like mm"
        raise SlabwatchError(f"{table.sheet.place}: {cause}; give --level-unit")
    return np.where(np.abs(level) <= LARGEST_LEVEL_MM, level, np.nan).astype(np.float32)


def _others(table: Table) -> dict[str, F32]:
    found: dict[str, F32] = {}
    for position in table.columns:
        heading = table.headings[position]
        if heading and position not in table.positions.values() and fold(heading) not in UNITS_M:
            with suppress(SlabwatchError):  # text cannot be resampled
                if np.isfinite(values := read_measurements(table, position)).any():
                    name = heading if heading not in found else f"{heading} {position + 1}"
                    values[np.abs(values) > np.finfo(np.float32).max] = np.nan
                    found[re.sub(r"\s+", " ", name)] = values.astype(np.float32)
    return found


def read_ties(path: Path, posts: Posts = EVEN_POSTS) -> F64:
    """Read the tie points [tie, (recorded, true)] that correct a run's mileage, in metres and rising."""
    table = read_table(path, (RECORDED_CHAINAGE, TRUE_CHAINAGE), Limits())
    ties = np.stack(
        [read_metres(table, column.name, posts=posts) for column in (RECORDED_CHAINAGE, TRUE_CHAINAGE)],
        axis=1,
    )
    if not len(ties):
        raise SlabwatchError(f"{table.sheet.place}: there are no ties below the header")
    ties, rows = np.unique(ties, axis=0, return_index=True)
    recorded_m, true_m = np.diff(ties, axis=0).T
    if (wrong := np.abs(true_m - recorded_m) >= np.minimum(recorded_m, 0.05 * recorded_m + 250)).any():
        first = int(wrong.argmax())
        cause = f"{recorded_m[first]:g} m of the run would be {true_m[first]:g} m of track"
        raise table.error(
            rows[first + 1], f"{cause}; check this tie and row {table.row_numbers[rows[first]]}"
        )
    return ties


def read_arch_chainages(path: Path, posts: Posts = EVEN_POSTS) -> F64:
    """Read the chainages of a user's list of confirmed arches, in metres."""
    return read_metres(read_table(path, (CHAINAGE,), Limits()), CHAINAGE.name, posts=posts)
