"""What has been learned of each section, and the coverage that follows from it."""

from typing import NamedTuple

from slabwatch.store.database import Store


class Basis(NamedTuple):
    """What the watches were learned from. When it changes they are learned again."""

    maps: str
    bands: int
    simulated: bool


def learned_from(store: Store) -> Basis | None:
    fields = store.fact("learned_from")
    return Basis(*fields) if fields else None


def save_watch(store: Store, section: int, time: float, coverage: bytes, state: bytes) -> None:
    store.db.execute("REPLACE INTO watches VALUES (?, ?, ?, ?)", (section, time, coverage, state))


def watch_states(store: Store) -> dict[int, bytes]:
    return dict(store.db.execute("SELECT section, state FROM watches"))


def coverages(store: Store) -> list[tuple[int, float, bytes]]:
    """Each section, the time of its last scan, and a `Cover` for each of its fragments."""
    return store.db.execute("SELECT section, time, coverage FROM watches ORDER BY section").fetchall()


def start_afresh(store: Store, basis: Basis) -> None:
    store.set_fact("learned_from", basis)
    store.db.execute("DELETE FROM watches")
