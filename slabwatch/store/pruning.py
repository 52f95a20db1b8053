"""The queries by which scans are picked for pruning, and pruned."""

from collections.abc import Iterator

import numpy as np

from slabwatch.observations.passage import DIRECTIONS
from slabwatch.observations.scan import filed_chainage, track_chainage
from slabwatch.site.knowledge import Stretch
from slabwatch.store.database import Store
from slabwatch.store.maps import read_maps


def used_bytes(store: Store) -> int:
    """What the store holds. Its file does not shrink, but freed pages are filled before it grows."""
    pages, free, size = (
        int(store.db.execute(f"PRAGMA {name}").fetchone()[0])
        for name in ("page_count", "freelist_count", "page_size")
    )
    return (pages - free) * size


def beginnings(store: Store) -> list[tuple[int, float]]:
    """The section and time of the first scan of each kind that has a baseline of its own.

    The first to arrive began the baseline in use, and the first by date would begin a relearned one.
    """
    kinds = "FROM scans GROUP BY section, direction, bands, simulated, by_fibre"
    query = f"""SELECT section, min(time) {kinds}
        UNION SELECT section, time FROM scans WHERE id IN (SELECT min(id) {kinds})"""
    return store.db.execute(query).fetchall()


def reaches(store: Store) -> Iterator[tuple[int, Stretch]]:
    """The track that each section's scans lie on today. Their number is that of the map that cut them."""
    maps = read_maps(store).maps
    query = """SELECT section, by_fibre, metres
        FROM (SELECT DISTINCT section, by_fibre, axis FROM scans) JOIN axes ON axes.id = axis"""
    for section, by_fibre, packed in store.db.execute(query).fetchall():
        for track_map in maps:
            placed_m = (track_chainage if by_fibre else filed_chainage)(
                track_map, np.frombuffer(packed, "<f8")
            )
            if len(placed_m := placed_m[np.isfinite(placed_m)]):
                yield section, (float(placed_m.min()), float(placed_m.max()))


def trains_away(store: Store, section: int, time: float, trains: int) -> float:
    """The time by which so many of each direction have passed since, or if negative, passed before.

    A direction with fewer has all of its own inside that time, and holds back none of the other's.
    """
    side, order, furthest = (">=", "ASC", max) if trains > 0 else ("<=", "DESC", min)
    query = f"""SELECT time FROM scans WHERE time {side} ? AND section = ? AND direction = ?
        ORDER BY time {order} LIMIT ?"""
    times = [
        passed
        for direction in DIRECTIONS
        for (passed,) in store.db.execute(query, (time, section, direction, abs(trains)))
    ]
    return float(furthest(times, default=time))


def by_arrival(store: Store, after: int, count: int, trains_kept: int) -> list[tuple[int, int, float]]:
    """The number, section and time of the next scans to have been stored, short of the last trains'."""
    query = """SELECT id, section, time FROM scans WHERE id > ? AND id < (
            SELECT min(id) FROM scans
            WHERE passage_id IN (SELECT id FROM passages ORDER BY rowid DESC LIMIT ?))
            AND id NOT IN waiting_scans
        ORDER BY id LIMIT ?"""
    return store.db.execute(query, (after, trains_kept, count)).fetchall()


def remove_scans(store: Store, ids: list[int]) -> None:
    """With each passage that this leaves without a scan."""
    chosen = f"scans WHERE id IN ({','.join('?' * len(ids))})"
    with store.transaction():
        trains = store.db.execute(f"SELECT DISTINCT passage_id FROM {chosen}", ids).fetchall()
        store.db.execute(f"DELETE FROM {chosen}", ids)
        store.db.executemany(
            "DELETE FROM passages WHERE id = ?1 AND NOT EXISTS (SELECT 1 FROM scans WHERE passage_id = ?1)",
            trains,
        )
