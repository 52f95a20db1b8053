"""Draws a condition map as SVG, for the status page and for reports. `condition_map.css` colours it."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
from markupsafe import Markup

from slabwatch.arrays import Bools
from slabwatch.cases.case import Case
from slabwatch.cases.site_terms import SiteTerms
from slabwatch.position.chainage import format_position
from slabwatch.reporting.axes import DAY_STEPS_S, Axis
from slabwatch.reporting.condition_map import RISES_DB, ConditionMap, TrackCondition
from slabwatch.reporting.html_report import render
from slabwatch.site.config import Site
from slabwatch.site.tracks import share_a_track
from slabwatch.times import DAY_S, to_the_day

ROW_PX, LEAST_HEIGHT_PX, MOST_HEIGHT_PX = 8, 130, 250


class Pin(NamedTuple):
    """The mark of an open case above the map."""

    chainage_m: float
    mapped: bool
    track: int | None
    title: str
    address: str | None


def open_case_pins(
    cases: Iterable[Case], terms: SiteTerms, address: Callable[[Case], str | None] = lambda _: None
) -> list[Pin]:
    """Return the marks of the defects among some cases. An arch, for one, shows in no other way."""
    return [
        Pin(
            case.chainage_m,
            case.mapped,
            terms.track(case),
            f"{terms.position(case)}: {case.kind}",
            address(case),
        )
        for case in cases
        if case.origin != "system" and case.chainage_m is not None
    ]


def draw(
    condition: ConditionMap,
    site: Site,
    pins: list[Pin],
    link: Callable[[int | None], str | None] = lambda _: None,
) -> Markup:
    """Return the map's HTML: a drawing of each track, with the newest day on top, and the legend.

    `link` gives the address to which a click on a track's drawing leads.
    """
    x, starts = Axis(*condition.stretch), condition.midnights
    y, days = Axis(starts[-1], starts[0]), len(starts) - 1
    dates = [tick for tick in y.times(5, site.timezone, DAY_STEPS_S) if tick < starts[-1]]
    values: dict[str, Any] = {
        "x": x,
        "y": y,
        "columns": (x.end - x.start) / condition.column_m,
        "rows": days / condition.row_days,
        "height": min(max(ROW_PX * days, LEAST_HEIGHT_PX), MOST_HEIGHT_PX),
        "dates": [(tick + DAY_S / 2, to_the_day(tick, site.timezone)[5:]) for tick in dates],
        "places": [
            (tick, format_position(tick, True, site.posts) if condition.mapped else f"{tick:,.0f} m")
            for tick in x.places(7, condition.mapped, site.posts)
        ],
        "tracks": [
            (
                site.terms.track_words(each.track),
                _layers(each),
                [
                    pin
                    for pin in pins
                    if pin.mapped == condition.mapped and share_a_track(pin.track, each.track)
                ],
                link(each.track),
            )
            for each in condition.tracks
        ],
    }
    return Markup(render("slabwatch", "condition_map.html", condition=condition, rises=RISES_DB, **values))


def _layers(track: TrackCondition) -> dict[str, str]:
    """Return the path of each CSS class. The worst comes last, so that nothing is drawn over it."""
    cells = {
        "steady": track.measured,
        "partly": track.measured & track.has_gap,
        "unwatched": ~track.measured,
        "drop": track.lowest_db <= -RISES_DB[0],
        **{f"rise-{step}": track.highest_db >= least_db for step, least_db in enumerate(RISES_DB, 1)},
    }
    return {name: _rectangles(each) for name, each in cells.items() if each.any()}


def _rectangles(cells: Bools) -> str:
    """Return an SVG path that covers the (row, column) cells that are set, joining those that adjoin."""
    column, row = np.nonzero(np.diff(cells.T, axis=1, prepend=False, append=False))
    runs = np.array([column[::2], row[::2], row[1::2]])
    column, start, end = runs = runs[:, np.lexsort(runs)]
    begins = np.flatnonzero(np.r_[True, (np.diff(runs, axis=1).T != (1, 0, 0)).any(axis=1)])
    boxes = np.array(
        [column[begins], start[begins], np.diff(np.r_[begins, len(column)]), (end - start)[begins]]
    )
    return "".join(f"M{x} {y}h{width}v{height}h-{width}z" for x, y, width, height in boxes.T.tolist())
