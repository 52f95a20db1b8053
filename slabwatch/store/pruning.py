"""The queries that choose which scans to prune, and that delete them."""

from collections.abc import Iterator
from datetime import tzinfo

import numpy as np

from slabwatch.observations.passage import DIRECTIONS
from slabwatch.observations.scan import scans_file_chainage, track_chainage
from slabwatch.position.chainage import SECTION_M
from slabwatch.site.knowledge import Stretch
from slabwatch.store import daily_record
from slabwatch.store.database import Store
from slabwatch.store.maps import read_maps
from slabwatch.store.passages import find_passage
from slabwatch.times import day_around

ENTERED_M = 40.0
"""A train that was followed this far into a section has left a scan there."""


def used_bytes(store: Store) -> int:
    """Return the bytes in use in the store.

    The size of the store's file would overstate its use, because the file never shrinks and its freed pages
    are used again.
    """
    pages, free, size = (
        int(store.db.execute(f"PRAGMA {name}").fetchone()[0])
        for name in ("page_count", "freelist_count", "page_size")
    )
    return (pages - free) * size


def first_scans(store: Store) -> list[tuple[int, float]]:
    """Return the section and time of the first scan of each baseline.

    A baseline can have two first scans, and both are returned: the scan that was stored first began the
    baseline in use, and the earliest by date would begin a relearned baseline.
    """
    kinds = "FROM scans GROUP BY section, direction, bands, simulated, by_fibre"
    query = f"""SELECT section, min(time) {kinds}
        UNION SELECT section, time FROM scans WHERE id IN (SELECT min(id) {kinds})"""
    return store.db.execute(query).fetchall()


def section_stretches(store: Store) -> Iterator[tuple[int, Stretch]]:
    """Yield each stored section number with the stretches of chainage that its scans cover on the current
    track maps.

    After the track map is corrected, a scan may lie outside the kilometre that its section number names,
    because the scan keeps the number that it was stored with.
    """
    maps = read_maps(store).maps
    query = """SELECT section, by_fibre, metres
        FROM (SELECT DISTINCT section, by_fibre, axis FROM scans) JOIN axes ON axes.id = axis"""
    for section, by_fibre, packed in store.db.execute(query).fetchall():
        for track_map in maps:
            placed_m = (track_chainage if by_fibre else scans_file_chainage)(
                track_map, np.frombuffer(packed, "<f8")
            )
            if len(placed_m := placed_m[np.isfinite(placed_m)]):
                yield section, (float(placed_m.min()), float(placed_m.max()))


def time_after_trains(store: Store, section: int, time: float, trains: int) -> float:
    """Return the time by which `trains` trains in each direction had passed a section after `time`.

    A negative `trains` counts backwards from `time`. If a direction has fewer trains than were asked for, all
    of its trains are included.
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


def scans_in_stored_order(
    store: Store, after: int, count: int, trains_kept: int
) -> list[tuple[int, int, float]]:
    """Return the id, section and time of the next scans after id `after`, in the order of storing.

    The scans of the newest `trains_kept` trains, and those that wait to be scored, are left out.
    """
    query = """SELECT id, section, time FROM scans WHERE id > ? AND id < (
            SELECT min(id) FROM scans
            WHERE passage_id IN (SELECT id FROM passages ORDER BY rowid DESC LIMIT ?))
            AND id NOT IN waiting_scans
        ORDER BY id LIMIT ?"""
    return store.db.execute(query, (after, trains_kept, count)).fetchall()


def remove_scans(store: Store, ids: list[int], zone: tzinfo) -> None:
    """Delete these scans, and each passage that is then left without a scan. Their days keep a record."""
    chosen = f"scans WHERE id IN ({','.join('?' * len(ids))})"
    with store.transaction():
        times = store.db.execute(f"SELECT section, time FROM {chosen}", ids)
        for section, day in {(section, day_around(time, zone)) for section, time in times}:
            daily_record.fill_in(store, section, *day)
        trains = store.db.execute(f"SELECT DISTINCT passage_id FROM {chosen}", ids).fetchall()
        store.db.execute(f"DELETE FROM {chosen}", ids)
        store.db.executemany(
            "DELETE FROM passages WHERE id = ?1 AND NOT EXISTS (SELECT 1 FROM scans WHERE passage_id = ?1)",
            trains,
        )


def was_pruned_in_part(store: Store, passage_id: str) -> bool:
    """Whether a train ran through a section of which no scan is stored any more."""
    if not (passage := find_passage(store, passage_id)):
        return False
    from_m, to_m = sorted((passage.from_m, passage.to_m))
    crossed = range(int((from_m + ENTERED_M) // SECTION_M), int((to_m - ENTERED_M) // SECTION_M) + 1)
    stored = store.db.execute("SELECT section FROM scans WHERE passage_id = ?", (passage_id,))
    return not {section for (section,) in stored}.issuperset(crossed)
