"""`slabwatch coverage`: which stretches of the line are monitored."""

import time
from collections.abc import Iterable
from datetime import tzinfo

from slabwatch.commands.options import DEFAULT_CONFIG, Config, Json, Track
from slabwatch.commands.output import print_json, print_table
from slabwatch.position.chainage import format_position
from slabwatch.reporting.coverage import NOT_MONITORED, STATES, WARMING_UP, Coverage
from slabwatch.reporting.coverage import coverage as read_coverage
from slabwatch.site.config import load_site
from slabwatch.site.knowledge import Stretch
from slabwatch.store.maps import read_maps
from slabwatch.store.renumbering import pending_map
from slabwatch.store.site_store import site_store
from slabwatch.times import age, with_zone

RUNNING = {
    True: "Slabwatch is running on this site.",
    False: "`slabwatch run` is not running on this site, so NOTHING IS BEING MONITORED NOW.",
    None: "This system does not say whether `slabwatch run` is running; if not, nothing is monitored.",
}


def coverage(*, config: Config = DEFAULT_CONFIG, track: Track = None, json: Json = False) -> None:
    """Say which stretches are monitored, which are warming up, and why the rest are not."""
    site, now = load_site(config), time.time()
    with site_store(site, read_only=True) as store:
        # Until the daemon has taken in a site's first tie table, only that table says where the line is.
        first_map = None if read_maps(store).current.mapped else pending_map(store, site)
        found = read_coverage(store, now, site.tracks, first_map)
    found = found.of(site.tracks, site.tracks.number(track or ""))
    if json:
        return print_json([found.as_json()])
    print(f"{headline(found, now, site.timezone)}\n")
    posts = site.posts
    rows = (
        (
            *(format_position(end_m, found.mapped, posts) for end_m in (part.from_m, part.to_m)),
            part.to_m - part.from_m,
            part.track,
            part.state,
            part.reason,
        )
        for part in found.stretches
    )
    state = "state" if found.running or found.newest_scan is None else "state at the newest scan"
    print_table(
        ("from", "to", "m", "track", state, "why"),
        rows,
        "No rows, scans or track map yet: nothing is monitored.",
    )
    if found.stretches:
        print(f"\n{_totals(found)}.")
    for name, own in found.tracks.items() if len(found.tracks) > 1 else ():
        print(f"  {name}: {_totals(own)}.")
    if len(site.track_names) > len(site.tracks.named):
        print("Tracks with the same usual direction are watched as one; a case cannot tell them apart.")
    if found.notice:
        print(found.notice)
    print_unmapped(found.unmapped_fibre)
    if found.total_m(NOT_MONITORED) or found.total_m(WARMING_UP):
        print("Where the track is not monitored or is warming up, a defect may raise no case.")
    return None


def _totals(found: Coverage) -> str:
    return ", ".join(f"{found.total_m(state):,} m {state}" for state in STATES)


def headline(found: Coverage, now: float, zone: tzinfo) -> str:
    """Return the opening line, which says whether Slabwatch is running and how old the newest scan is."""
    if found.newest_scan is None:
        return f"{RUNNING[found.running]} No train has been scanned."
    when = f"{with_zone(found.newest_scan, zone)}, {age(now - found.newest_scan)}"
    return f"{RUNNING[found.running]} The newest scan is from {when}."


def print_unmapped(fibre: Iterable[Stretch]) -> None:
    """Warn of each stretch of fibre that lies beyond the track map's ties."""
    for from_m, to_m in fibre:
        print(
            f"Fibre distance {from_m:.0f} to {to_m:.0f} m lies beyond the ties: unmapped, and not monitored."
        )
