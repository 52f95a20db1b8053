"""What the stored scans say of where and when, read without their levels."""

from collections.abc import Collection, Iterator
from math import inf
from typing import NamedTuple

import numpy as np

from slabwatch.arrays import F64
from slabwatch.position.track_map import UNMAPPED, TrackMap
from slabwatch.store.database import Store
from slabwatch.store.maps import MAP_FORM
from slabwatch.store.passages import horizon

RECENT_SCANS = 1000


class ScoredScan(NamedTuple):
    passage_id: str
    section: int
    time: float
    direction: int
    """Along the stored axis."""
    by_fibre: int
    map_version: str
    scores: bytes | None


def newest_scan(store: Store) -> tuple[float, bool] | None:
    """Its time, and whether it was cut from the fibre's rows."""
    query = "SELECT time, by_fibre FROM scans WHERE time <= ? ORDER BY time DESC LIMIT 1"
    row = store.db.execute(query, (horizon(store),)).fetchone()
    return row and (row[0], bool(row[1]))


def axes(store: Store, *, filed_lately: bool = False) -> list[F64]:
    """The scans' axes: all of them, or those that scans files have lately given."""
    query = "SELECT metres FROM axes"
    if filed_lately:
        recent = f"SELECT axis, by_fibre FROM scans ORDER BY time DESC LIMIT {RECENT_SCANS}"
        query += f" WHERE id IN (SELECT axis FROM ({recent}) WHERE NOT by_fibre)"
    return [np.frombuffer(packed, "<f8") for (packed,) in store.db.execute(query)]


def train_began(store: Store, scan_time: float) -> float:
    """The earliest that is known of the train which has a scan at this time."""
    query = """WITH train AS (SELECT passage_id FROM scans WHERE time = ?1)
        SELECT min(time) FROM (SELECT ?1 AS time UNION ALL SELECT time FROM scans WHERE passage_id IN train
            UNION ALL SELECT start FROM passages WHERE id IN train)"""
    return float(store.db.execute(query, (scan_time,)).fetchone()[0])


def scored_scans(store: Store, sections: Collection[int], since: float, until: float) -> Iterator[ScoredScan]:
    query = f"""SELECT {",".join(ScoredScan._fields)} FROM scans
        WHERE time >= ? AND time < ? AND section IN ({",".join("?" * len(sections))})"""
    return map(ScoredScan._make, store.db.execute(query, (since, until, *sections)))


def every_map(store: Store) -> dict[str, tuple[float, TrackMap]]:
    """By version: the start of the era that it was made for, and the map."""
    found = {UNMAPPED.version: (-inf, UNMAPPED)}
    for start, version, body in store.db.execute("SELECT era_start, version, body FROM maps ORDER BY seq"):
        found[version] = (-inf if start is None else start, MAP_FORM.loads(body))
    return found
