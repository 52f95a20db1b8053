"""Links the segments that the windows find into one trajectory for each vehicle."""

from dataclasses import dataclass

from ingest.tracking.scan_extraction import ScanExtractor
from ingest.tracking.trajectory import MISMATCH_LIMIT, Trajectory


@dataclass(eq=False)
class Vehicle:
    """Anything that is being followed along the fibre, whether or not it turns out to be a train."""

    trajectory: Trajectory
    extractor: ScanExtractor | None = None
    """The object that collects the vehicle's scan, from the time when the vehicle first looks like a
    train.
    """
    id: str | None = None
    """The passage's id, set when the first scan is reported. A vehicle that has an id counts as a train."""
    gone: bool = False
    """Whether the vehicle has left the fibre or has been lost."""


def link(vehicles: list[Vehicle], segment: Trajectory) -> Vehicle:
    """Add a segment (a path through one window) to the vehicle that it fits best, or to a new vehicle, and
    return that vehicle.

    Two vehicles that the segment connects are merged, unless both have been reported as trains.
    """
    scored = ((vehicle.trajectory.mismatch(segment), vehicle) for vehicle in vehicles)
    fits = [
        (mismatch, vehicle)
        for mismatch, vehicle in scored
        if mismatch <= MISMATCH_LIMIT and (vehicle.id or not _is_poor_duplicate(vehicle.trajectory, segment))
    ]
    if not fits:
        vehicles.append(Vehicle(segment))
        return vehicles[-1]
    mismatch, best = min(fits, key=lambda fit: fit[0] + _tie_break_cost(fit[1].trajectory, segment))
    if mismatch < MISMATCH_LIMIT and not _is_poor_duplicate(segment, best.trajectory):
        best.trajectory = best.trajectory.joined(segment)
    # A new segment revives a lost vehicle, but not a train whose passage has already been reported.
    best.gone = best.gone and best.id is not None
    for _, other in fits:
        mergeable = other in vehicles and other is not best and None in (best.id, other.id)
        if mergeable and best.trajectory.mismatch(other.trajectory) < MISMATCH_LIMIT:
            best, dropped = (best, other) if other.id is None else (other, best)
            best.trajectory = best.trajectory.joined(dropped.trajectory)
            vehicles.remove(dropped)
    return best


def _tie_break_cost(trajectory: Trajectory, segment: Trajectory) -> float:
    """Return a cost for choosing among vehicles that fit a new piece of path, which favours the nearer
    vehicle and the more similar level.

    Distance and level are needed because timing alone cannot choose between a train and a car across a slack
    loop or a long unseen stretch.
    """
    linking = trajectory.parameters.linking
    level_cost = abs(trajectory.level_db - segment.level_db) / linking.level_difference_db
    return level_cost + trajectory.gap_m(segment) / linking.max_unseen_m


def _is_poor_duplicate(small: Trajectory, large: Trajectory) -> bool:
    """Return whether the trajectory `small` is only a fainter or imprecise copy of part of `large`, so that
    joining them would spoil `large`.
    """
    reach_m = large.parameters.linking.max_pick_distance_m
    within = large.cell_m[0] - reach_m <= small.cell_m[0] and small.cell_m[-1] <= large.cell_m[-1] + reach_m
    poorer = not small.precise or small.level_db < large.level_db
    return bool(within and poorer and len(small.cell_m) < len(large.cell_m) and not large.precise)
