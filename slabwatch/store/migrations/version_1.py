"""Version 1 of the store: its first tables."""

TABLES = """
CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE maps (
    seq INTEGER PRIMARY KEY, era_start REAL, version TEXT NOT NULL, body TEXT NOT NULL,
    source TEXT NOT NULL, made_at REAL NOT NULL);
CREATE TABLE passages (
    id TEXT PRIMARY KEY, start REAL NOT NULL, "end" REAL NOT NULL, direction INTEGER NOT NULL,
    tracked INTEGER NOT NULL, body TEXT NOT NULL);
CREATE INDEX passages_by_start ON passages (start);
CREATE INDEX passages_by_end ON passages ("end");
CREATE TABLE axes (id INTEGER PRIMARY KEY, digest BLOB UNIQUE NOT NULL, metres BLOB NOT NULL);
CREATE TABLE scans (
    id INTEGER PRIMARY KEY, passage_id TEXT NOT NULL, section INTEGER NOT NULL, time REAL NOT NULL,
    direction INTEGER NOT NULL, by_fibre INTEGER NOT NULL, axis INTEGER NOT NULL REFERENCES axes,
    bands INTEGER NOT NULL, simulated INTEGER NOT NULL, map_version TEXT NOT NULL,
    scores BLOB, levels BLOB NOT NULL);
CREATE INDEX scans_by_time ON scans (time, section, direction, by_fibre);
CREATE INDEX scans_by_passage ON scans (passage_id);
CREATE TABLE watches (
    section INTEGER PRIMARY KEY, time REAL NOT NULL, coverage BLOB NOT NULL, state BLOB NOT NULL);
CREATE TABLE cases (
    id TEXT PRIMARY KEY, state TEXT NOT NULL, raised_at REAL NOT NULL, body TEXT NOT NULL);
CREATE INDEX cases_by_state ON cases (state);
CREATE INDEX cases_by_chainage ON cases (json_extract(body, '$.chainage_m'));
CREATE TABLE changes (
    seq INTEGER PRIMARY KEY AUTOINCREMENT, case_id TEXT NOT NULL REFERENCES cases, time REAL NOT NULL,
    change TEXT NOT NULL, who TEXT, note TEXT NOT NULL, event TEXT NOT NULL);
CREATE INDEX changes_by_case ON changes (case_id);
CREATE TABLE works (
    id INTEGER PRIMARY KEY, from_m REAL NOT NULL, to_m REAL NOT NULL, start REAL NOT NULL,
    "end" REAL NOT NULL, who TEXT NOT NULL, note TEXT NOT NULL);
CREATE TABLE outbox (seq INTEGER PRIMARY KEY AUTOINCREMENT, stream TEXT NOT NULL, event TEXT NOT NULL);
CREATE TABLE tracks (name TEXT PRIMARY KEY, reference TEXT NOT NULL, source TEXT NOT NULL);
CREATE TABLE inspections (
    id INTEGER PRIMARY KEY AUTOINCREMENT, track TEXT NOT NULL REFERENCES tracks, digest TEXT NOT NULL,
    source TEXT NOT NULL, time REAL NOT NULL, body TEXT NOT NULL);
CREATE TABLE arches (
    id INTEGER PRIMARY KEY, track TEXT NOT NULL REFERENCES tracks, chainage_m REAL NOT NULL,
    carried_mm REAL NOT NULL, case_id TEXT REFERENCES cases);
CREATE TABLE readings (
    arch INTEGER NOT NULL REFERENCES arches, inspection INTEGER NOT NULL REFERENCES inspections,
    growth_mm REAL NOT NULL, amplitude_mm REAL, wavelength_m REAL, PRIMARY KEY (arch, inspection));
CREATE TABLE inbox (name TEXT PRIMARY KEY, stamp TEXT NOT NULL, refusal TEXT);
"""

STEPS = (TABLES,)
