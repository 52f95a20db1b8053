"""How widely a statistic scatters along the track. A place has changed only if it stands out from that."""

import numpy as np

from models.change.cells import CELL_M
from models.parameters import SurroundingsParameters
from slabwatch.arrays import F32
from slabwatch.jit import compiled

CLIP_SD, CLIPPED_RMS = 2.5, 0.9887
"""Values are clipped at this many standard deviations, which leaves this RMS of a unit normal variable."""


@compiled(reorder=True)
def robust_spread(values: F32, guess: float) -> float:
    """The standard deviation about zero, little moved by a few outliers. Exact zeros count as missing."""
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


def extent(z: F32, peak: int) -> slice:
    """The cells around a peak that stand out in the same direction by at least a third as much."""
    low = np.flatnonzero(z * np.sign(z[peak]) < abs(z[peak]) / 3)
    after = int(low.searchsorted(peak))
    return slice(int(low[after - 1]) + 1 if after else 0, int(low[after]) if after < len(low) else len(z))


def against_surroundings(z: F32, peak: int, parameters: SurroundingsParameters) -> float:
    """A peak's height, reduced if the track beside it is more unsettled than the section as a whole.

    Rain on a viaduct, for example, unsettles only the viaduct. `z` is (cell), scaled to the whole section.
    """
    own, guard, reach = extent(z, peak), parameters.guard_m // CELL_M, parameters.reach_m // CELL_M
    before = z[max(0, own.start - guard - reach) : max(0, own.start - guard)]
    after = z[own.stop + guard : own.stop + guard + reach]
    sides = [robust_spread(side, 1.0) for side in (before, after) if np.count_nonzero(side) >= reach // 3]
    return abs(float(z[peak])) / max(1.0, max(sides, default=1.0) / parameters.usual_spread)
