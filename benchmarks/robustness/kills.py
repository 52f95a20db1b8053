"""Kills the daemon at random moments while trains pass and a defect appears, and checks that nothing is lost.

    python -m benchmarks.robustness.kills [--kills 50]

Half of the kills come at a random time after the daemon's start. The other half of the kills come within
milliseconds of the daemon's logging a passage or a case, which it does just before it commits and delivers
them. Each daemon is forked from this process, so that it does not spend time on imports.
"""

import argparse
import json
import multiprocessing
import os
import random
import sqlite3
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TextIO

import torch  # noqa: F401 (imported once, for all the daemons)

from benchmarks.robustness.outcome import report_and_exit
from daemon.commands import run
from daemon.service.warm_up import warm_up
from simulator.features import Feature
from simulator.line import Line, make_line
from simulator.publisher import Publisher
from simulator.rows import simulate_rows
from simulator.scans import simulate_scans
from simulator.traffic import ordinary_scene, timetable
from slabwatch.cases.site_terms import SiteTerms
from slabwatch.publishing.events import ALERTS, OPEN, PASSAGES
from slabwatch.site.config import Site, load_site
from slabwatch.store.cases import cases
from slabwatch.store.database import FILE_NAME, Store
from tests.support.processes import RedisServer, write_site
from tests.support.simulated_weeks import START, day, replayed

FORK = multiprocessing.get_context("fork")
RATE_HZ = 500
PACE = 30
HEADWAY_S = 40
SECONDS = 6 * 3600
LIVE_START = day(2.3)
DEFECT_M = 700.0
LONGEST_LIFE_S = 3.0
"""A kill at a random time comes within this time of the daemon's start."""
NEAR_COMMIT_S = 0.01
"""A kill that is aimed at a commit comes within this time of the log line."""


def publish_rows(line: Line, endpoint: str) -> None:
    """Publish the line's rows faster than real time, as the interrogator for all of the daemons."""
    scene = ordinary_scene(line, line.seed, LIVE_START, SECONDS, HEADWAY_S)
    layout = {"channels": line.channels, "rate_hz": RATE_HZ, "spacing_m": line.spacing_m}
    with Publisher(endpoint, rows_per_message=250, **layout) as publisher:
        publisher.publish(
            simulate_rows(line, scene, LIVE_START, SECONDS, rate_hz=RATE_HZ, seed=line.seed), PACE
        )


@contextmanager
def running(config: Path) -> Iterator[tuple[multiprocessing.Process, TextIO]]:
    """Start a daemon, yield it with its log, and kill it on leaving the block."""
    read_end, write_end = os.pipe()

    def logged_run() -> None:
        os.dup2(write_end, sys.stderr.fileno())
        run(config=config)

    daemon = FORK.Process(target=logged_run)
    daemon.start()
    os.close(write_end)
    with os.fdopen(read_end) as log:
        try:
            yield daemon, log
        finally:
            daemon.kill()
            daemon.join()


def wait_for_passage_or_case(log: TextIO) -> None:
    """Read the daemon's log until it mentions a passage or a case."""
    if not any(json.loads(line)["event"].startswith(("passage", "case")) for line in log):
        sys.exit("The daemon ended by itself.")


def committed(site: Site) -> dict[str, list[str]]:
    """Return the ids of what the store holds, in the order of their commits, and its integrity check.

    The store is opened read-only, so that any recovery is left for the next daemon to do.
    """
    queries = {
        PASSAGES: "SELECT 'test:' || id FROM passages WHERE tracked ORDER BY rowid",
        ALERTS: "SELECT json_extract(event, '$.id') FROM changes ORDER BY seq",
        "scans": "SELECT passage_id || section FROM scans ORDER BY id",
        "outbox": "SELECT seq FROM outbox",
        "integrity": "PRAGMA integrity_check",
    }
    with closing(sqlite3.connect(f"file:{site.state_dir / FILE_NAME}?mode=ro", uri=True)) as db:
        return {name: [value for (value,) in db.execute(query)] for name, query in queries.items()}


def kill_over_and_over(config: Path, kills: int, rng: random.Random) -> list[dict[str, list[str]]]:
    """Return what the store held after each kill, followed by what it held after one clean stop."""
    site = load_site(config)
    found = []
    for number in range(kills):
        with running(config) as (daemon, log):
            if number % 2:
                wait_for_passage_or_case(log)
            time.sleep(rng.uniform(0, NEAR_COMMIT_S if number % 2 else LONGEST_LIFE_S))
            if not daemon.is_alive():
                sys.exit(f"The daemon ended by itself: {log.read()}")
        found.append(committed(site))
    with running(config) as (daemon, log):
        wait_for_passage_or_case(log)
        daemon.terminate()
        daemon.join()
    return [*found, committed(site)]


def main() -> None:
    parser = argparse.ArgumentParser(description="Kill the daemon at random moments.")
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    line = make_line(options.seed, channels=300, features=(Feature("plain", DEFECT_M, LIVE_START),))
    with tempfile.TemporaryDirectory() as name, RedisServer(Path(name)) as redis:
        line.write_ties(Path(name, "ties.csv"))
        config = write_site(Path(name), track_map="ties.csv", redis={"url": redis.url})
        site = load_site(config)
        replayed(site, simulate_scans(line, timetable(line.seed, START, 2), line.seed, rate_hz=RATE_HZ))
        warm_up()
        interrogator = FORK.Process(target=publish_rows, args=(line, site.source.endpoint), daemon=True)
        interrogator.start()
        *killed, last = kill_over_and_over(config, options.kills, random.Random(options.seed))
        interrogator.kill()
        sent = {stream: [event["id"] for event in redis.events(stream)] for stream in (PASSAGES, ALERTS)}
        open_in_redis = set(redis.client.hkeys(OPEN))
        with Store(site.state_dir) as store:
            raised = cases(store)
    print(
        f"{options.kills} kills, {sum(bool(each['outbox']) for each in killed)} with events in the outbox;"
        f" {len(last[PASSAGES])} passages and {len(last[ALERTS])} alerts committed;"
        f" {sum(len(ids) - len(set(ids)) for ids in sent.values())} events sent twice."
    )
    print("Cases:", ", ".join(f"{case.kind} at {case.as_json(SiteTerms())['position']}" for case in raised))
    requirements = {
        "the store is whole": all(each["integrity"] == ["ok"] for each in (*killed, last)),
        "nothing committed is lost": all(
            last[kind][: len(each[kind])] == each[kind] for each in killed for kind in (*sent, "scans")
        ),
        "Redis has each event, in order": all(list(dict.fromkeys(sent[kind])) == last[kind] for kind in sent),
        "Redis has the open cases": open_in_redis == {case.id for case in raised if case.is_open},
        # Trains that the kills cut short may rightly leave an end of the fibre `blind`.
        "the defect is the only other case": [
            abs((case.chainage_m or 0) - DEFECT_M) < 10 for case in raised if case.kind != "blind"
        ]
        == [True],
    }
    report_and_exit(requirements)


if __name__ == "__main__":
    main()
