"""A long table of numbers as CSV."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from pydantic_core import to_json

from slabwatch.arrays import F32, F64
from slabwatch.reporting.csv_output import write_csv

BLOCK_ROWS = 20_000
FIGURES = 7


def write_numbers(
    path: Path, headings: Sequence[str], columns: Sequence[F32 | F64], decimals: Sequence[int | None]
) -> None:
    """NaN is an empty cell. A column with None for its decimals keeps seven significant figures."""
    # Excel needs the byte-order mark for Chinese headings, and other readers are happier without it.
    with path.open("w", newline="", encoding="utf-8" if "".join(headings).isascii() else "utf-8-sig") as file:
        write_csv(file, headings, [])
        for first in range(0, len(columns[0]), BLOCK_ROWS):
            block = [
                _rounded(column[first : first + BLOCK_ROWS].astype(np.float64), places).tolist()
                for column, places in zip(columns, decimals, strict=True)
            ]
            # Nested arrays of numbers are CSV but for their brackets, and are formatted four times as fast.
            rows = to_json(list(zip(*block, strict=True)), inf_nan_mode="null")[2:-2]
            file.write(rows.replace(b"],[", b"\n").replace(b"null", b"").decode() + "\n")


def _rounded(values: F64, decimals: int | None) -> F64:
    if decimals is not None:
        return values.round(decimals)
    scale = 10.0 ** (FIGURES - 1 - np.floor(np.log10(np.abs(values).clip(1e-15, 10**FIGURES - 1))))
    return np.asarray(np.rint(values * scale) / scale)
