"""The scans that arrived while the baselines were being relearned, and that are yet to be scored."""

from slabwatch.store.database import Store

_WAITING = "waiting_scans CROSS JOIN scans ON scans.id = scan"


def add(store: Store, scan_id: int) -> None:
    store.db.execute("INSERT INTO waiting_scans VALUES (?)", (scan_id,))


def count(store: Store) -> int:
    return int(store.db.execute("SELECT count(*) FROM waiting_scans").fetchone()[0])


def first_train(store: Store) -> str | None:
    """The id of the passage that has waited longest."""
    row = store.db.execute(f"SELECT passage_id FROM {_WAITING} ORDER BY scan LIMIT 1").fetchone()
    return row[0] if row else None


def has_train(store: Store, passage_id: str) -> bool:
    query = "SELECT 1 FROM scans JOIN waiting_scans ON scan = id WHERE passage_id = ?"
    return store.db.execute(query, (passage_id,)).fetchone() is not None


def remove_train(store: Store, passage_id: str) -> None:
    query = "DELETE FROM waiting_scans WHERE scan IN (SELECT id FROM scans WHERE passage_id = ?)"
    store.db.execute(query, (passage_id,))


def last_kind(store: Store) -> tuple[int, bool] | None:
    """The number of bands of the last scan to wait, and whether it is simulated."""
    row = store.db.execute(f"SELECT bands, simulated FROM {_WAITING} ORDER BY scan DESC LIMIT 1").fetchone()
    return row and (row[0], bool(row[1]))
