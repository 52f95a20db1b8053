"""Brings a store up to the newest schema version: all at once or not at all, and after keeping a copy."""

import json
import os
import shutil
import sqlite3
import sys
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from slabwatch.errors import SlabwatchError
from slabwatch.store.fsync import sync
from slabwatch.store.locks import folder_lock
from slabwatch.store.loss import RESTORE, had_store, lost
from slabwatch.store.migrations import MIGRATIONS

IN_USE_TIMEOUT_S = 5.0
"""How long an upgrade waits for other programs to close the store.

The wait is long enough for a short command that has the store open to end.
"""


class UpgradeRefusedError(SlabwatchError):
    """The store needs an upgrade that cannot be made just now. The message says what to do."""


def is_current(db: sqlite3.Connection, path: Path) -> bool:
    """Whether the store needs no upgrade. A store from a later release is refused."""
    version = _version(db)
    if version > len(MIGRATIONS):
        raise SlabwatchError(f"{path} was written by a newer Slabwatch; upgrade this one")
    return version == len(MIGRATIONS)


def upgrade(path: Path, *, may_create: bool = True) -> None:
    """Create the store at `path`, or migrate it. The caller must have no connection to it open."""
    with folder_lock(path.parent, "schema", wait=True):
        existed = path.exists() or had_store(path.parent)
        with closing(sqlite3.connect(path, IN_USE_TIMEOUT_S, isolation_level=None)) as db:
            if is_current(db, path):  # another process did it while this one waited for the lock
                return
            is_new = _version(db) == 0
            if is_new and not may_create:
                raise lost(path)
            db.execute("PRAGMA journal_mode = WAL")
            if not is_new:
                _shut_out_other_programs(db, path)
                _keep_copy(db, path)
            db.execute("PRAGMA wal_autocheckpoint = 0")  # see `checkpoints`
            migrate(db)
            if is_new:
                _record_creation(db, path, replaces_lost=existed)


def _record_creation(db: sqlite3.Connection, path: Path, replaces_lost: bool) -> None:
    """Write the fact `NEW_STORE`, from which the daemon learns whether it must report a loss."""
    db.execute("INSERT INTO facts VALUES ('new_store', ?)", (json.dumps({"replaces_lost": replaces_lost}),))
    if replaces_lost:
        _say(
            f"This site has lost its store, so a new one is started in {path}. To go back, {RESTORE}.",
            "error",
        )


def _say(notice: str, level: str) -> None:
    print(notice if sys.stderr.isatty() else json.dumps({"event": notice, "level": level}), file=sys.stderr)


def migrate(db: sqlite3.Connection) -> None:
    """Run all the missing migrations in one transaction, so that a kill leaves the old version whole."""
    db.execute("BEGIN IMMEDIATE")
    with db:
        for steps in MIGRATIONS[_version(db) :]:
            for step in steps:
                if isinstance(step, str):
                    for statement in _statements(step):
                        db.execute(statement)
                else:
                    step(db)
        db.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")


def _version(db: sqlite3.Connection) -> int:
    return int(db.execute("PRAGMA user_version").fetchone()[0])


def _statements(script: str) -> Iterator[str]:
    """Split an SQL script into statements, because `executescript` would commit the open transaction."""
    statement = ""
    for piece in script.split(";"):
        statement += f"{piece};"
        if sqlite3.complete_statement(statement):
            yield statement
            statement = ""


def _shut_out_other_programs(db: sqlite3.Connection, path: Path) -> None:
    """Lock the file until `db` is closed.

    SQLite grants an exclusive lock only if no other connection is open.

    Without the exclusive lock, an older daemon that was left running would go on writing data in the old
    format into the upgraded store.
    """
    db.execute("PRAGMA locking_mode = EXCLUSIVE")
    try:
        db.execute("BEGIN EXCLUSIVE")
    except sqlite3.OperationalError as error:
        if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY:
            raise
        raise UpgradeRefusedError(
            f"{path} must be upgraded for this version of Slabwatch, but another program has it open."
            " Restart the daemon, which is probably still the older version, or stop that program"
        ) from None
    db.execute("COMMIT")


def _keep_copy(db: sqlite3.Connection, path: Path) -> None:
    """Copy the store to `slabwatch.db.version-N`. The copy gets its final name only when it is complete."""
    copy = path.with_name(f"{path.name}.version-{_version(db)}")
    partial = path.with_name(f"{copy.name}.partial")
    partial.unlink(missing_ok=True)
    needed, free = path.stat().st_size, shutil.disk_usage(path.parent).free
    if needed > free:
        raise UpgradeRefusedError(
            f"{path} must be upgraded for this version of Slabwatch, and a copy of it is kept first."
            f" The copy needs {needed / 1e6:,.0f} MB, but the disk has {free / 1e6:,.0f} MB free; make room"
        )
    _say(f"Upgrading the store. The old one is kept as {copy}.", "info")
    try:
        status = path.stat()
        partial.touch(status.st_mode & 0o777)
        if os.geteuid() == 0:
            os.chown(partial, status.st_uid, status.st_gid)
        db.execute("VACUUM INTO ?", (str(partial),))
        with closing(sqlite3.connect(partial)) as kept:
            kept.execute("PRAGMA journal_mode = WAL")
        sync(partial)
        partial.replace(copy)
    finally:
        partial.unlink(missing_ok=True)
    sync(path.parent)
