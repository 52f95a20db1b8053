"""`slabwatch history`: what is recorded of one place."""

import time
from collections import Counter, defaultdict
from datetime import tzinfo
from pathlib import Path
from statistics import median
from typing import Any

from slabwatch.commands.coverage import headline
from slabwatch.commands.options import DEFAULT_CONFIG, Config, Json, Track, typed_span
from slabwatch.commands.output import print_json, print_table
from slabwatch.commands.planned_work import show_works, work_as_json
from slabwatch.observations.passage import DIRECTIONS
from slabwatch.position.chainage import parse_chainage
from slabwatch.reporting.coverage import Coverage, coverage, line_extent
from slabwatch.reporting.place_history import SEEN, STATUSES, DayAtPlace, History, TrainAtPlace
from slabwatch.reporting.place_history import history as read_history
from slabwatch.site.config import Site, load_site
from slabwatch.site.tracks import Tracks
from slabwatch.store.cases import with_record
from slabwatch.store.maps import read_maps
from slabwatch.store.site_store import site_store
from slabwatch.times import rfc3339, to_the_day, to_the_minute, to_the_second
from slabwatch.wording import counted

MOST_TRAINS_LISTED = 200
"""With more trains than this, only the days are listed, and not each train."""


def history(
    place: str,
    *,
    config: Config = DEFAULT_CONFIG,
    since: str | None = None,
    until: str | None = None,
    track: Track = None,
    plot: Path | None = None,
    json: Json = False,
) -> None:
    """Say whether a place was monitored, which trains passed, what they scored, and who did what.

    Args:
        place: The chainage, in metres or as K123+456.
        since: From this local date or time.
        until: Up to this time, or to the end of this date.
        plot: Also plot the history, in this .png, .svg or .pdf file.
    """
    site, now = load_site(config), time.time()
    chainage_m, number = parse_chainage(place, site.posts), site.tracks.number(track or "")
    first, last = typed_span(since, until, site.timezone)
    with site_store(site, read_only=True) as store:
        if extent := line_extent(store, read_maps(store).current):
            extent.require(chainage_m, chainage_m)
        found = read_history(store, chainage_m, first, last, now).of(number, site.terms)
        covered = coverage(store, now, site.tracks).of(site.tracks, number)
    if plot:
        from slabwatch.reporting.history_plot import plot_history

        plot_history(found, site, plot, first if since else None, last if until else None)
    if json:
        tracks = {name: _state_as_json(own, chainage_m) for name, own in covered.tracks.items()}
        present = {"running": covered.running, **_state_as_json(covered, chainage_m), "tracks": tracks}
        return print_json([_as_json(found, site) | present])
    print(headline(covered, now, site.timezone))
    when = "now" if covered.running or covered.newest_scan is None else "at the newest scan"
    states = {name: own.at(chainage_m) for name, own in covered.tracks.items()}
    is_shared = len({*states.values()}) < 2
    for name, (state, reason) in ({"": covered.at(chainage_m)} if is_shared else states).items():
        where = ", ".join(filter(None, (found.track_map.position(chainage_m), name, when)))
        print(f"{where}: {state}{f' ({reason})' if reason else ''}.")
    print()
    return _print_history(found, site)


def _print_history(found: History, site: Site) -> None:
    counts, zone, terms = Counter(train.status for train in found.trains), site.timezone, site.terms
    if found.trains:
        by_status = ", ".join(f"{counts[status]:,} {status}" for status in STATUSES if counts[status])
        print(f"{counted(len(found.trains), 'train')}: {by_status}.")
    if found.days or len(found.trains) > MOST_TRAINS_LISTED:
        _print_days(found, terms.tracks, site.timezone)
        print()
    if len(found.trains) > MOST_TRAINS_LISTED:
        print("For each train, narrow --since and --until, or use --json.")
    else:
        keys = ("direction", "track", "speed_kmh", "sight", "change_db", "defect")
        rows = (
            (to_the_second(train.time, zone), *map(_train_as_json(train, terms.tracks).get, keys))
            for train in found.trains
        )
        headings = (str(zone), "direction", "track", "km/h", "scan", "rise dB", "defect probability")
        unknown = "No trains are recorded, so nothing is known of the track here."
        print_table(headings, rows, "No single trains are stored for that time." if found.days else unknown)
    if found.unmonitored:
        print()
        periods = (
            (to_the_minute(s.start, zone), to_the_minute(s.end, zone), terms.tracks.name(s.track), s.reason)
            for s in found.unmonitored
        )
        print_table(("not monitored from", f"to ({zone})", "track", "why"), periods, "")
    print()
    record = sorted(
        ((change, case) for case, made in found.cases for change in made), key=lambda r: r[0].time
    )
    lines = (
        (
            *(to_the_minute(c.time, zone), case.id, case.kind, terms.track_name(case), terms.position(case)),
            *(c.change, c.who or "slabwatch", c.note),
        )
        for c, case in record
    )
    print_table(
        (str(zone), "case", "kind", "track", "position", "change", "by", "note"), lines, "No cases here."
    )
    print()
    show_works(found.works, site, found.track_map, json=False)


def _print_days(found: History, tracks: Tracks, zone: tzinfo) -> None:
    """Print a line for each track and day, with its stored trains and its daily condition record."""
    stored, recorded = defaultdict(list), defaultdict(list)
    for train in found.trains:
        stored[tracks.name(train.likely_track), to_the_day(train.time, zone)].append(train)
    for day in found.days:
        recorded[tracks.name(day.track), day.date(zone)].append(day)
    rows = (
        (name, date, *_day_summary(stored[name, date]), _day_mean(recorded[name, date]))
        for name, date in sorted(stored.keys() | recorded.keys())
    )
    headings = ("track", "day", "stored trains", "seen", "median dB", "highest dB", "mean dB (trains)")
    print_table(headings, rows, "")
    print("The mean is from the daily record, which outlives the stored trains.")


def _day_summary(trains: list[TrainAtPlace]) -> tuple[object, ...]:
    changes_db = [train.change_db for train in trains if train.change_db is not None]
    levels = (f"{pick(changes_db):+.1f}" if changes_db else "" for pick in (median, max))
    return len(trains), sum(train.status == SEEN for train in trains), *levels


def _day_mean(days: list[DayAtPlace]) -> str:
    """Write the mean of a track's day, which on a single track has a record for each direction."""
    trains = sum(day.trains for day in days)
    return f"{sum(day.change_db * day.trains for day in days) / trains:+.1f} ({trains})" if trains else ""


def _state_as_json(covered: Coverage, chainage_m: float) -> dict[str, str | None]:
    return dict(zip(("state", "reason"), covered.at(chainage_m), strict=True))


def _train_as_json(train: TrainAtPlace, tracks: Tracks) -> dict[str, Any]:
    return {
        "passage_id": train.passage_id,
        "time": rfc3339(train.time),
        "direction": DIRECTIONS[train.direction],
        "track": tracks.name_if_known(train.track),
        "speed_kmh": train.speed_kmh,
        "sight": train.status,
        "change_db": train.change_db,
        "defect": train.defect,
    }


def _as_json(found: History, site: Site) -> dict[str, Any]:
    tracks = site.tracks
    return {
        "chainage_m": found.chainage_m,
        "position": found.track_map.position(found.chainage_m),
        "mapped": found.mapped,
        "unmonitored": [
            {
                "start": rfc3339(s.start),
                "end": rfc3339(s.end),
                "reason": s.reason,
                "track": tracks.name(s.track),
            }
            for s in found.unmonitored
        ],
        "trains": [_train_as_json(train, tracks) for train in found.trains],
        "days": [
            {
                "day": day.date(site.timezone),
                "track": tracks.name(day.track),
                "trains": day.trains,
                "change_db": day.change_db,
            }
            for day in found.days
        ],
        "cases": [with_record(case, record, site.terms) for case, record in found.cases],
        "works": [work_as_json(work, site, found.track_map) for work in found.works],
    }
