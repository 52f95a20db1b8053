"""SQLite's WAL-reset bug needs a commit during a checkpoint, so that must be impossible."""

import sqlite3
from contextlib import closing

from slabwatch.store import outbox
from slabwatch.store.checkpoints import MAX_LOG_BYTES
from slabwatch.store.database import FILE_NAME, Store

EVENT = "x" * (MAX_LOG_BYTES // 4)


def test_nobody_can_write_during_a_checkpoint_and_the_log_stays_small(tmp_path):
    could_write, log_bytes = [], []

    def try_to_write(statement):
        if "wal_checkpoint" in statement:
            try:
                rival.execute("DELETE FROM inbox")
                could_write.append(True)
            except sqlite3.OperationalError:
                could_write.append(False)

    with (
        Store(tmp_path) as daemon,
        Store(tmp_path) as command,
        closing(sqlite3.connect(tmp_path / FILE_NAME, 0, isolation_level=None)) as rival,
    ):
        for store in (daemon, command) * 10:
            store.db.set_trace_callback(try_to_write)
            with store.transaction():
                outbox.queue(store, "stream", EVENT)
            log_bytes.append((tmp_path / f"{FILE_NAME}-wal").stat().st_size)
        assert outbox.backlog(daemon) == 20
    assert 4 <= len(could_write) <= 6 and not any(could_write)
    assert max(log_bytes) < MAX_LOG_BYTES + 2 * len(EVENT)


def test_sqlite_makes_no_checkpoint_of_its_own(tmp_path):
    with Store(tmp_path) as store:
        before = (tmp_path / FILE_NAME).stat().st_size
        for _ in range(10):
            outbox.queue(store, "stream", EVENT)
        assert (tmp_path / FILE_NAME).stat().st_size == before
