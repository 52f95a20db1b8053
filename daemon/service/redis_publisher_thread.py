"""The daemon's publishing thread, which owns the long-lived connection to Redis and retries when it fails.

Events are sent from a thread of their own so that no other stage of the daemon waits for Redis.
"""

import threading
import time
from functools import partial

import redis
import structlog

from daemon.service.health import Beat, Health
from daemon.service.lost_store import report_if_lost
from daemon.service.metrics import Metrics
from daemon.service.store_retry import retry_while_unwritable
from slabwatch.publishing.connection import TIMEOUT_S, cause, connect
from slabwatch.publishing.notifiers import notifier_states
from slabwatch.publishing.outbox_batches import (
    deliver,
    forgotten_cases,
    mirror_open_cases,
    site_with_same_name,
)
from slabwatch.site.config import Site
from slabwatch.store import outbox
from slabwatch.store.database import Store
from slabwatch.store.facts import NEW_STORE

log = structlog.get_logger()

POLL_S = 0.5
"""The time between checks of the outbox, which other processes add to when a person gives a verdict."""
MIRROR_S = 5.0
"""The time between updates of Redis's copy of the open cases."""


class OutboxPublisher:
    """Delivers queued events to Redis, and keeps Redis's copy of the open cases up to date."""

    def __init__(self, site: Site, metrics: Metrics, health: Health, stop: threading.Event) -> None:
        self._site, self._metrics, self._health, self._stop = site, metrics, health, stop
        self._client = site.redis and connect(site.redis)
        self._woken = threading.Event()
        self._finishing = False
        self._site_with_same_name: str | None = None
        self.error: str | None = None
        """Why the last call to Redis failed, or None if it worked."""

    @property
    def reachable(self) -> bool:
        """Whether the last call to Redis worked."""
        return self.error is None

    def wake(self) -> None:
        """Have the thread check the outbox now, without waiting for its next poll."""
        self._woken.set()

    def finish(self, thread: threading.Thread) -> None:
        """Try once more to deliver, then end the thread.

        Unsent events stay in the outbox for the next run.
        """
        self._finishing = True
        self.wake()
        thread.join(TIMEOUT_S)

    def run(self, beat: Beat) -> None:
        """Deliver events until `finish` is called, and keep trying while Redis is unreachable."""
        mirror_at = 0.0
        with Store(self._site.state_dir) as store:
            while True:
                beat()
                last = self._finishing
                try:
                    while self._deliver(store, beat):
                        beat()
                    if self._client and (time.monotonic() >= mirror_at or not self.reachable):
                        self._mirror(store, self._client, beat)
                        states = notifier_states(self._client).values()
                        self._metrics.notifiers_down.set(sum(state != "working" for state in states))
                        mirror_at = time.monotonic() + MIRROR_S
                except redis.RedisError as error:
                    if self.reachable:
                        log.warning("Redis is not taking events; they wait in the outbox", cause=cause(error))
                    self.error = cause(error)
                    # After a failover the address leads to a new primary, but this connection never would.
                    if self._client:
                        self._client.connection_pool.disconnect()
                else:
                    if not self.reachable:
                        log.info("Redis is taking events again")
                    self.error = None
                self._metrics.redis_up.set(self.reachable and self._client is not None)
                if last:
                    return
                self._woken.wait(POLL_S)
                self._woken.clear()

    def _deliver(self, store: Store, beat: Beat) -> int:
        def forget(store: Store, up_to: int) -> None:
            """Remove sent events from the outbox, waiting if the disk is full.

            If sent events stayed in the outbox, they would be sent again and again, and would push all other
            events out of Redis's stream, whose length is capped.
            """
            retry_while_unwritable(partial(outbox.forget, store, up_to), self._health, self._stop, beat)

        began, settings = time.perf_counter(), self._site.redis
        sent = deliver(store, self._client, settings, forget) if self._client and settings else 0
        if sent:
            self._metrics.events_sent.inc(sent)
            self._metrics.delivering.observe(time.perf_counter() - began)
        return sent

    def _mirror(self, store: Store, client: redis.Redis, beat: Beat) -> None:
        """Copy the open cases to Redis, unless another site already uses this site's name there.

        Two sites of one name would each delete the other's cases.
        """
        try:
            other = site_with_same_name(store, client, self._site.name, claim=True)
        except redis.exceptions.NoPermissionError:  # an ACL that grants only the streams and the hash
            other = None
        if other is None:
            if NEW_STORE.read(store):
                report = partial(
                    report_if_lost, self._site, store, forgotten_cases(store, client, self._site.name)
                )
                retry_while_unwritable(report, self._health, self._stop, beat)
            mirror_open_cases(store, client, self._site.name, self._site.terms)
        elif other != self._site_with_same_name:
            log.error("another site on this Redis has this one's name; rename one of them", other=other)
        self._site_with_same_name = other
