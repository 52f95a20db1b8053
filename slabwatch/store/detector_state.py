"""What has been learned of each section from its scans, and the coverage that follows from it.

The detectors' state is derived from the scans, so when a detector's method changes, its state is relearned
from the scans and not migrated.
"""

from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from slabwatch.store.database import Store
from slabwatch.store.facts import LEARNING_BASIS, LearningBasis


class PackedState(NamedTuple):
    """What one part of a section's scorer has learned, as arrays in the safetensors format, with a version
    number that changes when the arrays' meaning does.
    """

    version: int
    arrays: bytes


def save_coverage(store: Store, section: int, time: float, coverage: bytes) -> None:
    """Store a section's coverage, as it is after the scan at `time`."""
    store.db.execute("REPLACE INTO sections VALUES (?, ?, ?)", (section, time, coverage))


def save_state(store: Store, section: int, state: Mapping[str, PackedState]) -> None:
    """Store what each part of a section's scorer has learned."""
    rows = [(section, part, packed.version, packed.arrays) for part, packed in state.items()]
    store.db.executemany("REPLACE INTO section_state VALUES (?, ?, ?, ?)", rows)


def section_states(store: Store) -> dict[int, dict[str, PackedState]]:
    """The stored state of every section, by part."""
    states: dict[int, dict[str, PackedState]] = defaultdict(dict)
    for section, part, version, arrays in store.db.execute("SELECT * FROM section_state"):
        states[section][part] = PackedState(version, arrays)
    return states


def coverages(store: Store) -> list[tuple[int, float, bytes]]:
    """Each section, the time of its last scan, and a `FragmentState` for each (track, fragment)."""
    return store.db.execute("SELECT section, time, coverage FROM sections ORDER BY section").fetchall()


def start_afresh(store: Store, basis: LearningBasis) -> None:
    """Delete all that the detectors have learned, and record the track maps and the kind of scans from which
    they will learn again.
    """
    LEARNING_BASIS.write(store, basis)
    store.db.execute("DELETE FROM sections")
    store.db.execute("DELETE FROM section_state")
