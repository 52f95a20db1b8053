"""Stores the versions of the track map.

An era is the time between two splices, during which the fibre does not change. Each splice of the fibre
starts a new era, which has its own track map. A correction of the tie points applies to the maps from before
and after every splice, and so to all stored scans.
"""

import time
from bisect import bisect_right
from dataclasses import dataclass, replace
from math import inf

import numpy as np

from slabwatch.arrays import F64
from slabwatch.cases.case import Case
from slabwatch.cases.site_terms import SiteTerms
from slabwatch.position.chainage import Posts, format_position
from slabwatch.position.track_map import UNMAPPED, TrackMap
from slabwatch.site.config import Site
from slabwatch.store.cases import Change, announce, cases, find_case, save_case
from slabwatch.store.database import Store
from slabwatch.store.facts import ACQUISITION, TIE_TABLE, TieTable
from slabwatch.store.json_form import JsonForm, Key, pairs
from slabwatch.store.planned_work import move_work, works

MAP_FORM = JsonForm(
    TrackMap,
    Key("ties", load=pairs),
    Key("splices", load=pairs),
    "falls_from_m",
    Key("kilometres", "posts", load=lambda stored: Posts(pairs(stored)), dump=lambda posts: posts.lengths_m),
)


@dataclass(frozen=True)
class Maps:
    """The newest map of each era, oldest era first. An era is the time between two splices of the fibre."""

    starts: tuple[float, ...]
    maps: tuple[TrackMap, ...]

    @property
    def current(self) -> TrackMap:
        return self.maps[-1]

    @property
    def version(self) -> str:
        """A name for the whole set of maps, which changes when any of them does."""
        return "+".join(track_map.version for track_map in self.maps)

    def at(self, time: float) -> TrackMap:
        """Return the track map for the fibre as it was at this time, with only the splices made by then."""
        return self.maps[bisect_right(self.starts, time) - 1]


def read_maps(store: Store) -> Maps:
    """Read the newest track map for each period between splices (each era).

    A site without a track map gets one map, in which positions are fibre distances.
    """
    eras = {-inf: UNMAPPED}
    for start, body in store.db.execute("SELECT era_start, body FROM maps ORDER BY seq"):
        eras[-inf if start is None else start] = MAP_FORM.loads(body)
    return Maps(tuple(sorted(eras)), tuple(eras[start] for start in sorted(eras)))


def map_versions(store: Store) -> list[tuple[str, str, float]]:
    """Return each stored map's version, its source and the time at which it was made, oldest first."""
    return store.db.execute("SELECT version, source, made_at FROM maps ORDER BY seq").fetchall()


def correct_map(store: Store, track_map: TrackMap, source: str, site: Site) -> None:
    """Replace the present map, derive from it the maps for the fibre before each splice, and move the cases
    to match. Each open case that moves is announced, and the alert is queued if the `site` has a Redis.
    """
    maps = read_maps(store)
    _insert(store, maps.starts[-1], track_map, source)
    # Today's ties fit an earlier fibre once the splices made since are undone, newest first.
    undone = track_map.splices
    replaced = {maps.current.version: track_map}
    for era in reversed(range(len(maps.maps) - 1)):
        at_m, added_m = _splice_that_began(store, maps.starts[era + 1])
        undone = (*undone, (at_m, -added_m))
        replaced[maps.maps[era].version] = replace(track_map, splices=undone)
        _insert(store, maps.starts[era], replaced[maps.maps[era].version], source)
    # Planned work that was entered as fibre distance moves with the map. A true chainage stays as it is.
    for work in () if maps.current.mapped else works(store):
        ends_m = track_map.chainage(maps.current.fibre(np.array([work.from_m, work.to_m])))
        if np.isfinite(ends_m).all():
            move_work(store, work.id, float(ends_m.min()), float(ends_m.max()))
    terms = site.terms
    old_terms, moves = replace(terms, posts=maps.current.posts), []
    for case in cases(store):
        if (new := replaced.get(case.map_version)) and case.chainage_m is not None:
            was, before = _place(case, old_terms), _written(case, maps.current)
            _move(case, maps.current, new)
            for old_text, new_text in zip(before, _written(case, new), strict=True):
                case.summary = case.summary.replace(old_text, new_text)
            save_case(store, case)
            if case.is_open and _place(case, terms) != was:
                moves.append(Change(case.id, time.time(), "moved", None, f"From {was[0]}, by {source}."))
    # Every case has moved before the first is announced, because announcing links cases by their places.
    for move in moves:
        announce(store, find_case(store, move.case_id), move, site.redis is not None, terms)


def _place(case: Case, terms: SiteTerms) -> tuple[str, float, int | None]:
    return terms.position(case), round(case.chainage_m or 0, 1), case.track


def _written(case: Case, track_map: TrackMap) -> list[str]:
    """Return the positions that a system case's summary may hold: its ends if it has two, or its centre."""
    ends_m = (case.chainage_m,) if case.from_m is None or case.to_m is None else (case.from_m, case.to_m)
    return [format_position(each or 0, case.mapped, track_map.posts) for each in ends_m]


def _move(case: Case, old: TrackMap, new: TrackMap) -> None:
    """Place a case by a new map. A case that lies beyond the map's ties gets its fibre distance instead."""
    was_facing = old.orientation if case.mapped == old.mapped else 1
    case.mapped, case.map_version = new.mapped, new.version
    if case.fibre_m is None or case.chainage_m is None:
        return
    moved_m = float(new.chainage(np.array(case.fibre_m)))
    facing = new.orientation
    if not np.isfinite(moved_m):
        case.mapped, moved_m, facing = False, case.fibre_m, 1
    flip = facing * was_facing
    ends = [
        None if end is None else moved_m + flip * (end - case.chainage_m) for end in (case.from_m, case.to_m)
    ]
    case.chainage_m = moved_m
    case.from_m, case.to_m = ends[::flip]
    if case.tally and flip < 0:
        case.track = case.track and -case.track
        case.tally.swap_tracks()
        if case.repair:
            case.repair.shown_db.reverse()
            case.repair.excess_db.reverse()


def add_splice(store: Store, since: float, at_m: float, added_m: float, source: str) -> TrackMap:
    """Record a splice that made the fibre `added_m` longer at fibre distance `at_m`, and return the map that
    applies from then on.
    """
    before = read_maps(store).current
    spliced = replace(before, splices=(*before.splices, (at_m, added_m)))
    _insert(store, since, spliced, source)
    return spliced


def edited_tie_table(store: Store, site: Site) -> TrackMap | None:
    """Return the map in the site's tie table, or None if the table is unchanged since it was last stored."""
    if site.track_map is None:
        return None
    from slabwatch.tables.ties import read_track_map

    track_map = read_track_map(site.track_map, site.posts, site.encoding)
    return None if TIE_TABLE.read(store) == TieTable(track_map.version) else track_map


def follow_file(store: Store, site: Site) -> Maps:
    """Store the site's tie table as a correction if it has changed, and return the maps.

    The store must already have the site's kilometres, which `renumbering.follow_site` sees to.
    """
    if (path := site.track_map) and (track_map := edited_tie_table(store, site)):
        with store.transaction():
            TIE_TABLE.write(store, TieTable(track_map.version))
            correct_map(store, track_map, path.name, site)
    return read_maps(store)


def orient_by_file(store: Store, site: Site, filed_m: F64 | None) -> None:
    """On a site without a map, set which way the fibre runs from the chainages of its first scans file.

    Pass None when the interrogator's rows arrive, which puts positions back to fibre distance.
    """
    current = read_maps(store).current
    if current.mapped:
        return
    with store.transaction():
        if filed_m is None and current.falls_from_m is not None:
            correct_map(store, replace(current, falls_from_m=None), "the interrogator's rows", site)
        elif filed_m is not None and filed_m[-1] < filed_m[0] and _site_has_no_data(store):
            falling = replace(current, falls_from_m=float(filed_m[0]))
            correct_map(store, falling, "a scans file whose chainage falls", site)


def _site_has_no_data(store: Store) -> bool:
    return not (ACQUISITION.read(store) or store.db.execute("SELECT 1 FROM scans LIMIT 1").fetchone())


def _splice_that_began(store: Store, era_start: float) -> tuple[float, float]:
    query = "SELECT body FROM maps WHERE era_start = ? ORDER BY seq LIMIT 1"
    return MAP_FORM.loads(store.db.execute(query, (era_start,)).fetchone()[0]).splices[-1]


def _insert(store: Store, era_start: float, track_map: TrackMap, source: str) -> None:
    body = MAP_FORM.dumps(track_map)
    row = (None if era_start == -inf else era_start, track_map.version, body, source, time.time())
    store.db.execute("INSERT INTO maps VALUES (NULL, ?, ?, ?, ?, ?)", row)
