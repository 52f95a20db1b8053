"""`slabwatch survey`: lists the places that vibrate unusually in the upper bands, for a crew to inspect
first.
"""

import sys
from collections.abc import Iterator
from math import ceil, inf
from typing import Any

from models.survey import RingingPlace, ringing_places
from slabwatch.commands.options import DEFAULT_CONFIG, Config, Json, typed_span
from slabwatch.commands.output import print_json, print_table
from slabwatch.errors import SlabwatchError
from slabwatch.observations.scan import Scan
from slabwatch.position.chainage import format_position
from slabwatch.site.config import Site, load_site
from slabwatch.store.database import Store
from slabwatch.store.maps import Maps, read_maps
from slabwatch.store.passages import latest_valid_time, newest_starts
from slabwatch.store.scans import read_scans
from slabwatch.store.site_store import site_store
from slabwatch.times import DAY_S, to_the_minute, with_zone
from slabwatch.wording import counted

DEFAULT_TRAINS = 10
"""Without `--since`, the survey reaches back beyond one day if it must, to include this many trains."""
MAX_TRAINS = 300
"""Only this many of the newest trains in a span are used. More trains would cost memory and add nothing."""
RELIABLE_TRAINS = 4
"""With fewer trains than this, the user is warned that a passing lorry could decide the order."""
LISTED_PLACES, LISTED_PER_KM = 10, 2
"""By default the list has this many places, or this many for each kilometre if that is more."""


class _SurveyedScans:
    """Iterates over a period's stored scans that can be used together with the newest scan, and notes what
    the scans held.
    """

    def __init__(self, store: Store, maps: Maps, since: float, until: float) -> None:
        self._store, self._maps, self._until = store, maps, until
        starts = newest_starts(store, since, until, MAX_TRAINS)
        if starts and since == -inf:
            starts = starts[: max(DEFAULT_TRAINS, sum(start > starts[0] - DAY_S for start in starts))]
        self._since = starts[-1] if starts else inf
        self._newest = next(read_scans(store, maps, starts[0]), None) if starts else None
        self.train_times: dict[str, float] = {}
        self.sections: set[int] = set()
        self.bands = len(self._newest.level_db) if self._newest else 0

    def __iter__(self) -> Iterator[Scan]:
        for scan in read_scans(self._store, self._maps, self._since) if self._newest else ():
            if scan.time >= self._until and scan.passage_id not in self.train_times:
                return
            if self._newest and (len(scan.level_db), scan.simulated) == (self.bands, self._newest.simulated):
                self.train_times.setdefault(scan.passage_id, scan.time)
                self.sections.add(scan.section)
                yield scan


def survey(
    *,
    config: Config = DEFAULT_CONFIG,
    since: str | None = None,
    until: str | None = None,
    places: int | None = None,
    json: Json = False,
) -> None:
    """Rank the places that ring unlike the rest of the line, worst first, as a list for a first walk.

    The survey needs no baseline and no ledger, and it raises no case.

    Args:
        since: Use the trains from this local date or time, instead of those of the newest day.
        until: Use the trains up to this time, or to the end of this date.
        places: List at most this many places. The default is 2 for each kilometre, and at least 10.
    """
    if places is not None and places < 1:
        raise SlabwatchError(f"--places is {places}; give 1 or more")
    site = load_site(config)
    first, last = typed_span(since, until, site.timezone)
    with site_store(site, read_only=True) as store:
        maps = read_maps(store)
        scans = _SurveyedScans(store, maps, first, min(last, latest_valid_time(store)))
        ranked = ringing_places(scans)
    if not scans.train_times:
        raise SlabwatchError(
            f"no trains are stored{' for that time' if since or until else ' yet'}, so there is nothing to"
            " survey; `slabwatch passages` lists the trains"
        )
    ranked = ranked[: places or max(LISTED_PLACES, LISTED_PER_KM * len(scans.sections))]
    lines = [_as_json(rank, place, maps.current.mapped, site) for rank, place in enumerate(ranked, 1)]
    print(_explanation(scans, site), file=sys.stderr if json else sys.stdout)
    if json:
        return print_json(lines)
    rows = (
        (
            *(line[key] for key in ("rank", "position", "score", "track", "trains")),
            ceil(line["to_m"] - line["from_m"]),
            " ".join(f"{level_db:+3.0f}" for level_db in line["level_db"]),
        )
        for line in lines
    )
    headings = (
        "rank",
        "position",
        "score",
        "track",
        "trains",
        "length m",
        "dB over the line, low band first",
    )
    print()
    return print_table(headings, rows, "No place stands out from the rest of the line.")


def _explanation(scans: _SurveyedScans, site: Site) -> str:
    times = scans.train_times.values()
    sentences = [
        f"Surveyed {counted(len(times), 'train')}, from"
        f" {to_the_minute(min(times), site.timezone)} to"
        f" {with_zone(max(times), site.timezone)}.",
        "This is a list for a first walk, and raises no case. Switches and joints ring too.",
        "The score says how far a place stands out from this line. Even a sound line has a first place.",
    ]
    if scans.bands == 1:
        sentences.append(
            "These scans have one frequency band, so the survey can only go by level:"
            " well-coupled fibre looks the same as ringing track."
        )
    if len(times) < RELIABLE_TRAINS:
        sentences.append(f"With fewer than {RELIABLE_TRAINS} trains, a passing lorry could decide the order.")
    return "\n".join(sentences)


def _as_json(rank: int, place: RingingPlace, mapped: bool, site: Site) -> dict[str, Any]:
    return {
        "rank": rank,
        "chainage_m": round(place.chainage_m, 1),
        "position": format_position(place.chainage_m, mapped, site.posts),
        "mapped": mapped,
        "from_m": place.from_m,
        "to_m": place.to_m,
        "score": round(place.score, 1),
        "basis": "balance" if len(place.level_db) > 1 else "level",
        "track": site.tracks.name(place.track),
        "trains": place.trains,
        "level_db": [round(level_db, 1) for level_db in place.level_db],
    }
