"""A connection to the SQLite file in the state folder."""

import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Self

from slabwatch.errors import SlabwatchError
from slabwatch.store.upgrade import is_current, migrate, upgrade

FILE_NAME = "slabwatch.db"
BUSY_TIMEOUT_S = 20.0
"""How long a connection waits for another one's transaction to end."""


class Store:
    """One connection to a site's store, for one thread.

    Opening a connection upgrades a store of an earlier release.

    A `read_only` store refuses every write. If the site has no store yet, a `read_only` connection reads as
    empty and creates no file.
    """

    def __init__(self, folder: Path, *, read_only: bool = False) -> None:
        self.folder, path = folder, folder / FILE_NAME
        if read_only and not path.exists():
            self.db = sqlite3.connect(":memory:", isolation_level=None)
            migrate(self.db)
        else:
            folder.mkdir(parents=True, exist_ok=True)
            try:
                while (db := _connect_if_current(path)) is None:
                    upgrade(path)
            except sqlite3.DatabaseError as error:
                raise SlabwatchError(f"{path}: {error}") from error
            self.db = db
        if read_only:
            self.db.execute("PRAGMA query_only = ON")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.db.close()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Take the write lock at once, so that what is read inside cannot change before the commit."""
        self.db.execute("BEGIN IMMEDIATE")
        with self.db:
            yield

    def changed_elsewhere(self) -> int:
        """A number that changes whenever another connection commits."""
        return int(self.db.execute("PRAGMA data_version").fetchone()[0])


def _connect_if_current(path: Path) -> sqlite3.Connection | None:
    with ExitStack() as cleanup:
        db = sqlite3.connect(path, BUSY_TIMEOUT_S, isolation_level=None)
        cleanup.callback(db.close)
        try:
            if not is_current(db, path):
                return None
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY:
                raise
            return None  # only a long upgrade shuts readers out, and `upgrade` waits for that one to end
        cleanup.pop_all()
        return db
