"""The list of cases, open and closed, with its filters."""

from collections.abc import Iterable
from datetime import timedelta
from math import inf
from typing import Any, get_args

from daemon.service.site_status import SiteStatus
from daemon.web.query import Query
from slabwatch.cases.case import CLOSED, OPEN_STATES, State
from slabwatch.cases.orders import sort_key
from slabwatch.reporting.case_evidence import case_size_db
from slabwatch.site.tracks import share_a_track
from slabwatch.store.cases import cases_on
from slabwatch.times import midnight

PAGE_CASES = 50
STATES: dict[str, tuple[str, ...]] = {"all open": OPEN_STATES, "all closed": CLOSED}
STATES |= {state: (state,) for state in get_args(State) if state != "open"}
ORIGINS = {"das": "the fibre", "geometry": "the geometry car", "system": "the monitoring"}
ORDERS = "newest", "last closed", "worst", "chainage"


def case_list(status: SiteStatus, query: Query) -> dict[str, Any]:
    """Return the values that the template `cases.html` shows."""
    terms, zone = status.site.terms, status.site.timezone
    first, last = query.day("since"), query.day("until")
    since, until = (
        midnight(first, zone) if first else -inf,
        midnight(last + timedelta(1), zone) if last else inf,
    )
    states, origin = STATES.get(query.choice("state", STATES)), query.choice("origin", ORIGINS)
    kind, track = query.text("kind"), query.track()
    near = cases_on(status.store, query.stretch(), since, until)
    found = [
        case
        for case in near
        if (states is None or case.state in states)
        and origin in ("", case.origin)
        and kind in ("", case.kind)
        and (track is None or share_a_track(terms.track(case), track))
    ]
    found.sort(key=sort_key(query.choice("sort", ORDERS, "newest"), terms))
    skipped = min(query.count("skip"), max(len(found) - 1, 0) // PAGE_CASES * PAGE_CASES)
    return {
        "query": query,
        "cases": found[skipped : skipped + PAGE_CASES],
        "size_of": case_size_db,
        "total": len(found),
        "skipped": skipped,
        "page_cases": PAGE_CASES,
        "states": _options(STATES),
        "origins": list(ORIGINS.items()),
        "kinds": _options(sorted({kind, *(case.kind for case in near)} - {""})),
        "orders": _options(ORDERS),
    }


def _options(values: Iterable[str]) -> list[tuple[str, str]]:
    return [(value, value.replace("_", " ")) for value in values]
