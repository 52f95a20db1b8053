"""Cuts a simulated fibre among trains, and collects what the cut detector reports."""

import numpy as np

from ingest.tracking.cut_detector import Cut
from simulator.effects import STILL
from simulator.line import make_line
from simulator.nuisances import FibreCut
from simulator.traffic import busy_scene
from tests.support.tracked_scenes import START, track_scene

SECONDS = 75


def cut_report_errors(seed: int, look: str) -> list[tuple[float, float]]:
    """Cut the fibre at a random time and place, and return each report's delay in s and error in m.

    `look` is what the channels beyond the cut give: "dead", "noise" or "loud".
    """
    line, rng = make_line(seed, channels=500, features=(), effects=STILL), np.random.default_rng(seed)
    scene = busy_scene(line, seed, START, SECONDS)
    cut = FibreCut(rng.uniform(100, 1400), START + rng.uniform(20, SECONDS - 20), look)
    found = track_scene(line, type(scene)(scene.trains, (*scene.nuisances, cut)), SECONDS)
    return [
        (each.time - cut.start, each.chainage_m - cut.chainage_m)
        for _, each in found
        if isinstance(each, Cut)
    ]
