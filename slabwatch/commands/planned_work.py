"""`slabwatch work`: announces planned work, during which changes on its stretch of track raise no case."""

import time
from collections.abc import Iterable
from typing import Any

from cyclopts import App

from slabwatch.commands.options import DEFAULT_CONFIG, By, Config, Flag, Json, Note, who
from slabwatch.commands.output import print_json, print_table
from slabwatch.errors import SlabwatchError
from slabwatch.position.chainage import FRAGMENT_M, format_position, parse_chainage
from slabwatch.site.config import load_site
from slabwatch.site.planned_work import Work
from slabwatch.store.database import Store
from slabwatch.store.maps import follow_file, read_maps
from slabwatch.store.planned_work import add_work, end_work, works
from slabwatch.times import parse_end, parse_time, rfc3339

app = App(name="work", help="Announce planned work, so that it raises no case.")


@app.command
def add(
    from_: str,
    to: str,
    /,
    *,
    until: str,
    start: str | None = None,
    config: Config = DEFAULT_CONFIG,
    by: By = None,
    note: Note = "",
    json: Json = False,
) -> None:
    """Announce work on a stretch. While the work lasts, the stretch raises no case and is not monitored.

    Args:
        from_: One end of the stretch, in metres or as K123+456.
        to: The other end.
        until: When the work ends (UTC). A date alone means the end of that day.
        start: When the work begins (UTC); by default, now.
    """
    from slabwatch.reporting.coverage import line_extent

    site = load_site(config)
    from_m, to_m = sorted((parse_chainage(from_), parse_chainage(to)))
    begins, ends = parse_time(start) if start else time.time(), parse_end(until)
    if to_m - from_m < FRAGMENT_M:
        raise SlabwatchError(
            f"the stretch is {to_m - from_m:g} m long; give ends {FRAGMENT_M} m or more apart"
        )
    if ends <= begins:
        raise SlabwatchError(f"--until {rfc3339(ends)} is not after the start, {rfc3339(begins)}")
    with Store(site.state_dir) as store:
        track_map = follow_file(store, site.track_map).current
        if extent := line_extent(store, track_map):
            extent.require(from_m, to_m)
        work = add_work(store, from_m, to_m, begins, ends, who(by), note)
    show_works([work], track_map.mapped, json)


@app.command(name="list")
def list_works(*, config: Config = DEFAULT_CONFIG, all: Flag = False, json: Json = False) -> None:
    """List the work that is under way or still to come.

    Args:
        all: Also list work that is over or was called off.
    """
    with Store(load_site(config).state_dir, read_only=True) as store:
        found = [work for work in works(store) if all or _state(work) in ("planned", "under way")]
        show_works(found, read_maps(store).current.mapped, json)


@app.command
def end(id: int, /, *, config: Config = DEFAULT_CONFIG, json: Json = False) -> None:
    """End work now, or call it off if it has not begun.

    Args:
        id: The work's number in `work list`.
    """
    site = load_site(config)
    with Store(site.state_dir) as store:
        mapped = follow_file(store, site.track_map).current.mapped
        end_work(store, id, time.time())
        show_works([work for work in works(store) if work.id == id], mapped, json)


def work_as_json(work: Work, mapped: bool) -> dict[str, Any]:
    """Return planned work as `work list --json` prints it."""
    return {
        "id": work.id,
        "from_m": work.from_m,
        "to_m": work.to_m,
        "from": format_position(work.from_m, mapped),
        "to": format_position(work.to_m, mapped),
        "mapped": mapped,
        "start": rfc3339(work.start),
        "end": rfc3339(work.end),
        "state": _state(work),
        "by": work.who,
        "note": work.note,
    }


def show_works(found: Iterable[Work], mapped: bool, json: bool) -> None:
    """Print planned work as a table, or as JSON."""
    lines = [work_as_json(work, mapped) for work in found]
    if json:
        return print_json(lines)
    keys = ("id", "from", "to", "start", "end", "state", "by", "note")
    return print_table(keys, ([line[key] for key in keys] for line in lines), "No planned work.")


def _state(work: Work) -> str:
    now = time.time()
    if work.end == work.start:
        return "called off"
    return "planned" if now < work.start else "under way" if now < work.end else "over"
