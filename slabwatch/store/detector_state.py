"""What has been learned of each section from its scans, and the coverage that follows from it.

All of this is derived, so it is never migrated for a change of method: it is relearned from the scans.
"""

from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from slabwatch.store.database import Store
from slabwatch.store.facts import LEARNING_BASIS, LearningBasis


class PackedState(NamedTuple):
    """The arrays of one part of a section's scorer, as safetensors, and the version of their meaning."""

    version: int
    arrays: bytes


def save_section(
    store: Store, section: int, time: float, coverage: bytes, state: Mapping[str, PackedState]
) -> None:
    """Store a section's coverage and its state by part, as they are after the scan at `time`."""
    store.db.execute("REPLACE INTO sections VALUES (?, ?, ?)", (section, time, coverage))
    rows = [(section, part, packed.version, packed.arrays) for part, packed in state.items()]
    store.db.executemany("REPLACE INTO section_state VALUES (?, ?, ?, ?)", rows)


def section_states(store: Store) -> dict[int, dict[str, PackedState]]:
    """The stored state of every section, by part."""
    states: dict[int, dict[str, PackedState]] = defaultdict(dict)
    for section, part, version, arrays in store.db.execute("SELECT * FROM section_state"):
        states[section][part] = PackedState(version, arrays)
    return states


def coverages(store: Store) -> list[tuple[int, float, bytes]]:
    """Each section, the time of its last scan, and a `Cover` for each of its fragments."""
    return store.db.execute("SELECT section, time, coverage FROM sections ORDER BY section").fetchall()


def start_afresh(store: Store, basis: LearningBasis) -> None:
    """Delete all that was learned, and note what the state that is saved next was learned from."""
    LEARNING_BASIS.write(store, basis)
    store.db.execute("DELETE FROM sections")
    store.db.execute("DELETE FROM section_state")
