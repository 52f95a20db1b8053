"""Stores the planned work that people have announced."""

from slabwatch.errors import SlabwatchError
from slabwatch.site.knowledge import Work
from slabwatch.store.database import Store


def add_work(store: Store, from_m: float, to_m: float, start: float, end: float, who: str, note: str) -> Work:
    """Store planned work, and return it with its new id."""
    row = (from_m, to_m, start, end, who, note)
    return Work(
        store.db.execute("INSERT INTO works VALUES (NULL, ?, ?, ?, ?, ?, ?)", row).lastrowid or 0, *row
    )


def end_work(store: Store, work_id: int, time: float) -> None:
    """End planned work at this time. Work that has not begun is left with no duration."""
    query = 'UPDATE works SET "end" = max(start, min("end", ?)) WHERE id = ?'
    if not store.db.execute(query, (time, str(work_id))).rowcount:  # as text, an id cannot overflow
        raise SlabwatchError(f"no planned work {work_id}; `slabwatch work list` shows it all")


def move_work(store: Store, work_id: int, from_m: float, to_m: float) -> None:
    """Change the stretch of planned work, as when the site gets its first track map."""
    store.db.execute("UPDATE works SET from_m = ?, to_m = ? WHERE id = ?", (from_m, to_m, work_id))


def works(store: Store) -> list[Work]:
    """Return all planned work, past and future, in order of its start."""
    return [Work(*row) for row in store.db.execute("SELECT * FROM works ORDER BY start")]
