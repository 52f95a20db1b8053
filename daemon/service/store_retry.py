"""Waiting out a store that cannot be written just now. A restart would not mend it, and would lose trains."""

import sqlite3
import threading
from collections.abc import Callable

import structlog

from daemon.service.health import Beat, Health

log = structlog.get_logger()

PASSING = sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_BUSY
FIRST_WAIT_S, LONGEST_WAIT_S = 0.5, 16.0


def retry_while_unwritable(
    work: Callable[[], object],
    health: Health,
    stop: threading.Event,
    beat: Beat = lambda: None,
    undo: Callable[[], None] = lambda: None,
) -> None:
    """Try until it is done, or fails after `stop`. `undo` forgets what a failed try left in memory."""
    stage, wait_s = threading.current_thread().name, FIRST_WAIT_S
    while True:
        try:
            if stage in health.unwritable:
                undo()
            work()
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode & 0xFF not in PASSING or stop.is_set():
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
