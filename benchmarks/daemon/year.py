"""Checks that a site is no slower and takes no more memory after a simulated year than after a week.

    python -m benchmarks.daemon.year [--weeks 52]

One `Processor` in this process stores the whole year's scans, which shows whether a daemon's memory would
grow. Real daemons are then started alternately on the final store and on a copy from the first week, so that
other load on the machine affects both alike. Each time is the lowest of a few tries, in CPU seconds.
"""

import argparse
import resource
import subprocess
import tempfile
import time
from collections.abc import Callable
from itertools import islice
from pathlib import Path

import psutil

from daemon.pipeline.processor import Processor
from ingest.files.scans import open_scans_file
from simulator.features import Feature
from simulator.line import make_line
from simulator.scans import simulate_scans
from simulator.traffic import timetable
from slabwatch.cases.case import OPEN_STATES
from slabwatch.site.config import load_site
from slabwatch.store.cases import cases
from slabwatch.store.database import Store
from slabwatch.store.pruning import used_bytes
from tests.support.processes import SLABWATCH, Daemon, fetch, write_site
from tests.support.simulated_weeks import CHANNELS, day, quiet_logs

REPEATS = 3
BATCH_TRAINS = 32


def cost_s(clock: Callable[[], float], work: Callable[[], object]) -> float:
    """Return the lowest CPU time of a few tries. The tries are a second apart, because the daemon caches its
    pages for that long.
    """
    costs = []
    for _ in range(REPEATS):
        time.sleep(1)
        began = clock()
        work()
        costs.append(clock() - began)
    return min(costs)


def measure(config: Path) -> dict[str, float]:
    """Return the size of a site's store, and the costs of starting, listing its cases and serving pages."""
    with Store(load_site(config).state_dir) as store:
        figures = {"store, MB": used_bytes(store) / 1e6, "cases": len(cases(store))}
        case = cases(store, OPEN_STATES)[0]
    figures["alerts list, s"] = cost_s(
        lambda: sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]),
        lambda: subprocess.check_output([*SLABWATCH, "alerts", "list", "-c", config]),
    )
    with Daemon(config) as daemon:
        process = psutil.Process(daemon.process.pid)
        figures["start-up, s"] = sum(process.cpu_times()[:2])
        figures["a new daemon's memory, MB"] = process.memory_info().rss / 1e6
        for name, path in (("page", "/"), ("metrics", "/metrics"), ("a case's page", f"/case?id={case.id}")):
            figures[f"{name}, s"] = cost_s(
                lambda: sum(process.cpu_times()[:2]), lambda path=path: fetch(daemon.url + path)
            )
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description="Compare a site's first week with its last.")
    parser.add_argument("--weeks", type=int, default=52)
    options = parser.parse_args()
    quiet_logs()
    line = make_line(5, channels=CHANNELS, features=(Feature("plain", 600.0, day(4)),))
    with tempfile.TemporaryDirectory() as name:
        configs = [write_site(Path(name, age), source={"silence_s": 3600}) for age in ("young", "old")]
        (young, site), file, memory_mb = map(load_site, configs), Path(name, "scans.npz"), []
        with Store(site.state_dir) as store:
            processor = Processor(site, store, live=True, publish=False)
            for week in range(options.weeks):
                simulate_scans(line, timetable(line.seed, day(7 * week), 7), line.seed).write(file)
                trains = open_scans_file(file).trains(processor.state.maps, file.parent)
                while batch := list(islice(trains, BATCH_TRAINS)):
                    processor.process([each for scans, passage in batch for each in (*scans, passage)])
                memory_mb.append(psutil.Process().memory_info().rss / 1e6)
                if week == 0:
                    with Store(young.state_dir) as copy:
                        store.db.backup(copy.db)
        rounds = [[measure(config) for config in configs] for _ in range(REPEATS)]
    print(f"{'':28}{'week 1':>10}{f'week {options.weeks}':>10}")
    print(f"{'memory, MB':28}{memory_mb[0]:>10.2f}{memory_mb[-1]:>10.2f}")
    for figure in rounds[0][0]:
        first, last = (min(each[figure] for each in age) for age in zip(*rounds, strict=True))
        print(f"{figure:28}{first:>10.2f}{last:>10.2f}")


if __name__ == "__main__":
    main()
