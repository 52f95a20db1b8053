"""Reads columns of distances and of measurements, and refuses any cell that could mean two things."""

import re
import unicodedata
from contextlib import suppress

import numpy as np

from slabwatch.arrays import F64, Bools
from slabwatch.errors import SlabwatchError
from slabwatch.position.chainage import EVEN_POSTS, Posts, parse_chainage, written_post
from slabwatch.position.mileage import continuous
from slabwatch.tables.bulk import TEXT, UNMEASURED, Cells
from slabwatch.tables.reader import UNITS_M, Column, Table, fold

CHAINAGE = Column(
    "chainage_m",
    "chainage trackchainage mileage milage kilometrage kilometerage 里程 线路里程 桩号 樁號 公里标 公里標"
    " trackposition position location 位置 km kilometre kilometer 公里",
)
"""The chainage column, with the headings under which any table may give it."""
CONTINUOUS_HEADINGS = ("chainage_m", "from_m", "to_m", "recorded_chainage_m")
"""The headings under which Slabwatch itself writes continuous chainage."""
LONGEST_SAMPLED_KM_M = 2000
"""A geometry car counts on past 1,000 m until it meets the next kilometre post, but not as far as this."""
LONGEST_LINE_KM = 10_000
"""The greatest distance that is accepted. A larger distance is most likely in the wrong unit."""
LONGEST_KM_STEP = 0.005
"""A geometry car's mileage with no unit is read as kilometres if it steps by less than this from row to row,
because no car samples as finely as every 5 mm or as coarsely as every 5 m.
"""

_NOT_FINITE = ("nan", "inf", "infinity")
_QUANTITY = re.compile(rf"([-+]?[\d.,][\d.,' ]*(?:e[-+]?\d+)?) ?({'|'.join(UNITS_M)})?")
_EITHER_WAY = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}")  # 1,234 and 1.234
_NUMBER_WITH = {
    point: re.compile(rf"[-+]?(?:\d*|[1-9]\d{{0,2}}(?:[{group}' ]\d{{3}})+)(?:[{point}]\d*)?(?:e[-+]?\d+)?")
    for point, group in (".,", ",.")
}


def read_metres(
    table: Table, name: str, *, unit: str = "", sampled: bool = False, posts: Posts = EVEN_POSTS
) -> F64:
    """Read a column of distances as metres (indexed by row). Cells may be numbers, numbers with units, or
    K123+456.

    `unit` applies if the heading gives no unit. If no unit is given at all, `sampled` says that the rows are
    a geometry car's evenly spaced samples, so that the step between rows shows the unit.

    Positions are read by the kilometre `posts`, and come back as continuous chainage. Only a plain number
    under one of `CONTINUOUS_HEADINGS` is taken to be continuous already.
    """
    cells, heading_scale = table.cells(name), _heading_scale(table, name, unit)
    values, scale = _plain_numbers(table, cells), np.full(len(cells), heading_scale)
    km = np.full(len(cells), np.nan)  # the number of the post, for each cell that names one
    if values is None and (values := _plain_posts(cells, km)) is not None:
        scale[:] = 1
    elif values is None or not np.isfinite(values).all():
        values = _parse_cells(table, name, scale, km)
    values = values.clip(-1e15, 1e15)  # a huge value is refused below, and must not overflow before that
    if name == CHAINAGE.name and (past_m := _metres_past_posts(table, values, scale)) is not None:
        km, values = values, values * 1000 + past_m
        scale[:] = 1
    unitless = np.isnan(scale)
    if sampled and unitless.any():
        steps = np.abs(np.diff(values[:10_000]))
        scale[unitless] = 1000 if steps.any() and np.median(steps[steps > 0]) < LONGEST_KM_STEP else 1
    elif unitless.any():
        fractional = unitless & (values % 1 != 0)
        scale[unitless] = 1
        if fractional.any() and np.abs(values[unitless]).max() < LONGEST_LINE_KM:
            index = int(fractional.argmax())
            raise table.error(index, f"{cells[index]!r} may be metres or km; add (m) or (km) to its heading")
    metres: F64 = values * scale
    if (too_far := ~(np.abs(metres) < LONGEST_LINE_KM * 1000)).any():
        index = int(too_far.argmax())
        raise table.error(
            index, f"{name} {str(cells[index])[:40]!r} is past {LONGEST_LINE_KM:,} km; check its unit"
        )
    metres = np.round(metres, 6)  # 1.001 km is exactly 1001 m
    if not posts.lengths_m and np.isnan(km).all():
        return metres
    if table.heading(name).lower() not in CONTINUOUS_HEADINGS:
        km = np.where(np.isnan(km), metres // 1000, km)
    past_m = np.round(metres - km * 1000, 6)
    in_doubt = past_m >= (LONGEST_SAMPLED_KM_M if sampled else 0 if posts.lengths_m else 1000)
    for index in np.flatnonzero(in_doubt).tolist():
        try:
            chainage_m = round(posts.chainage(int(km[index]), past_m[index]), 6)
        except SlabwatchError as error:
            raise table.error(index, str(error)) from None
        metres[index] = metres[index] if sampled else chainage_m
    return continuous(metres, posts, is_by_posts=not np.isnan(km).all()) if sampled else metres


def read_measurements(table: Table, position: int) -> F64:
    """Read the column at `position` as numbers (indexed by row), with NaN where nothing was measured."""
    cells = table.columns[position]
    values = _plain_numbers(table, cells)
    if values is None:
        cells = np.where(is_void(cells), "nan", cells)
        values = _plain_numbers(table, cells)
    if values is None:
        texts = [_normalised(cell) for cell in cells.tolist()]
        marks, values = _decimal_marks(texts[:1000]), np.full(len(cells), np.nan)
        for index, text in enumerate(texts):
            try:
                if text.lstrip("+-") not in _NOT_FINITE:
                    values[index] = _number(text[:40], marks, False, _uses_decimal_point(table))
            except ValueError as error:
                raise table.error(index, f"{table.headings[position]} {error}") from error
    return np.where(np.isfinite(values), values, np.nan)


def is_void(cells: Cells) -> Bools:
    """Mark each cell that is empty, or that holds a text such as `n/a` in place of a number."""
    if cells.dtype != TEXT:
        return ~np.isfinite(cells)
    words = {*UNMEASURED, *(sign + word for sign in ("", "+", "-") for word in _NOT_FINITE)}
    void: Bools = np.strings.rstrip(cells, "0123456789") == cells
    void[void] = [cell.lower() in words for cell in cells[void].tolist()]
    return void


def lacks_chainage(table: Table) -> Bools:
    """Mark each row that has no chainage, or lacks a part of it where km and metres have a column each."""
    position = table.positions[CHAINAGE.name]
    void = is_void(table.columns[position])
    if position + 1 in table.columns and _metres_columns(table)[:1] == [position + 1]:
        void |= is_void(table.columns[position + 1])
    return void


def _metres_columns(table: Table) -> list[int]:
    """Return the positions of the columns headed only "m" or the like, unless the chainage is in metres."""
    in_metres = UNITS_M.get(table.units[CHAINAGE.name]) == 1
    return [
        at for at, heading in enumerate(table.headings) if UNITS_M.get(fold(heading)) == 1 and not in_metres
    ]


def _heading_scale(table: Table, name: str, otherwise: str) -> float:
    """Return the number of metres in the column's unit, or NaN if no unit is given."""
    heading = table.heading(name)
    in_km = "公里" in heading or fold(heading) in UNITS_M
    unit = table.units[name] or otherwise or ("km" if in_km else "")
    if unit and unit not in UNITS_M:
        raise SlabwatchError(f"{table.sheet.place}: unknown unit in {heading!r}; use (m) or (km)")
    return UNITS_M.get(unit, np.nan)


def _metres_past_posts(table: Table, km: F64, scale: F64) -> F64 | None:
    """Read the column of metres that goes with a column of whole kilometres, if the table has one."""
    found = _metres_columns(table)
    if not found or (scale == 1).all():
        return None
    if found[0] == table.positions[CHAINAGE.name] + 1 and found[0] in table.columns and not (km % 1).any():
        past_m = read_measurements(table, found[0])
        if (wrong := ~(past_m >= 0)).any():
            raise table.error(
                int(wrong.argmax()), f"{table.headings[found[0]]!r} should be the metres past the post"
            )
        return past_m
    headings = f"{table.heading(CHAINAGE.name)!r} and {table.headings[found[0]]!r}"
    raise SlabwatchError(f"{table.sheet.place}: {headings} are not whole km and then metres; join them")


def _uses_decimal_point(table: Table) -> bool:
    """Return whether the file is a workbook or comma-separated, which both write decimals with a point."""
    return table.sheet.separator in (None, ",")


def _plain_numbers(table: Table, cells: Cells) -> F64 | None:
    """Convert a whole column at once if it is bare numbers with one evident decimal mark, or give None."""
    if cells.dtype != TEXT:
        return cells
    sample = cells[:: len(cells) // 1000 + 1].tolist()
    marks = _decimal_marks(sample) or ({"."} if _uses_decimal_point(table) else set())
    if marks == {","} and not (np.strings.find(cells, ".") >= 0).any():
        cells = np.strings.replace(cells, ",", ".")
    elif marks != {"."}:
        return None
    with suppress(ValueError):
        return cells.astype(np.float64)
    return None


def _plain_posts(cells: Cells, km: F64) -> F64 | None:
    """Convert a whole column at once, and fill in `km`, if every cell is like K123+456.25; else give None."""
    posts, _, metres = np.strings.partition(np.strings.lstrip(cells, "DKdk"), np.array("+", TEXT))
    with suppress(ValueError):
        past_m = np.strings.replace(metres, ",", ".").astype(np.float64)
        if np.strings.isdecimal(posts).all() and (past_m >= 0).all():
            km[:] = posts.astype(np.float64)
            return np.asarray(km * 1000 + past_m)
    return None


def _normalised(cell: str) -> str:
    return unicodedata.normalize("NFKC", cell).lower().replace("−", "-").replace("’", "'")


def _decimal_marks(numbers: list[str]) -> set[str]:
    """Return the decimal marks that the numbers prove to be in use, as 12,5 and 1.234,5 prove the comma."""
    fits = ([mark for mark, form in _NUMBER_WITH.items() if form.fullmatch(number)] for number in numbers)
    return {marks[0] for marks in fits if len(marks) == 1}


def _parse_cells(table: Table, name: str, scale: F64, km: F64) -> F64:
    """Parse a column of distances cell by cell. A cell's own unit sets its `scale`, and its post its `km`."""
    cells = ["" if cell == "nan" else cell for cell in table.cells(name).astype(TEXT).tolist()]
    quantities = [_QUANTITY.fullmatch(_normalised(cell)) if len(cell) < 40 else None for cell in cells]
    marks = _decimal_marks([quantity[1].strip() for quantity in quantities if quantity])
    values = np.empty(len(cells))
    for index, quantity in enumerate(quantities):
        try:
            if quantity:
                scale[index] = UNITS_M.get(quantity[2], scale[index])
                values[index] = _number(
                    quantity[1].strip(), marks, scale[index] > 1, _uses_decimal_point(table)
                )
            elif post := written_post(cells[index]):
                values[index], scale[index], km[index] = post[0] * 1000 + post[1], 1, post[0]
            else:
                values[index], scale[index] = parse_chainage(cells[index]), 1
        except (SlabwatchError, ValueError) as error:
            raise table.error(index, f"{name} {error if cells[index] else 'is empty'}") from error
    return values


def _number(text: str, marks: set[str], in_km: bool, uses_decimal_point: bool) -> float:
    """Parse one number, using the column's decimal `marks` to decide a case such as 1,234."""
    fitting = [mark for mark, form in _NUMBER_WITH.items() if form.fullmatch(text)]
    if not fitting or not any(map(str.isdigit, text)):
        raise ValueError(f"{text!r} is not a number")
    if ambiguous := _EITHER_WAY.fullmatch(text):
        if in_km:
            marks = {ambiguous[1]}  # chainage in km is written to the metre, not in thousands
        elif uses_decimal_point and ambiguous[1] == ".":
            marks = marks | {"."}
        if len(marks) != 1:
            whole, rest = text.split(ambiguous[1])
            raise ValueError(f"{text!r} is ambiguous; write {whole}{rest} or {text}0")
        fitting = list(marks)
    return float(re.sub(rf"[^-+\de{fitting[0]}]", "", text).replace(",", "."))
