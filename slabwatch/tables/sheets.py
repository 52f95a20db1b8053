"""Turns a file into rows of text, whether it is a workbook or delimited text."""

import csv
import io
import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import filterfalse, islice
from pathlib import Path
from typing import Any

import chardet
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from slabwatch.errors import SlabwatchError

UNICODE_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16"]
LEGACY_ENCODINGS = ["gb18030", "big5hkscs", "cp1252"]
"""The other encodings that a table may be in, unless the site states its own."""
SEPARATORS = ",;\t|， "
"""The characters that may separate the cells of a text file, in the order in which they are tried."""
SAVE_PLAINLY = "save it as xlsx or UTF-8 CSV"

_ZIP, _OLD_EXCEL = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_DAMAGE = CalamineError, zipfile.BadZipFile, zlib.error, KeyError, RuntimeError, EOFError, ValueError
_FILLED_CELL = re.compile(rb"c(?<=[<:]c)\s[^<>]*?\br=[\"']([A-Z]++)(\d++)[^<>]*+(?<!/)>")
_CELL = re.compile(rb"[^,;\t\r\n]+")
_SAMPLED_CELLS = 1000
_BLOCK_BYTES = 20_000  # small blocks keep so few matches alive that the garbage collector does not run


@dataclass(frozen=True)
class Limits:
    """The greatest size of one kind of table. Empty cells inside the table's outline count as cells."""

    megabytes: int = 10
    cells: int = 2_000_000
    unpacked_megabytes: int = 100


@dataclass(frozen=True)
class Sheet:
    """One way to read a file as rows: a worksheet, or the file's text split at one separator."""

    place: str
    """The file, and the worksheet if there is one, as error messages name them."""
    rows: Iterator[list[str]]
    separator: str | None = None
    utf8: bytes = b""
    """A text file's whole content, for reading in bulk."""
    values: Sequence[Sequence[object]] = ()
    """A worksheet's rows, with numbers not yet turned into text, for reading in bulk."""


def open_sheets(
    path: Path, limits: Limits, encoding: str | None = None, words: Sequence[str] = ()
) -> list[Sheet]:
    """Open a workbook as its visible sheets, or a text file as one `Sheet` for each possible separator.

    `words` are those that the table is likely to hold.
    """
    try:
        with path.open("rb") as file:
            content = file.read(limits.megabytes * 10**6 + 1)
    except OSError as error:
        raise SlabwatchError(f"{path}: cannot be read: {error.strerror}") from error
    if len(content) > limits.megabytes * 10**6:
        raise SlabwatchError(f"{path}: larger than the limit of {limits.megabytes} MB")
    if not content or content.isspace():
        raise SlabwatchError(f"{path}: the file is empty")
    if content.startswith((_ZIP, _OLD_EXCEL)):
        return _worksheets(path, content, limits)
    try:
        utf8 = content.decode(_encoding_of(content, encoding, words)).encode()
    except UnicodeError:
        raise SlabwatchError(
            f"{path}: neither a workbook nor {encoding or 'plain'} text; {SAVE_PLAINLY}"
        ) from None
    return [Sheet(str(path), _text_rows(utf8, separator), separator, utf8) for separator in SEPARATORS]


def as_text(cell: object) -> str:
    """Turn a worksheet's cell into text, without the stray digits that binary fractions add."""
    return f"{cell:.15g}" if isinstance(cell, float) else str(cell)


def _encoding_of(content: bytes, stated: str | None, words: Sequence[str]) -> str:
    """Detect the encoding from the cells that are not ASCII, which a table's many numbers would outweigh."""
    lines = () if content.isascii() else filterfalse(bytes.isascii, io.BytesIO(content))
    cells = filterfalse(bytes.isascii, (cell[0] for line in lines for cell in _CELL.finditer(line)))
    sample = b" ".join(islice(cells, _SAMPLED_CELLS))
    candidates = UNICODE_ENCODINGS + ([stated] if stated else _encodings_with(words, sample))
    found = chardet.detect(sample, include_encodings=candidates, no_match_encoding=None, compat_names=False)
    return found["encoding"] or stated or "utf-8"


def _encodings_with(words: Sequence[str], sample: bytes) -> list[str]:
    """Return the encodings in which one of a table's own words occurs, or all of them if none does.

    Statistics cannot tell GBK from Big5 by a few characters, but a heading such as 里程 can.
    """
    telling = [word for word in words if len(word) > 1 and not word.isascii()] if sample else []
    found = [
        encoding
        for encoding in LEGACY_ENCODINGS
        if any(word.encode(encoding, "xmlcharrefreplace") in sample for word in telling)
    ]
    return found or LEGACY_ENCODINGS


def _text_rows(utf8: bytes, separator: str) -> Iterator[list[str]]:
    lines = io.TextIOWrapper(io.BytesIO(utf8), "utf-8-sig", newline="")
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)


def _worksheets(path: Path, content: bytes, limits: Limits) -> list[Sheet]:
    try:
        if content.startswith(_ZIP):
            _check_archive(path, content, limits)
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        names = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
        sheets = [book.get_sheet_by_name(name, load_merged_cells=True) for name in names]
    except _DAMAGE as error:
        raise SlabwatchError(f"{path}: damaged, locked or not an Excel workbook; save it again") from error
    return [_worksheet(path, sheet) for sheet in sheets]


def _check_archive(path: Path, content: bytes, limits: Limits) -> None:
    """Refuse an xlsx file that unpacks to too many bytes or spans too many cells.

    Calamine allocates a sheet's whole outline, so one stray cell in the far corner would exhaust memory.
    """
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        archive.getinfo("xl/workbook.xml")
        megabytes = limits.unpacked_megabytes
        if sum(member.file_size for member in archive.infolist()) > megabytes * 10**6:
            raise SlabwatchError(f"{path}: unpacks to more than the limit of {megabytes} MB")
        if sum(_cells_spanned(archive.read(member)) for member in archive.infolist()) > limits.cells:
            raise SlabwatchError(
                f"{path}: spans more than {limits.cells:,} cells; delete any stray far cells"
            )


def _cells_spanned(xml: bytes) -> int:
    """Count the cells in the rectangle from A1 to the furthest filled row and column of a sheet's XML."""
    start, height, columns = 0, 0, {b""}
    while start < len(xml):
        end = xml.find(b">", start + _BLOCK_BYTES) + 1 or len(xml)
        if cells := _FILLED_CELL.findall(xml, start, end):
            letters, numbers = zip(*cells, strict=True)
            columns.update(letters)
            height = max(height, *map(int, set(numbers)))
        start = end
    last = max(columns, key=lambda name: (len(name), name))
    return height * sum((letter - 64) * int(26**i) for i, letter in enumerate(last[:-5:-1]))


def _worksheet(path: Path, sheet: CalamineSheet) -> Sheet:
    rows: list[list[Any]] = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
        for row in rows[top + 1 : bottom + 1]:  # a cell merged downwards applies to each of its rows
            row[left : left + 1] = rows[top][left : left + 1]
    return Sheet(f"{path} sheet {sheet.name!r}", ([*map(as_text, row)] for row in rows), values=rows)
