"""The kinds of system case: faults that keep Slabwatch from monitoring the track."""

from dataclasses import dataclass, field
from typing import Any

from slabwatch.cases.case import Case, case_id

SILENCE, CUT, LAYOUT, SPLICE, BLIND = "silence", "fibre_cut", "layout_changed", "splice", "blind"
OFF_MAP = "off_map"
FOLD = "folded_fibre"
STORE_LOST = "store_lost"
NO_TRAINS = "no_trains"
FAULT_KINDS = (SILENCE, CUT, LAYOUT, SPLICE, BLIND, OFF_MAP, FOLD, STORE_LOST, NO_TRAINS)
HOLD_REASONS = {CUT: "fibre cut", SPLICE: "fibre shifted by a splice"}
"""The kinds of system case whose stretch is not monitored while they are open, and the reason to show."""


@dataclass(frozen=True)
class Fault:
    """A fault of the monitoring that has just been detected, from which a system case is made."""

    kind: str
    time: float
    summary: str
    chainage_m: float | None = None
    from_m: float | None = None
    to_m: float | None = None
    """With `from_m`, the stretch that is affected.

    Where either end is None, the affected stretch runs to that end of the line.
    """
    uncertainty_m: float | None = None
    detail: dict[str, Any] = field(default_factory=dict)
    track: int | None = None
    """The only track that is affected, or None if every track is."""

    @staticmethod
    def beyond(chainage_m: float, orientation: int) -> dict[str, Any]:
        """Return the position fields of a fault that affects all the fibre past this chainage."""
        return {"chainage_m": chainage_m, "from_m" if orientation > 0 else "to_m": chainage_m}

    def as_case(self, site: str, mapped: bool, map_version: str) -> Case:
        """Make the system case that reports this fault."""
        return Case(
            id=case_id(site, self.kind, round(self.time), round(self.chainage_m or 0)),
            site=site,
            origin="system",
            kind=self.kind,
            raised_at=self.time,
            updated_at=self.time,
            chainage_m=self.chainage_m,
            from_m=self.from_m,
            to_m=self.to_m,
            uncertainty_m=self.uncertainty_m,
            mapped=mapped,
            map_version=map_version,
            summary=self.summary,
            detail=self.detail,
            track=self.track,
        )
