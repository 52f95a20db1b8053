"""Writes a long table of numbers as CSV, by formatting its rows as JSON and removing the brackets.

Formatting the numbers is most of the cost of such a file, and pydantic's JSON writer does it in compiled
code. With the `csv` module, `numpy.savetxt` or pandas, `geometry align --out` takes 35% to 65% longer on 315
km. Polars writes 315 km about 15% faster, but is slower on a short run, and would add 176 MB to the
installation. A test checks that this module writes the same text as the `csv` module.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from pydantic_core import to_json

from slabwatch.arrays import F32, F64
from slabwatch.reporting.csv_output import write_csv

BLOCK_ROWS = 20_000
"""The number of rows that are formatted at once, which bounds the memory used."""
SIGNIFICANT_FIGURES = 7
"""The precision of a column that has no fixed number of decimals: about all that a float32 holds."""


def write_numbers(
    path: Path, headings: Sequence[str], columns: Sequence[F32 | F64], decimals: Sequence[int | None]
) -> None:
    """Write columns of numbers as CSV, each rounded to its `decimals`, with NaN as an empty cell.

    A column whose `decimals` is None keeps `SIGNIFICANT_FIGURES` instead.
    """
    # Excel needs the byte-order mark for Chinese headings, but it confuses some other readers.
    with path.open("w", newline="", encoding="utf-8" if "".join(headings).isascii() else "utf-8-sig") as file:
        write_csv(file, headings, [])
        for first in range(0, len(columns[0]), BLOCK_ROWS):
            block = [
                _rounded(column[first : first + BLOCK_ROWS].astype(np.float64), places).tolist()
                for column, places in zip(columns, decimals, strict=True)
            ]
            # [[1.0,null],[2.0,3.0]] becomes the lines "1.0," and "2.0,3.0".
            rows = to_json(list(zip(*block, strict=True)), inf_nan_mode="null")[2:-2]
            file.write(rows.replace(b"],[", b"\n").replace(b"null", b"").decode() + "\n")


def _rounded(values: F64, decimals: int | None) -> F64:
    if decimals is not None:
        return values.round(decimals)
    scale = 10.0 ** (
        SIGNIFICANT_FIGURES - 1 - np.floor(np.log10(np.abs(values).clip(1e-15, 10**SIGNIFICANT_FIGURES - 1)))
    )
    return np.asarray(np.rint(values * scale) / scale)
