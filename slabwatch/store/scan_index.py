"""Quick queries on the times, places and scores of stored scans, which do not read their levels."""

from collections.abc import Collection, Iterator
from math import inf
from typing import NamedTuple

import numpy as np

from slabwatch.arrays import F64
from slabwatch.position.track_map import UNMAPPED, TrackMap
from slabwatch.store.database import Store
from slabwatch.store.maps import MAP_FORM
from slabwatch.store.passages import latest_valid_time

RECENT_SCANS = 1000
"""A scans file counts as recent if it gave any of this many newest scans."""


class ScoredScan(NamedTuple):
    """A stored scan's time, section and packed scores, without its levels."""

    passage_id: str
    section: int
    time: float
    direction: int
    """The train's direction along the stored channel positions, which may be opposite to its direction in
    chainage if those positions are fibre distances.
    """
    by_fibre: int
    map_version: str
    scores: bytes | None


def newest_scan(store: Store) -> tuple[float, bool] | None:
    """Return the newest scan's time, and whether it came from the fibre's rows rather than a scans file."""
    query = "SELECT time, by_fibre FROM scans WHERE time <= ? ORDER BY time DESC LIMIT 1"
    row = store.db.execute(query, (latest_valid_time(store),)).fetchone()
    return row and (row[0], bool(row[1]))


def axes(store: Store, *, recent_files_only: bool = False) -> list[F64]:
    """Return each distinct array of channel positions that scans use, or only those of recent scans files."""
    query = "SELECT metres FROM axes"
    if recent_files_only:
        recent = f"SELECT axis, by_fibre FROM scans ORDER BY time DESC LIMIT {RECENT_SCANS}"
        query += f" WHERE id IN (SELECT axis FROM ({recent}) WHERE NOT by_fibre)"
    return [np.frombuffer(packed, "<f8") for (packed,) in store.db.execute(query)]


def train_began(store: Store, scan_time: float) -> float:
    """Return the earliest known time of the train that has a scan at `scan_time`."""
    query = """WITH train AS (SELECT passage_id FROM scans WHERE time = ?1)
        SELECT min(time) FROM (SELECT ?1 AS time UNION ALL SELECT time FROM scans WHERE passage_id IN train
            UNION ALL SELECT start FROM passages WHERE id IN train)"""
    return float(store.db.execute(query, (scan_time,)).fetchone()[0])


def scored_scans(store: Store, sections: Collection[int], since: float, until: float) -> Iterator[ScoredScan]:
    """Iterate over these sections' scans between two times, including any that have no scores yet."""
    query = f"""SELECT {",".join(ScoredScan._fields)} FROM scans
        WHERE time >= ? AND time < ? AND section IN ({",".join("?" * len(sections))})"""
    return map(ScoredScan._make, store.db.execute(query, (since, until, *sections)))


def every_map(store: Store) -> dict[str, tuple[float, TrackMap]]:
    """Return every map that the site has had, by version, each with the time of the splice from which it
    applies (−inf if none).
    """
    found = {UNMAPPED.version: (-inf, UNMAPPED)}
    for start, version, body in store.db.execute("SELECT era_start, version, body FROM maps ORDER BY seq"):
        found[version] = (-inf if start is None else start, MAP_FORM.loads(body))
    return found
