"""Cases and passages as CloudEvents 1.0, and where they go in Redis. The types give the events' schema."""

import json
from typing import Annotated, Any, Literal
from urllib.parse import quote

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter

from slabwatch.cases.case import Case, Origin, State
from slabwatch.cases.repair import Outcome
from slabwatch.cases.site_terms import SiteTerms
from slabwatch.observations.passage import Passage
from slabwatch.times import rfc3339

ALERTS, PASSAGES, OPEN, SITE = "slabwatch:alerts", "slabwatch:passages", "slabwatch:open", "slabwatch:site"
FIELD = "event"

Time = Annotated[str, Field(json_schema_extra={"format": "date-time"})]
Direction = Literal["increasing", "decreasing"]


class _Object(BaseModel):
    # A later release may add keys, so a consumer's copy of the schema must admit them.
    model_config = ConfigDict(extra="allow", defer_build=True)


class RepairData(_Object):
    """A repair, and what the trains have shown of it."""

    outcome: Outcome
    claimed_at: Time
    judged_at: Time | None
    before_db: float | None
    after_db: float | None


class CaseData(_Object):
    """A case as it stands after a change."""

    id: str
    site: str
    origin: Origin
    kind: str = Field(description="The kind of problem. It may be revised while the id stays the same.")
    state: State
    priority: int | None = Field(default=None, description="By the site's own table; 1 is the most urgent.")
    confirmed: bool = Field(default=False, description="Whether a person has confirmed the kind.")
    needs_attention: bool = Field(
        default=False,
        description="Whether the case is new, or has worsened or come back since the last verdict.",
    )
    chainage_m: float | None = Field(description="Null for a fault of the whole site.")
    position: str
    track: str | None = Field(
        default=None,
        description="The site's name for the track, or both. Null for a system case of every track.",
    )
    structure: str | None = Field(default=None, description="The tunnel, viaduct or station at the place.")
    uncertainty_m: float | None
    from_m: float | None = Field(
        description="Where the case begins. If from_m or to_m is null, it runs to that end of the line."
    )
    to_m: float | None
    mapped: bool = Field(description="If false, positions are distances along the fibre.")
    direction: Literal[Direction, "both"] | None
    confidence: float | None = Field(description="The share of trains that support the case.")
    kind_probability: float | None
    change_db: float | None
    trend_db_per_day: float | None
    trains_for: int | None
    trains_against: int | None
    detectors: list[str]
    summary: str = Field(description="One sentence for a person to read.")
    detail: dict[str, Any]
    raised_at: Time
    updated_at: Time
    closed_at: Time | None
    shelved_until: Time | None
    model_version: str | None
    map_version: str
    linked: list[str] = Field(
        description="Cases at the same place from the other source: the geometry car, or the fibre."
    )
    repair: RepairData | None = Field(default=None, description="The last repair that was claimed, if any.")
    revision: int = Field(description="A number that rises with each alert of the case, not always by one.")
    change: str = Field(
        description="What happened: a verdict, or a change such as raised, worsened, moved or cleared."
    )
    by: str | None = Field(description="The person who made the change, or null if Slabwatch made it.")


class SlackLoop(_Object):
    fibre_m: float
    length_m: float


class PassageData(_Object):
    """One train followed along the fibre."""

    id: str
    start: Time
    end: Time
    direction: Direction
    track: str | None = Field(
        default=None,
        description="The site's name for the train's track. Null if not known.",
    )
    speed_kmh: float | None = Field(description="Null for a train from a scans file that gives no speed.")
    length_m: float | None = Field(description="Null for a train from a scans file.")
    from_m: float
    to_m: float
    partial: bool
    mapped: bool
    map_version: str
    loops: list[SlackLoop]
    site: str


class _Event(_Object):
    specversion: Literal["1.0"]
    id: str = Field(description="An event that is sent twice has the same id.")
    source: str
    subject: str
    time: Time
    datacontenttype: Literal["application/json"]


class AlertEvent(_Event):
    """An entry of slabwatch:alerts."""

    type: str = Field(pattern=r"^slabwatch\.case\.")
    data: CaseData


class PassageEvent(_Event):
    """An entry of slabwatch:passages."""

    type: Literal["slabwatch.passage.ended"]
    data: PassageData


def schema() -> dict[str, Any]:
    """Return the JSON Schema that every event meets."""
    heading = {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": "Slabwatch event"}
    return heading | TypeAdapter(AlertEvent | PassageEvent).json_schema()


def alert(case: Case, change: str, time: float, who: str | None, terms: SiteTerms) -> str:
    """Return the JSON text of the event that announces a change to a case."""
    data = case.as_json(terms) | {"change": change, "by": who}
    return _event(AlertEvent, f"{case.id}:{case.revision}", f"slabwatch.case.{change}", time, data)


def passage(site: str, passage: Passage, terms: SiteTerms) -> str:
    """Return the JSON text of the event that announces a finished passage."""
    data = passage.as_json(terms.tracks) | {"site": site}
    return _event(PassageEvent, f"{site}:{passage.id}", "slabwatch.passage.ended", passage.end, data)


def _event(kind: type[_Event], event_id: str, event_type: str, time: float, data: dict[str, Any]) -> str:
    envelope = {
        "specversion": "1.0",
        "id": event_id,
        "source": f"/slabwatch/{quote(data['site'], safe='')}",
        "type": event_type,
        "subject": data["id"],
        "time": rfc3339(time),
        "datacontenttype": "application/json",
        "data": data,
    }
    return json.dumps(kind.model_validate(envelope).model_dump(), allow_nan=False)
