"""Tells which of two parallel tracks a train is on, from the pattern that it leaves on the fibre.

A track is known by the direction that its trains usually take. During single-line working, the trains of both
directions use one track, and all leave that track's pattern.
"""

import numpy as np

from models.parameters import TrackParameters
from slabwatch.arrays import F32


def is_on_other_track(seen: F32, own: F32, other: F32, parameters: TrackParameters) -> bool:
    """Whether a scan's pattern is clearly that of the other direction's track. Patterns are (point), in dB.

    If the two tracks look alike, as on a single track used both ways, a train's direction gives its track.
    """
    apart, from_own = other - own, seen - own
    known = ~np.isnan(apart + from_own)
    apart, from_own = apart[known], from_own[known]
    power = float(apart @ apart)
    if len(apart) < parameters.least_points or power < parameters.least_difference_db**2 * len(apart):
        return False
    return float(from_own @ apart) / power > parameters.other_track_share
