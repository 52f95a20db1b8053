"""The SQLite file in the state folder, its schema and its locks."""

import fcntl
import json
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

from slabwatch.errors import SlabwatchError

FILE_NAME = "slabwatch.db"
BUSY_TIMEOUT_S = 20.0

MIGRATIONS = (
    """
    CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT NOT NULL);
    CREATE TABLE maps (
        seq INTEGER PRIMARY KEY, era_start REAL, version TEXT NOT NULL, body TEXT NOT NULL,
        source TEXT NOT NULL, made_at REAL NOT NULL);
    CREATE TABLE passages (
        id TEXT PRIMARY KEY, start REAL NOT NULL, "end" REAL NOT NULL, direction INTEGER NOT NULL,
        tracked INTEGER NOT NULL, body TEXT NOT NULL);
    CREATE INDEX passages_by_start ON passages (start);
    CREATE INDEX passages_by_end ON passages ("end");
    CREATE TABLE axes (id INTEGER PRIMARY KEY, digest BLOB UNIQUE NOT NULL, metres BLOB NOT NULL);
    CREATE TABLE scans (
        id INTEGER PRIMARY KEY, passage_id TEXT NOT NULL, section INTEGER NOT NULL, time REAL NOT NULL,
        direction INTEGER NOT NULL, by_fibre INTEGER NOT NULL, axis INTEGER NOT NULL REFERENCES axes,
        bands INTEGER NOT NULL, simulated INTEGER NOT NULL, map_version TEXT NOT NULL,
        scores BLOB, levels BLOB NOT NULL);
    CREATE INDEX scans_by_time ON scans (time, section, direction, by_fibre);
    CREATE INDEX scans_by_passage ON scans (passage_id);
    CREATE TABLE watches (
        section INTEGER PRIMARY KEY, time REAL NOT NULL, coverage BLOB NOT NULL, state BLOB NOT NULL);
    CREATE TABLE cases (
        id TEXT PRIMARY KEY, state TEXT NOT NULL, raised_at REAL NOT NULL, body TEXT NOT NULL);
    CREATE INDEX cases_by_state ON cases (state);
    CREATE INDEX cases_by_chainage ON cases (json_extract(body, '$.chainage_m'));
    CREATE TABLE changes (
        seq INTEGER PRIMARY KEY AUTOINCREMENT, case_id TEXT NOT NULL REFERENCES cases, time REAL NOT NULL,
        change TEXT NOT NULL, who TEXT, note TEXT NOT NULL, event TEXT NOT NULL);
    CREATE INDEX changes_by_case ON changes (case_id);
    CREATE TABLE works (
        id INTEGER PRIMARY KEY, from_m REAL NOT NULL, to_m REAL NOT NULL, start REAL NOT NULL,
        "end" REAL NOT NULL, who TEXT NOT NULL, note TEXT NOT NULL);
    CREATE TABLE outbox (seq INTEGER PRIMARY KEY AUTOINCREMENT, stream TEXT NOT NULL, event TEXT NOT NULL);
    CREATE TABLE tracks (name TEXT PRIMARY KEY, reference TEXT NOT NULL, source TEXT NOT NULL);
    CREATE TABLE inspections (
        id INTEGER PRIMARY KEY AUTOINCREMENT, track TEXT NOT NULL REFERENCES tracks, digest TEXT NOT NULL,
        source TEXT NOT NULL, time REAL NOT NULL, body TEXT NOT NULL);
    CREATE TABLE arches (
        id INTEGER PRIMARY KEY, track TEXT NOT NULL REFERENCES tracks, chainage_m REAL NOT NULL,
        carried_mm REAL NOT NULL, case_id TEXT REFERENCES cases);
    CREATE TABLE readings (
        arch INTEGER NOT NULL REFERENCES arches, inspection INTEGER NOT NULL REFERENCES inspections,
        growth_mm REAL NOT NULL, amplitude_mm REAL, wavelength_m REAL, PRIMARY KEY (arch, inspection));
    CREATE TABLE inbox (name TEXT PRIMARY KEY, stamp TEXT NOT NULL, refusal TEXT);
    """,
)
"""Script k takes the schema from version k to k + 1."""


class Store:
    """One connection, for one thread."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self.db = sqlite3.connect(folder / FILE_NAME, BUSY_TIMEOUT_S, isolation_level=None)
        try:
            self._migrate()
        except sqlite3.DatabaseError as error:
            self.db.close()
            raise SlabwatchError(f"{folder / FILE_NAME}: {error}") from error

    def _migrate(self) -> None:
        if self._version() > len(MIGRATIONS):
            raise SlabwatchError(
                f"{self.folder / FILE_NAME} was written by a newer Slabwatch; upgrade this one"
            )
        if self._version() < len(MIGRATIONS):
            with folder_lock(self.folder, "schema", wait=True):
                self.db.execute("PRAGMA journal_mode = WAL")
                for version in range(self._version(), len(MIGRATIONS)):
                    self.db.executescript(
                        f"BEGIN IMMEDIATE; {MIGRATIONS[version]} PRAGMA user_version = {version + 1}; COMMIT;"
                    )

    def _version(self) -> int:
        return int(self.db.execute("PRAGMA user_version").fetchone()[0])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.db.close()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Takes the write lock at once, so that what is read inside cannot change before the commit."""
        self.db.execute("BEGIN IMMEDIATE")
        with self.db:
            yield

    def changed_elsewhere(self) -> int:
        """A number that differs once another connection has committed."""
        return int(self.db.execute("PRAGMA data_version").fetchone()[0])

    def fact(self, name: str) -> Any:
        row = self.db.execute("SELECT value FROM facts WHERE name = ?", (name,)).fetchone()
        return json.loads(row[0]) if row else None

    def set_fact(self, name: str, value: Any) -> None:
        self.db.execute("REPLACE INTO facts VALUES (?, ?)", (name, json.dumps(value)))


@contextmanager
def folder_lock(folder: Path, name: str, *, wait: bool = False) -> Iterator[bool]:
    """Hold one of the folder's locks, and say whether it was free. A killed process lets it go."""
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / f"{name}.lock").open("a") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        except BlockingIOError:
            held = False
        else:
            held = True
        yield held
