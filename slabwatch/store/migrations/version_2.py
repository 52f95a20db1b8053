"""Version 2 of the store: every stored value has a name of its own, and scans can wait to be scored."""

import json
import sqlite3
from collections.abc import Callable
from typing import Any

TABLES = """
ALTER TABLE watches RENAME TO sections;
CREATE TABLE section_state (
    section INTEGER NOT NULL, part TEXT NOT NULL, version INTEGER NOT NULL, arrays BLOB NOT NULL,
    PRIMARY KEY (section, part));
CREATE TABLE waiting_scans (scan INTEGER PRIMARY KEY REFERENCES scans);
"""

STATE_ARRAYS = {
    "scorer": {
        "newest": "newest_time",
        "viewer.since": "repaired_at",
        "viewer.baseline.frozen": "baseline.frozen_db",
        "viewer.baseline.adapting": "baseline.adapting_db",
        "viewer.baseline.variance": "baseline.variance_db2",
        "viewer.baseline.count": "baseline.trains",
        "hearing.missed": "missed_trains",
        "hearing.cause": "missed_cause",
    },
    "change": {
        "change.baseline.frozen": "baseline.frozen_db",
        "change.baseline.adapting": "baseline.adapting_db",
        "change.baseline.variance": "baseline.variance_db2",
        "change.baseline.count": "baseline.trains",
        "change.accepted.rise_db": "accepted_db",
        "change.accepted.since": "accepted_at",
        "change.change.sums": "sudden_cusum",
        "change.decay.sums": "decay_cusum",
        "change.lately_db": "recent_rise_db",
        "change.daily_db": "daily_cycle_db",
        "change.spell_trains": "trains_by_time_of_day",
        "change.levels": "train_levels",
        "change.echo": "level_covariance",
    },
    "network": {"network.sums": "cusum"},
}
"""For each part of a section's learned state: the name that each array had, and the name that it gets."""


def split_section_state(db: sqlite3.Connection) -> None:
    """Store each detector's state apart from the others, under a version number."""
    for (section,) in db.execute("SELECT section FROM sections").fetchall():
        import safetensors.numpy  # here, so that making a new store does not import NumPy

        [packed] = db.execute("SELECT state FROM sections WHERE section = ?", (section,)).fetchone()
        old = safetensors.numpy.load(packed)
        for part, names in STATE_ARRAYS.items():
            arrays = safetensors.numpy.save({new: old[name] for name, new in names.items()})
            db.execute("INSERT INTO section_state VALUES (?, ?, 1, ?)", (section, part, arrays))
    db.execute("ALTER TABLE sections DROP COLUMN state")


def name_the_values_of_maps(db: sqlite3.Connection) -> None:
    for seq, body in db.execute("SELECT seq, body FROM maps").fetchall():
        named = _named(json.loads(body), "ties", "splices", "falls_from_m")
        db.execute("UPDATE maps SET body = ? WHERE seq = ?", (json.dumps(named), seq))


def name_the_values_of_facts(db: sqlite3.Connection) -> None:
    """Turn each fact that was a bare value or a list into a JSON object."""
    conversions: dict[str, Callable[[Any], dict[str, Any]]] = {
        "learned_from": lambda value: _named(value, "maps_version", "bands", "simulated"),
        "trained_on": lambda value: _named(value, "settings_digest", "data_digest", "live_version"),
        "track_map_file": lambda value: {"version": value},
        "respaced": lambda value: {"times": value},
        "ledger": lambda value: {
            "entries": [_named(row, "kind", "chainage_m", "found", "repaired", "note") for row in value]
        },
        "spacings": lambda value: {
            "spacings": [
                _named([*map(int, key.split()), *spacing], "section", "direction", "spacing_m", "by_fibre")
                for key, spacing in value.items()
            ]
        },
    }
    db.execute("DELETE FROM facts WHERE value = 'null'")
    for name, value in db.execute("SELECT name, value FROM facts").fetchall():
        if name in conversions:
            converted = json.dumps(conversions[name](json.loads(value)))
            db.execute("UPDATE facts SET value = ? WHERE name = ?", (converted, name))


def name_the_values_of_inspections(db: sqlite3.Connection) -> None:
    """Give every inspection the two keys that only some of them had."""
    for number, body in db.execute("SELECT id, body FROM inspections").fetchall():
        whole = {"risen_mm": None, "reference_digest": None} | json.loads(body)
        db.execute("UPDATE inspections SET body = ? WHERE id = ?", (json.dumps(whole), number))


def _named(values: list[Any], *keys: str) -> dict[str, Any]:
    return dict(zip(keys, values, strict=True))


STEPS = (
    TABLES,
    split_section_state,
    name_the_values_of_maps,
    name_the_values_of_facts,
    name_the_values_of_inspections,
)
