"""Tells people of faults that no site can report: a stopped daemon, an unreachable Redis, a dead recipient.

It also sends the daily message, whose absence shows that the notifier itself has stopped.
"""

import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import Any

from daemon.notifier.items import notice
from daemon.notifier.routing import Router
from daemon.notifier.sender import Sender
from slabwatch.times import DAY_S, local, with_zone

REDIS_S, DAEMON_S, DESTINATION_S = 120.0, 300.0, 300.0
"""Each kind of outage is reported once it has lasted this long, so that an ordinary restart wakes nobody."""
RETIRED_S = 30 * DAY_S
"""A site whose daemon has been stopped for this long is forgotten."""


class Outages:
    """Reports each outage once when it has lasted, and once when it ends, even across a restart."""

    def __init__(
        self, router: Router, senders: Sequence[Sender], clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._router, self._spool, self._senders, self._clock = router, router.spool, senders, clock
        self._down_since: dict[str, float] = {}

    def review(self, unix_s: float, running: Collection[str] | None, redis_error: str | None) -> None:
        """Report what has changed. `running` names the sites whose daemons reach Redis, if that is known."""
        with self._spool.transaction():
            before = self._spool.fact("outages", {})
            reported = dict(before)
            self._review_redis(reported, unix_s, redis_error)
            self._review_sites(reported, unix_s, running)
            self._review_destinations(reported, unix_s)
            if reported != before:
                self._spool.set_fact("outages", reported)
            self._queue_daily_messages(reported, unix_s, running or ())

    def _has_lasted(self, subject: str, is_down: bool, limit_s: float) -> bool:
        if not is_down:
            self._down_since.pop(subject, None)
            return False
        return self._clock() - self._down_since.setdefault(subject, self._clock()) >= limit_s

    def _begin(
        self,
        reported: dict[str, Any],
        subject: str,
        unix_s: float,
        brief: str,
        text: str,
        is_urgent: bool,
        **to: str,
    ) -> None:
        """Report an outage, unless it has been reported already and is no more urgent than it was."""
        if subject not in reported or is_urgent > reported[subject]["is_urgent"]:
            reported[subject] = {"time": unix_s, "brief": brief, "is_urgent": is_urgent, "to": to}
            item = notice(subject, brief, text, is_urgent=is_urgent)
            self._router.route_notice(replace(item, footnote=with_zone(unix_s, self._router.zone)), **to)

    def _end(self, reported: dict[str, Any], subject: str, brief: str) -> None:
        if outage := reported.pop(subject, None):
            text = f"{brief}. The fault was noticed at {with_zone(outage['time'], self._router.zone)}."
            item = notice(subject, brief, text, is_urgent=outage["is_urgent"], is_ending=True)
            self._router.route_notice(item, **outage["to"])

    def _review_redis(self, reported: dict[str, Any], unix_s: float, error: str | None) -> None:
        if self._has_lasted("redis", error is not None, REDIS_S):
            text = f"Redis cannot be read, so no alert will reach you. Watch the status pages. ({error})"
            self._begin(reported, "redis", unix_s, "Redis cannot be read", text, is_urgent=True)
        elif error is None:
            self._end(reported, "redis", "Redis can be read again")

    def _review_sites(self, reported: dict[str, Any], unix_s: float, running: Collection[str] | None) -> None:
        before = self._spool.fact("sites", [])
        known = sorted({*before, *(running or ())})
        for site in known.copy():
            subject = f"site {site}"
            if self._has_lasted(subject, running is not None and site not in running, DAEMON_S):
                text = f"{site}: the daemon has stopped or cannot reach Redis, so the track may be unwatched."
                self._begin(
                    reported, subject, unix_s, f"{site}: daemon is silent", text, is_urgent=True, site=site
                )
                if unix_s - reported[subject]["time"] > RETIRED_S:
                    known.remove(site)
                    del reported[subject]
            elif running and site in running:
                self._end(reported, subject, f"{site}: daemon is running again")
        if known != before:
            self._spool.set_fact("sites", known)

    def _review_destinations(self, reported: dict[str, Any], unix_s: float) -> None:
        subjects = {f"destination {sender.destination.name}": sender for sender in self._senders}
        for unlisted in reported.keys() - subjects.keys():
            if unlisted.startswith("destination "):
                del reported[unlisted]
        for subject, sender in subjects.items():
            name = sender.destination.name
            if sender.failing_s >= DESTINATION_S:
                # The others are woken only if an urgent message is among those that cannot be delivered.
                is_urgent = bool(self._spool.newest(name, is_urgent=True))
                text = f"Messages are not reaching {name}, and are being kept. ({sender.failure})"
                self._begin(
                    reported, subject, unix_s, f"{name} is not reached", text, is_urgent=is_urgent, but=name
                )
            elif subject in reported and sender.has_delivered:
                self._end(reported, subject, f"{name} is reached again")

    def _queue_daily_messages(
        self, reported: dict[str, Any], unix_s: float, running: Collection[str]
    ) -> None:
        now = local(unix_s, self._router.zone)
        for destination in self._router.destinations:
            recipient, fact = destination.recipient, f"daily message {destination.name}"
            if recipient.daily_message is None or now.time() < recipient.daily_message:
                continue
            if self._spool.fact(fact) == str(now.date()):
                continue
            self._spool.set_fact(fact, str(now.date()))
            sites = sorted(filter(recipient.follows, running))
            faults = [
                outage["brief"]
                for outage in reported.values()
                if "site" not in outage["to"] or recipient.follows(outage["to"]["site"])
            ]
            text = "Slabwatch's notifier is running."
            text += f" Faults: {'; '.join(faults)}." if faults else ""
            text += f" Daemons running: {', '.join(sites) or 'none'}."
            item = notice("daily", "daily message", text, is_urgent=True, is_ending=not faults)
            self._spool.put(destination.name, item)
