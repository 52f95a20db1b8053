"""Cases about the monitor itself: whatever keeps it from seeing the track."""

from dataclasses import dataclass, field
from typing import Any

from slabwatch.cases.case import Case, case_id

SILENCE, CUT, LAYOUT, SPLICE, BLIND = "silence", "fibre_cut", "layout_changed", "splice", "blind"
OFF_MAP = "off_map"
HOLDING = {CUT: "fibre cut", SPLICE: "fibre shifted by a splice"}
"""While such a case is open its stretch is not monitored, for this reason."""


@dataclass(frozen=True)
class Fault:
    kind: str
    time: float
    summary: str
    chainage_m: float | None = None
    from_m: float | None = None
    to_m: float | None = None
    """The stretch affected; None runs to that end of the line."""
    uncertainty_m: float | None = None
    detail: dict[str, Any] = field(default_factory=dict)

    @staticmethod
    def beyond(chainage_m: float, orientation: int) -> dict[str, Any]:
        """The position fields for all the fibre past this chainage."""
        return {"chainage_m": chainage_m, "from_m" if orientation > 0 else "to_m": chainage_m}

    def as_case(self, site: str, mapped: bool, map_version: str) -> Case:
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
        )
