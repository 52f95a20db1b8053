"""Finds the new and changed files in the inbox, the folder into which users drop inspections."""

import json
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

SETTLED_S = 5.0
"""A file that has not changed for this many seconds is taken to have finished being copied."""
POLL_S = 0.25
"""The interval at which files that are still being copied are checked again."""
UNFINISHED = (".part", ".partial", ".tmp", ".crdownload", ".filepart")
"""The endings that browsers and copying tools give to a file that they are still writing."""


def entries(folder: Path) -> list[Path]:
    """List a folder, leaving out hidden files, spreadsheets' lock files and unfinished downloads."""
    return sorted(
        path
        for path in folder.iterdir()
        if path.name[0] not in ".~" and path.suffix.lower() not in UNFINISHED and path.name != "Thumbs.db"
    )


def files_of(source: Path) -> list[Path]:
    """Return the files of one run: those inside `source` if it is a folder, or else `source` itself."""
    return [path for path in entries(source) if path.is_file()] if source.is_dir() else [source]


def label(path: Path) -> str:
    """Return a path's last part as printable text, with any bytes that are not UTF-8 escaped."""
    return path.absolute().name.encode(errors="surrogateescape").decode(errors="backslashreplace")


def fingerprint(source: Path) -> str:
    """Return the names, sizes and modification times of a run's files, as text that changes when they do.

    The store keeps each fingerprint to recognise files already processed, so the fingerprint's format must
    not change.
    """
    return json.dumps(
        [(path.name, (status := path.stat()).st_size, status.st_mtime_ns) for path in files_of(source)]
    )


def arrivals(folder: Path, taken: Mapping[str, str], wait_s: float) -> Iterator[tuple[Path, str | None]]:
    """Yield each new or changed entry of the inbox with its `fingerprint`, once it has finished being copied.

    `taken` gives the `fingerprint` of each entry that was already processed, by name. An entry that is still
    changing after `wait_s` is yielded with None.
    """
    waiting: dict[Path, tuple[str, float]] = {}
    for path in entries(folder):
        with suppress(FileNotFoundError):
            if files_of(path) and (now := fingerprint(path)) != taken.get(label(path)):
                # A copy can carry its source's modification time, but not its change time.
                idle_s = time.time() - max(each.stat().st_ctime for each in (path, *files_of(path)))
                waiting[path] = now, time.monotonic() - max(idle_s, 0)
    deadline = time.monotonic() + wait_s
    while waiting:
        for path, (seen, since) in list(waiting.items()):
            try:
                now = fingerprint(path)
            except FileNotFoundError:
                del waiting[path]
                continue
            if now == seen and time.monotonic() - since >= SETTLED_S:
                del waiting[path]
                yield path, now
            elif time.monotonic() >= deadline:
                del waiting[path]
                yield path, None
            elif now != seen:
                waiting[path] = now, time.monotonic()
        time.sleep(POLL_S if waiting else 0)
