"""Stores the daily condition record: each fragment's mean change from its baseline on each track and day.

The record is never pruned, so it shows how a place changed long after the scans themselves are deleted.
"""

from collections.abc import Collection, Iterator
from datetime import tzinfo
from typing import NamedTuple

import numpy as np

from slabwatch.arrays import F64, Ints
from slabwatch.observations.scan import Scan
from slabwatch.observations.scores import Scores
from slabwatch.store.database import Store
from slabwatch.store.scans import stored_track
from slabwatch.times import DAY_S, day_around

STEP_DB = 0.002
"""A mean is stored as a 16-bit whole number of steps of this many dB, which reaches ±65 dB."""
_LARGEST = np.iinfo(np.int16).max
_KEY = "section = ? AND day = ? AND track = ? AND by_fibre = ? AND map_version = ?"


class SectionDay(NamedTuple):
    """One day's record of one section and track, with its fragments placed by the track map that was in use
    that day.
    """

    section: int
    day: int
    """The Unix time at which the day began, in the site's zone as it was then."""
    track: int
    """The track, as +1 or −1: the direction in which its trains usually run along the stored channel
    positions.
    """
    by_fibre: int
    map_version: str
    time: float
    """The Unix time of the last scan that was added."""
    fragments: bytes
    """Two rows of 16-bit whole numbers [2, fragment]: each fragment's mean change in steps of `STEP_DB`, and
    the number of trains in that mean.
    """

    def unpack(self) -> tuple[F64, Ints]:
        """Return each fragment's mean change in dB, and the number of trains in that mean."""
        steps, trains = np.frombuffer(self.fragments, "<i2").reshape(2, -1)
        return steps * STEP_DB, trains.astype(np.int64)


def add_scores(store: Store, scan: Scan, scores: Scores, zone: tzinfo) -> None:
    """Add one train's change from the baseline to that day's mean, at each fragment that the train measured
    and that has a baseline.
    """
    if scan.track is not None:
        day = round(day_around(scan.time, zone)[0])
        key = scan.section, day, stored_track(scan), scan.by_fibre, scan.track_map.version
        _add(store, key, scan.time, scores)


def fill_in(store: Store, section: int, start: float, end: float) -> None:
    """Make a section's record of a day from its stored scores, if the day is older than the record."""
    query = """SELECT 1 FROM daily_record
        WHERE section = ?1 AND day > ?2 - ?4 AND day < ?3 AND time >= ?2"""
    if store.db.execute(query, (section, start, end, DAY_S)).fetchone():
        return
    query = """SELECT coalesce(track, direction), by_fibre, map_version, time, scores FROM scans
        WHERE time >= ? AND time < ? AND section = ? AND scores NOTNULL ORDER BY time"""
    for *key, time, packed in store.db.execute(query, (start, end, section)).fetchall():
        _add(store, (section, round(start), *key), time, Scores.unpack(packed))


def _add(store: Store, key: tuple[object, ...], time: float, scores: Scores) -> None:
    counted = scores.seen & np.isfinite(scores.change_db)
    if not counted.any():
        return
    stored = store.db.execute(f"SELECT fragments FROM daily_record WHERE {_KEY}", key).fetchone()
    packed = stored[0] if stored else bytes(4 * len(counted))
    steps, trains = fragments = np.frombuffer(packed, "<i2").reshape(2, -1).astype(np.float32)
    trains += counted
    np.add(steps, (scores.change_db / STEP_DB - steps) / np.maximum(trains, 1), out=steps, where=counted)
    packed = np.rint(fragments).clip(-_LARGEST, _LARGEST).astype("<i2").tobytes()
    insert = """INSERT INTO daily_record VALUES (?, ?, ?, ?, ?, ?, ?)
        ON CONFLICT DO UPDATE SET time = excluded.time, fragments = excluded.fragments"""
    store.db.execute(insert, (*key, time, packed))


def section_days(store: Store, sections: Collection[int], since: float, until: float) -> Iterator[SectionDay]:
    """Iterate over these sections' records of every day that lies at least partly between two times."""
    query = f"""SELECT {",".join(SectionDay._fields)} FROM daily_record
        WHERE day > ? AND day < ? AND section IN ({",".join("?" * len(sections))})"""
    return map(SectionDay._make, store.db.execute(query, (since - DAY_S, until, *sections)))
