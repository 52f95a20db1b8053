"""The change detector divides the track into cells of 2 m, which is as fine as the optics resolve."""

import numpy as np

from models.change.parameters import Kernel
from models.preprocessing.grid import POINTS, origin_m, points_in
from slabwatch.arrays import F32, Bools
from slabwatch.jit import compiled
from slabwatch.site.knowledge import Stretch

CELL_M = 2
CELLS = POINTS // CELL_M


@compiled()
def to_cells(level_db: F32) -> F32:
    """Average (band, point) levels, one a metre, into 2 m cells. A cell is NaN if either point in it is."""
    cells = np.empty((len(level_db), CELLS), np.float32)
    for band in range(len(level_db)):
        for cell in range(CELLS):
            cells[band, cell] = (level_db[band, 2 * cell] + level_db[band, 2 * cell + 1]) / 2
    return cells


@compiled()
def to_points(level_db: F32) -> F32:
    """Interpolate (band, cell) levels to one point a metre. Both points of a cell that is NaN are NaN."""
    points = np.empty((len(level_db), POINTS), np.float32)
    for band in range(len(level_db)):
        for point in range(POINTS):
            own = level_db[band, point // 2]
            beside = level_db[band, min(max(point // 2 + 2 * (point % 2) - 1, 0), CELLS - 1)]
            points[band, point] = own if np.isnan(beside) else 0.75 * own + 0.25 * beside
    return points


def any_point(marked: Bools) -> Bools:
    """Turn a mask of 1 m points into a mask of the 2 m cells that hold a marked point."""
    return np.asarray(marked[::CELL_M] | marked[1::CELL_M])


def cells_in(section: int, stretches: list[Stretch]) -> Bools:
    """Return a mask of the section's 2 m cells that lie in any of the stretches of chainage."""
    return any_point(points_in(section, stretches))


def chainage_of(section: int, cell: float) -> float:
    """Return the chainage of the middle of one of a section's 2 m cells."""
    return origin_m(section) + CELL_M * cell + (CELL_M - 1) / 2


def around(cells: slice, metres: int) -> slice:
    """Widen a run of 2 m cells by `metres` on each side, as far as the section's grid reaches."""
    return slice(max(0, cells.start - metres // CELL_M), min(CELLS, cells.stop + metres // CELL_M))


def filtered(values_db: F32, kernel: Kernel, spike_db: float = np.inf) -> F32:
    """Filter (band, cell) values along the track so that a wide change keeps its size. NaN counts as 0.

    The result is (feature, cell), with a *feature* for each frequency band and, if there are several bands,
    one for their mean. Before filtering, a single cell that stands more than `spike_db` beyond both of its
    neighbours is cut back to `spike_db` beyond them.
    """
    total = kernel[0] + 2 * sum(kernel[1:])
    return _filtered(values_db, np.array(kernel, np.float32) / np.float32(total), np.float32(spike_db))


@compiled(fast=True)
def _filtered(values_db: F32, kernel: F32, spike_db: np.float32) -> F32:
    bands, pad = len(values_db), 4
    result = np.zeros((bands + (bands > 1), CELLS), np.float32)
    raw, row = np.zeros(CELLS + 2 * pad, np.float32), np.zeros(CELLS + 2 * pad, np.float32)
    k0, k1, k2, k3 = kernel
    for band in range(bands):
        for cell in range(CELLS):
            raw[cell + pad] = np.float32(0) if np.isnan(values_db[band, cell]) else values_db[band, cell]
        for at in range(1, len(raw) - 1):
            low, high = min(raw[at - 1], raw[at + 1]), max(raw[at - 1], raw[at + 1])
            row[at] = min(max(raw[at], low - spike_db), high + spike_db)
        for cell in range(CELLS):
            at = cell + pad
            near = k0 * row[at] + k1 * (row[at - 1] + row[at + 1])
            result[band, cell] = near + k2 * (row[at - 2] + row[at + 2]) + k3 * (row[at - 3] + row[at + 3])
        if bands > 1:
            for cell in range(CELLS):
                result[bands, cell] += result[band, cell] / np.float32(bands)
    return result
