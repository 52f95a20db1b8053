"""Tells trains from road traffic and waves in the ground by their length, level and speed."""

import math

from ingest.tracking.parameters import TrainFilterParameters
from ingest.tracking.trajectory import Trajectory
from slabwatch.site.config import Trains


def is_train(
    trajectory: Trajectory, speed_kmh: float, trains: Trains, parameters: TrainFilterParameters
) -> bool:
    """Return whether a vehicle is long and loud enough to be a train.

    The more a vehicle resembles road traffic, the louder it must be. Loudness is required because a faint
    bus, or several cars in a row, can seem as long as a tram, whereas a loud vehicle shows its true length.
    """
    length_ratio = trajectory.length_m / trains.min_length_m
    if length_ratio < 1 or _may_be_wave(trajectory, speed_kmh, parameters):
        return False
    if trajectory.length_m > parameters.max_rough_length_m and trajectory.is_precise.all(axis=0).mean() < 0.5:
        return False
    relief_db = parameters.relief_per_tenfold_length_db * math.log10(length_ratio)
    for_length_db = parameters.shortest_extra_db - relief_db
    if trajectory.precise and speed_kmh >= parameters.max_road_kmh:
        extra_db = 0.0
    elif trajectory.precise and trajectory.followed_m >= parameters.min_travel_m:
        extra_db = max(0.0, for_length_db - parameters.followed_far_relief_db)
    else:
        extra_db = max(parameters.road_extra_db, for_length_db)
    return trajectory.level_db >= trains.min_level_db + extra_db


def _may_be_wave(trajectory: Trajectory, speed_kmh: float, parameters: TrainFilterParameters) -> bool:
    """Return whether this is too short or too fast for a train, and faded as soon as a surface wave would."""
    is_short = (
        speed_kmh >= parameters.slowest_wave_kmh and trajectory.length_m < parameters.shortest_fast_train_m
    )
    is_too_fast = speed_kmh > parameters.fastest_train_kmh
    return (is_short or is_too_fast) and trajectory.followed_m < parameters.wave_reach_m
