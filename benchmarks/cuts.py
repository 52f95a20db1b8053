"""How soon, and how exactly, a cut is seen in simulated rows: python -m benchmarks.cuts [FIRST LAST]."""

import sys

import numpy as np

from benchmarks.tracking import START, sightings
from ingest.fibre import Cut
from simulator.line import make_line
from simulator.nuisances import FibreCut
from simulator.traffic import busy_scene

SECONDS = 75


def reported(seed: int, look: str) -> list[tuple[float, float]]:
    """Each report's delay and miss, for a cut at a random time and place among trains and nuisances."""
    line, rng = make_line(seed, channels=500, features=()), np.random.default_rng(seed)
    scene = busy_scene(line, seed, START, SECONDS)
    cut = FibreCut(rng.uniform(100, 1400), START + rng.uniform(20, SECONDS - 20), look)
    found = sightings(line, type(scene)(scene.trains, (*scene.nuisances, cut)), SECONDS)
    return [
        (each.time - cut.start, each.chainage_m - cut.chainage_m)
        for _, each in found
        if isinstance(each, Cut)
    ]


if __name__ == "__main__":
    for look in ("dead", "noise", "loud"):
        for seed in range(*map(int, sys.argv[1:] or (100, 110))):
            print(
                look, seed, [f"{delay_s:.1f} s, {miss_m:+.1f} m" for delay_s, miss_m in reported(seed, look)]
            )
