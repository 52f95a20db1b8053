"""The errors that a slow geometry car makes at switches and where it stops, which differ in every run."""

import numpy as np

from geometry_batch.training.planted_arches import PlantedArch, plant
from slabwatch.arrays import F32, F64

SWITCH_ERRORS = 3
"""The number of separate errors around each switch, as at its blades and its crossing."""
SWITCH_REACH_M = 30.0
SWITCH_MM = 1.25
"""The mean size of one error at a switch. Sizes are exponential, so a few are several times this."""
STOP_MM = 0.95
"""The standard deviation of the height of the error at a stop."""
CRUISE_KMH = 22.0
BRAKING_M_S2 = 0.35


def speed_kmh(at_m: F64, stops_m: F64) -> F64:
    """Return the speed at each chainage of a car that brakes evenly to each of the sorted stops."""
    bounded_m = np.concatenate([[-np.inf], stops_m, [np.inf]])
    after = np.searchsorted(bounded_m, at_m)
    away_m = np.minimum(bounded_m[after] - at_m, at_m - bounded_m[after - 1])
    speed: F64 = np.minimum(CRUISE_KMH, 3.6 * np.sqrt(2 * BRAKING_M_S2 * away_m))
    return speed


def with_errors(
    rng: np.random.Generator, level_mm: F32, at_m: F64, switches_m: F64, stops_m: F64, chord_m: float
) -> F32:
    """Add the errors to one run's levels (indexed by rail and row), whose true chainage is `at_m`.

    At a switch the rails' errors oppose each other, in a ratio that varies. At a stop they agree.
    """
    errors = []
    for switch_m in np.repeat(switches_m, SWITCH_ERRORS):
        first, second = rng.permutation([1.0, -rng.uniform(0.25, 1)])
        place_m = switch_m + rng.uniform(-SWITCH_REACH_M, SWITCH_REACH_M)
        size_mm = rng.choice([-1, 1]) * min(rng.exponential(SWITCH_MM), 6)
        errors.append(PlantedArch(place_m, size_mm, rng.uniform(5, 12), "bell", (first, second), chord_m))
    for stop_m in stops_m:
        place_m, size_mm = stop_m + rng.normal(0, 5), rng.normal(0, STOP_MM)
        errors.append(PlantedArch(place_m, size_mm, rng.uniform(7, 14), "bell", chord_m=chord_m))
    return plant(level_mm, at_m, errors)
