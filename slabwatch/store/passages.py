"""Stored passages."""

from collections.abc import Iterator
from math import inf

from pydantic_core import from_json

from slabwatch.observations.passage import Passage
from slabwatch.store.database import Store
from slabwatch.store.json_form import JsonForm, Key, pairs

SAME_TRAIN_S, SAME_PLACE_M = 2.0, 300.0
"""The same recording, replayed from another starting point, places a train this much alike."""
LONGEST_PASSAGE_S = 4 * 3600.0

PASSAGE_FORM = JsonForm(
    Passage, "id", "start", "end", "direction", "speed_kmh", "length_m", "from_m", "to_m", "partial",
    "mapped", "map_version", Key("loops", load=pairs),
)  # fmt: skip


def add_passage(store: Store, passage: Passage) -> bool:
    """Store it, unless that train is stored already; say whether it was new."""
    tracked = passage.speed_kmh is not None
    ends = (("start", passage.start, "from_m"), ('"end"', passage.end, "to_m"))
    for column, time, place in ends if tracked else ():
        for (body,) in store.db.execute(
            f"SELECT body FROM passages WHERE {column} BETWEEN ? AND ? AND direction = ? AND tracked",
            (time - SAME_TRAIN_S, time + SAME_TRAIN_S, passage.direction),
        ):
            # Two trains far apart share a start or an end when the recording does.
            if abs(getattr(_passage(body), place) - getattr(passage, place)) < SAME_PLACE_M:
                return False
    row = (passage.id, passage.start, passage.end, passage.direction, tracked, PASSAGE_FORM.dumps(passage))
    return store.db.execute("INSERT OR IGNORE INTO passages VALUES (?, ?, ?, ?, ?, ?)", row).rowcount > 0


def passages(store: Store, since: float = -inf, until: float = inf) -> Iterator[Passage]:
    query = "SELECT body FROM passages WHERE start >= ? AND start < ? ORDER BY start"
    return (_passage(body) for (body,) in store.db.execute(query, (since, until)))


def headings(store: Store, since: float, until: float) -> Iterator[tuple[str, float, int, float | None, str]]:
    """Each passage's id, start, direction, speed and map version, which are quicker to read than all."""
    query = """SELECT id, start, direction,
            json_extract(body, '$.speed_kmh'), json_extract(body, '$.map_version')
        FROM passages WHERE start >= ? AND start < ?"""
    return store.db.execute(query, (since, until))


def newest_passages(store: Store, count: int) -> list[Passage]:
    """The last to be stored, last first."""
    query = "SELECT body FROM passages ORDER BY rowid DESC LIMIT ?"
    return [_passage(body) for (body,) in store.db.execute(query, (count,))]


def data_time(store: Store) -> float:
    """The newest moment that the stored scans have reached."""
    newest = store.db.execute("SELECT max(time) FROM sections").fetchone()[0]
    return -inf if newest is None else float(newest)


def horizon(store: Store) -> float:
    """What is stored with a later time than this came from a clock that has since been set back."""
    last = store.db.execute('SELECT "end" FROM passages ORDER BY rowid DESC LIMIT 1').fetchone()
    return max(data_time(store), last[0]) + LONGEST_PASSAGE_S if last else inf


def find_passage(store: Store, passage_id: str) -> Passage | None:
    row = store.db.execute("SELECT body FROM passages WHERE id = ?", (passage_id,)).fetchone()
    return _passage(row[0]) if row else None


def _passage(body: str) -> Passage:
    return PASSAGE_FORM.from_object(from_json(body))  # pydantic's parser is faster than json's
