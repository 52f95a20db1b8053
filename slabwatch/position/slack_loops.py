"""Finds the slack loops that a track map contains, and those that passing trains have revealed."""

from collections.abc import Sequence
from itertools import pairwise
from statistics import median
from typing import NamedTuple

import numpy as np

from slabwatch.observations.passage import Passage
from slabwatch.position.track_map import SLACK_BELOW, TrackMap

SAME_LOOP_M = 25.0
"""Two trains have shown the same loop if they place its middle within this many metres."""
LEAST_SHARE = 0.2
"""The share of passages that must show a slack loop before it is believed.

The share is low because a faint train, or two trains crossing, can hide a real loop.
"""


class Loop(NamedTuple):
    """A coil of spare fibre, which adds fibre distance but no chainage."""

    fibre_m: float
    """The fibre distance of the loop's middle."""
    length_m: float


def todays_ties(track_map: TrackMap) -> list[tuple[float, float]]:
    """Return the map's ties, moved by the splices made since. Fibre that a splice added becomes a loop."""
    ties = list(track_map.ties)
    for at_m, added_m in track_map.splices if ties else ():
        fibre_m, chainage_m = np.transpose(ties)
        moved = {max(f + added_m, at_m) if f > at_m else f: c for f, c in ties}
        if added_m > 0 and fibre_m[0] <= at_m < fibre_m[-1]:
            moved |= dict.fromkeys((at_m, at_m + added_m), float(np.interp(at_m, fibre_m, chainage_m)))
        ties = sorted(moved.items())
    return ties


def mapped_loops(track_map: TrackMap) -> list[Loop]:
    """The slack loops that the map holds, with their fibre distances corrected for the splices made since."""
    if not track_map.mapped:
        return []
    return [
        Loop((near[0] + far[0]) / 2, far[0] - near[0] - abs(far[1] - near[1]))
        for near, far in pairwise(todays_ties(track_map))
        if abs(far[1] - near[1]) < SLACK_BELOW * (far[0] - near[0])
    ]


def proposed_loops(known: Sequence[Loop], passages: Sequence[Passage]) -> list[Loop]:
    """Return the known loops, and each further loop that enough passages show, in order along the fibre."""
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
