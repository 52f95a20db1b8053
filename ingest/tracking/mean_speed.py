"""Measures a train's mean speed over its whole passage, leaving out slack loops and crossings."""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import median_filter

from ingest.tracking.trajectory import Trajectory, upper_median
from slabwatch.arrays import Bools

AVERAGED_PLACES = 200
"""The train's pace (time per metre) is averaged at this many evenly spaced places, so that each stretch
counts by its length.
"""


class _FittedStretch(NamedTuple):
    from_m: float
    to_m: float
    pace: float


def mean_pace(trajectory: Trajectory, oncoming: list[Trajectory]) -> float:
    """Return a train's mean time per metre, in frames. Each stretch between slack loops is fitted alone,
    because a train seems to pass a loop in no time, which would inflate its speed.
    """
    cell_m, speed = trajectory.cell_m, trajectory.parameters.speed
    duration = trajectory.tail - trajectory.head
    # In a crossing, an end of the other train can pass for one of this train's.
    usual_duration = median_filter(duration, 2 * speed.recent_picks + 1, mode="nearest")
    tolerance = speed.max_length_error_m * np.maximum(trajectory.local_paces, trajectory.pace)
    usable = ~trajectory.in_slack & (np.abs(duration - usual_duration) < tolerance)
    best = usable & (trajectory.is_precise.any(axis=0) if trajectory.precise else True)
    for train in oncoming:
        alone = best & ~trajectory.meets(train, cell_m)
        if alone.sum() >= speed.recent_picks / 2:
            best = alone
    fits = _fit_stretches(trajectory, best)
    # If the best picks leave a long stretch at one end, the train may have braked there, so all are used.
    if not fits or max(fits[0].from_m - cell_m[0], cell_m[-1] - fits[-1].to_m) > 2 * speed.fit_m:
        fits = _fit_stretches(trajectory, usable)
    if not fits:
        return trajectory.pace
    from_m, to_m, paces = np.transpose(fits)
    places_m = np.linspace(cell_m[0], cell_m[-1], AVERAGED_PLACES)
    places_m = places_m[trajectory.clear_of_slack(places_m)]
    mean = float(np.interp(places_m, np.column_stack([from_m, to_m]).ravel(), paces.repeat(2)).mean())
    return mean if mean > 0 else trajectory.pace


def _fit_stretches(trajectory: Trajectory, used: Bools) -> list[_FittedStretch]:
    """Fit the train's time per metre to each unbroken stretch of the cells that are marked in `used`."""
    speed, linking = trajectory.parameters.speed, trajectory.parameters.linking
    cell_m, middle = trajectory.cell_m[used], trajectory.edges.mean(axis=0)[used]
    max_step_m = max(speed.max_step_m, speed.max_step_ratio * upper_median(np.diff(trajectory.cell_m)))
    fits = []
    for run in np.split(np.arange(len(cell_m)), np.flatnonzero(np.diff(cell_m) > max_step_m) + 1):
        span_m = np.ptp(cell_m[run]) if len(run) else 0.0
        if span_m <= 2 * linking.max_pick_distance_m:
            continue
        for part in np.array_split(run, max(1, round(span_m / speed.fit_m))):
            offset_m = cell_m[part] - cell_m[part].mean()
            pace = trajectory.direction * (offset_m @ middle[part]) / (offset_m @ offset_m)
            fits.append(_FittedStretch(cell_m[part[0]], cell_m[part[-1]], pace))
    # A short stretch's pace is inexact, and must not be extended over a long unseen stretch beside it.
    return [fit for fit in fits if fit.to_m - fit.from_m >= speed.fit_m / 2] or fits
