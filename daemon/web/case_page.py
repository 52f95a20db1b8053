"""The page of one case, with charts of its evidence and the list of its changes."""

from collections.abc import Sequence
from datetime import UTC
from math import isfinite
from typing import Any

import numpy as np

from daemon.service.site_status import RECENT_TRAINS, SiteStatus
from daemon.web.live_state import LiveState
from daemon.web.overview import headline
from slabwatch.cases.case import Case
from slabwatch.observations.passage import DIRECTIONS
from slabwatch.position.chainage import FRAGMENT_M, SECTION_M
from slabwatch.reporting.axes import DAY_STEPS_S, TIME_STEPS_S, Axis, dots
from slabwatch.reporting.place_history import history
from slabwatch.site.knowledge import GUARD_M, overlap
from slabwatch.site.tracks import share_a_track
from slabwatch.store.arches import arches
from slabwatch.store.cases import changes, find_case
from slabwatch.times import DAY_S, local

TREND_DAYS = 30
MOST_POINTS = 2000
AROUND_M = 150
"""The chart of the surrounding track reaches this far on each side of the case."""
LEAST_RANGE_DB = -2.0, 4.0
"""A chart of rises spans at least this range, so that small noise does not look large."""


def case_page(status: SiteStatus, live: LiveState, case_id: str) -> dict[str, Any]:
    """Return the values that the template `case.html` shows."""
    case = find_case(status.store, case_id)
    ledger = () if case.origin == "system" else live.processor.state.knowledge.ledger
    return {
        "now": status.now,
        "headline": headline(status, live),
        "case": case,
        "facts": case.as_json(status.site.terms),
        "record": changes(status.store, case.id),
        "ledger": [each for each in ledger if overlap(each.stretch, case.stretch, GUARD_M)],
        "trend": _trend(status, case) if case.origin == "das" else None,
        "growth": _growth(status, case) if case.origin == "geometry" else None,
        "profile": _profile(status, case) if case.origin == "das" and case.is_open else None,
    }


def _trend(status: SiteStatus, case: Case) -> dict[str, Any] | None:
    """Return the chart of each train's rise at the case's place, up to a day after its last update."""
    until = case.updated_at + DAY_S
    place = history(status.store, case.chainage_m or 0, until - TREND_DAYS * DAY_S, until, status.now)
    trains = [train for train in place.trains if train.change_db is not None][-MOST_POINTS:]
    if not trains:
        return None
    x, y = _times([train.time for train in trains]), _decibels([train.change_db or 0 for train in trains])
    return {
        "dots": {
            name: dots(
                x, y, ((each.time, each.change_db or 0) for each in trains if each.likely_track == way)
            )
            for way, name in DIRECTIONS.items()
        },
        "unmonitored": [
            period
            for period in place.unmonitored
            if overlap((period.start, period.end), (x.start, x.end))
            and share_a_track(period.track, case.track)
        ],
        "x": x,
        "y": y,
        "ticks": _local_ticks(status, x, 6, TIME_STEPS_S),
    }


def _growth(status: SiteStatus, case: Case) -> dict[str, Any] | None:
    """Return the chart of an arch's growth at each inspection."""
    measurements = [
        each for arch in arches(status.store) if arch.case_id == case.id for each in arch.measurements
    ]
    if not measurements:
        return None
    x, y = (
        _times([each.time for each in measurements]),
        _upward([0, *(each.growth_mm for each in measurements)]),
    )
    return {"measurements": measurements, "x": x, "y": y, "ticks": _local_ticks(status, x, 3, DAY_STEPS_S)}


def _profile(status: SiteStatus, case: Case) -> dict[str, Any] | None:
    """Return the chart of the recent mean rise around the case, which shows whether the change is local."""
    centre_m = round((case.chainage_m or 0) / FRAGMENT_M) * FRAGMENT_M
    x, bars = Axis(centre_m - AROUND_M, centre_m + AROUND_M), []
    change_db = status.change_db(case.track)
    for from_m in range(centre_m - AROUND_M, centre_m + AROUND_M, FRAGMENT_M):
        section_db = change_db.get(from_m // SECTION_M)
        rise_db = np.nan if section_db is None else float(section_db[from_m % SECTION_M // FRAGMENT_M])
        bars.append((from_m, from_m + FRAGMENT_M, rise_db if isfinite(rise_db) else None))
    seen_db = [rise_db for *_, rise_db in bars if rise_db is not None]
    return {"bars": bars, "x": x, "y": _decibels(seen_db), "trains": RECENT_TRAINS} if seen_db else None


def _local_ticks(status: SiteStatus, x: Axis, most_steps: int, steps_s: Sequence[float]) -> list[float]:
    """Return times to mark that are round on the site's clocks, even across a change of those clocks."""
    zone = status.site.timezone
    start, end = (local(each, zone).replace(tzinfo=UTC).timestamp() for each in (x.start, x.end))
    shown = Axis(start, max(end, start + 1)).ticks(most_steps, steps_s)
    return [local(each, UTC).replace(tzinfo=zone).timestamp() for each in shown]


def _times(rising: list[float]) -> Axis:
    margin_s = max(60, (rising[-1] - rising[0]) / 40)
    return Axis(rising[0] - margin_s, rising[-1] + margin_s)


def _upward(values: list[float]) -> Axis:
    """Return a vertical axis with the largest value first, because SVG coordinates run downwards."""
    return Axis(max(values) + 0.5, min(values) - 0.5)


def _decibels(values: list[float]) -> Axis:
    return _upward([*values, *LEAST_RANGE_DB])
