"""Reads the body of a long table of numbers by columns, which is several times as fast as row by row."""

import io
import re
import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slabwatch.errors import SlabwatchError
from slabwatch.tables.sheets import Limits, Sheet, as_text

TEXT = np.dtypes.StringDType()
Cells = NDArray[Any]
"""One column (indexed by row): stripped text or, if it was read in bulk, floats with NaN for each empty cell.
"""

ERROR_CELLS = ("#DIV/0!", "#N/A", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!")
"""The texts that a spreadsheet shows in a cell whose formula failed."""
UNMEASURED = (
    *("", "-", "--", "---", "—", "/", "na", "n/a", "null", "none", "∞", "-∞", "无", "無"),
    *map(str.lower, ERROR_CELLS),
)
"""The texts, in lower case, that people and programs write where there is no number."""
SMALLEST_BYTES = 1_000_000
"""The smallest file that is read with pandas.

A smaller file is read row by row in less time than pandas takes to import.
"""
_CHUNK_CELLS = 1_000_000


def read_in_bulk(
    sheet: Sheet, skip: int, width: int, taken: list[int], wanted: list[int], limits: Limits
) -> dict[int, Cells] | None:
    """Read the columns at the positions `taken`, below the first `skip` rows.

    The result is None if the file must be read row by row instead, as when it is small or malformed, or when
    one of the `wanted` columns mixes numbers and words.
    """
    if sheet.values:
        return {at: _worksheet_cells([row[at] for row in sheet.values[skip:]]) for at in taken}
    if len(sheet.utf8) < SMALLEST_BYTES or not (sheet.separator or "").isascii():
        return None
    import pandas as pd

    tail = sheet.utf8[-10_000:]
    decimal_comma = sheet.separator != "," and re.search(rb"\d,\d", tail) and not re.search(rb"\d\.\d", tail)
    parts: dict[int, list[Cells]] = {position: [] for position in taken}
    try:
        with warnings.catch_warnings(action="error", category=pd.errors.ParserWarning):
            for chunk in pd.read_csv(
                io.BytesIO(sheet.utf8),
                sep=sheet.separator,
                skiprows=skip,
                names=range(width + 1),  # one more, to see a row that has more cells than headings
                index_col=False,
                decimal="," if decimal_comma else ".",
                skipinitialspace=True,
                skip_blank_lines=False,
                na_values=[*UNMEASURED, *ERROR_CELLS],
                low_memory=False,
                chunksize=_CHUNK_CELLS // width + 1,
            ):
                if chunk[width].notna().any():
                    return None
                if chunk.index[-1] * len(taken) > limits.cells:
                    raise SlabwatchError(f"{sheet.place}: more than the limit of {limits.cells:,} cells")
                for position in taken:
                    parts[position].append(_cells(chunk[position]))
    except (ValueError, IndexError, pd.errors.ParserWarning):
        return None
    for at, chunks in parts.items():
        if any(chunk.dtype == TEXT for chunk in chunks):  # pandas takes an empty stretch of words for numbers
            parts[at] = [each if each.dtype == TEXT else _as_text_if_empty(each) for each in chunks]
    # A column that mixes words and numbers must be parsed from its text, which pandas has not kept.
    mixed = [at for at, chunks in parts.items() if len({chunk.dtype for chunk in chunks}) > 1]
    if {*mixed} & {*wanted}:
        return None
    return {at: np.concatenate(chunks) for at, chunks in parts.items() if at not in mixed}


def _as_text_if_empty(numbers: Cells) -> Cells:
    return np.full(len(numbers), "", TEXT) if np.isnan(numbers).all() else numbers


def _worksheet_cells(column: list[object]) -> Cells:
    numbers = [np.nan if cell == "" else cell for cell in column]
    if {*map(type, numbers)} <= {float, int}:
        return np.array(numbers, np.float64)
    return np.array([as_text(cell).strip() for cell in column], TEXT)


def _cells(column: Any) -> Cells:
    if column.dtype.kind in "iuf":
        return np.array(column, np.float64)
    return np.strings.strip(column.to_numpy(object, na_value="").astype(TEXT))
