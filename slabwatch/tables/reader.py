"""Finds a table's header, and returns the wanted columns with their row numbers."""

import csv
import re
import unicodedata
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

import numpy as np

from slabwatch.arrays import Ints
from slabwatch.errors import SlabwatchError
from slabwatch.tables.bulk import ERROR_CELLS, TEXT, Cells, read_in_bulk
from slabwatch.tables.sheets import SAVE_PLAINLY, Limits, Sheet, open_sheets

HEADER_WITHIN_ROWS = 100
"""The number of rows at the top of a file that are searched for the header."""
UNITS_M = {
    **dict.fromkeys(["m", "metre", "metres", "meter", "meters", "米", "公尺"], 1.0),
    **dict.fromkeys(["km", "kilometre", "kilometres", "kilometer", "kilometers", "公里", "千米"], 1000.0),
}
"""The number of metres in each unit of distance that a heading or a cell may give."""
_BLOCK_ROWS = 500  # small blocks keep so few lists alive that the garbage collector does not run
BRACKETED = re.compile(r"[(\[]([^()\[\]]*)[)\]]")
_Spellings = dict[str, tuple[str, int, str]]  # by folded heading: (column, spelling's rank, unit)


@dataclass(frozen=True)
class Column:
    """A column that the caller wants, and the headings by which it is recognised."""

    name: str
    spellings: str
    """The accepted headings, separated by spaces, in the form that `fold` gives and without units.

    If a header has several of the accepted headings, the earliest listed wins. An accepted heading that
    starts with `=` must match a whole heading, brackets included.
    """
    required: bool = True
    units: Collection[str] = tuple(UNITS_M)
    unless: str = ""
    """The name of another column whose presence makes this required column optional."""


@dataclass(frozen=True)
class Table:
    """The rows below a file's header that have something in a wanted column."""

    sheet: Sheet
    preamble: list[str]
    """The lines above the header, with a tab between cells."""
    headings: list[str]
    columns: Mapping[int, Cells]
    """The cells of each column, by the column's position in the file."""
    row_numbers: Ints
    """Each row's number as a spreadsheet shows it, for error messages."""
    positions: Mapping[str, int]
    """The position of each wanted column that the file has, by the column's name."""
    units: Mapping[str, str]
    """The unit that the file gives for each wanted column, in the form that `fold` gives; empty if none."""

    def cells(self, name: str) -> Cells:
        """Return a wanted column's cells, which are all empty if the column is optional and absent."""
        if name not in self.positions:
            return np.full(len(self.row_numbers), "", TEXT)
        return self.columns[self.positions[name]]

    def heading(self, name: str) -> str:
        return self.headings[self.positions[name]]

    def error(self, index: int, cause: str) -> SlabwatchError:
        """Make an error that names the file and the row at `index`."""
        return SlabwatchError(f"{self.sheet.place} row {self.row_numbers[index]}: {cause}")


def fold(text: str) -> str:
    """Reduce text to its letters and digits in lower case, so that `Beam Gap` and `beam_gap` are equal."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", text).casefold())


def read_table(
    path: Path,
    columns: Sequence[Column],
    limits: Limits,
    *,
    numeric: bool = False,
    others: Callable[[str], object] = lambda _: True,
    encoding: str | None = None,
    usual_words: Sequence[str] = (),
) -> Table:
    """Read the table in `path` whose header has all the required `columns`.

    With `numeric`, columns of numbers may come as floats, which is faster for a long file. Any other
    column is left out unless `others` accepts its heading, it is the first, or it directly follows a wanted
    one. `encoding` is that of a text file that is not Unicode; by default it is detected, with the help of
    the headings and of any `usual_words` of the cells.
    """
    spellings = _spellings(columns)
    words = [*usual_words, *(word for column in columns for word in column.spellings.split())]
    sheets = open_sheets(path, limits, encoding, words)
    headers = [_best_header(sheet, columns, spellings) for sheet in sheets]
    if not (complete := [header for header in headers if not header.missing]):
        raise _no_header(path, headers, columns)
    return _read_below(_only(complete), columns, limits, numeric, others)


def if_garbled(text: str) -> str:
    """Return advice on encodings to end an error that quotes `text`, or nothing if the text is ASCII.

    The advice is given because a file with only a few non-ASCII characters may have been decoded wrongly.
    """
    return "" if text.isascii() else f"; if that is garbled, state `encoding` in site.yaml or {SAVE_PLAINLY}"


@dataclass(frozen=True)
class _HeaderRow:
    sheet: Sheet
    preamble: list[str]
    headings: list[str]
    matches: dict[str, list[tuple[int, int, str]]]  # by column: (spelling's rank, position, unit), best first
    missing: list[str]

    @property
    def row(self) -> int:
        return len(self.preamble) + 1


def _only(complete: Sequence[_HeaderRow]) -> _HeaderRow:
    """Return the one usable header, or refuse a workbook with two tables or a column that is given twice."""
    header = complete[0]
    if header.sheet.separator is None and len(complete) > 1:
        raise SlabwatchError(f"{complete[1].sheet.place}: a second table; keep one, or hide the other sheets")
    for name, matches in header.matches.items():
        if len(matches) > 1 and matches[0][0] == matches[1][0]:
            first, second = (header.headings[position] for _, position, _ in matches[:2])
            cause = f"both {first!r} and {second!r} give {name}; rename one"
            raise SlabwatchError(f"{header.sheet.place} row {header.row}: {cause}")
    return header


def _read_below(
    header: _HeaderRow,
    wanted: Sequence[Column],
    limits: Limits,
    numeric: bool,
    others: Callable[[str], object],
) -> Table:
    positions = {name: matches[0][1] for name, matches in header.matches.items()}
    units = {name: matches[0][2] for name, matches in header.matches.items()}
    width, near = len(header.headings), {0, *positions.values(), *(at + 1 for at in positions.values())}
    taken = [at for at, heading in enumerate(header.headings) if at in near or others(heading)]
    needed = [0, *positions.values()]
    columns = read_in_bulk(header.sheet, header.row, width, taken, needed, limits) if numeric else None
    if columns is None:
        columns = dict(zip(taken, np.concatenate(list(_blocks(header, taken, limits))).T, strict=True))
    kept = _data_rows(columns, header.headings, list(positions.values()))
    if len(kept):
        first_row = {name: str(columns[at][kept[0]]) for name, at in positions.items()}
        if below := _units_row(first_row, wanted, units):
            units, kept = units | below, kept[1:]
    if len(kept) < len(columns[0]):
        columns = {position: cells[kept] for position, cells in columns.items()}
    rows = kept + header.row + 1
    return Table(header.sheet, header.preamble, header.headings, columns, rows, positions, units)


def _spellings(columns: Sequence[Column]) -> _Spellings:
    spellings: _Spellings = {}
    for column in columns:
        for rank, spelling in enumerate(column.spellings.split()):
            for unit in ["", *column.units]:
                for suffix in (unit, f"in{unit}"):
                    if rank < spellings.get(spelling + suffix, ("", rank + 1))[1]:
                        spellings[spelling + suffix] = column.name, rank, unit
    return spellings


def _best_header(sheet: Sheet, columns: Sequence[Column], spellings: _Spellings) -> _HeaderRow:
    """Find the first row that has every required column, or else the row that lacks the fewest.

    After a complete header is found, `sheet.rows` is left at the first row of data.
    """
    best = _HeaderRow(sheet, [], [], {}, [column.name for column in columns if column.required])
    above: list[str] = []
    with suppress(csv.Error):  # splitting at the wrong separator can make valid quotes look malformed
        for row in islice(sheet.rows, HEADER_WITHIN_ROWS):
            matches: dict[str, list[tuple[int, int, str]]] = {}
            for position, heading in enumerate(row):
                heading = unicodedata.normalize("NFKC", heading)
                whole = spellings.get(f"={fold(heading)}")
                if match := whole or spellings.get(fold(BRACKETED.sub("", heading))):
                    name, rank, unit = match
                    unit = unit or fold("".join(BRACKETED.findall(heading)[-1 if whole else 0 :]))
                    matches.setdefault(name, []).append((rank, position, unit))
            missing = [c.name for c in columns if c.required and not {c.name, c.unless} & matches.keys()]
            if len(missing) < len(best.missing):
                ranked = {name: sorted(found) for name, found in matches.items()}
                best = _HeaderRow(sheet, list(above), [heading.strip() for heading in row], ranked, missing)
            if not missing:
                break
            above.append("\t".join(row))
    return best


def _no_header(path: Path, headers: Sequence[_HeaderRow], columns: Sequence[Column]) -> SlabwatchError:
    if nearly := [header for header in headers if header.matches and header.missing]:
        header = min(nearly, key=lambda header: len(header.missing))
        seen = repr(", ".join(header.headings)[:120])
        cause = f"no {header.missing[0]} column in {seen}{if_garbled(seen)}"
        return SlabwatchError(f"{header.sheet.place} row {header.row}: {cause}")
    names = " and ".join(column.name for column in columns if column.required)
    cause = f"no header with {names} in the first {HEADER_WITHIN_ROWS} rows"
    return SlabwatchError(f"{path}: {cause}; if it has one, {SAVE_PLAINLY}")


def _blocks(header: _HeaderRow, taken: list[int], limits: Limits) -> Iterator[Cells]:
    """Yield the rows below the header as blocks of text (indexed by row and column)."""
    place, width, done = header.sheet.place, len(header.headings), header.row
    while True:
        block: list[list[str]] = []
        try:
            block.extend(islice(header.sheet.rows, _BLOCK_ROWS))
        except csv.Error as error:
            raise SlabwatchError(f"{place} row {done + len(block) + 1}: check its quotes: {error}") from error
        if (done + len(block)) * len(taken) > limits.cells:
            raise SlabwatchError(f"{place}: more than the limit of {limits.cells:,} cells")
        if set(map(len, block)) != {width}:
            for number, row in enumerate(block, done + 1):
                if "".join(row[width:]).strip():
                    cause = f"more cells than headings; quote any text that has {header.sheet.separator!r}"
                    raise SlabwatchError(f"{place} row {number}: {cause}")
                row[:] = row[:width] + [""] * (width - len(row))
        flat = np.array(list(map(str.strip, chain.from_iterable(block))), TEXT)
        yield flat.reshape(-1, width)[:, taken if len(taken) < width else slice(None)]
        if len(block) < _BLOCK_ROWS:
            return
        done += len(block)


def _units_row(row: Mapping[str, str], columns: Sequence[Column], units: Mapping[str, str]) -> dict[str, str]:
    """Return the units that a row below the header gives; none if it has digits or contradicts a heading."""
    given = {c.name: unit for c in columns if (unit := fold(row.get(c.name, ""))) in c.units}
    agrees = all(
        UNITS_M.get(stated := units[name] or unit, stated) == UNITS_M.get(unit, unit)
        for name, unit in given.items()
    )
    return given if agrees and not re.search(r"\d", "".join(row.values())) else {}


def _data_rows(columns: Mapping[int, Cells], headings: list[str], wanted: list[int]) -> Ints:
    """Return the indices of the rows that are not blank, `#` comments, or repeats of the header."""
    filled = {at: cells != "" if cells.dtype == TEXT else ~np.isnan(cells) for at, cells in columns.items()}
    kept = np.logical_or.reduce([filled[position] for position in wanted])
    if (first := columns[0]).dtype == TEXT:
        alone = ~np.logical_or.reduce([cells for position, cells in filled.items() if position])
        kept &= ~(np.strings.startswith(first, "#") & alone & ~np.isin(first, ERROR_CELLS))
    if all(columns[position].dtype == TEXT for position in wanted):
        kept &= ~np.logical_and.reduce([columns[position] == headings[position] for position in wanted])
    return np.flatnonzero(kept)
