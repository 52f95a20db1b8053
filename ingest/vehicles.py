"""Links the windows' pieces into vehicles."""

from dataclasses import dataclass

from ingest.scanning import Scanner
from ingest.trace import Trace

MISMATCH_DB = 10.0
"""Among equal fits, as across slack, a train is nearer in level to itself than to a car."""


@dataclass(eq=False)
class Vehicle:
    trace: Trace
    scanner: Scanner | None = None
    """From when it first looks like a train."""
    id: str | None = None
    """From when it is announced as a train, which then stands."""
    gone: bool = False


def link(vehicles: list[Vehicle], piece: Trace) -> Vehicle:
    """Give the piece to the vehicle that it fits best, or to a new one. Two that it bridges become one."""
    scored = ((vehicle.trace.mismatch(piece), vehicle) for vehicle in vehicles)
    fits = [(mismatch, vehicle) for mismatch, vehicle in scored if mismatch <= 1]
    if not fits:
        vehicles.append(Vehicle(piece))
        return vehicles[-1]
    _, best = min(fits, key=lambda fit: fit[0] + abs(fit[1].trace.level_db - piece.level_db) / MISMATCH_DB)
    best.trace = best.trace.joined(piece)
    # A train that has been announced as gone only swallows its late pieces.
    best.gone = best.gone and best.id is not None
    for _, other in fits:
        if other is not best and None in (best.id, other.id) and best.trace.mismatch(other.trace) <= 1:
            best, dropped = (best, other) if other.id is None else (other, best)
            best.trace = best.trace.joined(dropped.trace)
            vehicles.remove(dropped)
    return best
