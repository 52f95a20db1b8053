"""Stores the planned work that people have announced."""

from dataclasses import replace
from datetime import time

from slabwatch.errors import SlabwatchError
from slabwatch.site.planned_work import Window, Work
from slabwatch.store.database import Store
from slabwatch.store.json_form import JsonForm, Key
from slabwatch.times import parse_zone

_WINDOW = JsonForm(
    Window,
    Key("opens", load=time.fromisoformat, dump=time.isoformat),
    Key("closes", load=time.fromisoformat, dump=time.isoformat),
    Key("zone", load=parse_zone, dump=str),
    Key("days", load=tuple),
)


def add_work(
    store: Store,
    from_m: float,
    to_m: float,
    start: float,
    end: float,
    who: str,
    note: str,
    track: int | None = None,
    window: Window | None = None,
) -> Work:
    """Store planned work, and return it with its new id."""
    row = (from_m, to_m, start, end, who, note, track)
    query = "INSERT INTO works VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, NULL)"
    return Work(
        store.db.execute(query, (*row, window and _WINDOW.dumps(window))).lastrowid or 0, *row, window
    )


def end_work(store: Store, work_id: int, time: float, who: str) -> None:
    """End planned work at this time. Work that has not begun is left with no duration."""
    query = """UPDATE works SET "end" = max(start, min("end", ?1)),
        ended_by = CASE WHEN "end" > max(start, ?1) THEN ?2 ELSE ended_by END WHERE id = ?3"""
    if not store.db.execute(query, (time, who, str(work_id))).rowcount:  # as text, an id cannot overflow
        raise SlabwatchError(f"no planned work {work_id}; `slabwatch work list` shows it all")


def move_work(store: Store, work_id: int, from_m: float, to_m: float) -> None:
    """Change the stretch of planned work, as when the site gets its first track map."""
    store.db.execute("UPDATE works SET from_m = ?, to_m = ? WHERE id = ?", (from_m, to_m, work_id))


def works(store: Store) -> list[Work]:
    """Return all planned work, past and future, in order of its start."""
    return [
        replace(Work(*row), window=window and _WINDOW.loads(window), ended_by=ended_by)
        for *row, window, ended_by in store.db.execute("SELECT * FROM works ORDER BY start")
    ]
