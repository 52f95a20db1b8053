"""`slabwatch passages`: lists the trains that were followed."""

from slabwatch.commands.options import DEFAULT_CONFIG, Config, Json
from slabwatch.commands.output import print_json, print_table
from slabwatch.observations.passage import DIRECTIONS, track_name
from slabwatch.position.chainage import format_position
from slabwatch.site.config import load_site
from slabwatch.store import passages as stored
from slabwatch.store.database import Store
from slabwatch.times import parse_span, rfc3339


def passages(
    *, config: Config = DEFAULT_CONFIG, since: str | None = None, until: str | None = None, json: Json = False
) -> None:
    """List the trains that were followed, oldest first.

    Args:
        since: From this date or time (UTC).
        until: Up to this time, or to the end of this date.
    """
    span = parse_span(since, until)
    with Store(load_site(config).state_dir, read_only=True) as store:
        found = stored.passages(store, *span)
        if json:
            return print_json(passage.as_json() for passage in found)
        rows = (
            (
                rfc3339(p.start),
                DIRECTIONS[p.direction],
                track_name(p.track),
                p.speed_kmh,
                p.length_m,
                *(format_position(end_m, p.mapped) for end_m in (p.from_m, p.to_m)),
                "partial" if p.partial else "",
            )
            for p in found
        )
        headings = ("start", "direction", "track", "km/h", "length m", "from", "to", "")
        return print_table(headings, rows, "No passages.")
