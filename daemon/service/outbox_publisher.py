"""The thread that feeds Redis, so that nothing else ever waits for it."""

import threading
import time
from functools import partial

import redis
import structlog

from daemon.service.health import Beat, Health
from daemon.service.metrics import Metrics
from daemon.service.store_retry import retry_while_unwritable
from slabwatch.publishing.redis_delivery import (
    TIMEOUT_S,
    cause,
    connect,
    deliver,
    mirror_open_cases,
    namesake,
)
from slabwatch.site.config import Site
from slabwatch.store import outbox
from slabwatch.store.database import Store

log = structlog.get_logger()

POLL_S = 0.5
"""Predictions are queued by other processes, and found this soon."""
MIRROR_S = 5.0


class OutboxPublisher:
    def __init__(self, site: Site, metrics: Metrics, health: Health, stop: threading.Event) -> None:
        self._site, self._metrics, self._health, self._stop = site, metrics, health, stop
        self._client = site.redis and connect(site.redis)
        self._woken = threading.Event()
        self._finishing = False
        self._namesake: str | None = None
        self.reachable = True

    def wake(self) -> None:
        self._woken.set()

    def finish(self, thread: threading.Thread) -> None:
        """One last try. Whatever Redis has not taken by then stays in the outbox for the next run."""
        self._finishing = True
        self.wake()
        thread.join(TIMEOUT_S)

    def run(self, beat: Beat) -> None:
        mirror_at = 0.0
        with Store(self._site.state_dir) as store:
            while True:
                beat()
                last = self._finishing
                try:
                    while self._deliver(store, beat):
                        beat()
                    if self._client and (time.monotonic() >= mirror_at or not self.reachable):
                        self._mirror(store, self._client)
                        mirror_at = time.monotonic() + MIRROR_S
                except redis.RedisError as error:
                    if self.reachable:
                        log.warning("Redis is not taking events; they wait in the outbox", cause=cause(error))
                    self.reachable = False
                else:
                    if not self.reachable:
                        log.info("Redis is taking events again")
                    self.reachable = True
                self._metrics.redis_up.set(self.reachable and self._client is not None)
                if last:
                    return
                self._woken.wait(POLL_S)
                self._woken.clear()

    def _deliver(self, store: Store, beat: Beat) -> int:
        def forget(store: Store, up_to: int) -> None:
            """Sent over and over while the disk is full, a batch would trim all else from the stream."""
            retry_while_unwritable(partial(outbox.forget, store, up_to), self._health, self._stop, beat)

        began, settings = time.perf_counter(), self._site.redis
        sent = deliver(store, self._client, settings, forget) if self._client and settings else 0
        if sent:
            self._metrics.events_sent.inc(sent)
            self._metrics.delivering.observe(time.perf_counter() - began)
        return sent

    def _mirror(self, store: Store, client: redis.Redis) -> None:
        """Two sites of one name would each delete the other's open cases, so the later one holds back."""
        try:
            other = namesake(store, client, self._site.name, claim=True)
        except redis.exceptions.NoPermissionError:  # an ACL that grants only the streams and the hash
            other = None
        if other is None:
            mirror_open_cases(store, client, self._site.name)
        elif other != self._namesake:
            log.error("another site on this Redis has this one's name; rename one of them", other=other)
        self._namesake = other
