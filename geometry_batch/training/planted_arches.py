"""Adds made-up arches to a run's levels, for training and for measuring accuracy."""

from dataclasses import dataclass

import numpy as np

from slabwatch.arrays import F32, F64

REACH_M = 30.0
"""How far from its crest an arch changes the level, once the car's filter has spread it."""

CHORD_M = 10.0
"""The length of the chord from which many slow geometry cars measure the level."""

SHAPES = {
    "hump": lambda x: np.cos(np.pi * x) ** 2 * (np.abs(x) < 0.5),
    "bell": lambda x: np.exp(-0.5 * (x / 0.22) ** 2),
    "tent": lambda x: np.maximum(1 - np.abs(x) / 0.55, 0),
    "wave": lambda x: np.cos(2 * np.pi * x) * np.exp(-0.5 * (x / 0.42) ** 2),
    "hat": lambda x: (1 - (x / 0.29) ** 2) * np.exp(-0.5 * (x / 0.29) ** 2),
}
"""Each shape's height as a function of the distance from its crest, in wavelengths. There are several shapes
because the arching paper's arches have various waveforms, with and without troughs.
"""


@dataclass(frozen=True)
class PlantedArch:
    """The place, size and shape of one made-up arch."""

    chainage_m: float
    growth_mm: float
    """The height of the arch on the rail that rises more."""
    wavelength_m: float
    shape: str = "hump"
    rails: tuple[float, float] = (1.0, 1.0)
    """The share of the growth that the left and the right rail each get."""
    chord_m: float = 0.0
    """The length of the chord from which the car measures, or 0 if it records the true shape."""


def seen_shape(shape: str, wavelength_m: float, from_crest_m: F64, chord_m: float = 0.0) -> F64:
    """Return an arch's shape as the car records it, with a height of 1.

    A chord measures the height above its two ends, so it shows a dip half a chord to each side of an arch.
    """

    def seen(at_m: F64) -> F64:
        before, middle, after = (
            SHAPES[shape]((at_m + side * chord_m / 2) / wavelength_m) for side in (-1, 0, 1)
        )
        return np.asarray(middle - (before + after) / 2 if chord_m else middle, np.float64)

    return seen(from_crest_m) / seen(np.zeros(1))


def random_arch(
    rng: np.random.Generator, chainage_m: float, growth_mm: tuple[float, float], chord_m: float = 0.0
) -> PlantedArch:
    """Make an arch 5 to 10 m long, of random shape, with a growth in the range `growth_mm`."""
    rails = rng.permutation([1.0, rng.uniform(0.7, 1)])
    shape = str(rng.choice(list(SHAPES)))
    return PlantedArch(
        chainage_m, rng.uniform(*growth_mm), rng.uniform(5, 10), shape, (rails[0], rails[1]), chord_m
    )


def plant(level_mm: F32, chainage_m: F64, arches: list[PlantedArch]) -> F32:
    """Return a copy of levels (indexed by rail and sample) with the arches added. `chainage_m` (indexed by
    sample) must rise.
    """
    planted = level_mm.copy()
    for arch in arches:
        near = slice(*np.searchsorted(chainage_m, [arch.chainage_m - REACH_M, arch.chainage_m + REACH_M]))
        from_crest_m = chainage_m[near] - arch.chainage_m
        if not len(from_crest_m) or np.abs(from_crest_m).min() > 1:  # the crest is outside the run
            continue
        shape = seen_shape(arch.shape, arch.wavelength_m, from_crest_m, arch.chord_m)
        # A car records no long waves, so the track sinks a little around a hump.
        around = np.exp(-0.5 * (from_crest_m / 8) ** 2)
        shape = shape - around * shape.sum() / around.sum()
        planted[:, near] += np.outer(arch.rails, arch.growth_mm * shape / shape.max())
    return planted
