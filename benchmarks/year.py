"""A simulated year of one site, against its first week.

    python -m benchmarks.year [--weeks 52]

One keeper takes all the scans, as a daemon's would, and this process's memory is its measure. After the first
week and the last, a real daemon starts on the store. Times are CPU seconds, so other work barely moves them.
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

from benchmarks.lines import CHANNELS, day, quiet_logs
from daemon.keeper import Keeper
from ingest.files.scans import open_scans_file
from simulator.features import Feature
from simulator.line import make_line
from simulator.scans import simulate_scans
from simulator.traffic import timetable
from slabwatch.config import load_site
from slabwatch.store.cases import OPEN_STATES, cases
from slabwatch.store.database import Store
from slabwatch.store.pruning import used_bytes
from tests.support.processes import SLABWATCH, Daemon, fetch, write_site

REPEATS, BATCH_TRAINS = 3, 32


def cost_s(clock: Callable[[], float], work: Callable[[], object]) -> float:
    """The least of a few tries, a second apart, since a rendered page serves for the rest of its second."""
    costs = []
    for _ in range(REPEATS):
        time.sleep(1)
        began = clock()
        work()
        costs.append(clock() - began)
    return min(costs)


def measure(config: Path, store: Store) -> dict[str, float]:
    figures = {"memory, MB": psutil.Process().memory_info().rss / 1e6, "store, MB": used_bytes(store) / 1e6}
    figures["cases"] = len(cases(store))
    figures["alerts list, s"] = cost_s(
        lambda: sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]),
        lambda: subprocess.check_output([*SLABWATCH, "alerts", "list", "-c", config]),
    )
    with Daemon(config) as daemon:
        process = psutil.Process(daemon.process.pid)
        figures["start-up, s"] = sum(process.cpu_times()[:2])
        figures["a new daemon's memory, MB"] = process.memory_info().rss / 1e6
        case = cases(store, OPEN_STATES)[0]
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
        config = write_site(Path(name), source={"silence_s": 3600})
        site, file, measured = load_site(config), Path(name, "scans.npz"), []
        with Store(site.state_dir) as store:
            keeper = Keeper(site, store, live=True, publish=False)
            for week in range(options.weeks):
                simulate_scans(line, timetable(line.seed, day(7 * week), 7), line.seed).write(file)
                trains = open_scans_file(file).trains(keeper.state.maps, file.parent)
                while batch := list(islice(trains, BATCH_TRAINS)):
                    keeper.keep([each for scans, passage in batch for each in (*scans, passage)])
                if week in (0, options.weeks - 1):
                    measured.append(measure(config, store))
    print(f"{'':28}{'week 1':>10}{f'week {options.weeks}':>10}")
    for figure, first in measured[0].items():
        print(f"{figure:28}{first:>10.2f}{measured[-1][figure]:>10.2f}")


if __name__ == "__main__":
    main()
