"""The versions of the track map. A correction applies to history; a splice starts a new era."""

import time
from bisect import bisect_right
from dataclasses import dataclass, replace
from math import inf
from pathlib import Path

import numpy as np

from slabwatch.arrays import F64
from slabwatch.cases.case import Case
from slabwatch.position.track_map import UNMAPPED, TrackMap
from slabwatch.store.cases import cases, save_case
from slabwatch.store.database import Store
from slabwatch.store.facts import ACQUISITION, TIE_TABLE, TieTable
from slabwatch.store.json_form import JsonForm, Key, pairs
from slabwatch.store.planned_work import move_work, works

MAP_FORM = JsonForm(TrackMap, Key("ties", load=pairs), Key("splices", load=pairs), "falls_from_m")


@dataclass(frozen=True)
class Maps:
    """The newest map of each era."""

    starts: tuple[float, ...]
    maps: tuple[TrackMap, ...]

    @property
    def current(self) -> TrackMap:
        return self.maps[-1]

    @property
    def version(self) -> str:
        return "+".join(track_map.version for track_map in self.maps)

    def at(self, time: float) -> TrackMap:
        return self.maps[bisect_right(self.starts, time) - 1]


def read_maps(store: Store) -> Maps:
    eras = {-inf: UNMAPPED}
    for start, body in store.db.execute("SELECT era_start, body FROM maps ORDER BY seq"):
        eras[-inf if start is None else start] = MAP_FORM.loads(body)
    return Maps(tuple(sorted(eras)), tuple(eras[start] for start in sorted(eras)))


def map_versions(store: Store) -> list[tuple[str, str, float]]:
    """Each one's version, source and the time at which it was made, oldest first."""
    return store.db.execute("SELECT version, source, made_at FROM maps ORDER BY seq").fetchall()


def correct_map(store: Store, track_map: TrackMap, source: str) -> None:
    """Replace the present era's map, and move the cases that it placed. Earlier eras follow."""
    maps = read_maps(store)
    _insert(store, maps.starts[-1], track_map, source)
    # Today's ties fit an earlier fibre once the splices made since are undone, newest first.
    undone = track_map.splices
    replaced = {maps.current.version: track_map}
    for era in reversed(range(len(maps.maps) - 1)):
        at_m, added_m = _splice_of(store, maps.starts[era + 1])
        undone = (*undone, (at_m, -added_m))
        replaced[maps.maps[era].version] = replace(track_map, splices=undone)
        _insert(store, maps.starts[era], replaced[maps.maps[era].version], source)
    # Work typed as true chainage stays there; work typed as fibre distance goes with the fibre.
    for work in () if maps.current.mapped else works(store):
        ends_m = track_map.chainage(maps.current.fibre(np.array([work.from_m, work.to_m])))
        if np.isfinite(ends_m).all():
            move_work(store, work.id, float(ends_m.min()), float(ends_m.max()))
    for case in cases(store):
        if (new := replaced.get(case.map_version)) and case.chainage_m is not None:
            _move(case, maps.current, new)
            save_case(store, case)


def _move(case: Case, old: TrackMap, new: TrackMap) -> None:
    """A case beyond a map's ties is placed by fibre distance."""
    was_facing = old.orientation if case.mapped == old.mapped else 1
    case.mapped, case.map_version = new.mapped, new.version
    if case.fibre_m is None or case.chainage_m is None:
        return
    moved_m, facing = float(new.chainage(np.array(case.fibre_m))), new.orientation
    if not np.isfinite(moved_m):
        case.mapped, moved_m, facing = False, case.fibre_m, 1
    turn = facing * was_facing
    ends = [
        None if end is None else moved_m + turn * (end - case.chainage_m) for end in (case.from_m, case.to_m)
    ]
    case.chainage_m, (case.from_m, case.to_m) = moved_m, ends[::turn]
    if case.tally and turn < 0:
        case.tally.seen.reverse()
        case.tally.supporting.reverse()


def add_splice(store: Store, since: float, at_m: float, added_m: float, source: str) -> TrackMap:
    """Start an era in which the fibre is longer, or shorter, at `at_m`."""
    before = read_maps(store).current
    spliced = replace(before, splices=(*before.splices, (at_m, added_m)))
    _insert(store, since, spliced, source)
    return spliced


def edited_tie_table(store: Store, path: Path | None) -> TrackMap | None:
    """The map in the site's tie table, if the table has changed since the store last took it in."""
    if path is None:
        return None
    from slabwatch.tables.ties import read_track_map

    track_map = read_track_map(path)
    return None if TIE_TABLE.read(store) == TieTable(track_map.version) else track_map


def follow_file(store: Store, path: Path | None) -> Maps:
    """Take in the site's tie table if it has changed, and return the maps as they then are."""
    if path and (track_map := edited_tie_table(store, path)):
        with store.transaction():
            TIE_TABLE.write(store, TieTable(track_map.version))
            correct_map(store, track_map, path.name)
    return read_maps(store)


def orient_by_file(store: Store, filed_m: F64 | None) -> None:
    """With no map, a site's first scans file tells which way the fibre runs, until rows come (None)."""
    current = read_maps(store).current
    if current.mapped:
        return
    with store.transaction():
        if filed_m is None and current.falls_from_m is not None:
            correct_map(store, UNMAPPED, "the interrogator's rows")
        elif filed_m is not None and filed_m[-1] < filed_m[0] and _is_new(store):
            correct_map(store, TrackMap((), (), float(filed_m[0])), "a scans file whose chainage falls")


def _is_new(store: Store) -> bool:
    return not (ACQUISITION.read(store) or store.db.execute("SELECT 1 FROM scans LIMIT 1").fetchone())


def _splice_of(store: Store, era_start: float) -> tuple[float, float]:
    query = "SELECT body FROM maps WHERE era_start = ? ORDER BY seq LIMIT 1"
    return MAP_FORM.loads(store.db.execute(query, (era_start,)).fetchone()[0]).splices[-1]


def _insert(store: Store, era_start: float, track_map: TrackMap, source: str) -> None:
    body = MAP_FORM.dumps(track_map)
    row = (None if era_start == -inf else era_start, track_map.version, body, source, time.time())
    store.db.execute("INSERT INTO maps VALUES (NULL, ?, ?, ?, ?, ?)", row)
