"""The thread that feeds Redis, so that nothing else ever waits for it."""

import threading
import time

import redis
import structlog

from daemon.metrics import Metrics
from slabwatch.config import Site
from slabwatch.delivery import TIMEOUT_S, connect, deliver, mirror_open_cases
from slabwatch.store.database import Store
from slabwatch.store.outbox import backlog

log = structlog.get_logger()

POLL_S = 0.5
"""Verdicts are queued by other processes, and found this soon."""
MIRROR_S = 5.0


class Courier:
    def __init__(self, site: Site, metrics: Metrics) -> None:
        self._site, self._metrics = site, metrics
        self._client = site.redis and connect(site.redis)
        self._woken = threading.Event()
        self._finishing = False

    def wake(self) -> None:
        self._woken.set()

    def finish(self, thread: threading.Thread) -> None:
        """One last try. Whatever Redis has not taken by then stays in the outbox for the next run."""
        self._finishing = True
        self.wake()
        thread.join(TIMEOUT_S)

    def run(self) -> None:
        reachable, mirror_at = True, 0.0
        with Store(self._site.state_dir) as store:
            while True:
                last = self._finishing
                try:
                    while self._client and (sent := deliver(store, self._client)):
                        self._metrics.events_sent.inc(sent)
                    if self._client and (time.monotonic() >= mirror_at or not reachable):
                        mirror_open_cases(store, self._client, self._site.name)
                        mirror_at = time.monotonic() + MIRROR_S
                except redis.RedisError as error:
                    if reachable:
                        log.warning("Redis is not taking events; they wait in the outbox", cause=str(error))
                    reachable = False
                else:
                    if not reachable:
                        log.info("Redis is taking events again")
                    reachable = True
                self._metrics.redis_up.set(reachable and self._client is not None)
                self._metrics.backlog.set(backlog(store))
                if last:
                    return
                self._woken.wait(POLL_S)
                self._woken.clear()
