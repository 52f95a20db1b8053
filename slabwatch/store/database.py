"""A connection to the SQLite file in the state folder."""

import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Self

from slabwatch.store.checkpoints import checkpoint_if_due, connect_existing
from slabwatch.store.loss import RESTORE, StoreLostError, explain, had_store, lost, remember_store
from slabwatch.store.upgrade import is_current, migrate, upgrade

FILE_NAME = "slabwatch.db"
BUSY_TIMEOUT_S = 20.0
"""How long a connection waits for another one's transaction to end."""


class Store:
    """One connection to a site's store, for one thread.

    Opening a connection upgrades a store of an earlier release.

    A `read_only` store refuses every write, and never creates a store. It reads as empty if the site has
    never had one, and raises `StoreLostError` if the site has lost it. Any other connection starts a new
    store in place of a lost one and says so, because monitoring must go on.
    """

    def __init__(self, folder: Path, *, read_only: bool = False) -> None:
        self.folder, self._path = folder, folder / FILE_NAME
        self.exists = not read_only or had_store(folder) or self._path.exists()
        """False if the site has no store yet, and this one only stands in for it."""
        if self.exists:
            try:
                self._open(read_only)
            except sqlite3.DatabaseError as error:
                raise explain(error, str(self._path)) from error
        else:
            self.db = sqlite3.connect(":memory:", isolation_level=None)
            migrate(self.db)
        if read_only:
            self.db.execute("PRAGMA query_only = ON")

    def _open(self, read_only: bool) -> None:
        path = self._path
        if read_only and not path.exists():
            raise lost(path)
        while (db := _connect_if_current(path)) is None:
            upgrade(path, may_create=not read_only)
        self.db, self._inode = db, path.stat().st_ino
        if not read_only:
            remember_store(self.folder)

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
        checkpoint_if_due(self.db, self._path)

    def require_in_place(self) -> None:
        """Raise `StoreLostError` if the file has been deleted, emptied or replaced since it was opened.

        SQLite would go on writing to a deleted file, which nobody else can read.
        """
        with suppress(FileNotFoundError):
            if (status := self._path.stat()).st_ino == self._inode and status.st_size:
                return
        raise StoreLostError(f"{self._path} was deleted, emptied or replaced while in use; {RESTORE}")

    def changed_elsewhere(self) -> int:
        """A number that changes whenever another connection commits."""
        return int(self.db.execute("PRAGMA data_version").fetchone()[0])


def _connect_if_current(path: Path) -> sqlite3.Connection | None:
    if not path.exists():
        return None
    with ExitStack() as cleanup:
        db = connect_existing(path, BUSY_TIMEOUT_S)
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
