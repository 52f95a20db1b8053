"""Runs the notifier: one thread reads Redis, and one thread for each destination sends."""

import socket
import threading
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import redis
import structlog

from daemon.notifier.destinations import Destination
from daemon.notifier.outages import Outages
from daemon.notifier.routing import Router
from daemon.notifier.sender import Sender
from daemon.notifier.settings import NotifierSettings
from daemon.notifier.spool import Spool
from daemon.notifier.stream_reader import StreamReader
from daemon.service.health import Health
from daemon.service.systemd import feed_watchdog, notify
from slabwatch.errors import SlabwatchError, describe
from slabwatch.publishing.connection import cause, connect, follow_primary
from slabwatch.publishing.events import SITE
from slabwatch.publishing.notifiers import GROUP_PREFIX, claim
from slabwatch.store.locks import folder_lock

log = structlog.get_logger()

POLL_S = 0.25
REVIEW_S = 5.0
"""The time between renewals of the heartbeat, and between searches for outages."""
STOP_S = 10.0
"""On stopping, a message that is being sent gets this long, so that it need not be sent again."""


class _RedisWatch:
    """Reads alerts, keeps the heartbeat, and looks for outages."""

    def __init__(self, settings: NotifierSettings, router: Router, senders: Sequence[Sender]) -> None:
        self._name, self._senders = settings.name, senders
        self._own = f"{socket.gethostname()}:{settings.state_dir.resolve()}"
        self._client: Any = connect(settings.redis)
        self._reader = StreamReader(self._client, GROUP_PREFIX + settings.name, router)
        self._outages = Outages(router, senders)
        self._review_at = 0.0
        self.has_caught_up = threading.Event()
        """Set once the alerts that waited in Redis at the start are all queued, or cannot be read."""
        self._status: str | None = None
        self._error: str | None = None
        self._rival: str | None = None

    def step(self) -> bool:
        """Read one batch, and return whether more may be waiting."""
        is_review_due = time.monotonic() >= self._review_at
        failing = [sender.destination.name for sender in self._senders if sender.failure]
        running, has_read = None, False
        try:
            follow_primary(self._client)
            if is_review_due or self._error:
                self._rival = claim(self._client, self._name, self._own, failing)
                running = {key.removeprefix(f"{SITE}:") for key in self._client.scan_iter(f"{SITE}:*", 1000)}
            has_read = self._rival is None and self._reader.read()
            self._error = None
        except redis.RedisError as error:
            self._error, running = cause(error), None
            self._client.connection_pool.disconnect()  # after a failover, the address leads to another server
        if is_review_due:
            self._review_at = time.monotonic() + REVIEW_S
            if self._rival is None:
                self._outages.review(time.time(), running, self._error)
        self._show_status(failing)
        if not has_read:
            self.has_caught_up.set()
        return has_read

    def _show_status(self, failing: list[str]) -> None:
        """Put each change of status in the log, and where `systemctl status` shows it."""
        if self._error:
            status = f"Redis cannot be read: {self._error}"
        elif self._rival:
            status = f"standing by, because the notifier at {self._rival} has the same name"
        else:
            status = "reading alerts" + (f", but not reaching {', '.join(failing)}" if failing else "")
        if status != self._status:
            (log.warning if self._error or self._rival or failing else log.info)(status)
            notify(f"STATUS={status}")
        self._status = status


def serve(settings: NotifierSettings, destinations: Sequence[Destination], stop: threading.Event) -> None:
    """Run until `stop` is set. If a thread fails, all stop and its error is raised."""
    with folder_lock(settings.state_dir, "notifier") as locked:
        if not locked:
            raise SlabwatchError(f"another notifier is using {settings.state_dir}")
        spool = Spool(settings.state_dir)
        with spool.transaction():
            for name, count in spool.waiting_counts().items():
                if name not in (destination.name for destination in destinations):
                    log.warning("items wait for a recipient that is no longer listed", to=name, items=count)
        senders = [Sender(spool, destination, settings.timezone) for destination in destinations]
        watch = _RedisWatch(settings, Router(spool, destinations, settings.timezone), senders)
        steps: dict[str, Callable[[], bool | None]] = {"reading Redis": watch.step}
        for sender in senders:
            steps[f"sending to {sender.destination.name}"] = partial(_send_what_is_due, sender, watch)
        _repeat_in_threads(steps, stop)


def _send_what_is_due(sender: Sender, watch: _RedisWatch) -> None:
    if watch.has_caught_up.wait(POLL_S):  # so that a backlog is one message
        sender.step(time.time())


def _repeat_in_threads(steps: dict[str, Callable[[], bool | None]], stop: threading.Event) -> None:
    """Call each step over and over in a thread of its own, with a pause unless it returns True."""
    health, errors = Health(), []

    def repeat(name: str) -> None:
        beat = health.register(name)
        try:
            while not stop.wait(0 if steps[name]() else POLL_S):
                beat()
        except Exception as error:
            errors.append(SlabwatchError(f"{name} failed: {type(error).__name__}: {describe(error)}"))
            stop.set()

    threads = [threading.Thread(target=repeat, args=(name,), name=name, daemon=True) for name in steps]
    for thread in threads:
        thread.start()
    notify("READY=1")
    feed_watchdog(health, stop)
    stop.wait()
    notify("STOPPING=1")
    deadline = time.monotonic() + STOP_S
    for thread in threads:
        thread.join(max(deadline - time.monotonic(), 0))
    if errors:
        raise errors[0]
