"""Writes CSV files that are safe to open in a spreadsheet."""

import csv
from collections.abc import Iterable, Sequence
from typing import TextIO

FORMULA_STARTS = tuple("=+-@＝＋－＠")


def write_csv(file: TextIO, headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write a table in which numbers stay numbers, None is an empty cell, and text is never a formula.

    Open a file with `newline=""`, and with `encoding="utf-8-sig"` if Excel is to read it.
    """
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(map(_as_text, headings))
    writer.writerows(map(_as_text, row) for row in rows)


def _as_text(value: object) -> object:
    if not isinstance(value, str):
        return value
    # Python before 3.13 leaves a bare CR unquoted, and it would start a row.
    text = value.replace("\r\n", "\n").replace("\r", "\n")
    return f"'{text}" if text.lstrip().startswith(FORMULA_STARTS) else text
