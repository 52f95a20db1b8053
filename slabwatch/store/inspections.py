"""Stores the geometry car's tracks and inspections, and which files of the inbox have been read."""

from dataclasses import dataclass
from typing import Any

from slabwatch.store.database import Store
from slabwatch.store.json_form import JsonForm


@dataclass(frozen=True)
class Track:
    """One track that the geometry car inspects, and the reference with which its runs are compared."""

    name: str
    reference: str
    """The hash that identifies the track's reference run, with which later inspections are compared."""
    source: str


@dataclass(frozen=True)
class StoredUnassessedStretch:
    """Track on which an inspection could not be compared with its reference."""

    from_m: float
    to_m: float
    rail: str
    """`left`, `right` or `both`."""
    reason: str


@dataclass(frozen=True)
class InspectionResult:
    """What came of comparing one inspection with its track's reference."""

    from_m: float
    to_m: float
    compared_m: int
    arches: int
    agreement: list[dict[str, Any]]
    """For each rail, how well the inspection agrees with the reference.

    The agreement is shown to users, and decides nothing.
    """
    reference: str
    model_version: str
    unassessed: tuple[StoredUnassessedStretch, ...]
    day: str
    """The inspection's date, as in 2026-07-15, which stays the same if the site's time zone changes."""
    dated: bool
    """Whether the inspection's date is known. An undated inspection is given the time of its file."""
    risen_mm: dict[str, float] | None
    """How far the rail has risen since the reference, at each metre where the rise is too large for an arch
    there to count as gone.

    The value is None if the inspection cannot show that an arch has gone: it is undated, or had another
    reference.
    """
    reference_digest: str | None


_UNASSESSED_FORM = JsonForm(StoredUnassessedStretch, "from_m", "to_m", "rail", "reason")
RESULT_FORM = JsonForm(
    InspectionResult, "from_m", "to_m", "compared_m", "arches", "agreement", "reference", "model_version",
    _UNASSESSED_FORM.listed_under("unassessed"), "day", "dated", "risen_mm", "reference_digest",
)  # fmt: skip


@dataclass(frozen=True)
class Inspection:
    """One run of the geometry car that the site has compared with its reference."""

    id: int
    track: str
    digest: str
    source: str
    time: float
    result: InspectionResult

    def assessed(self, chainage_m: float) -> bool:
        """Whether at least one rail was compared with the reference at this chainage."""
        left_out = (each for each in self.result.unassessed if each.rail == "both")
        within = self.result.from_m <= chainage_m <= self.result.to_m
        return within and not any(each.from_m <= chainage_m <= each.to_m for each in left_out)


def tracks(store: Store) -> list[Track]:
    return [Track(*row) for row in store.db.execute("SELECT * FROM tracks ORDER BY name")]


def save_track(store: Store, track: Track) -> None:
    """Store a track with its reference.

    Inbox files that were refused are then tried again, since the new reference may suit them.
    """
    store.db.execute("REPLACE INTO tracks VALUES (?, ?, ?)", (track.name, track.reference, track.source))
    store.db.execute("DELETE FROM inbox WHERE refusal IS NOT NULL")


def rename_track(store: Store, old: str, new: str) -> None:
    """Rename a track in its inspections and arches too, and have refused inbox files tried again."""
    for table, column in (("tracks", "name"), ("inspections", "track"), ("arches", "track")):
        store.db.execute(f"UPDATE {table} SET {column} = ? WHERE {column} = ?", (new, old))
    store.db.execute("DELETE FROM inbox WHERE refusal IS NOT NULL")


def delete_track(store: Store, name: str) -> None:
    """Delete a track with its inspections, arches and measurements, but not its cases."""
    store.db.execute("DELETE FROM readings WHERE arch IN (SELECT id FROM arches WHERE track = ?)", (name,))
    for table, column in (("arches", "track"), ("inspections", "track"), ("tracks", "name")):
        store.db.execute(f"DELETE FROM {table} WHERE {column} = ?", (name,))


def delete_inspection(store: Store, number: int) -> None:
    """Delete an inspection and its measurements of arches."""
    store.db.execute("DELETE FROM readings WHERE inspection = ?", (number,))
    store.db.execute("DELETE FROM inspections WHERE id = ?", (number,))


def inspections(store: Store, track: str | None = None) -> list[Inspection]:
    """Return the stored inspections of one track or of all, oldest first."""
    rows = store.db.execute(
        "SELECT * FROM inspections WHERE ?1 IS NULL OR track = ?1 ORDER BY time, id", (track,)
    )
    return [Inspection(*row[:-1], RESULT_FORM.loads(row[-1])) for row in rows]  # type: ignore[call-arg]


def add_inspection(
    store: Store, track: str, digest: str, source: str, time: float, result: InspectionResult
) -> int:
    """Store an inspection and return its id.

    The new inspection replaces an earlier copy of the same run, and any run with the same name and date, such
    as a file that was read while half copied.
    """
    same = "FROM inspections WHERE track = ?1 AND (digest = ?2 OR (source = ?3 AND time = ?4))"
    row = (track, digest, source, time)
    store.db.execute(f"DELETE FROM readings WHERE inspection IN (SELECT id {same})", row)
    store.db.execute(f"DELETE {same}", row)
    insert = "INSERT INTO inspections VALUES (NULL, ?, ?, ?, ?, ?)"
    return store.db.execute(insert, (*row, RESULT_FORM.dumps(result))).lastrowid or 0


def inbox_entries(store: Store) -> dict[str, tuple[str, str | None]]:
    """Return, by name, each inbox entry's stamp (which changes with the file) from when it was read, and the
    reason if it was refused.
    """
    return {name: (stamp, refusal) for name, stamp, refusal in store.db.execute("SELECT * FROM inbox")}


def note_inbox_entry(store: Store, name: str, stamp: str, refusal: str | None) -> None:
    """Record that an inbox entry has been read, so that it is not read again until the file changes."""
    store.db.execute("REPLACE INTO inbox VALUES (?, ?, ?)", (name, stamp, refusal))
