"""Reads a column of distances in metres, and refuses any that could mean two places."""

import re
import unicodedata
from contextlib import suppress

import numpy as np

from slabwatch.arrays import F64
from slabwatch.chainage import parse_chainage
from slabwatch.errors import SlabwatchError
from slabwatch.tables.reader import UNITS_M, Column, Table, Texts, fold

CHAINAGE = Column(
    "chainage_m",
    "chainage trackchainage mileage milage kilometrage kilometerage 里程 线路里程 桩号 樁號 公里标 公里標"
    " trackposition position location 位置",
)
LONGEST_LINE_KM = 10_000

_QUANTITY = re.compile(rf"([-+]?[\d.,][\d.,' ]*(?:e[-+]?\d+)?) ?({'|'.join(UNITS_M)})?")
_EITHER_WAY = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}")  # 1,234 and 1.234
_NUMBER_WITH = {
    point: re.compile(rf"[-+]?(?:\d*|[1-9]\d{{0,2}}(?:[{group}' ]\d{{3}})+)(?:[{point}]\d*)?(?:e[-+]?\d+)?")
    for point, group in (".,", ",.")
}


def read_metres(table: Table, name: str) -> F64:
    """Metres in each row of a column of numbers, numbers with units, or posts such as K123+456."""
    cells, heading_scale = table.text(name), _heading_scale(table, name)
    values, scale = _plain_numbers(table, cells), np.full(len(cells), heading_scale)
    if values is None:
        values = _parse_cells(table, name, scale)
    unitless = np.isnan(scale)
    fractional = unitless & (values % 1 != 0)
    if fractional.any() and np.abs(values[unitless]).max() < LONGEST_LINE_KM:
        index = int(fractional.argmax())
        raise table.error(index, f"{cells[index]!r} may be metres or km; add (m) or (km) to its heading")
    metres = values * np.where(unitless, 1, scale)
    if (too_far := ~(np.abs(metres) < LONGEST_LINE_KM * 1000)).any():
        index = int(too_far.argmax())
        raise table.error(
            index, f"{name} {cells[index][:40]!r} is past {LONGEST_LINE_KM:,} km; check its unit"
        )
    return np.round(metres, 6)  # 1.001 km is exactly 1001 m


def _heading_scale(table: Table, name: str) -> float:
    """Metres in the heading's unit; NaN if it gives none."""
    heading = table.headings[table.positions[name]]
    unit = table.units[name] or ("km" if "公里" in heading else "")
    if unit and unit not in UNITS_M:
        raise SlabwatchError(f"{table.sheet.place}: unknown unit in {heading!r}; use (m) or (km)")
    scale = UNITS_M.get(unit, np.nan)
    if scale != 1 and (metres := [other for other in table.headings if UNITS_M.get(fold(other)) == 1]):
        raise SlabwatchError(f"{table.sheet.place}: join {heading!r} and {metres[0]!r} in one column")
    return scale


def _point_is_native(table: Table) -> bool:
    """Workbooks and comma-separated files write decimals with a point."""
    return table.sheet.separator in (None, ",")


def _plain_numbers(table: Table, cells: Texts) -> F64 | None:
    """The whole column at once, where it is bare numbers with one evident decimal mark."""
    marks = _decimal_marks(cells[:1000].tolist()) or ({"."} if _point_is_native(table) else set())
    if marks == {","} and not (np.strings.find(cells, ".") >= 0).any():
        cells = np.strings.replace(cells, ",", ".")
    elif marks != {"."}:
        return None
    with suppress(ValueError):
        values = cells.astype(np.float64)
        return values if np.isfinite(values).all() else None
    return None


def _decimal_marks(numbers: list[str]) -> set[str]:
    """The marks that some number proves to be decimal, as 12,5 and 1.234,5 do for the comma."""
    fits = ([mark for mark, form in _NUMBER_WITH.items() if form.fullmatch(number)] for number in numbers)
    return {marks[0] for marks in fits if len(marks) == 1}


def _parse_cells(table: Table, name: str, scale: F64) -> F64:
    """Cell by cell. A cell with a unit of its own overwrites its `scale`."""
    cells = table.text(name).tolist()
    plain = [
        unicodedata.normalize("NFKC", cell).lower().replace("−", "-").replace("’", "'") for cell in cells
    ]
    quantities = [_QUANTITY.fullmatch(cell) if len(cell) < 40 else None for cell in plain]
    marks = _decimal_marks([quantity[1].strip() for quantity in quantities if quantity])
    values = np.empty(len(cells))
    for index, quantity in enumerate(quantities):
        try:
            if quantity:
                scale[index] = UNITS_M.get(quantity[2], scale[index])
                values[index] = _number(quantity[1].strip(), marks, scale[index] > 1, _point_is_native(table))
            else:
                values[index], scale[index] = parse_chainage(cells[index]), 1
        except (SlabwatchError, ValueError) as error:
            raise table.error(index, f"{name} {error if cells[index] else 'is empty'}") from error
    return values


def _number(text: str, marks: set[str], in_km: bool, point_is_native: bool) -> float:
    fitting = [mark for mark, form in _NUMBER_WITH.items() if form.fullmatch(text)]
    if not fitting or not any(map(str.isdigit, text)):
        raise ValueError(f"{text!r} is not a number")
    if doubt := _EITHER_WAY.fullmatch(text):
        if in_km:
            marks = {doubt[1]}  # chainage in km is written to the metre, not in thousands
        elif point_is_native and doubt[1] == ".":
            marks = marks | {"."}
        if len(marks) != 1:
            whole, rest = text.split(doubt[1])
            raise ValueError(f"{text!r} is ambiguous; write {whole}{rest} or {text}0")
        fitting = list(marks)
    return float(re.sub(rf"[^-+\de{fitting[0]}]", "", text).replace(",", "."))
