"""The events that wait to be sent to Redis. Each is queued in the transaction that causes it."""

from slabwatch.store.database import Store


def queue(store: Store, stream: str, event: str) -> None:
    """Queue an event for a Redis stream. Call this in the transaction that stores the event's cause."""
    store.db.execute("INSERT INTO outbox VALUES (NULL, ?, ?)", (stream, event))


def oldest(store: Store, count: int) -> list[tuple[int, str, str]]:
    """Return the sequence number, Redis stream and text of the oldest waiting events."""
    return store.db.execute("SELECT * FROM outbox ORDER BY seq LIMIT ?", (count,)).fetchall()


def forget(store: Store, up_to: int) -> None:
    """Delete the events up to this sequence number, once Redis has taken them."""
    store.db.execute("DELETE FROM outbox WHERE seq <= ?", (up_to,))


def backlog(store: Store) -> int:
    """Return the number of events that are waiting."""
    return int(store.db.execute("SELECT count(*) FROM outbox").fetchone()[0])
