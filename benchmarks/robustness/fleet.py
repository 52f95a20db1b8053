"""Many sites' outboxes into one Redis, read by a consumer group that loses a member.

    python -m benchmarks.robustness.fleet [--sites 20] [--alerts 1000]

Each site is a process that drains a full outbox, as after an outage. The members are `examples/consumer.py`,
which here claims abandoned entries after a second. One is killed in the middle of handling an event.
"""

import argparse
import multiprocessing
import os
import signal
import tempfile
import time
from collections import defaultdict
from itertools import count
from pathlib import Path

from benchmarks.robustness.outcome import judge
from examples import consumer
from slabwatch.cases.system_faults import BLIND, Fault
from slabwatch.publishing.events import ALERTS, OPEN
from slabwatch.publishing.redis_delivery import connect, deliver, mirror_open_cases
from slabwatch.site.config import Redis
from slabwatch.store.cases import Change, announce
from slabwatch.store.database import Store
from tests.support.processes import RedisServer, wait_for

FORK = multiprocessing.get_context("fork")
MEMBERS, CASES, FATAL_EVENT, PATIENCE_S = 3, 10, 5, 120


def fill(folder: Path, alerts: int) -> list[str]:
    """Queue so many alerts, and give their ids."""
    cases = [Fault(BLIND, 1.8e9 + n, "").as_case(folder.name, False, "unmapped") for n in range(CASES)]
    ids = []
    with Store(folder) as store, store.transaction():
        for number in range(alerts):
            case = cases[number % CASES]
            announce(store, case, Change(case.id, case.raised_at, "revised", None, ""), publish=True)
            ids.append(f"{case.id}:{case.revision}")
    return ids


def drain(folder: Path, settings: Redis) -> None:
    with Store(folder) as store, connect(settings, PATIENCE_S) as client:
        while deliver(store, client, settings):
            pass
        mirror_open_cases(store, client, folder.name)


def member(name: str, settings: Redis, fatal_event: int | None) -> None:
    client, numbers = connect(settings, PATIENCE_S), count(1)

    def handle(event: dict) -> None:
        if next(numbers) == fatal_event:
            os.kill(os.getpid(), signal.SIGKILL)
        client.rpush("handled", event["id"])

    consumer.ABANDONED_MS = 1000
    consumer.consume(client, "depot", name, handle)


def started(target, *arguments) -> multiprocessing.Process:
    process = FORK.Process(target=target, args=arguments, daemon=True)
    process.start()
    return process


def main() -> None:
    parser = argparse.ArgumentParser(description="Drain many outboxes into one Redis and its consumers.")
    parser.add_argument("--sites", type=int, default=20)
    parser.add_argument("--alerts", type=int, default=1000, help="at each site")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, RedisServer(Path(name)) as redis:
        settings, client = Redis(url=redis.url), redis.client
        queued = {f"site-{n}": fill(Path(name, f"site-{n}"), options.alerts) for n in range(options.sites)}
        doomed, began = started(member, "doomed", settings, FATAL_EVENT), time.monotonic()
        sites = [started(drain, Path(name, site), settings) for site in queued]
        doomed.join(PATIENCE_S)
        abandoned = client.xpending(ALERTS, "depot")["pending"]
        members = [started(member, f"desk-{n}", settings, None) for n in range(1, MEMBERS)]
        for site in sites:
            site.join()
        delivered_s, total = time.monotonic() - began, options.sites * options.alerts
        wait_for(
            lambda: client.llen("handled") >= total and not client.xpending(ALERTS, "depot")["pending"],
            PATIENCE_S,
        )
        handled_s, handled = time.monotonic() - began, client.lrange("handled", 0, -1)
        for each in members:
            each.kill()
        sent = defaultdict(list)
        for event in redis.events(ALERTS):
            sent[event["data"]["site"]].append(event["id"])
        held, entry_bytes = client.hlen(OPEN), client.memory_usage(ALERTS, samples=0) / total
    print(
        f"{total:,} alerts of {options.sites} sites were in Redis after {delivered_s:.1f} s,"
        f" at {entry_bytes:,.0f} bytes each, and handled after {handled_s:.1f} s,"
        f" {len(handled) - total} of them twice. The lost member held {abandoned}."
    )
    promises = {
        "each site's alerts are in Redis, in order": sent == queued,
        "the group has handled each": abandoned > 0 and set(handled) == set().union(*queued.values()),
        "Redis has every site's open cases": held == options.sites * min(CASES, options.alerts),
    }
    judge(promises)


if __name__ == "__main__":
    main()
