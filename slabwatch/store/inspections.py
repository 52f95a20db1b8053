"""The geometry car's tracks, inspections and inbox."""

import json
from dataclasses import dataclass
from typing import Any

from slabwatch.store.database import Store


@dataclass(frozen=True)
class Track:
    name: str
    reference: str
    """The digest of its reference run."""
    source: str


@dataclass(frozen=True)
class Inspection:
    id: int
    track: str
    digest: str
    source: str
    time: float
    body: dict[str, Any]
    """`from_m`, `to_m` and `unassessed`, `dated`, `risen_mm`, and whatever else there is to show of it."""

    @property
    def is_dated(self) -> bool:
        """Otherwise its time is only that of its file."""
        return bool(self.body.get("dated", True))

    @property
    def risen_mm(self) -> dict[str, float] | None:
        """By the metre, wherever an arch would not count as gone. None if it cannot show one to be gone."""
        return self.body.get("risen_mm")

    def assessed(self, chainage_m: float) -> bool:
        left_out = (each for each in self.body["unassessed"] if each["rail"] == "both")
        within: bool = self.body["from_m"] <= chainage_m <= self.body["to_m"]
        return within and not any(each["from_m"] <= chainage_m <= each["to_m"] for each in left_out)


def tracks(store: Store) -> list[Track]:
    return [Track(*row) for row in store.db.execute("SELECT * FROM tracks ORDER BY name")]


def save_track(store: Store, track: Track) -> None:
    store.db.execute("REPLACE INTO tracks VALUES (?, ?, ?)", (track.name, track.reference, track.source))
    store.db.execute("DELETE FROM inbox WHERE refusal IS NOT NULL")  # the new reference may suit them


def inspections(store: Store) -> list[Inspection]:
    """Oldest first."""
    rows = store.db.execute("SELECT * FROM inspections ORDER BY time, id")
    return [Inspection(*row[:-1], json.loads(row[-1])) for row in rows]  # type: ignore[call-arg]


def add_inspection(
    store: Store, track: str, digest: str, source: str, time: float, body: dict[str, Any]
) -> int:
    """It takes the place of the same run, and of one with the same name and date, such as a part copy."""
    same = "FROM inspections WHERE track = ?1 AND (digest = ?2 OR (source = ?3 AND time = ?4))"
    row = (track, digest, source, time)
    store.db.execute(f"DELETE FROM readings WHERE inspection IN (SELECT id {same})", row)
    store.db.execute(f"DELETE {same}", row)
    insert = "INSERT INTO inspections VALUES (NULL, ?, ?, ?, ?, ?)"
    return store.db.execute(insert, (*row, json.dumps(body, allow_nan=False))).lastrowid or 0


def inbox_entries(store: Store) -> dict[str, tuple[str, str | None]]:
    """By name: how each looked when it was taken, and why it was refused."""
    return {name: (stamp, refusal) for name, stamp, refusal in store.db.execute("SELECT * FROM inbox")}


def note_inbox_entry(store: Store, name: str, stamp: str, refusal: str | None) -> None:
    store.db.execute("REPLACE INTO inbox VALUES (?, ?, ?)", (name, stamp, refusal))
