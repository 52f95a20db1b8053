"""One problem at one place, from raised to closed."""

import hashlib
from dataclasses import dataclass, field
from math import inf
from typing import Any, Literal

from slabwatch.cases.repair import Repair
from slabwatch.cases.site_terms import SiteTerms
from slabwatch.cases.tally import Tally
from slabwatch.observations.passage import DIRECTIONS
from slabwatch.times import rfc3339

UNKNOWN, ARCHING = "unknown", "arching"
Origin = Literal["das", "geometry", "system"]
State = Literal["open", "acknowledged", "shelved", "confirmed", "cleared", "dismissed", "repaired"]
CLOSED: tuple[State, ...] = ("cleared", "dismissed", "repaired")
OPEN_STATES: tuple[State, ...] = ("open", "acknowledged", "shelved", "confirmed")


@dataclass
class Case:
    """One problem at one place. Its times are Unix seconds, as the interrogator stamps them."""

    id: str
    site: str
    origin: Origin
    kind: str
    raised_at: float
    updated_at: float
    chainage_m: float | None
    """The centre of a defect, or where a system fault begins; None for a fault of the whole site."""
    from_m: float | None
    to_m: float | None
    uncertainty_m: float | None
    mapped: bool
    map_version: str
    state: State = "open"
    closed_at: float | None = None
    shelved_until: float | None = None
    confirmed: bool = False
    """Whether a person has confirmed the defect.

    A confirmed case is used as a label for training, and never clears by itself.
    """
    model_version: str | None = None
    fibre_m: float | None = None
    """The fibre distance, which places the case anew when the map is corrected; None from a scans file."""
    summary: str = ""
    """What is wrong, as a system case says it. If this is empty, `SiteTerms.summary` words the summary."""
    detail: dict[str, Any] = field(default_factory=dict)
    tally: Tally | None = None
    linked: list[str] = field(default_factory=list)
    """The cases at the same place from the other source: the geometry car, or the fibre."""
    revision: int = 0
    track: int | None = None
    """The number of the track that has the defect (see `Tracks`), or None if every track has it."""
    is_other_track_healthy: bool = False
    """Whether the other track has been shown healthy, so that its trains do not count for the case."""
    is_track_settled: bool = False
    """Whether trains may no longer change the case's track, which could otherwise go back and forth."""
    needs_attention: bool = True
    """Whether something has happened to the case since a person last gave a verdict on it."""
    repair: Repair | None = None
    structure: str | None = None
    """The tunnel, viaduct or station in which the ledger puts the case."""

    @property
    def is_open(self) -> bool:
        return self.state not in CLOSED

    @property
    def is_being_checked(self) -> bool:
        """Whether the case is closed as repaired, and trains have yet to bear that out."""
        return self.tally is not None and self.repair is not None and self.repair.outcome == "claimed"

    @property
    def sole_track(self) -> int | None:
        """The only track whose trains count for the case, or None if the trains of every track do."""
        return self.track if self.is_other_track_healthy or self.origin != "das" else None

    @property
    def can_link(self) -> bool:
        """Whether the case has a true chainage, which it needs before a case from the fibre and one from the
        geometry car can be linked.

        A case from a scans file can be linked even without a track map, because the file gives chainages.
        """
        return self.is_open and self.origin != "system" and (self.mapped or self.fibre_m is None)

    @property
    def stretch(self) -> tuple[float, float]:
        """The first and last chainage of the case. An end that has no bound is infinite."""
        return -inf if self.from_m is None else self.from_m, inf if self.to_m is None else self.to_m

    @property
    def why_unknown(self) -> str | None:
        """Why a case from the fibre has no kind, or None for any other case."""
        if self.kind != UNKNOWN or not self.tally:
            return None
        if not self.tally.prediction_count:
            return "no model has judged its kind"
        probabilities = self.tally.kind_probabilities()
        if max(probabilities, key=probabilities.__getitem__, default=UNKNOWN) == UNKNOWN:
            return "it is unlike the defects that the model can name"
        return "the model is not sure enough of its kind"

    def as_json(self, terms: SiteTerms) -> dict[str, Any]:
        """The case as `alerts list --json` and the events show it."""
        tally = self.tally
        directions = [DIRECTIONS[direction] for direction in tally.directions()] if tally else []
        return {
            "id": self.id,
            "site": self.site,
            "origin": self.origin,
            "kind": self.kind,
            "state": self.state,
            "priority": terms.priority(self),
            "confirmed": self.confirmed,
            "needs_attention": self.needs_attention,
            "chainage_m": _rounded(self.chainage_m, 1),
            "position": terms.position(self),
            "track": terms.track_name(self),
            "structure": self.structure,
            "uncertainty_m": _rounded(self.uncertainty_m, 1),
            "from_m": _rounded(self.from_m, 1),
            "to_m": _rounded(self.to_m, 1),
            "mapped": self.mapped,
            "direction": "both" if len(directions) > 1 else next(iter(directions), None),
            "confidence": _rounded(tally.confidence, 2) if tally else None,
            "kind_probability": _rounded(tally.kind_probabilities().get(self.kind), 2)
            if tally and self.kind != UNKNOWN
            else None,
            "change_db": _rounded(tally.change_db, 1) if tally else None,
            "trend_db_per_day": _rounded(tally.trend_db_per_day(), 2) if tally else None,
            "trains_for": tally.trains_for if tally else None,
            "trains_against": tally.trains_against if tally else None,
            "detectors": sorted(tally.detectors) if tally else [],
            "summary": terms.summary(self),
            "detail": self.detail,
            "linked": self.linked,
            "repair": self.repair.as_json() if self.repair else None,
            "raised_at": rfc3339(self.raised_at),
            "updated_at": rfc3339(self.updated_at),
            "closed_at": None if self.closed_at is None else rfc3339(self.closed_at),
            "shelved_until": None if self.shelved_until is None else rfc3339(self.shelved_until),
            "model_version": self.model_version,
            "map_version": self.map_version,
            "revision": self.revision,
        }


def case_id(site: str, *identity: object) -> str:
    """Make a case's id. The same data always gives the same id, and the site's name keeps it unique."""
    return f"{site}-{hashlib.sha256(repr(identity).encode()).hexdigest()[:7]}"


def _rounded(value: float | None, digits: int) -> float | None:
    return None if value is None else round(value, digits)
