"""`slabwatch passages`: lists the trains that were followed."""

from slabwatch.commands.options import DEFAULT_CONFIG, Config, Json, typed_span
from slabwatch.commands.output import print_json, print_table
from slabwatch.observations.passage import DIRECTIONS
from slabwatch.position.chainage import format_position
from slabwatch.site.config import load_site
from slabwatch.store import passages as stored
from slabwatch.store.site_store import site_store
from slabwatch.times import to_the_second


def passages(
    *, config: Config = DEFAULT_CONFIG, since: str | None = None, until: str | None = None, json: Json = False
) -> None:
    """List the trains that were followed, oldest first.

    Args:
        since: From this local date or time.
        until: Up to this time, or to the end of this date.
    """
    site = load_site(config)
    span, tracks, zone = typed_span(since, until, site.timezone), site.tracks, site.timezone
    with site_store(site, read_only=True) as store:
        found = stored.passages(store, *span)
        if json:
            return print_json(passage.as_json(tracks) for passage in found)
        posts = site.posts
        rows = (
            (
                to_the_second(p.start, zone),
                DIRECTIONS[p.direction],
                tracks.name_if_known(p.track),
                p.speed_kmh,
                p.length_m,
                *(format_position(end_m, p.mapped, posts) for end_m in (p.from_m, p.to_m)),
                "partial" if p.partial else "",
            )
            for p in found
        )
        headings = (f"start ({zone})", "direction", "track", "km/h", "length m", "from", "to", "")
        return print_table(headings, rows, "No passages.")
