"""Links the windows' pieces into vehicles."""

from dataclasses import dataclass

from ingest.scanning import Scanner
from ingest.trace import COLLIDES, MAX_BRIDGE_M, Trace, distance_to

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
    fits = [
        (mismatch, vehicle)
        for mismatch, vehicle in scored
        if mismatch <= COLLIDES and (vehicle.id or not _outshines(piece, vehicle.trace))
    ]
    if not fits:
        vehicles.append(Vehicle(piece))
        return vehicles[-1]
    mismatch, best = min(
        fits, key=lambda fit: fit[0] + abs(fit[1].trace.level_db - piece.level_db) / MISMATCH_DB
    )
    # A ghost adds nothing, and nor does a fainter scrap within a rough trace.
    within = best.trace.x[0] <= piece.x[0] and piece.x[-1] <= best.trace.x[-1]
    if mismatch < COLLIDES and not (within and not best.trace.crisp and piece.level_db < best.trace.level_db):
        best.trace = best.trace.joined(piece)
    # A train that has been announced as gone only swallows its late pieces.
    best.gone = best.gone and best.id is not None
    for _, other in fits:
        if (
            other in vehicles
            and other is not best
            and None in (best.id, other.id)
            and best.trace.mismatch(other.trace) < COLLIDES
        ):
            best, dropped = (best, other) if other.id is None else (other, best)
            best.trace = best.trace.joined(dropped.trace)
            vehicles.remove(dropped)
    return best


def _outshines(piece: Trace, trace: Trace) -> bool:
    """Whether the trace is rather a scrap of the piece's skirt, or a car beside it, than the same vehicle."""
    return (
        len(piece.x) > len(trace.x)
        and piece.level_db > trace.level_db
        and distance_to(piece.x, trace.x).max() < MAX_BRIDGE_M
    )
