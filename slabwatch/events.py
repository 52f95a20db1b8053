"""Cases and passages as CloudEvents 1.0, and where they go in Redis."""

import json
from typing import Any
from urllib.parse import quote

from slabwatch.cases.case import Case
from slabwatch.passage import Passage
from slabwatch.times import rfc3339

ALERTS, PASSAGES, OPEN = "slabwatch:alerts", "slabwatch:passages", "slabwatch:open"
FIELD = "event"


def alert(case: Case, change: str, time: float, who: str | None) -> str:
    data = case.as_json() | {"change": change, "by": who}
    return _event(case.site, f"{case.id}:{case.revision}", f"slabwatch.case.{change}", time, data)


def passage(site: str, passage: Passage) -> str:
    data = passage.as_json() | {"site": site}
    return _event(site, f"{site}:{passage.id}", "slabwatch.passage.ended", passage.end, data)


def _event(site: str, event_id: str, event_type: str, time: float, data: dict[str, Any]) -> str:
    envelope = {
        "specversion": "1.0",
        "id": event_id,
        "source": f"/slabwatch/{quote(site, safe='')}",
        "type": event_type,
        "subject": data["id"],
        "time": rfc3339(time),
        "datacontenttype": "application/json",
        "data": data,
    }
    return json.dumps(envelope, allow_nan=False)
