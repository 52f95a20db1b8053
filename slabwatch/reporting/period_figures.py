"""The figures of one site for a week or a month: availability, cases, repairs and visits.

Cases are counted from their records of changes, so a past period gives the same figures on any later day.
"""

from collections import Counter
from dataclasses import dataclass, field
from datetime import date, timedelta
from itertools import groupby, pairwise
from operator import attrgetter
from typing import Any, Literal

import numpy as np

from slabwatch.cases.case import CLOSED
from slabwatch.position.chainage import FRAGMENT_M
from slabwatch.reporting.condition_map import day_numbers, existing_tracks, tracks_of
from slabwatch.reporting.daily_condition import condition_of_stretch, line_stretch, usual_trains
from slabwatch.site.config import Site
from slabwatch.store.cases import Standing, standings
from slabwatch.store.daily_record import predates_record
from slabwatch.store.database import Store
from slabwatch.times import DAY_S, midnights

USUAL_DAYS_BEFORE = 28
"""A place's usual number of trains is taken from the period and this many days before it."""
VISIT_VERDICTS = ("confirmed", "repaired", "dismissed")


@dataclass(frozen=True)
class Period:
    """A calendar week from Monday to Sunday, or a calendar month. Each site reads it by its own clocks."""

    length: Literal["week", "month"]
    first: date
    last: date

    @classmethod
    def holding(cls, length: Literal["week", "month"], day: date) -> "Period":
        if length == "week":
            monday = day - timedelta(day.weekday())
            return cls(length, monday, monday + timedelta(6))
        in_next_month = day.replace(day=28) + timedelta(4)
        return cls(length, day.replace(day=1), in_next_month - timedelta(in_next_month.day))


@dataclass
class PeriodFigures:
    """What happened on one site, or on several together."""

    availability: dict[str, float] = field(default_factory=dict)
    """For each track, the share of the usual trains that were measured, averaged over its places and days."""
    track_m: float = 0.0
    """The length of all the tracks together, by which availabilities are weighted."""
    days_before_record: int = 0
    """The days that the availability leaves out, because version 0.1.0 kept no daily record of them."""
    counts: Counter[str] = field(default_factory=Counter)
    """The numbers of cases, repairs and visits, by the names in `COUNTS`."""
    open_at_end: list[str] = field(default_factory=list)
    """The ids of the defects' cases that were open when the period ended."""
    faults: list[tuple[str, float, float | None]] = field(default_factory=list)
    """Each fault of the monitoring that was open in the period: its case, its start, and its end if over."""

    @property
    def overall_availability(self) -> float | None:
        return sum(self.availability.values()) / len(self.availability) if self.availability else None

    @property
    def found_share(self) -> float | None:
        """The share of visits at which a defect was found, or None if there were no visits."""
        return self.counts["visits_found_defect"] / self.counts["visits"] if self.counts["visits"] else None

    def as_json(self) -> dict[str, Any]:
        """Return the figures as `report --json` prints them."""
        return {
            "availability": _rounded(self.overall_availability),
            "availability_by_track": {name: _rounded(share) for name, share in self.availability.items()},
            **{name: self.counts[name] for name in COUNTS},
            "found_share": _rounded(self.found_share),
        }


COUNTS = (
    "open_at_start", "raised", "reopened", "closed", "cleared", "dismissed", "repaired", "open_at_end",
    "dismissed_without_visit", "repairs_held", "repairs_failed", "repairs_being_checked",
    "visits", "visits_found_defect", "visits_found_asset", "visits_found_nothing", "system_cases",
)  # fmt: skip


def together(sites: list[PeriodFigures]) -> PeriodFigures:
    """Return the sum of several sites' counts, with their availability weighted by their lengths of track."""
    track_m = sum(each.track_m for each in sites)
    monitored_m = sum((each.overall_availability or 0) * each.track_m for each in sites)
    availability = {"all": monitored_m / track_m} if track_m else {}
    return PeriodFigures(availability, track_m, counts=sum((each.counts for each in sites), Counter()))


def period_figures(store: Store, site: Site, period: Period, now: float) -> PeriodFigures:
    """Work out a site's figures. A day that has not ended by `now` is left out of its availability."""
    starts, figures = midnights(period.first, period.last, site.timezone), PeriodFigures()
    _add_availability(figures, store, site, [start for start in starts if start <= now])
    for _, record in groupby(standings(store, starts[-1]), attrgetter("case_id")):
        if (own := list(record))[0].origin == "system":
            _add_fault(figures, own, starts[0])
        else:
            _add_defect(figures, own, starts[0])
            _add_visit(figures.counts, own, starts[0], site)
    return figures


def _add_availability(figures: PeriodFigures, store: Store, site: Site, starts: list[float]) -> None:
    # Days before the monitoring began count as unmonitored, so they are left out with the unrecorded days.
    unrecorded = [number for number, day in enumerate(pairwise(starts), 1) if predates_record(store, *day)]
    figures.days_before_record = first = max(unrecorded, default=0)
    if (line := line_stretch(store)) is None or first >= len(starts) - 1:
        return
    record = condition_of_stretch(store, line, starts[0] - USUAL_DAYS_BEFORE * DAY_S, starts[-1])
    record = tracks_of(record, site.tracks)
    usual, numbers = usual_trains(record.trains), day_numbers(record, starts)
    trains = np.zeros((len(record.trains), len(starts) - 1, len(record.chainage_m)), np.int16)
    for day in np.flatnonzero((numbers >= 0) & (numbers < len(starts) - 1)):
        trains[:, numbers[day]] += record.trains[:, day]
    shares = np.minimum(trains[:, first:] / np.maximum(usual, 1), 1).mean(axis=(1, 2))
    for row, track in existing_tracks(site.tracks, record.trains.max(axis=(1, 2), initial=0) > 0):
        figures.availability[site.tracks.name(track)] = float(shares[row])
        figures.track_m += len(record.chainage_m) * FRAGMENT_M


def _add_fault(figures: PeriodFigures, record: list[Standing], start: float) -> None:
    closed_at = None
    for each in record:
        closed_at = (closed_at or each.time) if each.state in CLOSED else None
    if closed_at is None or closed_at >= start:
        figures.counts["system_cases"] += 1
        figures.faults.append((record[0].case_id, record[0].time, closed_at))


def _add_defect(figures: PeriodFigures, record: list[Standing], start: float) -> None:
    """Count one case. Those open at the start, raised or reopened, less those closed, are left open."""
    counts, was_open = figures.counts, False
    for index, each in enumerate(record):
        is_open = each.state not in CLOSED
        if each.time < start:
            counts["open_at_start"] += is_open - was_open
        elif is_open and not was_open:
            counts["reopened" if index else "raised"] += 1
        elif was_open and not is_open:
            counts.update(("closed", each.state))
            counts["dismissed_without_visit"] += each.without_visit
        if each.time >= start:
            counts["repairs_held"] += each.change == "borne_out"
            counts["repairs_failed"] += each.change == "reopened" and each.repair == "failed" and not each.who
        was_open = is_open
    last = record[-1]
    if was_open:
        counts["open_at_end"] += 1
        figures.open_at_end.append(last.case_id)
    counts["repairs_being_checked"] += last.origin == "das" and last.repair == "claimed"


def _add_visit(counts: Counter[str], record: list[Standing], start: float, site: Site) -> None:
    """Count a case as one visit, dated by its first verdict. A later verdict may correct what was found."""
    verdicts = []
    for each in record:
        if each.change in VISIT_VERDICTS:
            verdicts.append(each)
        elif each.change == "reopened" and each.who:  # a person has taken the last verdict back
            del verdicts[-1:]
    verdicts = [each for each in verdicts if not each.without_visit]
    if verdicts and verdicts[0].time >= start:
        said = verdicts[-1]
        is_asset = site.kinds.get(said.kind) == "asset"
        found = "asset" if is_asset else "nothing" if said.change == "dismissed" else "defect"
        counts.update(("visits", f"visits_found_{found}"))


def _rounded(share: float | None) -> float | None:
    return None if share is None else round(share, 4)
