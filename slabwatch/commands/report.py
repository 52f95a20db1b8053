"""`slabwatch report`: one page on a week or a month, over one site or several."""

import re
import time
from datetime import date, timedelta, tzinfo
from pathlib import Path
from typing import Literal

from slabwatch.commands.options import DEFAULT_CONFIGS, Configs, Json, load_sites
from slabwatch.commands.output import print_json
from slabwatch.reporting.period_figures import Period
from slabwatch.reporting.period_report import report_page, site_report
from slabwatch.store.site_store import site_store
from slabwatch.times import local, parse_time


def report(
    *,
    config: Configs = DEFAULT_CONFIGS,
    period: Literal["week", "month"] = "week",
    day: str | None = None,
    out: Path | None = None,
    json: Json = False,
) -> None:
    """Write one self-contained page on a week or a month: availability, cases, repairs, visits and the map.

    Args:
        period: A week from Monday to Sunday, or a calendar month.
        day: Any date in the period, or a month such as 2027-03; by default, the last period that has ended.
        out: The HTML file to write; by default, one named after the period, or none with --json.
    """
    sites, now = load_sites(config), time.time()
    today = local(now, sites[0].timezone).date()
    in_last = Period.holding(period, today).first - timedelta(1)
    chosen = Period.holding(period, _typed_day(day, sites[0].timezone) if day else in_last)
    reports = []
    for site in sites:
        with site_store(site, read_only=True) as store:
            reports.append(site_report(store, site, chosen, now))
    if out or not json:
        out = out or Path(f"slabwatch-{period}-{chosen.first}.html")
        out.write_text(report_page(chosen, reports, now), encoding="utf-8")
    if json:
        days = {"first_day": str(chosen.first), "last_day": str(chosen.last)}
        return print_json({"site": each.site.name} | days | each.figures.as_json() for each in reports)
    return print(f"Wrote the report of {chosen.first} to {chosen.last} to {out}.")


def _typed_day(text: str, zone: tzinfo) -> date:
    month = re.fullmatch(r"(\d{4})[-/.年]?(\d\d?)月?", text.strip())
    return local(parse_time("{}-{}-1".format(*month.groups()) if month else text, zone), zone).date()
