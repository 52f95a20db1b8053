"""The page of the condition map, and the page of one place, to which a click on that map leads."""

from collections.abc import Callable
from datetime import date
from itertools import pairwise
from math import inf
from typing import Any
from urllib.parse import urlencode

from markupsafe import Markup

from daemon.service.site_status import SiteStatus
from daemon.web.charts import TRAINS_SHOWN_S, trend
from daemon.web.query import SPANS, USUAL_SPAN, Query
from slabwatch.errors import SlabwatchError
from slabwatch.position.chainage import FRAGMENT_M, format_position
from slabwatch.reporting.axes import Axis
from slabwatch.reporting.case_evidence import case_size_db
from slabwatch.reporting.condition_drawing import draw, open_case_pins
from slabwatch.reporting.condition_map import condition_map, largest_change
from slabwatch.reporting.coverage import NOT_MONITORED, line_extent
from slabwatch.reporting.daily_condition import line_stretch
from slabwatch.site.knowledge import GUARD_M, Knowledge, Stretch, overlap
from slabwatch.site.ledger import structure_at
from slabwatch.site.tracks import share_a_track
from slabwatch.store.cases import cases_on
from slabwatch.store.maps import read_maps
from slabwatch.store.passages import data_time
from slabwatch.times import DAY_S, local, midnights, parse_time

AROUND_PLACE_M = 150
LEAST_ZOOMED_M = 500
"""The map offers to zoom into the parts of any stretch that is longer than this."""
MOST_LISTED = 50
NO_LINE = "nothing is known of the line yet, because no train has been scanned and there is no track map"
MOST_PICKED_M, MOST_PICKED_S = 3000, 40 * DAY_S
"""A click on the map looks no further than this for the place that was meant."""


def condition_page(status: SiteStatus, query: Query) -> dict[str, Any]:
    """Return the values that the template `condition.html` shows."""
    line, asked = _line(status), query.stretch()
    stretch = max(line[0], asked[0]), min(line[1], asked[1])
    if stretch[0] > stretch[1]:
        _require_on_line(status, *asked)
        stretch = line
    first, last = query.days(_last_day(status))
    mapped, posts = read_maps(status.store).current.mapped, status.site.posts
    ticks = Axis(*stretch).places(10, mapped, posts) if stretch[1] - stretch[0] > LEAST_ZOOMED_M else []
    ends_m = sorted({*stretch, *ticks}) if ticks else []
    return _span(query, first, last) | {
        "drawing": _drawing(status, query, stretch, first, last),
        "stretch": stretch,
        "is_whole": stretch == line,
        "mapped": mapped,
        "zooms": list(pairwise(ends_m)),
        "typed": _as_typed(status),
    }


def place_page(status: SiteStatus, knowledge: Knowledge, query: Query, outage: str | None) -> dict[str, Any]:
    """Return the values that the template `place.html` shows. `outage` says why nothing is monitored now."""
    site, at_m, track, line = status.site, query.place("at"), query.track(), _line(status)
    _require_on_line(status, at_m, at_m)
    first, last = query.days(_last_day(status))
    starts, near = midnights(first, last, site.timezone), (at_m - GUARD_M, at_m + GUARD_M)
    until = max(min(starts[-1], max(status.now, data_time(status.store) + 1)), starts[0] + 1)
    cases = [
        case
        for case in reversed(cases_on(status.store, near, -inf, inf))
        if share_a_track(site.terms.track(case), track) and (case.origin != "system" or case.is_open)
    ]
    around = max(at_m - AROUND_PLACE_M, line[0]), min(at_m + AROUND_PLACE_M, line[1])
    covered, chart = status.coverage, trend(status, at_m, track, starts[0], until)
    shown = [track] if track else [each for each, name in site.tracks.named.items() if name in covered.tracks]
    return _span(query, first, last) | {
        "at_m": at_m,
        "track": track,
        "mapped": covered.mapped,
        "structure": structure_at(knowledge.structures, at_m, track),
        "states": {
            site.terms.track_words(each): (NOT_MONITORED, outage)
            if outage
            else covered.of(site.tracks, each).at(at_m)
            for each in shown
        },
        "trend": chart,
        "unmonitored": sorted(chart.unmonitored, key=lambda period: -period.start),
        "cases": cases,
        "size_of": case_size_db,
        "most": MOST_LISTED,
        "trains_days": round(TRAINS_SHOWN_S / DAY_S),
        "near_m": GUARD_M,
        "ledger": [entry for entry in knowledge.ledger if overlap(entry.stretch, near)],
        "around": around,
        "drawing": _drawing(status, query, around, first, last, track),
        "typed": _as_typed(status),
    }


def picked_place(status: SiteStatus, query: Query) -> str:
    """Return the address of the place that a click on the map meant: the largest change near the click.

    `from` and `to`, and `after` and `before`, bound what the pointer covered.
    """
    line, asked, zone = _line(status), query.stretch(), status.site.timezone
    from_m, to_m = (min(max(end, line[0]), line[1]) for end in asked)
    middle_m = (from_m + to_m) / 2
    stretch = max(from_m, middle_m - MOST_PICKED_M), min(to_m, middle_m + MOST_PICKED_M)
    before = parse_time(query.text("before"), zone)
    after = max(parse_time(query.text("after"), zone), before - MOST_PICKED_S)
    at_m = largest_change(status.store, stretch, query.track(), after, before)
    at = _as_typed(status)((middle_m if at_m is None else at_m) // FRAGMENT_M * FRAGMENT_M + FRAGMENT_M // 2)
    return "place?" + query.but(at=at, **dict.fromkeys(("from", "to", "after", "before")))


def _drawing(
    status: SiteStatus, query: Query, stretch: Stretch, first: date, last: date, only: int | None = None
) -> Markup:
    site, typed = status.site, _as_typed(status)
    condition = condition_map(status.store, site, stretch, first, last, status.now)
    condition.tracks[:] = [each for each in condition.tracks if share_a_track(each.track, only)]

    def link(track: int | None) -> str:
        name = site.tracks.name(track) if track else None
        return "place?" + query.but(at=typed(sum(stretch) / 2), track=name, **dict.fromkeys(("from", "to")))

    pins = open_case_pins(status.open_cases, site.terms, lambda case: "case?" + urlencode({"id": case.id}))
    return draw(condition, site, pins, link)


def _span(query: Query, first: date, last: date) -> dict[str, Any]:
    return {
        "query": query,
        "first": first,
        "last": last,
        "spans": SPANS,
        "span": query.text("days") or USUAL_SPAN,
    }


def _as_typed(status: SiteStatus) -> Callable[[float], str]:
    """Return a function that writes a chainage as a person would type it, for a link."""
    mapped, posts = read_maps(status.store).current.mapped, status.site.posts
    return lambda at_m: format_position(at_m, True, posts) if mapped else f"{at_m:.0f}"


def _last_day(status: SiteStatus) -> date:
    """Return today's date once today has had a train, and until then yesterday's, as a night is no gap."""
    return local(max(status.now - DAY_S, data_time(status.store)), status.site.timezone).date()


def _line(status: SiteStatus) -> Stretch:
    if (line := line_stretch(status.store)) is None:
        raise SlabwatchError(NO_LINE)
    return line


def _require_on_line(status: SiteStatus, from_m: float, to_m: float) -> None:
    if extent := line_extent(status.store, read_maps(status.store).current):
        extent.require(to_m if from_m == -inf else from_m, to_m)
