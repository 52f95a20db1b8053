"""Stores the daily condition record: each fragment's mean change from its healthy level, by track and day.

The record is never pruned, so it shows how a place changed long after the scans themselves are deleted.
"""

from collections.abc import Collection, Iterator
from datetime import tzinfo
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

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


class SectionDays(NamedTuple):
    """Records that were all made under one track map. Each is of one section, day and track."""

    map_version: str
    by_fibre: int
    section: Ints
    day: Ints
    """The Unix time at which each record's day began, in the site's zone as it was then."""
    track: Ints
    """Each record's track, as +1 or −1: the direction in which its trains usually run along the stored
    channel positions.
    """
    time: F64
    """The Unix time of the last scan that was added to each record."""
    fragments: NDArray[np.int16]
    """(record, 2, fragment): the mean change in steps of `STEP_DB`, and the number of trains in that mean."""


def add_scores(store: Store, scan: Scan, scores: Scores, zone: tzinfo) -> None:
    """Add one train's change to that day's mean, at each fragment that the train measured and that has
    warmed up. Sparse fragments are left out, so that they never read as healthy.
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


def predates_record(store: Store, start: float, end: float) -> bool:
    """Whether a day began with scans that version 0.1.0 scored, with no track and no record."""
    query = """SELECT track ISNULL FROM scans WHERE time >= ? AND time < ? AND scores NOTNULL
        ORDER BY time LIMIT 1"""
    return bool(store.db.execute(query, (start, end)).fetchone() == (1,))


def _add(store: Store, key: tuple[object, ...], time: float, scores: Scores) -> None:
    counted = scores.seen & np.isfinite(scores.change_db) & np.logical_not(scores.is_sparse)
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


def section_days(
    store: Store, sections: Collection[int], since: float, until: float
) -> Iterator[SectionDays]:
    """Yield these sections' records of every day that lies at least partly between two times, map by map."""
    query = f"""SELECT map_version, by_fibre, section, day, track, time, fragments FROM daily_record
        WHERE day > ? AND day < ? AND section IN ({",".join("?" * len(sections))})"""
    rows, its_map = store.db.execute(query, (since - DAY_S, until, *sections)), itemgetter(0, 1)
    for (map_version, by_fibre), own in groupby(sorted(rows, key=its_map), its_map):
        _, _, section, day, track, time, packed = zip(*own, strict=True)
        fragments = np.frombuffer(b"".join(packed), "<i2").reshape(len(packed), 2, -1)
        yield SectionDays(
            map_version,
            by_fibre,
            np.array(section),
            np.array(day),
            np.array(track),
            np.array(time),
            fragments,
        )
