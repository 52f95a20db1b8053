"""`slabwatch history`: what is recorded of one place."""

import time
from collections import Counter
from itertools import groupby
from pathlib import Path
from statistics import median
from typing import Any

from slabwatch.commands.coverage import headline
from slabwatch.commands.options import DEFAULT_CONFIG, Config, Json
from slabwatch.commands.output import print_json, print_table
from slabwatch.commands.planned_work import show_works, work_as_json
from slabwatch.observations.passage import DIRECTIONS, track_name
from slabwatch.position.chainage import format_position, parse_chainage
from slabwatch.reporting.coverage import coverage, line_extent
from slabwatch.reporting.place_history import SEEN, STATUSES, History, TrainAtPlace
from slabwatch.reporting.place_history import history as read_history
from slabwatch.site.config import Site, load_site
from slabwatch.store.cases import with_record
from slabwatch.store.database import Store
from slabwatch.store.maps import read_maps
from slabwatch.times import DAY_S, parse_span, rfc3339, to_the_minute

MOST_TRAINS_LISTED = 200
"""With more trains than this, only the days are listed, and not each train."""


def history(
    place: str,
    *,
    config: Config = DEFAULT_CONFIG,
    since: str | None = None,
    until: str | None = None,
    plot: Path | None = None,
    json: Json = False,
) -> None:
    """Say whether a place was monitored, which trains passed, what they scored, and who did what.

    Args:
        place: The chainage, in metres or as K123+456.
        since: From this date or time (UTC).
        until: Up to this time, or to the end of this date.
        plot: Also plot the history, in this .png, .svg or .pdf file.
    """
    chainage_m, now = parse_chainage(place), time.time()
    first, last = parse_span(since, until)
    site = load_site(config)
    with Store(site.state_dir, read_only=True) as store:
        if extent := line_extent(store, read_maps(store).current):
            extent.require(chainage_m, chainage_m)
        found, covered = read_history(store, chainage_m, first, last, now), coverage(store, now)
    if plot:
        from slabwatch.reporting.history_plot import plot_history

        plot_history(found, plot, first if since else None, last if until else None)
    state, reason = covered.at(chainage_m)
    if json:
        return print_json(
            [_as_json(found, site) | {"running": covered.running, "state": state, "reason": reason}]
        )
    print(headline(covered, now))
    when = "now" if covered.running or covered.newest_scan is None else "at the newest scan"
    print(
        f"{format_position(chainage_m, found.mapped)}, {when}: {state}{f' ({reason})' if reason else ''}.\n"
    )
    return _print_history(found, site)


def _print_history(found: History, site: Site) -> None:
    counts = Counter(train.status for train in found.trains)
    if found.trains:
        print(
            f"{len(found.trains):,} trains: {', '.join(f'{counts[s]:,} {s}' for s in STATUSES if counts[s])}."
        )
    if found.days or len(found.trains) > MOST_TRAINS_LISTED:
        _print_days(found)
        print()
    if len(found.trains) > MOST_TRAINS_LISTED:
        print("For each train, narrow --since and --until, or use --json.")
    else:
        keys = ("time", "direction", "track", "speed_kmh", "sight", "change_db", "defect")
        rows = ([line[key] for key in keys] for line in map(_train_as_json, found.trains))
        headings = ("time", "direction", "track", "km/h", "scan", "rise dB", "defect probability")
        unknown = "No trains are recorded, so nothing is known of the track here."
        print_table(headings, rows, "No single trains are stored for that time." if found.days else unknown)
    if found.unmonitored:
        print()
        periods = ((to_the_minute(s.start), to_the_minute(s.end), s.reason) for s in found.unmonitored)
        print_table(("not monitored from", "to (UTC)", "why"), periods, "")
    print()
    record = sorted(
        ((change, case) for case, made in found.cases for change in made), key=lambda r: r[0].time
    )
    lines = (
        (to_the_minute(c.time), case.id, case.kind, case.position, c.change, c.who or "slabwatch", c.note)
        for c, case in record
    )
    print_table(("UTC", "case", "kind", "position", "change", "by", "note"), lines, "No cases here.")
    print()
    show_works(found.works, site, found.track_map, json=False)


def _print_days(found: History) -> None:
    """Print a line for each day, with its stored trains and with each track's daily condition record."""
    by_day = groupby(found.trains, lambda train: train.time // DAY_S * DAY_S)
    stored = {start: list(trains) for start, trains in by_day}
    recorded = {(day.start, day.track): f"{day.change_db:+.1f} ({day.trains})" for day in found.days}
    rows = (
        (
            rfc3339(start)[:10],
            *_day_summary(stored.get(start, [])),
            *(recorded.get((start, track)) for track in DIRECTIONS),
        )
        for start in sorted(stored.keys() | {day.start for day in found.days})
    )
    tracks = (f"{name} track" for name in DIRECTIONS.values())
    print_table(("day", "stored trains", "seen", "median dB", "highest dB", *tracks), rows, "")
    print("Under each track is the day's mean rise in dB, with the number of trains in that mean.")


def _day_summary(trains: list[TrainAtPlace]) -> tuple[object, ...]:
    changes_db = [train.change_db for train in trains if train.change_db is not None]
    levels = (f"{pick(changes_db):+.1f}" if changes_db else "" for pick in (median, max))
    return len(trains), sum(train.status == SEEN for train in trains), *levels


def _train_as_json(train: TrainAtPlace) -> dict[str, Any]:
    return {
        "passage_id": train.passage_id,
        "time": rfc3339(train.time),
        "direction": DIRECTIONS[train.direction],
        "track": track_name(train.track),
        "speed_kmh": train.speed_kmh,
        "sight": train.status,
        "change_db": train.change_db,
        "defect": train.defect,
    }


def _as_json(found: History, site: Site) -> dict[str, Any]:
    return {
        "chainage_m": found.chainage_m,
        "position": format_position(found.chainage_m, found.mapped),
        "mapped": found.mapped,
        "unmonitored": [
            {"start": rfc3339(s.start), "end": rfc3339(s.end), "reason": s.reason} for s in found.unmonitored
        ],
        "trains": [_train_as_json(train) for train in found.trains],
        "days": [
            {
                "day": rfc3339(day.start)[:10],
                "track": track_name(day.track),
                "trains": day.trains,
                "change_db": day.change_db,
            }
            for day in found.days
        ],
        "cases": [with_record(case, record) for case, record in found.cases],
        "works": [work_as_json(work, site, found.track_map) for work in found.works],
    }
