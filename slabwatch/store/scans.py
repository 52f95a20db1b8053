"""Stores and reads scans.

Scans are stored by channel and placed on the track when they are read, so that a corrected map applies to old
scans too.
"""

import hashlib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from math import inf
from typing import NamedTuple

import numpy as np

from slabwatch.arrays import F32, F64
from slabwatch.observations.passage import Passage
from slabwatch.observations.scan import Scan, section_channels
from slabwatch.observations.scores import Scores
from slabwatch.position.track_map import TrackMap
from slabwatch.store.database import Store
from slabwatch.store.maps import Maps
from slabwatch.store.passages import latest_valid_time

STEP_DB = 0.02
"""Levels are stored as 16-bit whole numbers of steps of this many dB."""
MASKED = -32768
"""The stored value that stands for a masked level."""
SAME_TRAIN_S = 1.0
"""Two scans of one section in one direction are of the same train if they are this close in time."""
PAGE_SCANS = 2000
"""A long history is listed this many scans at a time, so that no single query takes long."""


class _Row(NamedTuple):
    passage_id: str
    section: int
    time: float
    direction: int
    """The train's direction along the stored channel positions, which may be opposite to its direction in
    chainage if those positions are fibre distances.
    """
    by_fibre: int
    axis: int
    bands: int
    simulated: int
    map_version: str
    levels: bytes
    speed_kmh: float | None
    track: int | None
    """The track, as +1 or −1: the direction in which its trains usually run along the stored channel
    positions.
    """


_COLUMNS = ", ".join(_Row._fields)
"""The SQL columns that are selected to fill a `_Row`, in the order of its fields."""


def _along_axis(direction: int, by_fibre: bool, track_map: TrackMap) -> int:
    """Turns a direction in chainage into one along the stored channel positions, and back."""
    return direction * (track_map.orientation if by_fibre else 1)


def stored_track(scan: Scan) -> int | None:
    """Return the scan's track as it is stored: +1 or −1, for its trains' usual direction along the stored
    channel positions.
    """
    return scan.track and _along_axis(scan.track, scan.by_fibre, scan.track_map)


def has_scan(store: Store, scan: Scan) -> bool:
    """Whether this train's scan is already stored, as when a recording is replayed twice."""
    near_s = SAME_TRAIN_S if scan.by_fibre else 0.0
    query = """SELECT 1 FROM scans WHERE passage_id = ?1 AND section = ?2
        UNION ALL SELECT 1 FROM scans WHERE time BETWEEN ?3 AND ?4 AND direction = ?5
            AND (section = ?2 OR map_version != ?6)"""
    direction = _along_axis(scan.direction, scan.by_fibre, scan.track_map)
    values = (
        scan.passage_id,
        scan.section,
        scan.time - near_s,
        scan.time + near_s,
        direction,
        scan.track_map.version,
    )
    return store.db.execute(query, values).fetchone() is not None


def add_scan(store: Store, scan: Scan, scores: bytes | None) -> int:
    """Store the scan with its packed scores, if it has any, and return its row's id."""
    packed = scan.axis_m.astype("<f8").tobytes()
    digest = hashlib.sha256(packed).digest()
    known = store.db.execute("SELECT id FROM axes WHERE digest = ?", (digest,)).fetchone()
    axis = (
        known[0]
        if known
        else store.db.execute("INSERT INTO axes VALUES (NULL, ?, ?)", (digest, packed)).lastrowid
    )
    steps = np.clip(np.rint(scan.level_db / np.float32(STEP_DB)), MASKED + 1, -MASKED - 1)
    row = _Row(
        scan.passage_id,
        scan.section,
        scan.time,
        _along_axis(scan.direction, scan.by_fibre, scan.track_map),
        scan.by_fibre,
        axis or 0,
        len(scan.level_db),
        scan.simulated,
        scan.track_map.version,
        np.where(np.isnan(steps), MASKED, steps).astype("<i2").tobytes(),
        scan.speed_kmh,
        stored_track(scan),
    )
    insert = f"INSERT INTO scans ({_COLUMNS}, scores) VALUES ({'?,' * len(row)} ?)"
    return store.db.execute(insert, (*row, scores)).lastrowid or 0


def set_scores(store: Store, scan: Scan, scores: bytes) -> None:
    """Add the scores and the track to a scan that was stored without them.

    If a newer track map has divided the train's scan into different sections, the scores no longer match the
    stored scan, so only the track is saved.
    """
    update = "UPDATE scans SET track = ? WHERE passage_id = ? AND (section = ? OR map_version != ?)"
    store.db.execute(update, (stored_track(scan), scan.passage_id, scan.section, scan.track_map.version))
    update = "UPDATE scans SET scores = ? WHERE passage_id = ? AND section = ? AND map_version = ?"
    store.db.execute(update, (scores, scan.passage_id, scan.section, scan.track_map.version))


def with_track(store: Store, passage: Passage) -> Passage:
    """Return the passage with the track that most of its stored scans have.

    If both tracks have equally many scans, the passage's track stays unknown.
    """
    # The product is +1 for a train on its usual track, whichever way the stored axis runs.
    query = "SELECT total(track * direction) FROM scans WHERE passage_id = ?"
    [votes] = store.db.execute(query, (passage.id,)).fetchone()
    return replace(passage, track=passage.direction * (1 if votes > 0 else -1)) if votes else passage


def count_scans(store: Store) -> int:
    return int(store.db.execute("SELECT count(*) FROM scans").fetchone()[0])


def newest_scan_kind(store: Store) -> tuple[int, bool] | None:
    """Return the newest scan's number of bands and whether it is simulated, or None with no scans."""
    row = store.db.execute("SELECT bands, simulated FROM scans ORDER BY time DESC LIMIT 1").fetchone()
    return row and (row[0], bool(row[1]))


def start_of_recent_passage(store: Store, count: int) -> float:
    """Return the start of the passage that is `count` before the newest, or −inf if there are too few."""
    query = "SELECT start FROM passages WHERE start <= ? ORDER BY start DESC LIMIT 1 OFFSET ?"
    row = store.db.execute(query, (latest_valid_time(store), count)).fetchone()
    return row[0] if row else -inf


def newest_scores(
    store: Store, track_map: TrackMap, trains: int, track: int | None = None
) -> dict[int, list[Scores]]:
    """Return the scores of the newest trains by section, leaving out any that were scored under a different
    version of the track map. With `track`, only those of them that ran on that track are returned.
    """
    query = """SELECT section, scores FROM scans
        WHERE time BETWEEN ? AND ? AND map_version = ? AND scores IS NOT NULL
        AND (?4 IS NULL OR coalesce(track, direction) * CASE WHEN by_fibre THEN ?5 ELSE 1 END = ?4)"""
    found, span = defaultdict(list), (start_of_recent_passage(store, trains - 1), latest_valid_time(store))
    for section, packed in store.db.execute(query, (*span, track_map.version, track, track_map.orientation)):
        found[section].append(Scores.unpack(packed))
    return found


def read_scans(store: Store, maps: Maps, since: float = -inf) -> Iterator[Scan]:
    """The scans in time order, one train at a time, each placed by the track map for the fibre as it was at
    the scan's time.

    Scans that are waiting to be scored are left out. No query stays open between two scans, so the caller
    may write to the store as it goes.
    """
    axes: dict[int, F64] = {}
    for passage_id in _trains_since(store, since):
        yield from _read_train(store, maps, passage_id, "id NOT IN waiting_scans", axes)


def read_waiting_train(store: Store, maps: Maps, passage_id: str) -> list[Scan]:
    """Return the scans of one train that are waiting to be scored."""
    return list(_read_train(store, maps, passage_id, "+id IN waiting_scans", {}))


def _trains_since(store: Store, since: float) -> Iterator[str]:
    """The id of each passage that has a scan at or after this time, in the order of its first such scan."""
    query = """SELECT time, passage_id FROM scans WHERE time >= ?1 AND (time > ?1 OR passage_id > ?2)
        ORDER BY time, passage_id LIMIT ?3"""
    listed: set[str] = set()
    page = [(since, "")]
    while page := store.db.execute(query, (*page[-1], PAGE_SCANS)).fetchall():
        for _, passage_id in page:
            if passage_id not in listed:
                listed.add(passage_id)
                yield passage_id


def _read_train(
    store: Store, maps: Maps, passage_id: str, condition: str, axes: dict[int, F64]
) -> Iterator[Scan]:
    """One train's scans that meet an SQL condition. `axes` caches the channels' positions between calls."""
    query = f"SELECT {_COLUMNS} FROM scans WHERE passage_id = ? AND {condition} ORDER BY time"
    rows = [_Row(*row) for row in store.db.execute(query, (passage_id,))]
    for row in rows:
        if row.axis not in axes:
            packed = store.db.execute("SELECT metres FROM axes WHERE id = ?", (row.axis,)).fetchone()[0]
            axes[row.axis] = np.frombuffer(packed, "<f8")
    if rows:
        yield from _scans_on_map(rows, [axes[row.axis] for row in rows], maps.at(rows[0].time))


def _scans_on_map(rows: list[_Row], axes: list[F64], track_map: TrackMap) -> Iterator[Scan]:
    """Turn one train's stored rows into scans, divided into the sections that this map gives."""
    first = rows[0]
    by_fibre = bool(first.by_fibre)
    direction = _along_axis(first.direction, by_fibre, track_map)

    def scan(section: int, row: _Row, time: float, axis_m: F64, level_db: F32) -> Scan:
        return Scan(
            first.passage_id,
            section,
            time,
            direction,
            level_db,
            axis_m,
            by_fibre,
            track_map,
            bool(first.simulated),
            row.speed_kmh,
            row.track and _along_axis(row.track, by_fibre, track_map),
        )

    if all(row.map_version == track_map.version for row in rows):
        yield from (
            scan(row.section, row, row.time, axis, _levels(row)) for row, axis in zip(rows, axes, strict=True)
        )
        return
    # The map has changed, so the sections' bounds have too: join the train's pieces and cut them afresh.
    metres, index = np.unique(np.concatenate(axes), return_index=True)
    level_db = np.hstack([_levels(row) for row in rows])[:, index]
    row_of_channel = np.repeat(np.arange(len(rows)), [len(axis) for axis in axes])[index]
    times = np.array([row.time for row in rows])[row_of_channel]
    for section, channels in section_channels(scan(0, first, 0, metres, level_db).chainage_m).items():
        main_row = rows[np.bincount(row_of_channel[channels]).argmax()]
        time = float(np.median(times[channels]))
        yield scan(section, main_row, time, metres[channels], level_db[:, channels])


def _levels(row: _Row) -> F32:
    """Return a stored scan's levels in dB as (band, channel), with NaN where masked."""
    steps = np.frombuffer(row.levels, "<i2").reshape(row.bands, -1)
    level_db: F32 = steps * np.float32(STEP_DB)
    level_db[steps == MASKED] = np.nan
    return level_db
