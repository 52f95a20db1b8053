"""Times every page of a real daemon on a made-up year of 50 km with 2,000 cases.

    python -m benchmarks.daemon.pages [--scan-days 30] [--seed N]

The store has the daily record of the whole year, and the scans of the last days. Each page is asked for a few
times, with pauses in which its cached copy expires. The cost is the daemon's CPU time, which is how long the
answer takes on a computer that is otherwise idle. The first answer includes compiling the page's template.
"""

import argparse
import random
import sys
import tempfile
import time
from pathlib import Path
from statistics import median
from urllib.parse import urlencode

import psutil

from slabwatch.store.cases import cases
from slabwatch.store.database import Store
from tests.support.long_history import START_M, LongHistory
from tests.support.processes import Daemon, fetch

GOAL_S = 0.3
REPEATS = 3
PAUSE_S = 2.0
"""In this time a cached page expires, and the HTTP thread earns back about what one page has cost it."""


def pages(history: LongHistory) -> dict[str, str]:
    """Return the address of each page, with the choices that make it slowest."""
    with Store(history.site.state_dir, read_only=True) as store:
        defects = [case for case in cases(store) if case.origin == "das"]
    oldest_open, closed = next(case for case in defects if case.is_open), defects[len(defects) // 2]
    at_m, now = round(oldest_open.chainage_m or 0), round(history.now)
    click = {"from": START_M, "to": START_M + 3000, "after": now - 30 * 86_400, "before": now, "days": 366}
    return {
        "the front page": "/",
        "what is not monitored": "/unmonitored",
        "planned work": "/work",
        "the oldest open case": f"/case?id={oldest_open.id}",
        "the newest case": f"/case?id={defects[-1].id}",
        "a closed case": f"/case?id={closed.id}",
        "a work order": f"/case/order?id={oldest_open.id}",
        "all the cases": "/cases",
        "all the cases, worst first": "/cases?sort=worst&track=up",
        "the map of three months": "/condition",
        "the map of a year": "/condition?days=366",
        "a place over a year": f"/place?at={at_m}&days=366",
        "a click on the map": f"/pick?{urlencode(click)}",
        "a search for a short id": f"/find?q={closed.id[-7:]}",
    }


def settle(process: psutil.Process) -> None:
    """Wait until the daemon has finished reading its recent scans, so that only pages cost it anything."""
    while process.cpu_percent(PAUSE_S) > 5:
        pass


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--scan-days", type=int, default=30)
    parser.add_argument("--seed", type=int, default=random.randrange(1000, 10_000))
    options = parser.parse_args()
    slowest_s = 0.0
    with tempfile.TemporaryDirectory() as folder:
        history = LongHistory(Path(folder), scan_days=options.scan_days, seed=options.seed)
        with Daemon(history.config) as daemon:
            settle(process := psutil.Process(daemon.process.pid))
            print(f"Seed {options.seed}\n\n| Page | Median, CPU s | Slowest, CPU s | kB |\n|---|---|---|---|")
            for name, path in pages(history).items():
                costs_s = []
                for _ in range(REPEATS):
                    time.sleep(PAUSE_S)
                    began = sum(process.cpu_times()[:2])
                    status, text = fetch(daemon.url + path)
                    costs_s.append(sum(process.cpu_times()[:2]) - began)
                    if status != 200:
                        sys.exit(f"{path} answered {status}")
                slowest_s = max(slowest_s, *costs_s)
                print(
                    f"| {name} | {median(costs_s):.2f} | {max(costs_s):.2f} | {len(text) / 1000:.0f} |",
                    flush=True,
                )
    sys.exit(
        f"The slowest page took {slowest_s:.2f} s, over the goal of {GOAL_S} s."
        if slowest_s > GOAL_S
        else None
    )


if __name__ == "__main__":
    main()
