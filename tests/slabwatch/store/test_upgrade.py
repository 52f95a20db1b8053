"""The mechanism of an upgrade, with a made-up next version. `tests/upgrade` opens a released site."""

import multiprocessing
import os
import signal
import sqlite3
from contextlib import closing
from dataclasses import dataclass
from types import SimpleNamespace

import pytest

from slabwatch.errors import SlabwatchError
from slabwatch.store import upgrade
from slabwatch.store.database import FILE_NAME, Store
from slabwatch.store.json_form import JsonForm, Key
from slabwatch.store.migrations import MIGRATIONS
from slabwatch.store.outbox import oldest, queue

NOW = len(MIGRATIONS)
ADD_TABLE = "CREATE TABLE notes (text TEXT); INSERT INTO notes VALUES ('a;b');"


def shout(db):
    db.execute("UPDATE outbox SET event = upper(event)")


def kill(*_):
    os.kill(os.getpid(), signal.SIGKILL)


@pytest.fixture
def next_version(tmp_path, monkeypatch):
    """Stores one event, and gives a function that declares the steps to the next version."""
    with Store(tmp_path) as store:
        queue(store, "stream", "event")
    return lambda *steps: monkeypatch.setattr(upgrade, "MIGRATIONS", (*MIGRATIONS, steps))


def contents(path):
    with closing(sqlite3.connect(path)) as db:
        return db.execute("PRAGMA user_version").fetchone()[0], list(db.iterdump())


def test_sql_and_python_steps_run_and_the_old_store_is_kept_as_private_as_it_was(tmp_path, next_version):
    (tmp_path / FILE_NAME).chmod(0o600)
    before, copy = contents(tmp_path / FILE_NAME), tmp_path / f"{FILE_NAME}.version-{NOW}"
    next_version(ADD_TABLE, shout)
    with Store(tmp_path) as store:
        assert oldest(store, 1) == [(1, "stream", "EVENT")]
        assert store.db.execute("SELECT * FROM notes").fetchall() == [("a;b",)]
    assert contents(copy) == before and copy.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("moment", ["copying", "migrating"])
def test_a_kill_leaves_the_old_store_whole_and_the_next_start_upgrades_it(tmp_path, next_version, moment):
    def dies():
        next_version(ADD_TABLE, shout, kill)
        if moment == "copying":
            upgrade.sync = kill
        Store(tmp_path)

    before, process = contents(tmp_path / FILE_NAME), multiprocessing.get_context("fork").Process(target=dies)
    process.start()
    process.join()
    assert process.exitcode == -signal.SIGKILL and contents(tmp_path / FILE_NAME) == before
    next_version(ADD_TABLE, shout)
    with Store(tmp_path) as store:
        assert oldest(store, 1)[0][2] == "EVENT"
    assert [contents(path) for path in tmp_path.glob("*.version-*")] == [before]


def test_a_step_that_fails_undoes_the_steps_before_it(tmp_path, next_version):
    before = contents(tmp_path / FILE_NAME)
    next_version(ADD_TABLE, shout, "DROP TABLE missing;")
    with pytest.raises(SlabwatchError, match="no such table"):
        Store(tmp_path)
    assert contents(tmp_path / FILE_NAME) == before


def test_a_store_that_an_older_program_has_open_is_not_upgraded_under_it(tmp_path, next_version, monkeypatch):
    monkeypatch.setattr(upgrade, "IN_USE_TIMEOUT_S", 0.1)
    with Store(tmp_path) as older:
        next_version(shout)
        with pytest.raises(SlabwatchError, match="another program has it open"):
            Store(tmp_path)
        queue(older, "stream", "later")
    with Store(tmp_path) as store:
        assert [event for *_, event in oldest(store, 2)] == ["EVENT", "LATER"]


def test_with_no_room_for_the_copy_nothing_is_upgraded(tmp_path, next_version, monkeypatch):
    next_version(shout)
    monkeypatch.setattr(upgrade.shutil, "disk_usage", lambda _: SimpleNamespace(free=1000))
    with pytest.raises(SlabwatchError, match="make room"):
        Store(tmp_path)
    assert contents(tmp_path / FILE_NAME)[0] == NOW


def test_a_renamed_field_keeps_its_stored_key_and_a_forgotten_one_is_refused_at_import():
    @dataclass
    class Renamed:
        position_m: float

    form = JsonForm(Renamed, Key("chainage_m", "position_m"))
    assert form.loads('{"chainage_m": 5}') == Renamed(5) and form.dumps(Renamed(5)) == '{"chainage_m": 5}'
    with pytest.raises(TypeError, match="position_m"):
        JsonForm(Renamed, "chainage_m")
