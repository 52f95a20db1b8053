"""`slabwatch work`: announces planned work, during which changes on its stretch of track raise no case."""

import time
from collections.abc import Iterable
from typing import Annotated, Any

from cyclopts import App, Parameter

from slabwatch.cases.work_actions import TypedWork, WorkActions
from slabwatch.commands.options import DEFAULT_CONFIG, By, Config, Flag, Json, Note, who
from slabwatch.commands.output import print_json, print_table
from slabwatch.position.track_map import TrackMap
from slabwatch.site.config import Site, load_site
from slabwatch.site.planned_work import Work
from slabwatch.store.database import Store
from slabwatch.store.maps import read_maps
from slabwatch.store.planned_work import works
from slabwatch.store.renumbering import follow_site
from slabwatch.store.site_store import site_store
from slabwatch.times import rfc3339, with_zone

app = App(name="work", help="Announce planned work, so that it raises no case.")


@app.command
def add(
    from_: str,
    to: str,
    /,
    *,
    until: str,
    start: str | None = None,
    daily: Annotated[str | None, Parameter(alias="--nightly")] = None,
    days: str | None = None,
    track: str = "both",
    config: Config = DEFAULT_CONFIG,
    by: By = None,
    note: Note = "",
    json: Json = False,
) -> None:
    """Announce work on a stretch. While the work lasts, the stretch raises no case and is not monitored.

    Args:
        from_: One end of the stretch, in metres or as K123+456.
        to: The other end.
        until: When the work ends, in the site's time zone. A date alone means the end of that day.
        start: When the work begins, in the site's time zone; by default, now.
        daily: Work only in these hours of each day, such as 23:30-04:00.
        days: With --daily, the days of the week on which those hours begin, such as mon-fri or sat,sun.
        track: The one track that is worked on. The other track stays monitored.
    """
    site, typed = load_site(config), TypedWork(from_, to, until, start, daily, days, track, note)
    with Store(site.state_dir) as store:
        track_map = follow_site(store, site).current
        work = WorkActions(site, store, who(by)).add(typed, track_map)
    show_works([work], site, track_map, json)


@app.command(name="list")
def list_works(*, config: Config = DEFAULT_CONFIG, all: Flag = False, json: Json = False) -> None:
    """List the work that is under way or still to come.

    Args:
        all: Also list work that is over or was called off.
    """
    site = load_site(config)
    with site_store(site, read_only=True) as store:
        found = [work for work in works(store) if all or work.is_ahead(time.time())]
        show_works(found, site, read_maps(store).current, json)


@app.command
def end(id: int, /, *, config: Config = DEFAULT_CONFIG, by: By = None, json: Json = False) -> None:
    """End work now, or call it off if it has not begun. Recurring work does not recur again.

    Args:
        id: The work's number in `work list`.
    """
    site = load_site(config)
    with Store(site.state_dir) as store:
        track_map = follow_site(store, site).current
        show_works([WorkActions(site, store, who(by)).end(id)], site, track_map, json)


def work_as_json(work: Work, site: Site, track_map: TrackMap) -> dict[str, Any]:
    """Return planned work as `work list --json` prints it."""
    return {
        "id": work.id,
        "from_m": work.from_m,
        "to_m": work.to_m,
        "from": track_map.position(work.from_m),
        "to": track_map.position(work.to_m),
        "mapped": track_map.mapped,
        "track": site.tracks.name(work.track),
        "start": rfc3339(work.start),
        "end": rfc3339(work.end),
        "daily": None if work.window is None else str(work.window),
        "state": work.state(time.time()),
        "by": work.who,
        "ended_by": work.ended_by,
        "note": work.note,
    }


def show_works(found: Iterable[Work], site: Site, track_map: TrackMap, json: bool) -> None:
    """Print planned work as a table in the site's time zone, or as JSON."""
    if json:
        return print_json(work_as_json(work, site, track_map) for work in found)
    lines = (
        work_as_json(work, site, track_map)
        | {"start": with_zone(work.start, site.timezone), "end": with_zone(work.end, site.timezone)}
        for work in found
    )
    keys = ("id", "from", "to", "track", "start", "end", "daily", "state", "by", "ended_by", "note")
    return print_table(keys, ([line[key] for key in keys] for line in lines), "No planned work.")
