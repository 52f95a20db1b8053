"""The notifier's own small database: what waits for each destination, and what each has been told."""

import json
import sqlite3
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import RLock
from typing import Any, NamedTuple

from daemon.notifier.items import Item, Told
from slabwatch.errors import SlabwatchError
from slabwatch.times import DAY_S

FILE, VERSION = "notify.db", 1
REMEMBERED_S = 90 * DAY_S
"""An event that comes again within this time is known as a repeat."""
SCHEMA = f"""
CREATE TABLE IF NOT EXISTS waiting (
    number INTEGER PRIMARY KEY AUTOINCREMENT, destination TEXT, subject TEXT, is_urgent INTEGER, item TEXT,
    UNIQUE (destination, subject));
CREATE INDEX IF NOT EXISTS waiting_by_urgency ON waiting (destination, is_urgent, number);
CREATE TABLE IF NOT EXISTS told (
    destination TEXT, subject TEXT, body TEXT, PRIMARY KEY (destination, subject));
CREATE TABLE IF NOT EXISTS seen (event TEXT PRIMARY KEY, time REAL);
CREATE INDEX IF NOT EXISTS seen_by_time ON seen (time);
CREATE TABLE IF NOT EXISTS facts (name TEXT PRIMARY KEY, value TEXT);
PRAGMA user_version = {VERSION};
"""


class Waiting(NamedTuple):
    """An unsent item. Its number is new each time that there is news of its subject."""

    number: int
    item: Item


class Spool:
    """The database, which all the notifier's threads share. Use its other methods inside `transaction`."""

    def __init__(self, folder: Path) -> None:
        self._lock = RLock()
        self._db = sqlite3.connect(folder / FILE, check_same_thread=False)
        try:
            if self._db.execute("PRAGMA user_version").fetchone()[0] > VERSION:
                raise SlabwatchError(
                    f"{folder / FILE} is from a newer Slabwatch; upgrade, or delete the file"
                )
            # An entry is acknowledged to Redis once it is here, so each commit must survive a power cut.
            self._db.executescript(f"PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; {SCHEMA}")
        except sqlite3.DatabaseError as error:
            raise SlabwatchError(
                f"{folder / FILE}: {error}; if it is damaged, delete it, which loses only its unsent messages"
            ) from None

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with self._lock, self._db:
            yield

    def fact(self, name: str, default: Any = None) -> Any:
        row = self._db.execute("SELECT value FROM facts WHERE name = ?", (name,)).fetchone()
        return json.loads(row[0]) if row else default

    def set_fact(self, name: str, value: Any) -> None:
        self._db.execute("REPLACE INTO facts VALUES (?, ?)", (name, json.dumps(value)))

    def is_first_sight(self, event: str) -> bool:
        """Remember an event, and return whether it is new."""
        self._db.execute("DELETE FROM seen WHERE time < ?", (time.time() - REMEMBERED_S,))
        return self._db.execute("INSERT OR IGNORE INTO seen VALUES (?, ?)", (event, time.time())).rowcount > 0

    def told(self, destination: str, subject: str) -> Told | None:
        query = "SELECT body FROM told WHERE destination = ? AND subject = ?"
        row = self._db.execute(query, (destination, subject)).fetchone()
        return Told(**json.loads(row[0])) if row else None

    def set_told(self, destination: str, subject: str, told: Told | None) -> None:
        if told:
            self._db.execute(
                "REPLACE INTO told VALUES (?, ?, ?)", (destination, subject, json.dumps(vars(told)))
            )
        else:
            self._db.execute("DELETE FROM told WHERE destination = ? AND subject = ?", (destination, subject))

    def unsent(self, destination: str, subject: str) -> Waiting | None:
        return next(iter(self._waiting("destination = ? AND subject = ?", destination, subject)), None)

    def waiting(self, destination: str, *, only_urgent: bool = False) -> list[Waiting]:
        """Return a destination's unsent items, oldest first."""
        return self._waiting("destination = ? AND is_urgent >= ?", destination, only_urgent)

    def newest(self, destination: str, *, is_urgent: bool) -> int:
        """Return the number of the newest urgent, or other, item for a destination; 0 if there is none."""
        query = "SELECT max(number) FROM waiting WHERE destination = ? AND is_urgent = ?"
        return self._db.execute(query, (destination, is_urgent)).fetchone()[0] or 0

    def _waiting(self, condition: str, *values: object) -> list[Waiting]:
        rows = self._db.execute(f"SELECT number, item FROM waiting WHERE {condition} ORDER BY number", values)
        return [Waiting(number, Item(**json.loads(item))) for number, item in rows]

    def put(self, destination: str, item: Item, number: int | None = None) -> None:
        """Queue an item in place of any unsent one of its subject. Keeping its `number` means no news."""
        row = number, destination, item.subject, item.is_urgent, json.dumps(vars(item))
        self._db.execute("REPLACE INTO waiting VALUES (?, ?, ?, ?, ?)", row)

    def remove(self, sent: Collection[Waiting]) -> None:
        self._db.executemany("DELETE FROM waiting WHERE number = ?", [(each.number,) for each in sent])

    def waiting_counts(self) -> dict[str, int]:
        return dict(self._db.execute("SELECT destination, count(*) FROM waiting GROUP BY destination"))
