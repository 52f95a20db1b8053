"""Sends many sites' outboxes to one Redis, where a consumer group reads them and loses a member.

Each site is a process that empties a full outbox, as it would after an outage. The group's members run
`examples/consumer.py`, and one of them is killed while it handles an event.
"""

import multiprocessing
import os
import signal
import tempfile
import time
from collections import defaultdict
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from examples import consumer
from slabwatch.cases.site_terms import SiteTerms
from slabwatch.cases.system_faults import BLIND, Fault
from slabwatch.publishing.connection import connect
from slabwatch.publishing.events import ALERTS, OPEN
from slabwatch.publishing.outbox_batches import deliver, mirror_open_cases
from slabwatch.site.config import Redis
from slabwatch.store.cases import Change, announce
from slabwatch.store.database import Store
from tests.support.processes import RedisServer, wait_for

FORK = multiprocessing.get_context("fork")
MEMBERS = 3
CASES = 10
KILLED_AT_EVENT = 5
TIMEOUT_S = 120


def fill_outbox(folder: Path, alerts: int) -> list[str]:
    """Queue `alerts` alerts in a new store, and return their event ids in order."""
    cases = [Fault(BLIND, 1.8e9 + n, "").as_case(folder.name, False, "unmapped") for n in range(CASES)]
    ids = []
    with Store(folder) as store, store.transaction():
        for number in range(alerts):
            case = cases[number % CASES]
            announce(
                store,
                case,
                Change(case.id, case.raised_at, "revised", None, ""),
                publish=True,
                terms=SiteTerms(),
            )
            ids.append(f"{case.id}:{case.revision}")
    return ids


def drain_outbox(folder: Path, settings: Redis) -> None:
    with Store(folder) as store, connect(settings, TIMEOUT_S) as client:
        while deliver(store, client, settings):
            pass
        mirror_open_cases(store, client, folder.name, SiteTerms())


def run_member(name: str, settings: Redis, killed_at_event: int | None) -> None:
    """Consume alerts as one member of the group, and die in the middle of an event if one is given."""
    client = connect(settings, TIMEOUT_S)
    numbers = count(1)

    def handle(event: dict) -> None:
        if next(numbers) == killed_at_event:
            os.kill(os.getpid(), signal.SIGKILL)
        client.rpush("handled", event["id"])

    consumer.ABANDONED_MS = 1000
    consumer.consume(client, "depot", name, handle)


def start_process(target, *arguments) -> multiprocessing.Process:
    process = FORK.Process(target=target, args=arguments, daemon=True)
    process.start()
    return process


@dataclass(frozen=True)
class FleetResult:
    """The measurements of one run, and whether each of its requirements was met."""

    summary: str
    requirements: dict[str, bool]


def run_fleet(site_count: int, alerts: int) -> FleetResult:
    """Deliver and consume `alerts` alerts from each site. The calling process must be safe to fork."""
    with tempfile.TemporaryDirectory() as name, RedisServer(Path(name)) as redis:
        settings = Redis(url=redis.url)
        client = redis.client
        queued = {f"site-{n}": fill_outbox(Path(name, f"site-{n}"), alerts) for n in range(site_count)}
        killed_member = start_process(run_member, "killed_member", settings, KILLED_AT_EVENT)
        began = time.monotonic()
        sites = [start_process(drain_outbox, Path(name, site), settings) for site in queued]
        killed_member.join(TIMEOUT_S)
        abandoned = client.xpending(ALERTS, "depot")["pending"]
        members = [start_process(run_member, f"desk-{n}", settings, None) for n in range(1, MEMBERS)]
        for site in sites:
            site.join()
        delivered_s = time.monotonic() - began
        total = site_count * alerts
        wait_for(
            lambda: client.llen("handled") >= total and not client.xpending(ALERTS, "depot")["pending"],
            TIMEOUT_S,
        )
        handled_s = time.monotonic() - began
        handled = client.lrange("handled", 0, -1)
        for each in members:
            each.kill()
        sent = defaultdict(list)
        for event in redis.events(ALERTS):
            sent[event["data"]["site"]].append(event["id"])
        open_cases = client.hlen(OPEN)
        entry_bytes = client.memory_usage(ALERTS, samples=0) / total
    summary = (
        f"{total:,} alerts of {site_count} sites were in Redis after {delivered_s:.1f} s,"
        f" at {entry_bytes:,.0f} bytes each, and handled after {handled_s:.1f} s,"
        f" {len(handled) - total} of them twice. The killed member left {abandoned} unacknowledged."
    )
    requirements = {
        "each site's alerts are in Redis, in order": sent == queued,
        "the group handled every alert": abandoned > 0 and set(handled) == set().union(*queued.values()),
        "Redis has every site's open cases": open_cases == site_count * min(CASES, alerts),
    }
    return FleetResult(summary, requirements)
