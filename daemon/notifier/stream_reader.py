"""Reads the alerts stream as a consumer group, and acknowledges each entry once the spool has it."""

import time
from typing import Any

import redis
import structlog
from pydantic import AwareDatetime, BaseModel, ValidationError

from daemon.notifier.items import CaseAlert, notice
from daemon.notifier.routing import Router
from slabwatch.publishing.events import ALERTS, FIELD, OPEN
from slabwatch.times import with_zone

log = structlog.get_logger()

BATCH = 500
CONSUMER = "notifier"
"""The group's only member. It keeps its name, so a restarted notifier gets its unacknowledged entries."""
START = "0-0"
RECOVERY_S = 15.0
"""After a loss, the open cases are searched for this long, because the daemons take 5 s to restore them."""
LATENESS_S = 3600.0
"""A case is dated by the data's clock, and so up to this long before its alert reaches Redis."""


class _Alert(BaseModel):
    id: str
    time: AwareDatetime
    data: CaseAlert


class StreamReader:
    """Moves alerts from Redis into the spool."""

    def __init__(self, client: Any, group: str, router: Router) -> None:
        self._client, self._group, self._router, self._spool = client, group, router, router.spool
        self._recover_until = 0.0
        with self._spool.transaction():
            self._spool.set_fact("first start", self._spool.fact("first start", time.time()))

    def read(self) -> bool:
        """Queue the next batch of alerts, and return whether there were any."""
        try:
            return self._read()
        except redis.ResponseError as error:
            if not any(words in str(error) for words in ("NOGROUP", "no such key")):
                raise
        self._create_group()
        return self._read()

    def _create_group(self) -> None:
        """Begin after the last entry that was read or, the first time, after those that are history."""
        with self._spool.transaction():
            last_read, first_start = self._spool.fact("last read"), self._spool.fact("first start")
        if last_read is None:
            behind = self._client.xrevrange(ALERTS, max=round(first_start * 1000), count=1)
        else:
            behind = self._client.xrange(ALERTS, last_read, last_read)
        self._client.xgroup_create(ALERTS, self._group, behind[0][0] if behind else START, mkstream=True)
        if last_read == START:  # no entry's absence can show this loss, because none was ever read
            with self._spool.transaction():
                self._report_loss()

    def _read(self) -> bool:
        is_recovering = time.monotonic() < self._recover_until
        # In one transaction, so that the stream's ends and the open cases agree with the entries.
        with self._client.pipeline(transaction=True) as pipeline:
            pipeline.xinfo_stream(ALERTS)
            for start in ("0", ">"):  # first the entries that were never acknowledged, then the new ones
                pipeline.xreadgroup(self._group, CONSUMER, {ALERTS: start}, BATCH)
            if is_recovering:
                pipeline.hvals(OPEN)
            stream, pending, new, *open_cases = pipeline.execute()
        entries = [entry for _, batch in (*pending, *new) for entry in batch]
        newest = entries[-1][0] if new else stream["last-generated-id"]
        with self._spool.transaction():
            last_read = self._spool.fact("last read")
            if last_read is not None and _has_lost_entries(stream, last_read):
                self._report_loss()
            for entry_id, fields in entries:
                if fields:  # an unacknowledged entry has none once it has been trimmed
                    self._queue(entry_id, fields.get(FIELD, ""))
            if open_cases and not entries:
                self._recover(open_cases[0])
            if newest != last_read:
                self._spool.set_fact("last read", newest)
                self._spool.set_fact("last read at", time.time())
        if entries:
            self._client.xack(ALERTS, self._group, *(entry_id for entry_id, _ in entries))
        return bool(entries)

    def _queue(self, entry_id: str, text: str) -> None:
        try:
            alert = _Alert.model_validate_json(text)
        except ValidationError:
            log.error("an entry of the stream is not an alert, and is skipped", entry=entry_id)
            said = f"Entry {entry_id} of {ALERTS} in Redis could not be read as an alert, and was skipped."
            self._router.route_notice(notice("unreadable", "unreadable alert", said))
            return
        # A site that was restored from a backup uses its revisions, and so its events' ids, a second time.
        if self._spool.is_first_sight(f"{alert.id} {alert.time.timestamp()} {alert.data.change}"):
            self._router.route_case(alert.data.model_copy(update={"updated_at": alert.time}))

    def _report_loss(self) -> None:
        since = self._spool.fact("last read at")
        self._spool.set_fact("lost since", since - LATENESS_S)
        self._recover_until = time.monotonic() + RECOVERY_S
        log.error("Redis has trimmed or lost the stream past the last entry that was read")
        text = (
            f"Alerts since {with_zone(since, self._router.zone)} may have been missed, because Redis"
            " trimmed or lost them. Those of open cases will follow. Check each site's status page."
        )
        self._router.route_notice(notice("loss", "alerts may have been missed", text))

    def _recover(self, open_cases: list[str]) -> None:
        """Queue each open case that has changed since the loss, for those to whom it is news."""
        since = self._spool.fact("lost since")
        for text in open_cases:
            try:
                case = CaseAlert.model_validate_json(text)
            except ValidationError:
                continue
            if case.updated_at.timestamp() >= since:
                self._router.route_case(case.model_copy(update={"change": ""}))  # its change may be old


def _has_lost_entries(stream: dict[str, Any], last_read: str) -> bool:
    """Whether entries after `last_read` may be gone, going by what XINFO STREAM says."""
    if stream["last-generated-id"] == last_read:
        return False
    if last_read == START:  # only Redis 7 and later count the entries that were ever added
        return bool(stream.get("entries-added", 0) > stream["length"])
    if not stream["length"]:
        return True
    return not _order(stream["first-entry"][0]) <= _order(last_read) <= _order(stream["last-generated-id"])


def _order(entry_id: str) -> tuple[int, ...]:
    return tuple(map(int, entry_id.split("-")))
