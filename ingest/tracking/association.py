"""Links the windows' pieces into vehicles."""

from dataclasses import dataclass

from ingest.tracking.scan_extraction import Scanner
from ingest.tracking.trajectory import COLLIDES, MAX_BRIDGE_M, MAX_UNSEEN_M, Trajectory

MISMATCH_DB = 10.0


@dataclass(eq=False)
class Vehicle:
    trace: Trajectory
    scanner: Scanner | None = None
    """From when it first looks like a train."""
    id: str | None = None
    """From when it is announced as a train, which then stands."""
    gone: bool = False


def link(vehicles: list[Vehicle], piece: Trajectory) -> Vehicle:
    """Give the piece to the vehicle that it fits best, or to a new one. Two that it bridges become one."""
    scored = ((vehicle.trace.mismatch(piece), vehicle) for vehicle in vehicles)
    fits = [
        (mismatch, vehicle)
        for mismatch, vehicle in scored
        if mismatch <= COLLIDES and (vehicle.id or not _is_scrap(vehicle.trace, piece))
    ]
    if not fits:
        vehicles.append(Vehicle(piece))
        return vehicles[-1]
    mismatch, best = min(fits, key=lambda fit: fit[0] + _unlikeness(fit[1].trace, piece))
    if mismatch < COLLIDES and not _is_scrap(piece, best.trace):
        best.trace = best.trace.joined(piece)
    # A train that has been announced as gone only swallows its late pieces.
    best.gone = best.gone and best.id is not None
    for _, other in fits:
        mergeable = other in vehicles and other is not best and None in (best.id, other.id)
        if mergeable and best.trace.mismatch(other.trace) < COLLIDES:
            best, dropped = (best, other) if other.id is None else (other, best)
            best.trace = best.trace.joined(dropped.trace)
            vehicles.remove(dropped)
    return best


def _unlikeness(trace: Trajectory, piece: Trajectory) -> float:
    """Tells equal fits apart. Across slack a train is nearer in level to itself than to a car, and across
    a long gap almost anything fits."""
    return abs(trace.level_db - piece.level_db) / MISMATCH_DB + trace.gap_m(piece) / MAX_UNSEEN_M


def _is_scrap(small: Trajectory, large: Trajectory) -> bool:
    """Whether one trace is only a ragged part of another, or of its skirt, and would spoil it."""
    within = large.x[0] - MAX_BRIDGE_M <= small.x[0] and small.x[-1] <= large.x[-1] + MAX_BRIDGE_M
    lesser = not small.crisp or small.level_db < large.level_db
    return bool(within and lesser and len(small.x) < len(large.x) and not large.crisp)
