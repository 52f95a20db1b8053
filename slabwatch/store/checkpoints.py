"""Copies SQLite's write-ahead log (WAL) into the store's file, at a moment when nobody can write.

SQLite before 3.51.3 can lose a transaction, and so corrupt the file, if one connection commits while another
begins a checkpoint (sqlite.org/wal.html, "The WAL-Reset Bug"). Its automatic checkpoints allow that, because
they run after the write lock is released. So they are turned off, and Slabwatch's own are made under the
write lock. The checkpoint that the last connection makes as it closes is safe, because it locks the file.
"""

import sqlite3
from contextlib import closing, suppress
from pathlib import Path

MAX_LOG_BYTES = 4 << 20
"""A checkpoint is made when the log is larger than this, which is about SQLite's own default."""


def connect_existing(path: Path, timeout_s: float) -> sqlite3.Connection:
    """Connect to a file without creating it, and with automatic checkpoints turned off."""
    db = sqlite3.connect(f"{path.absolute().as_uri()}?mode=rw", timeout_s, isolation_level=None, uri=True)
    db.execute("PRAGMA wal_autocheckpoint = 0")
    # The commit after a checkpoint then cuts the log down, so that its size says when the next one is due.
    db.execute(f"PRAGMA journal_size_limit = {MAX_LOG_BYTES}")
    return db


def checkpoint_if_due(db: sqlite3.Connection, path: Path) -> None:
    """Make a checkpoint if the log has grown large. `db` must not be in a transaction.

    This never waits or fails. If another connection is writing, or the disk is full, the next commit retries.
    """
    with suppress(FileNotFoundError, sqlite3.OperationalError):
        if Path(f"{path}-wal").stat().st_size <= MAX_LOG_BYTES:
            return
        # A connection cannot checkpoint inside a transaction, so a second one holds the write lock.
        with closing(connect_existing(path, 0)) as lock_holder:
            lock_holder.execute("BEGIN IMMEDIATE")
            db.execute("PRAGMA wal_checkpoint(PASSIVE)")
