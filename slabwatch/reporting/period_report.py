"""The report of a week or a month over one or several sites, as one self-contained page."""

from dataclasses import dataclass
from math import floor

from markupsafe import Markup

from slabwatch.cases.case import Case
from slabwatch.position.chainage import format_position
from slabwatch.reporting.condition_drawing import draw, open_case_pins
from slabwatch.reporting.condition_map import condition_map
from slabwatch.reporting.daily_condition import line_stretch
from slabwatch.reporting.html_report import render
from slabwatch.reporting.period_figures import Period, PeriodFigures, period_figures, together
from slabwatch.site.config import Site
from slabwatch.store.cases import find_case, last_told
from slabwatch.store.database import Store
from slabwatch.store.passages import data_time
from slabwatch.times import local, midnights, to_the_minute, with_zone

MOST_LISTED = 15
"""The report lists this many of a site's most urgent open cases, and this many of its longest faults."""


@dataclass(frozen=True)
class SiteReport:
    """One site's part of the report."""

    site: Site
    figures: PeriodFigures
    ends: list[str]
    """The first and the last position of the line, or nothing if the site knows no line yet."""
    drawing: Markup | None
    urgent: list[tuple[Case, int, str]]
    """The most urgent cases that were open at the period's end, each with its priority and summary then."""
    faults: list[tuple[Case, float, float | None]]
    is_unfinished: bool


def site_report(store: Store, site: Site, period: Period, now: float) -> SiteReport:
    """Read all that the report shows of one site."""
    now = max(now, data_time(store))
    figures = period_figures(store, site, period, now)
    end = midnights(period.first, period.last, site.timezone)[-1]
    still_open = [find_case(store, name) for name in figures.open_at_end]
    drawing, ends = None, []
    if line := line_stretch(store):
        last = max(min(period.last, local(now, site.timezone).date()), period.first)
        condition = condition_map(store, site, line, period.first, last, now)
        drawing = draw(condition, site, open_case_pins(still_open, site.terms))
        ends = [format_position(end_m, condition.mapped, site.posts) for end_m in line]
    told = [_as_told(store, site, case, end) for case in still_open]
    urgent = sorted(told, key=lambda each: (each[1], each[0].raised_at))[:MOST_LISTED]
    longest = sorted(figures.faults, key=lambda fault: fault[1] - (fault[2] or end))[:MOST_LISTED]
    faults = [
        (find_case(store, name), start, over)
        for name, start, over in sorted(longest, key=lambda fault: fault[1])
    ]
    return SiteReport(site, figures, ends, drawing, urgent, faults, now < end)


def _as_told(store: Store, site: Site, case: Case, end: float) -> tuple[Case, int, str]:
    """Return a case with its priority and summary at a time. Version 0.1.0's alerts had neither."""
    told = last_told(store, case.id, before=end)
    return (
        case,
        told.get("priority") or site.terms.priority(case),
        told.get("summary") or site.terms.summary(case),
    )


def report_page(period: Period, reports: list[SiteReport], now: float) -> str:
    """Return the report's HTML."""
    return render(
        "slabwatch",
        "period_report.html",
        period=period,
        reports=reports,
        total=together([each.figures for each in reports]),
        made=with_zone(now, reports[0].site.timezone),
        minute=to_the_minute,
        per_cent=_per_cent,
    )


def _per_cent(share: float | None, decimals: int = 1) -> str:
    """Write a share, which is rounded down so that only a whole reads as 100%."""
    return (
        "–"
        if share is None
        else f"{floor(round(share * 100 * 10**decimals, 6)) / 10**decimals:.{decimals}f}%"
    )
