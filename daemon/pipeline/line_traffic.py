"""Keeps the `Traffic` of every section and track up to date, and in the store."""

import numpy as np

from daemon.pipeline.stream_clock import Tick
from ingest.envelope.bands import TRACKED_BANDS
from slabwatch.observations.scan import Scan
from slabwatch.observations.traffic import HOUR_S, Traffic
from slabwatch.site.config import Site
from slabwatch.store.database import Store
from slabwatch.store.facts import TRAFFIC, TrafficRecords


class LineTraffic:
    """The traffic of the whole line. A section's track is watched from its first scan on."""

    def __init__(self, site: Site, store: Store) -> None:
        self._store, self._is_single_track = store, site.terms.tracks.is_single
        self._min_level_db = site.trains.min_level_db
        stored = TRAFFIC.read(store)
        self.records = {(each.section, each.track): each for each in (stored.records if stored else ())}
        self.noise_db: dict[int, float] = {}
        """The newest noise floor of each section. It is empty while scans files are replayed."""
        self._saved = self._outline()

    def forget(self) -> None:
        """Start afresh, ahead of learning from all the stored scans again."""
        self.records, self.noise_db = {}, {}

    def add_scan(self, scan: Scan, track: int, *, live: bool) -> None:
        """Count a scored scan for its own track, and against the other one."""
        if scan.train_pruned:  # the sections that this train lacks were scanned too
            for record in self.records.values():
                record.time = max(record.time, scan.time)
        noise_db = self.noise_db.get(scan.section) if scan.by_fibre else None
        train_db = None if noise_db is None else _level_db(scan)
        for own in (track, -track) if self._is_single_track else (track,):
            if (scan.section, own) not in self.records:
                self.records[scan.section, own] = Traffic(scan.section, own, scan.time, scan.time)
            record = self.records[scan.section, own]
            _move_clock(record, scan.time, live)
            if noise_db is not None and train_db is not None:
                record.add_levels(train_db, noise_db)
            record.follow_noise(noise_db, self._min_level_db)
            record.add_scan(scan.time)
        if not self._is_single_track and (other := self.records.get((scan.section, -track))):
            _move_clock(other, scan.time, live)
            if scan.time > other.last_scan:  # not so when each direction's file is replayed by itself
                other.add_other_scan(scan.time, scan.direction)

    def add_tick(self, tick: Tick, *, live: bool) -> None:
        """Take the stream's time and noise floors."""
        self.noise_db |= tick.noise_db
        for record in self.records.values():
            _move_clock(record, tick.time, live)
            if record.section in tick.noise_db:
                record.follow_noise(tick.noise_db[record.section], self._min_level_db)

    def advance(self, time: float) -> None:
        """Bring every section up to this time, including those that trains no longer reach."""
        for record in self.records.values():
            record.advance(time)

    def save(self) -> None:
        """Write the records in the caller's transaction, unless they have changed by less than one train."""
        if (outline := self._outline()) != self._saved:
            TRAFFIC.write(self._store, TrafficRecords(tuple(self.records.values())))
            self._saved = outline

    def _outline(self) -> list[tuple[object, ...]]:
        return [
            (each.last_scan, int(each.shortfall), each.is_overdue, each.is_drowned, each.is_reported)
            for each in self.records.values()
        ]


def _level_db(scan: Scan) -> float | None:
    """Return a train's median level in the bands in which trains are followed, or None if all is masked."""
    energy = (10 ** (scan.level_db[:TRACKED_BANDS].astype(np.float64) / 10)).sum(axis=0)
    energy = energy[energy > 0]
    return float(10 * np.log10(np.median(energy))) if len(energy) else None


def _move_clock(record: Traffic, time: float, live: bool) -> None:
    """Advance a record to this time, or follow a live clock that has been set back."""
    if live and time < record.time - HOUR_S:
        record.time, record.last_scan, record.diverted_at = time, min(time, record.last_scan), None
    record.advance(time)
