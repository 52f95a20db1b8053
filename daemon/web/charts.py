"""Works out the charts of a place and of a case. The macros of `charts.html` draw them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import timedelta
from itertools import groupby
from math import isfinite

import numpy as np

from daemon.service.site_status import SiteStatus
from slabwatch.arrays import F32
from slabwatch.observations.passage import DIRECTIONS
from slabwatch.reporting.axes import DAY_STEPS_S, Axis, dots
from slabwatch.reporting.place_history import DayAtPlace, UnmonitoredPeriod, days_at, history
from slabwatch.site.tracks import share_a_track
from slabwatch.store.arches import LEVELS_REACH_M, ArchMeasurement, KnownArch, newest_levels
from slabwatch.times import DAY_S, local, midnights

TRAINS_SHOWN_S = 10 * DAY_S
"""Single trains are shown for this long before a chart's end, and daily means for the whole of it."""
LEAST_DAYS_FOR_MEANS = 4
LEAST_RANGE_DB = -2.0, 4.0
"""A chart of rises spans at least this range, so that small noise does not look large."""
LEAST_RANGE_MM = -2.0, 2.0
NO_RECORD = "the daily record has no train here on these days"


@dataclass(frozen=True)
class Trend:
    """The change at one place against time. The paths are by the CSS class of their track."""

    x: Axis
    y: Axis
    ticks: list[float]
    trains: dict[str, str]
    days: dict[str, str]
    unmonitored: list[UnmonitoredPeriod]


@dataclass(frozen=True)
class ArchCharts:
    """An arch's growth at each inspection, and the rails' levels at the last one that found it."""

    case_id: str | None
    measurements: list[ArchMeasurement]
    x: Axis
    y: Axis
    ticks: list[float]
    levels_at: float | None
    levels_y: Axis
    rails: dict[str, tuple[str, str]]
    """For each rail, the paths of the reference run and of the inspection."""
    reach_m: int = LEVELS_REACH_M


def upward(values: list[float]) -> Axis:
    """Return a vertical axis with the largest value first, because SVG coordinates run downwards."""
    return Axis(max(values) + 0.5, min(values) - 0.5)


def trend(status: SiteStatus, chainage_m: float, track: int | None, since: float, until: float) -> Trend:
    """Return the chart of a place between two times, with the periods in which `track` was not monitored."""
    recent = max(since, until - TRAINS_SHOWN_S)
    place = history(status.store, chainage_m, recent, until, status.now)
    days = days_at(status.store, chainage_m, since, until)
    scored = [
        (train.likely_track, train.time, db) for train in place.trains if (db := train.change_db) is not None
    ]
    drawn_days = days if until - since >= LEAST_DAYS_FOR_MEANS * DAY_S or not scored else []
    x = Axis(since, until + (until - since) / 100)
    y = upward([*(db for *_, db in scored), *(day.change_db for day in drawn_days), *LEAST_RANGE_DB])
    # Whole days are checked too, since a track that merely had no trains leaves no other trace.
    periods = place.unmonitored + [
        gap
        for gap in _days_without_record(status, days, since, until)
        if not any(_explains(period, gap) for period in place.unmonitored)
    ]
    return Trend(
        x,
        y,
        x.times(5, status.site.timezone),
        {
            name: dots(x, y, ((at, db) for its, at, db in scored if its == way))
            for way, name in DIRECTIONS.items()
        },
        {
            name: _steps(x, y, [day for day in drawn_days if day.track == way])
            for way, name in DIRECTIONS.items()
        },
        [
            each
            for each in periods
            if each.start < until and since < each.end and share_a_track(each.track, track)
        ],
    )


def _explains(period: UnmonitoredPeriod, days: UnmonitoredPeriod) -> bool:
    """Whether a period covers some days on their track, apart from the nights at their ends."""
    is_within = period.start <= days.start + DAY_S / 2 and days.end - DAY_S / 2 <= period.end
    return is_within and period.track in (None, days.track)


def _steps(x: Axis, y: Axis, days: list[DayAtPlace]) -> str:
    """Return a path with a level step for each day, which is broken wherever a day has no record."""
    pieces, last_start = [], None
    for day in days:
        is_joined = last_start is not None and day.start - last_start < 1.5 * DAY_S
        start = "V" if is_joined else f"M{x.per_cent(day.start):.2f} "
        pieces.append(f"{start}{y.per_cent(day.change_db):.1f}H{x.per_cent(day.start + DAY_S):.2f}")
        last_start = day.start
    return "".join(pieces)


def _days_without_record(
    status: SiteStatus, days: list[DayAtPlace], since: float, until: float
) -> Iterator[UnmonitoredPeriod]:
    """Yield each run of days that ended by `until`, on which a track, or every track, has no daily record."""
    zone, tracks = status.site.timezone, status.site.tracks
    starts = midnights(local(since, zone).date(), local(until, zone).date() - timedelta(1), zone)
    recorded: set[int | None] = {day.track for day in days}
    existing = {*tracks.named} if tracks.usual else recorded or {None}
    missing = [set(existing) for _ in starts]
    for day in days:
        at = min(max(int(np.searchsorted(starts, day.start + DAY_S / 2)) - 1, 0), len(starts) - 1)
        missing[at] -= {day.track, None}
    for lacking, run in groupby(range(len(starts) - 1), missing.__getitem__):
        if lacking:
            indices = list(run)
            period = UnmonitoredPeriod(starts[indices[0]], starts[indices[-1] + 1], NO_RECORD)
            yield period if lacking == existing else replace(period, track=next(iter(lacking)))


def arch_charts(status: SiteStatus, arch: KnownArch) -> ArchCharts:
    """Return the charts of an arch that has at least one measurement."""
    first, last = arch.measurements[0].time, arch.measurements[-1].time
    margin_s = max(DAY_S, (last - first) / 20)
    x, y = (
        Axis(first - margin_s, last + margin_s),
        upward([0, *(each.growth_mm for each in arch.measurements)]),
    )
    levels_at, levels_mm = newest_levels(status.store, arch) or (None, np.empty((2, 0, 0), np.float32))
    levels_y = upward([*levels_mm[np.isfinite(levels_mm)].tolist(), *LEAST_RANGE_MM])
    rails = {
        rail: (_line(levels_y, reference_mm), _line(levels_y, inspection_mm))
        for rail, (reference_mm, inspection_mm) in zip(
            ("left", "right"), levels_mm.swapaxes(0, 1), strict=False
        )
    }
    ticks = x.times(4, status.site.timezone, DAY_STEPS_S)
    return ArchCharts(arch.case_id, arch.measurements, x, y, ticks, levels_at, levels_y, rails)


def _line(y: Axis, values: F32) -> str:
    """Return a path through evenly spaced values, which is broken wherever one is missing."""
    points = zip(np.linspace(0, 100, len(values)).tolist(), values.tolist(), strict=True)
    return "".join(
        "M" + " ".join(f"{across:.1f},{y.per_cent(up):.1f}" for across, up in run)
        for is_known, run in groupby(points, lambda point: isfinite(point[1]))
        if is_known
    )
