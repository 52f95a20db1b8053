"""The one table reader: finds the header, and gives the wanted columns as text with their row numbers."""

import csv
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slabwatch.arrays import Ints
from slabwatch.errors import SlabwatchError
from slabwatch.tables.sheets import Limits, Sheet, open_sheets

Texts = NDArray[Any]  # of StringDType

HEADER_WITHIN_ROWS = 100
UNITS_M = {
    **dict.fromkeys(["m", "metre", "metres", "meter", "meters", "米", "公尺"], 1.0),
    **dict.fromkeys(["km", "kilometre", "kilometres", "kilometer", "kilometers", "公里", "千米"], 1000.0),
}
_ERROR_CELLS = ("#DIV/0!", "#N/A", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!")
_BLOCK_ROWS = 500  # few enough live lists that the garbage collector stays idle
_BRACKETED = re.compile(r"[(\[]([^()\[\]]*)[)\]]")


@dataclass(frozen=True)
class Column:
    """A wanted column. Where a header has several of its spellings, the earliest listed wins."""

    name: str
    spellings: str  # folded, with spaces between them, and without units
    required: bool = True


@dataclass(frozen=True)
class Table:
    """The rows below the header that have anything in a wanted column."""

    sheet: Sheet
    headings: list[str]
    cells: Texts  # (row, column), stripped
    row_numbers: Ints  # as a spreadsheet shows them
    positions: Mapping[str, int]  # of the wanted columns that are there
    units: Mapping[str, str]  # folded, as their headings give them

    def text(self, name: str) -> Texts:
        """A wanted column's cells; all empty if it is optional and absent."""
        if name not in self.positions:
            return np.full(len(self.cells), "", self.cells.dtype)
        return self.cells[:, self.positions[name]]

    def error(self, index: int, cause: str) -> SlabwatchError:
        """The refusal of the row at `index`."""
        return SlabwatchError(f"{self.sheet.place} row {self.row_numbers[index]}: {cause}")


def fold(text: str) -> str:
    """Letters and digits alone, in lower case: `Beam Gap` and `beam_gap` fold alike."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", text).casefold())


def read_table(path: Path, columns: Sequence[Column], limits: Limits) -> Table:
    """Read the table in `path` whose header has all the required `columns`."""
    headers = [_best_header(sheet, columns) for sheet in open_sheets(path, limits)]
    complete = [header for header in headers if not header.missing]
    if not complete:
        raise _no_header(path, headers, columns)
    header = complete[0]
    if header.sheet.separator is None and len(complete) > 1:
        raise SlabwatchError(f"{complete[1].sheet.place}: a second table; keep one, or hide the other sheets")
    for name, matches in header.matches.items():
        if len(matches) > 1 and matches[0][0] == matches[1][0]:
            first, second = (header.headings[position] for _, position, _ in matches[:2])
            cause = f"both {first!r} and {second!r} give {name}; rename one"
            raise SlabwatchError(f"{header.sheet.place} row {header.row}: {cause}")
    positions = {name: matches[0][1] for name, matches in header.matches.items()}
    units = {name: matches[0][2] for name, matches in header.matches.items()}
    cells = np.concatenate(list(_blocks(header, limits)))
    kept = _data_rows(cells, header.headings, list(positions.values()))
    if len(kept) and (below := _units_row(cells[kept[0]], positions, units)):
        units, kept = units | below, kept[1:]
    cells = cells if len(kept) == len(cells) else cells[kept]
    return Table(header.sheet, header.headings, cells, kept + header.row + 1, positions, units)


@dataclass(frozen=True)
class _Header:
    sheet: Sheet
    row: int
    headings: list[str]
    matches: dict[str, list[tuple[int, int, str]]]  # by column: (spelling's rank, position, unit), best first
    missing: list[str]


def _best_header(sheet: Sheet, columns: Sequence[Column]) -> _Header:
    """The first row that has every required column, which leaves `sheet` at its data; else the nearest."""
    best = _Header(sheet, 0, [], {}, [column.name for column in columns if column.required])
    spellings = {
        spelling + suffix: (column.name, rank, unit)
        for column in columns
        for rank, spelling in enumerate(column.spellings.split())
        for unit in ["", *UNITS_M]
        for suffix in (unit, f"in{unit}")
    }
    with suppress(csv.Error):  # under the wrong separator, quotes make no sense
        for number, row in enumerate(islice(sheet.rows, HEADER_WITHIN_ROWS), 1):
            matches: dict[str, list[tuple[int, int, str]]] = {}
            for position, heading in enumerate(row):
                heading = unicodedata.normalize("NFKC", heading)
                if match := spellings.get(fold(_BRACKETED.sub("", heading))):
                    name, rank, unit = match
                    unit = unit or fold("".join(_BRACKETED.findall(heading)))
                    matches.setdefault(name, []).append((rank, position, unit))
            missing = [column.name for column in columns if column.required and column.name not in matches]
            if len(missing) < len(best.missing):
                ranked = {name: sorted(found) for name, found in matches.items()}
                best = _Header(sheet, number, [heading.strip() for heading in row], ranked, missing)
            if not missing:
                break
    return best


def _no_header(path: Path, headers: Sequence[_Header], columns: Sequence[Column]) -> SlabwatchError:
    if nearly := [header for header in headers if header.matches]:
        header = min(nearly, key=lambda header: len(header.missing))
        seen = repr(", ".join(header.headings)[:120])
        return SlabwatchError(
            f"{header.sheet.place} row {header.row}: no {header.missing[0]} column in {seen}"
        )
    names = " and ".join(column.name for column in columns if column.required)
    cause = f"no header with {names} in the first {HEADER_WITHIN_ROWS} rows"
    return SlabwatchError(f"{path}: {cause}; if it has one, save it as xlsx or UTF-8 CSV")


def _blocks(header: _Header, limits: Limits) -> Iterator[Texts]:
    """The rows below the header, a block of (row, column) at a time."""
    place, width, done = header.sheet.place, len(header.headings), header.row
    while True:
        block: list[list[str]] = []
        try:
            block.extend(islice(header.sheet.rows, _BLOCK_ROWS))
        except csv.Error as error:
            raise SlabwatchError(f"{place} row {done + len(block) + 1}: check its quotes: {error}") from error
        if (done + len(block)) * width > limits.cells:
            raise SlabwatchError(f"{place}: more than the limit of {limits.cells:,} cells")
        if set(map(len, block)) != {width}:
            for number, row in enumerate(block, done + 1):
                if "".join(row[width:]).strip():
                    cause = f"more cells than headings; quote any text that has {header.sheet.separator!r}"
                    raise SlabwatchError(f"{place} row {number}: {cause}")
                row[:] = row[:width] + [""] * (width - len(row))
        flat = np.array(list(map(str.strip, chain.from_iterable(block))), np.dtypes.StringDType())
        yield flat.reshape(-1, width)
        if len(block) < _BLOCK_ROWS:
            return
        done += len(block)


def _units_row(row: Texts, positions: Mapping[str, int], units: Mapping[str, str]) -> dict[str, str]:
    """The units that `row` gives; none if it holds numbers or contradicts a heading."""
    given = {name: fold(row[at]) for name, at in positions.items() if fold(row[at]) in UNITS_M}
    agrees = all(UNITS_M.get(units[name] or unit) == UNITS_M[unit] for name, unit in given.items())
    return given if agrees and not re.search(r"\d", "".join(row)) else {}


def _data_rows(cells: Texts, headings: list[str], wanted: list[int]) -> Ints:
    """Leaves out blank rows, `#` comments, and the header where a page break repeats it."""
    filled = cells != ""
    comment = np.strings.startswith(cells[:, 0], "#") & ~filled[:, 1:].any(axis=1)
    comment &= ~np.isin(cells[:, 0], _ERROR_CELLS)
    repeated = np.logical_and.reduce([cells[:, position] == headings[position] for position in wanted])
    return np.flatnonzero(filled[:, wanted].any(axis=1) & ~comment & ~repeated)
