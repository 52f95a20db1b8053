"""The files that the commands write, other than the report."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from geometry_batch.alignment.align import Alignment
from geometry_batch.detection.windows import EXPORTED, STRIDE, WINDOW, cut, draw
from geometry_batch.output.number_table import write_numbers
from slabwatch.arrays import F32, F64, Ints
from slabwatch.position.chainage import format_position
from slabwatch.reporting.csv_output import write_csv

BLOCK_IMAGES = 32
ITEMS = ("LLL", "RLL")
"""The paper's names for the left and right longitudinal level."""


def write_aligned(path: Path, alignment: Alignment) -> None:
    """The inspection's columns at each row of the reference."""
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
    with path.open("w", newline="", encoding="utf-8") as file:
        write_csv(file, keys, ([record[key] for key in keys] for record in records))


def write_images(folder: Path, alignment: Alignment, windows: Ints, date: str) -> int:
    """The paper's images of these windows, for each rail that was compared there. Returns how many."""
    from matplotlib.image import imsave

    reference, last = alignment.reference.grid_mm, len(alignment.place) - 1
    compared = np.isfinite(reference + alignment.level_mm)
    middles = (windows[:, None] * STRIDE + np.arange(STRIDE // 2, WINDOW - STRIDE // 2)).clip(None, last)
    chosen, rails = np.nonzero(compared[:, middles].all(axis=2).T)
    folder.mkdir(parents=True, exist_ok=True)
    for first in range(0, len(rails), BLOCK_IMAGES):
        some, their_rails = windows[chosen[first : first + BLOCK_IMAGES]], rails[first : first + BLOCK_IMAGES]
        inks = draw(cut(reference, alignment.level_mm, their_rails, some), EXPORTED)
        for window, rail, ink in zip(some, their_rails, inks, strict=True):
            ends_m = alignment.chainage_m[[window * STRIDE, min(window * STRIDE + WINDOW, last)]]
            name = "_".join([date, *(format_position(end_m, True) for end_m in ends_m), ITEMS[rail]])
            imsave(folder / f"{name}.png", np.round(255 * (1 - ink)).astype(np.uint8))
    return len(rails)
