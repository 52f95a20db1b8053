"""The steps of a tap test: listen for the taps, fit a track map to them, and store that map."""

import sys
from collections.abc import Collection, Sequence
from datetime import tzinfo
from itertools import groupby

from daemon.commissioning.map_fit import MapFit, calibrate
from daemon.commissioning.tap_listener import TapListener
from daemon.commissioning.taps import MAX_KNOCKS, MIN_KNOCKS, Tap
from daemon.service.live_rows import live_rows
from ingest.rows import Recording
from slabwatch.cases.case import OPEN_STATES
from slabwatch.cases.system_faults import SPLICE
from slabwatch.commands.output import progress
from slabwatch.errors import SlabwatchError
from slabwatch.position.slack_loops import mapped_loops, proposed_loops
from slabwatch.site.config import Site
from slabwatch.stop_signals import stop_on_signal
from slabwatch.store.cases import cases
from slabwatch.store.database import Store
from slabwatch.store.maps import correct_map, read_maps
from slabwatch.store.passages import passages
from slabwatch.store.renumbering import follow_site
from slabwatch.store.scans import start_of_recent_passage
from slabwatch.times import local, offset_name, with_zone

RECENT_PASSAGES = 200
"""Slack loops are taken from this many of the newest stored passages, enough for a steady median."""
MAX_TAPS = 1000
"""A tap test may have at most this many places, because the time to check them grows with the square of their
number.
"""


def distinct_places(chainages_m: Sequence[float]) -> list[float]:
    """Drop consecutive repeats of a chainage, because knocking again at one place is heard as one tap."""
    distinct = [chainage_m for chainage_m, _ in groupby(chainages_m)]
    if not 2 <= len(distinct) <= MAX_TAPS:
        raise SlabwatchError(f"a tap test takes 2 to {MAX_TAPS:,} places, not {len(distinct):,}")
    return distinct


def prepare_site(site: Site, store: Store) -> None:
    """Make the site ready for a new map, or refuse if a splice case is open.

    Any edit of the site's `track_map` table is stored now, because an edit that was stored later would
    replace the map from the tap test.
    """
    follow_site(store, site)
    _refuse_open_splice(store)


def _refuse_open_splice(store: Store) -> None:
    # A new map applies to stored scans too, so it would misplace every scan from before the splice.
    for case in cases(store, OPEN_STATES):
        if (case.origin, case.kind) == ("system", SPLICE):
            raise SlabwatchError(
                f"splice case {case.id} is open; run `slabwatch map accept` or dismiss it first"
            )


def listen_to_recordings(site: Site, recordings: Sequence[Recording]) -> TapListener:
    """Read the recordings to their end, and return the listener that holds their taps and trains."""
    listener, total = TapListener(site.trains), sum(recording.rows for recording in recordings)
    with progress("Listening") as advance:
        for recording in recordings:
            for rows in recording.pieces():
                listener.push(rows)
                advance(len(rows.samples) / total)
    listener.finish()
    return listener


def listen_live(site: Site, wanted: int, seconds: float) -> TapListener:
    """Listen to the interrogator until `wanted` taps are heard or time is up, and print each one."""
    listener = TapListener(site.trains)
    groups = announced = 0
    with stop_on_signal() as stop:
        for rows in live_rows(site, seconds, stop):
            listener.push(rows)
            if listener.finder.finished_groups == groups:
                continue
            groups = listener.finder.finished_groups
            for tap in listener.taps()[announced:]:
                announced += 1
                print(f"Heard {_described(announced, tap, site.timezone)}", file=sys.stderr)
            if announced >= wanted:
                break
    listener.finish()
    return listener


def fit_heard_taps(
    site: Site, store: Store, listener: TapListener, chainages_m: Sequence[float], ignored: Collection[int]
) -> MapFit:
    """Pair the taps heard with the chainages, and fit a map.

    `ignored` holds the numbers of the taps to leave out, counting from 1.
    """
    heard = dict(enumerate(listener.taps(), 1))
    listing = "; ".join(_described(number, tap, site.timezone) for number, tap in heard.items())
    if not heard:
        raise SlabwatchError(
            f"heard no taps; knock {MIN_KNOCKS} to {MAX_KNOCKS} times at each place, between trains"
        )
    if unknown := sorted(set(ignored) - heard.keys()):
        raise SlabwatchError(f"--ignore {unknown[0]}: there is no such tap. Heard {listing}")
    taps = [tap for number, tap in heard.items() if number not in ignored]
    if len(taps) != len(chainages_m):
        remedy = (
            "--ignore NUMBER leaves a tap out"
            if taps[len(chainages_m) :]
            else "leave out the chainages that were not heard"
        )
        counts = f"{len(chainages_m)} chainages are given, but the taps number {len(taps)}"
        raise SlabwatchError(f"{counts}; {remedy}. Heard {listing}")
    maps = read_maps(store)
    if taps[0].time < maps.starts[-1]:
        spliced = with_zone(maps.starts[-1], site.timezone)
        raise SlabwatchError(f"these taps are older than the splice of {spliced}, so tap again")
    since = max(maps.starts[-1], start_of_recent_passage(store, RECENT_PASSAGES))
    tracked = [passage for passage in passages(store, since) if passage.tracked]
    # The stored passages and the test's own are weighed separately. The stored ones show only the loops
    # that their map lacked, and may far outnumber the others.
    loops = proposed_loops(proposed_loops(mapped_loops(maps.current), tracked), listener.passages)
    try:
        return calibrate(
            [(tap.fibre_m, at_m) for tap, at_m in zip(taps, chainages_m, strict=True)], loops, site.posts
        )
    except SlabwatchError as error:
        raise SlabwatchError(f"{error}. Heard {listing}") from None


def store_map(site: Site, store: Store, result: MapFit, source: str) -> None:
    """Store the fitted map as the site's track map, unless the site already has that map.

    `source` says where the map came from.
    """
    with store.transaction():
        _refuse_open_splice(store)
        if result.track_map != read_maps(store).current:
            correct_map(store, result.track_map, source, site)


def _described(number: int, tap: Tap, zone: tzinfo) -> str:
    when = f"{local(tap.time, zone):%H:%M:%S} {offset_name(tap.time, zone)}"
    return f"{number}: {tap.knocks} knocks at fibre distance {tap.fibre_m:.1f} m, {when}"
