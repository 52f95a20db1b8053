"""Measures how widely a statistic scatters along the track, since a real change must exceed that scatter."""

import numpy as np

from models.change.cells import CELL_M
from models.change.parameters import SurroundingsParameters
from slabwatch.arrays import F32
from slabwatch.jit import compiled

CLIP_SD, CLIPPED_RMS = 2.5, 0.9887
"""`robust_spread` clips values at `CLIP_SD` standard deviations, which scales normal
noise's RMS by `CLIPPED_RMS`.
"""


@compiled(reorder=True)
def robust_spread(values: F32, guess: float) -> float:
    """Return the standard deviation about zero, little moved by outliers. Exact zeros count as missing."""
    count = 0
    for value in values:
        count += value != 0
    spread = guess
    for _ in range(8 if count else 0):
        total, most = np.float32(0), np.float32((CLIP_SD * spread) ** 2)
        for value in values:
            total += min(value * value, most)
        before, spread = spread, np.sqrt(total / count) / CLIPPED_RMS
        if abs(spread - before) < 0.1 * before:
            break
    return spread


def extent(z: F32, peak: int, share: float = 1 / 3) -> slice:
    """Return the run of cells around a peak whose values have its sign and at least a share of its size."""
    low = np.flatnonzero(z * np.sign(z[peak]) < abs(z[peak]) * share)
    after = int(low.searchsorted(peak))
    return slice(int(low[after - 1]) + 1 if after else 0, int(low[after]) if after < len(low) else len(z))


def against_surroundings(z: F32, peak: int, parameters: SurroundingsParameters) -> float:
    """Return a peak's z-score, reduced if the track beside it scatters more than the whole section does.

    Rain on a viaduct, for example, adds scatter only on the viaduct, where a peak must then be higher to
    count. `z` holds a z-score for each 2 m cell, scaled by the scatter of the whole section.
    """
    own, guard, reach = extent(z, peak), parameters.guard_m // CELL_M, parameters.reach_m // CELL_M
    before = z[max(0, own.start - guard - reach) : max(0, own.start - guard)]
    after = z[own.stop + guard : own.stop + guard + reach]
    sides = [robust_spread(side, 1.0) for side in (before, after) if np.count_nonzero(side) >= reach // 3]
    return abs(float(z[peak])) / max(1.0, max(sides, default=1.0) / parameters.usual_spread)
