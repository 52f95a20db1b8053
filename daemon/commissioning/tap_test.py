"""A tap test, from its rows to the site's new map."""

import sys
from collections.abc import Collection, Sequence
from itertools import groupby

from daemon.commissioning.map_fit import Calibration, calibrate
from daemon.commissioning.tap_listener import TapListener
from daemon.commissioning.taps import MAX_BLOWS, MIN_BLOWS, Tap
from daemon.service.live_rows import live_rows, stop_on_signal
from ingest.rows import Recording
from slabwatch.cases.system_faults import SPLICE
from slabwatch.commands.output import progress
from slabwatch.errors import SlabwatchError
from slabwatch.position.slack_loops import mapped_loops, proposed_loops
from slabwatch.site.config import Site
from slabwatch.store.cases import OPEN_STATES, cases
from slabwatch.store.database import Store
from slabwatch.store.maps import correct_map, follow_file, read_maps
from slabwatch.store.passages import passages
from slabwatch.store.scans import time_of_recent
from slabwatch.times import rfc3339

RECENT_PASSAGES = 200
MAX_TAPS = 1000


def places(chainages_m: Sequence[float]) -> list[float]:
    """Knocking again at the same place makes one tap, so such entries make one place."""
    distinct = [chainage_m for chainage_m, _ in groupby(chainages_m)]
    if not 2 <= len(distinct) <= MAX_TAPS:
        raise SlabwatchError(f"a tap test takes 2 to {MAX_TAPS:,} places, not {len(distinct):,}")
    return distinct


def check_site(site: Site, store: Store) -> None:
    """Take in the site's tie table first, or it would later replace the new map."""
    follow_file(store, site.track_map)
    _refuse_open_splice(store)


def _refuse_open_splice(store: Store) -> None:
    # The new map would be taken for a correction, and misplace all that was scanned before the splice.
    for case in cases(store, OPEN_STATES):
        if (case.origin, case.kind) == ("system", SPLICE):
            raise SlabwatchError(
                f"splice case {case.id} is open; run `slabwatch map accept` or dismiss it first"
            )


def survey_recordings(site: Site, recordings: Sequence[Recording]) -> TapListener:
    survey, total = TapListener(site.trains), sum(recording.rows for recording in recordings)
    with progress("Listening") as advance:
        for recording in recordings:
            for rows in recording.pieces():
                survey.push(rows)
                advance(len(rows.samples) / total)
    survey.finish()
    return survey


def survey_live(site: Site, wanted: int, seconds: float) -> TapListener:
    """Listen until that many taps are heard, telling of each as it is."""
    survey, groups, told = TapListener(site.trains), 0, 0
    with stop_on_signal() as stop:
        for rows in live_rows(site, seconds, stop):
            survey.push(rows)
            if survey.finder.groups == groups:
                continue
            groups = survey.finder.groups
            for tap in survey.taps()[told:]:
                told += 1
                print(f"Heard {_described(told, tap)}", file=sys.stderr)
            if told >= wanted:
                break
    survey.finish()
    return survey


def fit(
    store: Store, survey: TapListener, chainages_m: Sequence[float], ignored: Collection[int]
) -> Calibration:
    heard = dict(enumerate(survey.taps(), 1))
    listing = "; ".join(_described(number, tap) for number, tap in heard.items())
    if not heard:
        raise SlabwatchError(
            f"heard no taps; knock {MIN_BLOWS} to {MAX_BLOWS} times at each place, between trains"
        )
    if unknown := sorted(set(ignored) - heard.keys()):
        raise SlabwatchError(f"--ignore {unknown[0]}: there is no such tap. Heard {listing}")
    taps = [tap for number, tap in heard.items() if number not in ignored]
    if len(taps) != len(chainages_m):
        remedy = (
            "--ignore NUMBER leaves a tap out" if taps[len(chainages_m) :] else "leave out those not heard"
        )
        counts = f"{len(chainages_m)} chainages are given, but the taps number {len(taps)}"
        raise SlabwatchError(f"{counts}; {remedy}. Heard {listing}")
    maps = read_maps(store)
    if taps[0].time < maps.starts[-1]:
        raise SlabwatchError(
            f"these taps are older than the splice of {rfc3339(maps.starts[-1])}, so tap again"
        )
    since = max(maps.starts[-1], time_of_recent(store, RECENT_PASSAGES))
    tracked = [passage for passage in passages(store, since) if passage.speed_kmh is not None]
    # Apart, since the stored passages show only what their map lacked, and may far outnumber the others.
    loops = proposed_loops(proposed_loops(mapped_loops(maps.current), tracked), survey.passages)
    try:
        return calibrate([(tap.fibre_m, at_m) for tap, at_m in zip(taps, chainages_m, strict=True)], loops)
    except SlabwatchError as error:
        raise SlabwatchError(f"{error}. Heard {listing}") from None


def adopt(store: Store, result: Calibration, source: str) -> None:
    with store.transaction():
        _refuse_open_splice(store)
        if result.track_map != read_maps(store).current:
            correct_map(store, result.track_map, source)


def _described(number: int, tap: Tap) -> str:
    return (
        f"{number}: {tap.blows} knocks at fibre distance {tap.fibre_m:.1f} m, {rfc3339(tap.time)[11:19]} UTC"
    )
