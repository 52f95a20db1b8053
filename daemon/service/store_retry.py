"""Retries writes while the disk is full or the store is locked, since a restart would only lose trains."""

import sqlite3
import threading
from collections.abc import Callable

import structlog

from daemon.service.health import Beat, Health

log = structlog.get_logger()

TEMPORARY_ERRORS = sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_BUSY
FIRST_WAIT_S, LONGEST_WAIT_S = 0.5, 16.0


def retry_while_unwritable(
    work: Callable[[], object],
    health: Health,
    stop: threading.Event,
    beat: Beat = lambda: None,
    undo: Callable[[], None] = lambda: None,
) -> None:
    """Call `work` until it succeeds, waiting longer after each temporary error from SQLite.

    `undo` is called before each retry, to discard what the failed attempt left in memory. Once `stop` is set,
    an error is raised instead of retried.
    """
    stage, wait_s = threading.current_thread().name, FIRST_WAIT_S
    while True:
        try:
            if stage in health.unwritable:
                undo()
            work()
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode & 0xFF not in TEMPORARY_ERRORS or stop.is_set():
                raise
            if stage not in health.unwritable:
                log.error("the store cannot be written; waiting", cause=str(error))
            health.unwritable[stage] = str(error)
            beat()
            stop.wait(wait_s)
            beat()
            wait_s = min(2 * wait_s, LONGEST_WAIT_S)
        else:
            if health.unwritable.pop(stage, None):
                log.info("the store is written again")
            return
