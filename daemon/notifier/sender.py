"""Empties one destination's queue: folds bursts, keeps quiet hours, and tries again after a failure."""

import time
from collections import deque
from collections.abc import Callable
from datetime import tzinfo
from math import inf

import structlog

from daemon.notifier.destinations import Destination
from daemon.notifier.message import MOST_IN_FULL
from daemon.notifier.spool import Spool, Waiting
from slabwatch.times import local

log = structlog.get_logger()

LULL_S, LONGEST_FOLD_S = 1.0, 3.0
"""A message leaves once no more news has come for the first time, or once news has waited for the second."""
BUSY_MESSAGES, BUSY_S = 10, 600.0
BUSY_GAP_S, BUSY_URGENT_GAP_S = 60.0, 10.0
"""After so many messages in so many seconds, further ones keep these gaps, and so each holds more."""
SHORTEST_RETRY_S, LONGEST_RETRY_S, RETRY_SHARE = 2.0, 60.0, 1 / 30
"""The wait before another try is a share of the time for which the destination has failed, within limits."""


class Sender:
    """Decides when a destination's next message is due, and sends it."""

    def __init__(
        self,
        spool: Spool,
        destination: Destination,
        zone: tzinfo,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self.destination, self._spool, self._zone, self._clock = destination, spool, zone, clock
        self._newest = 0
        self._first_news_at = self._last_news_at = -inf  # what waits at the start has waited long enough
        self._retry_at = -inf
        self._sent_at: deque[float] = deque(maxlen=BUSY_MESSAGES)
        self.failure: str | None = None
        """Why the last try failed, or None if it worked."""
        self._failing_since = inf

    @property
    def failing_s(self) -> float:
        """For how long every try has failed."""
        return max(self._clock() - self._failing_since, 0.0)

    @property
    def has_delivered(self) -> bool:
        """Whether a message has been tried since the start, and the last one was taken."""
        return bool(self._sent_at) and self.failure is None

    def step(self, unix_s: float) -> None:
        """Send what waits, if it is due."""
        is_quiet = self.destination.recipient.is_quiet_at(local(unix_s, self._zone).time())
        name, now = self.destination.name, self._clock()
        with self._spool.transaction():
            urgent = self._spool.newest(name, is_urgent=True)
            newest = urgent if is_quiet else max(urgent, self._spool.newest(name, is_urgent=False))
            if not newest:
                self._first_news_at = inf
                return
            if newest != self._newest:
                self._newest, self._last_news_at = newest, now
                self._first_news_at = min(self._first_news_at, now)
                if newest == urgent:
                    self._retry_at = min(self._retry_at, now + SHORTEST_RETRY_S)
            if now < self._due_at(bool(urgent)):
                return
            waiting = self._spool.waiting(name, only_urgent=is_quiet)
            # On a full disk this write fails first. Otherwise each restart would send the same message again.
            self._spool.set_fact(f"tried {name}", unix_s)
        self._send(waiting)

    def _due_at(self, is_urgent: bool) -> float:
        folded_at = min(self._last_news_at + LULL_S, self._first_news_at + LONGEST_FOLD_S)
        is_busy = len(self._sent_at) == BUSY_MESSAGES and self._clock() - self._sent_at[0] < BUSY_S
        gap_s = BUSY_URGENT_GAP_S if is_urgent else BUSY_GAP_S
        return max(folded_at, self._retry_at, self._sent_at[-1] + gap_s if is_busy else -inf)

    def _send(self, waiting: list[Waiting]) -> None:
        name, began = self.destination.name, self._clock()
        failure = self.destination.send([each.item for each in waiting])
        now = self._clock()
        if failure is None:
            with self._spool.transaction():
                self._spool.remove(waiting)
            subjects = [each.item.subject for each in waiting]
            log.info("sent a message", to=name, items=len(subjects), about=subjects[:MOST_IN_FULL])
            self._sent_at.append(now)
            self._first_news_at = self._failing_since = inf
        else:
            if failure != self.failure:
                log.warning("a message was not taken, and will be tried again", to=name, cause=failure)
            self._failing_since = min(self._failing_since, began)
            self._retry_at = now + min(max(self.failing_s * RETRY_SHARE, SHORTEST_RETRY_S), LONGEST_RETRY_S)
        self.failure = failure
