"""Slack loops: those that a map holds, and those that trains have shown."""

from collections.abc import Sequence
from itertools import pairwise
from statistics import median
from typing import NamedTuple

import numpy as np

from slabwatch.observations.passage import Passage
from slabwatch.position.track_map import SLACK_BELOW, TrackMap

SAME_LOOP_M = 25.0
LEAST_SHARE = 0.2
"""Of the passages, that must show a loop. Crossings and faint trains hide it from many."""


class Loop(NamedTuple):
    fibre_m: float
    """Its middle."""
    length_m: float


def todays_ties(track_map: TrackMap) -> list[tuple[float, float]]:
    """The ties at the fibre distances that they have since the splices. Added fibre becomes a loop."""
    ties = list(track_map.ties)
    for at_m, added_m in track_map.splices if ties else ():
        fibre_m, chainage_m = np.transpose(ties)
        moved = {max(f + added_m, at_m) if f > at_m else f: c for f, c in ties}
        if added_m > 0 and fibre_m[0] <= at_m < fibre_m[-1]:
            moved |= dict.fromkeys((at_m, at_m + added_m), float(np.interp(at_m, fibre_m, chainage_m)))
        ties = sorted(moved.items())
    return ties


def mapped_loops(track_map: TrackMap) -> list[Loop]:
    """The loops that the map holds, at today's fibre distances."""
    if not track_map.mapped:
        return []
    return [
        Loop((near[0] + far[0]) / 2, far[0] - near[0] - abs(far[1] - near[1]))
        for near, far in pairwise(todays_ties(track_map))
        if abs(far[1] - near[1]) < SLACK_BELOW * (far[0] - near[0])
    ]


def proposed_loops(known: Sequence[Loop], passages: Sequence[Passage]) -> list[Loop]:
    """The known loops, and the median of each further one that enough passages show; in fibre order."""
    loops = list(known)
    seen = sorted(Loop(*loop) for passage in passages for loop in passage.loops)
    while seen:
        middles_m = np.array([loop.fibre_m for loop in seen])
        first, last = middles_m.searchsorted([middles_m - SAME_LOOP_M, middles_m + SAME_LOOP_M])
        best = int((last - first).argmax())
        alike = seen[first[best] : last[best]]
        del seen[first[best] : last[best]]
        loop = Loop(*map(median, zip(*alike, strict=True)))
        apart = all(2 * abs(loop.fibre_m - old.fibre_m) > loop.length_m + old.length_m for old in loops)
        if apart and len(alike) >= LEAST_SHARE * len(passages):
            loops.append(loop)
    return sorted(loops)
