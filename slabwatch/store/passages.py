"""Stores and finds passages, and derives the data's clock from what is stored."""

from collections.abc import Iterator
from math import inf
from typing import NamedTuple

from pydantic_core import from_json

from slabwatch.observations.passage import Passage
from slabwatch.store.database import Store
from slabwatch.store.json_form import JsonForm, Key, pairs

SAME_TRAIN_S, SAME_PLACE_M = 2.0, 300.0
"""Two passages in one direction are the same train if they start, or end, this close in time and place.

Replaying a recording from another starting point can shift a train by up to these seconds and metres.
"""
LONGEST_PASSAGE_S = 4 * 3600.0
"""No train is assumed to stay on the fibre for longer than this many seconds."""

PASSAGE_FORM = JsonForm(
    Passage, "id", "start", "end", "direction", "speed_kmh", "length_m", "from_m", "to_m", "partial",
    "mapped", "map_version", Key("loops", load=pairs), "track",
)  # fmt: skip


class PassageSummary(NamedTuple):
    """The few fields of a stored passage that a place's history needs."""

    id: str
    start: float
    direction: int
    tracked: int
    speed_kmh: float | None
    track: int | None
    map_version: str


def add_passage(store: Store, passage: Passage) -> bool:
    """Store a passage unless the same train is already stored, and return whether it was new."""
    tracked = passage.tracked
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


def update_passage(store: Store, passage: Passage) -> None:
    """Store a passage again, as when its track has been recognised since it ended."""
    store.db.execute("UPDATE passages SET body = ? WHERE id = ?", (PASSAGE_FORM.dumps(passage), passage.id))


def passages(store: Store, since: float = -inf, until: float = inf) -> Iterator[Passage]:
    """Iterate over the passages that started between two times, oldest first."""
    query = "SELECT body FROM passages WHERE start >= ? AND start < ? ORDER BY start"
    return (_passage(body) for (body,) in store.db.execute(query, (since, until)))


def passage_summaries(store: Store, since: float, until: float) -> Iterator[PassageSummary]:
    """Summarise the passages that started between two times, which is quicker than reading them whole."""
    query = """SELECT id, start, direction, tracked, json_extract(body, '$.speed_kmh'),
            json_extract(body, '$.track'), json_extract(body, '$.map_version')
        FROM passages WHERE start >= ? AND start < ?"""
    return map(PassageSummary._make, store.db.execute(query, (since, until)))


def newest_passages(store: Store, count: int) -> list[Passage]:
    """Return the passages that were stored most recently, newest first."""
    query = "SELECT body FROM passages ORDER BY rowid DESC LIMIT ?"
    return [_passage(body) for (body,) in store.db.execute(query, (count,))]


def newest_starts(store: Store, since: float, until: float, count: int) -> list[float]:
    """Return the start times of the last `count` passages that started between two times, newest first."""
    query = "SELECT start FROM passages WHERE start >= ? AND start < ? ORDER BY start DESC LIMIT ?"
    return [start for (start,) in store.db.execute(query, (since, until, count))]


def data_time(store: Store) -> float:
    """Return the present time on the data's clock, which is the time of the newest scored scan."""
    newest = store.db.execute("SELECT max(time) FROM sections").fetchone()[0]
    return -inf if newest is None else float(newest)


def latest_valid_time(store: Store) -> float:
    """Return the latest believable time.

    Anything stored with a time beyond the latest believable one came from a clock that has since been set
    back.
    """
    last = store.db.execute('SELECT "end" FROM passages ORDER BY rowid DESC LIMIT 1').fetchone()
    return max(data_time(store), last[0]) + LONGEST_PASSAGE_S if last else inf


def find_passage(store: Store, passage_id: str) -> Passage | None:
    row = store.db.execute("SELECT body FROM passages WHERE id = ?", (passage_id,)).fetchone()
    return _passage(row[0]) if row else None


def _passage(body: str) -> Passage:
    return PASSAGE_FORM.from_object(from_json(body))  # pydantic's parser is faster than json's
