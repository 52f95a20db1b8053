"""Version 2 of the store.

Every stored value has a name of its own, scans can wait to be scored, a scan keeps its train's speed and
track, and each day leaves a record. No step rewrites or indexes the scans, which may fill gigabytes.
"""

import json
import sqlite3
from collections.abc import Callable
from typing import Any

TABLES = """
ALTER TABLE watches RENAME TO sections;
-- The method of detection has changed, so its state is dropped, and is then relearned from the scans.
ALTER TABLE sections DROP COLUMN state;
-- Coverage is now by track, and until it is relearned both tracks have what the line had.
UPDATE sections SET coverage = CAST(coverage || coverage AS BLOB);
DELETE FROM facts WHERE name = 'learned_from';
CREATE TABLE section_state (
    section INTEGER NOT NULL, part TEXT NOT NULL, version INTEGER NOT NULL, arrays BLOB NOT NULL,
    PRIMARY KEY (section, part));
CREATE TABLE waiting_scans (scan INTEGER PRIMARY KEY REFERENCES scans);
ALTER TABLE scans ADD COLUMN speed_kmh REAL;
ALTER TABLE scans ADD COLUMN track INTEGER;
ALTER TABLE readings ADD COLUMN gone_mm REAL NOT NULL DEFAULT 0.4;
ALTER TABLE readings ADD COLUMN levels BLOB;
UPDATE passages SET body = json_set(body, '$.track', NULL);
ALTER TABLE works ADD COLUMN track INTEGER;
ALTER TABLE works ADD COLUMN daily_window TEXT;
ALTER TABLE works ADD COLUMN ended_by TEXT;
ALTER TABLE changes ADD COLUMN found_at REAL;
ALTER TABLE changes ADD COLUMN without_visit INTEGER NOT NULL DEFAULT 0;
CREATE INDEX changes_by_time ON changes (coalesce(found_at, time));
CREATE TABLE daily_record (
    section INTEGER NOT NULL, day INTEGER NOT NULL, track INTEGER NOT NULL, by_fibre INTEGER NOT NULL,
    map_version TEXT NOT NULL, time REAL NOT NULL, fragments BLOB NOT NULL,
    PRIMARY KEY (section, day, track, by_fibre, map_version));
"""


def name_the_values_of_maps(db: sqlite3.Connection) -> None:
    for seq, body in db.execute("SELECT seq, body FROM maps").fetchall():
        named = _named([*json.loads(body), []], "ties", "splices", "falls_from_m", "kilometres")
        db.execute("UPDATE maps SET body = ? WHERE seq = ?", (json.dumps(named), seq))


def name_the_values_of_facts(db: sqlite3.Connection) -> None:
    """Turn each fact that was a bare value or a list into a JSON object."""
    conversions: dict[str, Callable[[Any], dict[str, Any]]] = {
        "trained_on": lambda value: _named(value, "settings_digest", "data_digest", "live_version"),
        "layout": lambda value: value | {"gauge_length_m": None},
        "track_map_file": lambda value: {"version": value},
        "respaced": lambda value: {"times": value},
        "ledger": lambda value: {"entries": [_ledger_entry(row) for row in value]},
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
    """Give every inspection its date, which was in UTC, and the two keys that only some of them had."""
    for number, day, body in db.execute(
        "SELECT id, date(time, 'unixepoch'), body FROM inspections"
    ).fetchall():
        whole = {"day": day, "risen_mm": None, "reference_digest": None} | json.loads(body)
        db.execute("UPDATE inspections SET body = ? WHERE id = ?", (json.dumps(whole), number))


def give_cases_their_tracks(db: sqlite3.Connection) -> None:
    """Give each case a track, a size on each track, and the keys for attention and for a repair.

    An open case loses its links to closed ones, because a link now raises its priority.
    """
    query = "SELECT id FROM cases WHERE state IN ('cleared', 'dismissed', 'repaired')"
    closed = {name for (name,) in db.execute(query)}
    for name, body in db.execute("SELECT id, body FROM cases").fetchall():
        case = json.loads(body)
        case |= {"track": None, "is_other_track_healthy": False, "repair": None, "structure": None}
        case["is_track_settled"] = False
        if name not in closed:
            case["linked"] = [each for each in case["linked"] if each not in closed]
        last_change = db.execute(
            "SELECT change FROM changes WHERE case_id = ?"
            " AND (who NOT NULL OR change IN ('worsened', 'unshelved')) ORDER BY seq DESC",
            (name,),
        ).fetchone()
        has_news = case["state"] == "confirmed" and last_change in (("worsened",), ("unshelved",))
        case["needs_attention"] = case["state"] == "open" or has_news
        if tally := case["tally"]:
            rows = zip(tally["supporting"], tally["seen"], strict=True)
            shares = [sum(supporting) / max(sum(seen), 1) for supporting, seen in rows]
            shown = [share > 0 and share >= 0.6 * max(shares) for share in shares]
            case["track"] = shown[0] - shown[1] or None
            change_db, trains = tally.pop("change_db") or 0.0, tally.pop("changes")
            tally |= {"announced_lesser_db": None, "rated_db": change_db, "rated_db_per_day": None}
            tally["track_db"] = [change_db * each for each in shown]
            tally["zone"], tally["sharpness"] = "UTC", None
            tally["track_trains"] = [trains * each for each in shown]
            # Every hour counts as still having trains, unless the case was raised under a wrong clock.
            was_raised_long_ago = case["updated_at"] - case["raised_at"] > 10 * 365 * 86_400
            tally["last_train_at"] = [None if was_raised_long_ago else case["updated_at"]] * len(
                tally["clean"]
            )
        db.execute("UPDATE cases SET body = ? WHERE id = ?", (json.dumps(case), name))


def _ledger_entry(values: list[Any]) -> dict[str, Any]:
    """Name an entry's values. Version 1 stored a date with no hour as midnight in UTC."""
    entry = _named(values, "kind", "chainage_m", "found", "repaired", "note")
    window_s = 86_400 if entry["repaired"] is not None and entry["repaired"] % 86_400 == 0 else 0
    added = {"track": None, "unknown_track": "", "length_m": 0, "slab": "", "grade": ""}
    return entry | added | {"repair_window_s": window_s}


def _named(values: list[Any], *keys: str) -> dict[str, Any]:
    return dict(zip(keys, values, strict=True))


STEPS = (
    TABLES,
    name_the_values_of_maps,
    name_the_values_of_facts,
    name_the_values_of_inspections,
    give_cases_their_tracks,
)
