"""`slabwatch coverage`: which stretches of the line are monitored."""

import time
from collections.abc import Iterable

from slabwatch.commands.options import DEFAULT_CONFIG, Config, Json
from slabwatch.commands.output import print_json, print_table
from slabwatch.position.chainage import format_position
from slabwatch.reporting.coverage import NOT_MONITORED, STATES, WARMING_UP, Coverage
from slabwatch.reporting.coverage import coverage as read_coverage
from slabwatch.site.config import load_site
from slabwatch.site.knowledge import Stretch
from slabwatch.store.database import Store
from slabwatch.store.maps import read_maps
from slabwatch.store.renumbering import pending_map
from slabwatch.times import age, to_the_minute

RUNNING = {
    True: "Slabwatch is running on this site.",
    False: "`slabwatch run` is not running on this site, so NOTHING IS BEING MONITORED NOW.",
    None: "This system does not say whether `slabwatch run` is running; if not, nothing is monitored.",
}


def coverage(*, config: Config = DEFAULT_CONFIG, json: Json = False) -> None:
    """Say which stretches are monitored, which are warming up, and why the rest are not."""
    site, now = load_site(config), time.time()
    with Store(site.state_dir, read_only=True) as store:
        # Until the daemon has taken in a site's first tie table, only that table says where the line is.
        first_map = None if read_maps(store).current.mapped else pending_map(store, site)
        found = read_coverage(store, now, first_map)
    if json:
        return print_json([found.as_json()])
    print(f"{headline(found, now)}\n")
    rows = (
        (
            *(format_position(end_m, found.mapped) for end_m in (part.from_m, part.to_m)),
            part.to_m - part.from_m,
            part.state,
            part.reason,
        )
        for part in found.stretches
    )
    state = "state" if found.running or found.newest_scan is None else "state at the newest scan"
    print_table(
        ("from", "to", "m", state, "why"), rows, "No rows, scans or track map yet: nothing is monitored."
    )
    if found.stretches:
        print(f"\n{', '.join(f'{found.total_m(state):,} m {state}' for state in STATES)}.")
    if found.notice:
        print(found.notice)
    print_unmapped(found.unmapped_fibre)
    if found.total_m(NOT_MONITORED) or found.total_m(WARMING_UP):
        print("Where the track is not monitored or is warming up, a defect may raise no case.")
    return None


def headline(found: Coverage, now: float) -> str:
    """Return the opening line, which says whether Slabwatch is running and how old the newest scan is."""
    if found.newest_scan is None:
        return f"{RUNNING[found.running]} No train has been scanned."
    when = f"{to_the_minute(found.newest_scan)} UTC, {age(now - found.newest_scan)}"
    return f"{RUNNING[found.running]} The newest scan is from {when}."


def print_unmapped(fibre: Iterable[Stretch]) -> None:
    """Warn of each stretch of fibre that lies beyond the track map's ties."""
    for from_m, to_m in fibre:
        print(
            f"Fibre distance {from_m:.0f} to {to_m:.0f} m lies beyond the ties: unmapped, and not monitored."
        )
