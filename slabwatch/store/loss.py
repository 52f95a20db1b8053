"""Tells a site that has lost its store from a new one, and recognises a store that is damaged."""

import sqlite3
from contextlib import suppress
from pathlib import Path

from slabwatch.errors import SlabwatchError

RESTORE = "stop the daemon, and bring back the newest backup with `slabwatch restore FOLDER --replace`"
REPLACED = (
    "This site lost its store, and a new one was started, so its earlier cases are not known. To get them"
    f" back, {RESTORE}."
)
MARKER_TEXT = (
    "Slabwatch has kept a store here. While this file exists, a missing store is reported as lost.\n"
)


class StoreLostError(SlabwatchError):
    """The site's store is gone, emptied or damaged. The message points to `slabwatch restore`."""


def lost(path: Path) -> StoreLostError:
    """Return the error for a store that once existed, and is now missing or empty."""
    return StoreLostError(
        f"this site has lost its store, so its cases are not known: {path} is"
        f" {'empty' if path.exists() else 'missing'}; {RESTORE}."
        " Without a backup, `slabwatch run` starts afresh"
    )


def no_store(folder: Path) -> str:
    """Return the notice for a site that shows no sign of ever having had a store."""
    return (
        f"There is no store in {folder}, so nothing is known of this site's cases. `slabwatch run` makes one."
        " If the site had a store, bring it back with `slabwatch restore FOLDER`."
    )


def explain(error: sqlite3.DatabaseError, name: str = "the store") -> SlabwatchError:
    """Turn an error of SQLite's into one for the user, which points to `restore` if the file is damaged."""
    if getattr(error, "sqlite_errorcode", 0) & 0xFF in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
        return StoreLostError(f"{name} is damaged ({error}); {RESTORE}")
    return SlabwatchError(f"{name}: {error}")


def had_store(folder: Path) -> bool:
    """Whether a store has ever been kept in this state folder, even if the folder is now gone."""
    return any(marker.exists() for marker in _markers(folder))


def remember_store(folder: Path) -> None:
    """Leave the markers by which `had_store` knows of this folder's store, wherever they can be written."""
    for marker in _markers(folder):
        with suppress(OSError), marker.open("x") as file:
            file.write(MARKER_TEXT)


def _markers(folder: Path) -> tuple[Path, Path]:
    """One marker lies beside the folder, to outlive it. The other is for a parent that cannot be written."""
    return folder.parent / f".{folder.name}.had-store", folder / ".had-store"
