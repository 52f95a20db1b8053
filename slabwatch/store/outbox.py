"""Events that Redis has yet to take. They are queued in the transaction that causes them."""

from slabwatch.store.database import Store


def queue(store: Store, stream: str, event: str) -> None:
    store.db.execute("INSERT INTO outbox VALUES (NULL, ?, ?)", (stream, event))


def oldest(store: Store, count: int) -> list[tuple[int, str, str]]:
    """Each one's number, stream and event."""
    return store.db.execute("SELECT * FROM outbox ORDER BY seq LIMIT ?", (count,)).fetchall()


def forget(store: Store, up_to: int) -> None:
    store.db.execute("DELETE FROM outbox WHERE seq <= ?", (up_to,))


def backlog(store: Store) -> int:
    return int(store.db.execute("SELECT count(*) FROM outbox").fetchone()[0])
