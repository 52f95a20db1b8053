"""What is new in the folder into which inspections are dropped."""

import json
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

SETTLED_S = 5.0
"""A file that has not changed for this long has finished being copied."""
POLL_S = 0.25
UNFINISHED = (".part", ".partial", ".tmp", ".crdownload", ".filepart")


def entries(folder: Path) -> list[Path]:
    """Without hidden files, spreadsheets' locks and downloads under way."""
    return sorted(
        path
        for path in folder.iterdir()
        if path.name[0] not in ".~" and path.suffix.lower() not in UNFINISHED and path.name != "Thumbs.db"
    )


def files_of(source: Path) -> list[Path]:
    """A folder holds one run in several files."""
    return [path for path in entries(source) if path.is_file()] if source.is_dir() else [source]


def label(path: Path) -> str:
    """Its name, with any bytes that are not UTF-8 spelt out."""
    return path.absolute().name.encode(errors="surrogateescape").decode(errors="backslashreplace")


def stamp(source: Path) -> str:
    """Differs once it has been written to."""
    return json.dumps(
        [(path.name, (status := path.stat()).st_size, status.st_mtime_ns) for path in files_of(source)]
    )


def arrivals(folder: Path, taken: Mapping[str, str], wait_s: float) -> Iterator[tuple[Path, str | None]]:
    """Each new or changed entry with its stamp, once it is whole; with None if it is not within `wait_s`."""
    waiting: dict[Path, tuple[str, float]] = {}
    for path in entries(folder):
        with suppress(FileNotFoundError):
            if files_of(path) and (now := stamp(path)) != taken.get(label(path)):
                # A copy can carry its source's modification time, but not its change time.
                idle_s = time.time() - max(each.stat().st_ctime for each in (path, *files_of(path)))
                waiting[path] = now, time.monotonic() - max(idle_s, 0)
    deadline = time.monotonic() + wait_s
    while waiting:
        for path, (seen, since) in list(waiting.items()):
            try:
                now = stamp(path)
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
