"""Whether a vehicle is a train."""

import math

from ingest.tracking.trajectory import Trajectory
from slabwatch.site.config import Trains

MIN_TRAVEL_M = 350.0
"""Followed over less, a vehicle may be a local disturbance."""
ROAD_KMH = 110.0
ROAD_EXTRA_DB = 9.0
SHORTEST_EXTRA_DB, PER_TENFOLD_LENGTH_DB = 15.0, 30.0
FOLLOWED_FAR_DB = 5.0


def is_train(trace: Trajectory, speed_kmh: float, trains: Trains) -> bool:
    """Whether it is long and loud enough. The more it could be road traffic, the louder it must be.

    The faint pulse of a bus, or of cars in a row, smears out to a tram's length; a loud one does not.
    """
    lengths = trace.length_m / trains.min_length_m
    if lengths < 1:
        return False
    for_length_db = SHORTEST_EXTRA_DB - PER_TENFOLD_LENGTH_DB * math.log10(lengths)
    if trace.crisp and speed_kmh >= ROAD_KMH:
        extra_db = 0.0
    elif trace.crisp and trace.followed_m >= MIN_TRAVEL_M:
        extra_db = max(0.0, for_length_db - FOLLOWED_FAR_DB)
    else:
        extra_db = max(ROAD_EXTRA_DB, for_length_db)
    return trace.level_db >= trains.min_level_db + extra_db
