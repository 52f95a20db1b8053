"""Cuts a simulated fibre among trains, and collects what the cut detector reports."""

import numpy as np

from ingest.tracking.cut_detector import Cut
from simulator.line import make_line
from simulator.nuisances import FibreCut
from simulator.traffic import busy_scene
from tests.support.tracked_scenes import START, sightings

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
