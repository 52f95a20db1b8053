"""Writes the aligned inspection, the lists of arches and stretches, and the images of windows."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from geometry_batch.alignment.align import Alignment
from geometry_batch.detection.windows import EXPORT_SIZE, STRIDE, WINDOW, cut, draw
from geometry_batch.output.number_table import write_numbers
from slabwatch.arrays import F32, F64, Ints
from slabwatch.position.chainage import format_position
from slabwatch.reporting.csv_output import write_csv

BLOCK_IMAGES = 32
"""The number of images that are drawn at once, which bounds the memory used."""
RAIL_CODES = ("LLL", "RLL")
"""The arching paper's abbreviations for the left and right longitudinal level, used in file names."""


def write_aligned(path: Path, alignment: Alignment) -> None:
    """Write the inspection as CSV, with its columns interpolated at each row of the reference."""
    reference, inspection = alignment.reference, alignment.inspection
    place = np.interp(reference.place, np.arange(len(alignment.place)), alignment.place)
    columns: dict[str, F32 | F64] = {
        "chainage_m": reference.chainage_m,
        "recorded_chainage_m": inspection.chainage_at(place),
        "left_level_mm": inspection.values_at(place, inspection.level_mm[0]),
        "right_level_mm": inspection.values_at(place, inspection.level_mm[1]),
    }
    others = {name: values for name, values in inspection.others.items() if name not in columns}
    carried = [inspection.values_at(place, values) for values in others.values()]
    write_numbers(path, [*columns, *others], [*columns.values(), *carried], [3] * 4 + [None] * len(others))


def write_records(path: Path, keys: Sequence[str], records: Iterable[dict[str, Any]]) -> None:
    """Write records as CSV, with one column for each of `keys`."""
    with path.open("w", newline="", encoding="utf-8") as file:
        write_csv(file, keys, ([record[key] for key in keys] for record in records))


def write_images(folder: Path, alignment: Alignment, windows: Ints, date: str) -> int:
    """Save a PNG of each given window for each rail that was compared there, and return how many."""
    from matplotlib.image import imsave

    reference, last = alignment.reference.grid_mm, len(alignment.place) - 1
    compared = np.isfinite(reference + alignment.level_mm)
    middles = (windows[:, None] * STRIDE + np.arange(STRIDE // 2, WINDOW - STRIDE // 2)).clip(None, last)
    chosen, rails = np.nonzero(compared[:, middles].all(axis=2).T)
    folder.mkdir(parents=True, exist_ok=True)
    for first in range(0, len(rails), BLOCK_IMAGES):
        block = slice(first, first + BLOCK_IMAGES)
        block_windows, block_rails = windows[chosen[block]], rails[block]
        inks = draw(cut(reference, alignment.level_mm, block_rails, block_windows), EXPORT_SIZE)
        for window, rail, ink in zip(block_windows, block_rails, inks, strict=True):
            ends_m = alignment.chainage_m[[window * STRIDE, min(window * STRIDE + WINDOW, last)]]
            name = "_".join(
                [
                    date,
                    *(format_position(end_m, True, alignment.reference.posts) for end_m in ends_m),
                    RAIL_CODES[rail],
                ]
            )
            imsave(folder / f"{name}.png", np.round(255 * (1 - ink)).astype(np.uint8))
    return len(rails)
