"""`slabwatch history`."""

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
from slabwatch.observations.passage import DIRECTIONS
from slabwatch.position.chainage import format_position, parse_chainage
from slabwatch.reporting.coverage import coverage, line_extent
from slabwatch.reporting.place_history import SEEN, SIGHTS, History, Pass
from slabwatch.reporting.place_history import history as read_history
from slabwatch.site.config import load_site
from slabwatch.store.cases import with_record
from slabwatch.store.database import Store
from slabwatch.store.maps import read_maps
from slabwatch.times import DAY_S, parse_span, rfc3339, to_the_minute

MOST_TRAINS_LISTED = 200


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
        place: In metres, or as K123+456.
        since: From this date or time (UTC).
        until: Up to this time, or to the end of this date.
        plot: Draw it too, in this .png, .svg or .pdf file.
    """
    chainage_m, now = parse_chainage(place), time.time()
    first, last = parse_span(since, until)
    with Store(load_site(config).state_dir, read_only=True) as store:
        if extent := line_extent(store, read_maps(store).current):
            extent.require(chainage_m, chainage_m)
        story, covered = read_history(store, chainage_m, first, last, now), coverage(store, now)
    if plot:
        from slabwatch.reporting.history_plot import plot_history

        plot_history(story, plot, first if since else None, last if until else None)
    state, reason = covered.at(chainage_m)
    if json:
        return print_json([_as_json(story) | {"running": covered.running, "state": state, "reason": reason}])
    print(headline(covered, now))
    when = "now" if covered.running or covered.newest_scan is None else "at the newest scan"
    print(
        f"{format_position(chainage_m, story.mapped)}, {when}: {state}{f' ({reason})' if reason else ''}.\n"
    )
    return _print_story(story)


def _print_story(story: History) -> None:
    counts = Counter(train.sight for train in story.trains)
    if story.trains:
        print(
            f"{len(story.trains):,} trains: {', '.join(f'{counts[s]:,} {s}' for s in SIGHTS if counts[s])}."
        )
    if len(story.trains) > MOST_TRAINS_LISTED:
        days = groupby(story.trains, lambda train: train.time // DAY_S)
        print_table(("day", "trains", "seen", "median dB", "most dB"), (_day([*day]) for _, day in days), "")
        print("For each train, narrow --since and --until, or use --json.")
    else:
        keys = ("time", "direction", "speed_kmh", "sight", "change_db", "defect")
        rows = ([line[key] for key in keys] for line in map(_train_as_json, story.trains))
        print_table(keys, rows, "No trains are recorded, so nothing is known of the track here.")
    if story.unmonitored:
        print()
        spells = ((to_the_minute(s.start), to_the_minute(s.end), s.reason) for s in story.unmonitored)
        print_table(("not monitored from", "to (UTC)", "why"), spells, "")
    print()
    record = sorted(
        ((change, case) for case, made in story.cases for change in made), key=lambda r: r[0].time
    )
    lines = (
        (to_the_minute(c.time), case.id, case.kind, case.position, c.change, c.who or "slabwatch", c.note)
        for c, case in record
    )
    print_table(("UTC", "case", "kind", "position", "change", "by", "note"), lines, "No cases here.")
    print()
    show_works(story.works, story.mapped, json=False)


def _day(trains: list[Pass]) -> tuple[object, ...]:
    changes_db = [train.change_db for train in trains if train.change_db is not None]
    levels = (f"{pick(changes_db):+.1f}" if changes_db else "" for pick in (median, max))
    return rfc3339(trains[0].time)[:10], len(trains), sum(train.sight == SEEN for train in trains), *levels


def _train_as_json(train: Pass) -> dict[str, Any]:
    return train._asdict() | {"time": rfc3339(train.time), "direction": DIRECTIONS[train.direction]}


def _as_json(story: History) -> dict[str, Any]:
    return {
        "chainage_m": story.chainage_m,
        "position": format_position(story.chainage_m, story.mapped),
        "mapped": story.mapped,
        "unmonitored": [
            {"start": rfc3339(s.start), "end": rfc3339(s.end), "reason": s.reason} for s in story.unmonitored
        ],
        "trains": [_train_as_json(train) for train in story.trains],
        "cases": [with_record(case, record) for case, record in story.cases],
        "works": [work_as_json(work, story.mapped) for work in story.works],
    }
