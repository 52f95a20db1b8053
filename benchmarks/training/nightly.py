"""Times the default `train` on a site of the DAS paper's size while a daemon runs at full rate, and then
times a second `train` against the live model, and `evaluate`.

    python -m benchmarks.training.nightly [--seed 300] [--only-train]

The site has 1,869 trains of 9,000 channels in three bands, and the defects and assets of the DAS paper's
Table 1, with the defects appearing in its first week. The simulator that feeds the daemon shares the machine
too. `--only-train` runs neither the daemon nor `evaluate`.
"""

import argparse
import itertools
import json
import os
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from benchmarks.daemon.cpu_cost import Feed
from benchmarks.training.parallel import in_parallel
from simulator.features import DEFECT_KINDS
from simulator.line import Line, make_line
from simulator.traffic import timetable
from slabwatch.site.config import load_site
from slabwatch.times import DAY_S
from tests.support.labelled_sites import PAPER_TRAINS
from tests.support.processes import SLABWATCH, Daemon, write_site
from tests.support.simulated_weeks import Weeks, replayed

MOST_S, AFTERWARDS_S = 1800, 15


def make_site(folder: Path, seed: int) -> tuple[Path, Line]:
    start, line = (time.time() // DAY_S - 40) * DAY_S, make_line(seed)
    line = line.with_features(
        replace(each, onset=start + (3 + number % 4) * DAY_S) if each.kind in DEFECT_KINDS else each
        for number, each in enumerate(line.features)
    )
    line.write_ledger(folder / "ledger.csv")
    line.write_ties(folder / "ties.csv")
    config = write_site(folder, ledger="ledger.csv", track_map="ties.csv", simulated=True)
    replayed(load_site(config), Weeks(line, timetable(seed, start, 39)[:PAPER_TRAINS], 3).scans())
    return config, line


def measured(command: str, config: Path, *options: str) -> dict:
    """Print what the command cost, and give its result."""
    start = time.monotonic()
    process = subprocess.Popen(
        [*SLABWATCH, command, "-c", config, "--json", *options], stdout=subprocess.PIPE
    )
    result, (*_, usage) = json.load(process.stdout), os.wait4(process.pid, 0)
    minutes, cpu_minutes = (time.monotonic() - start) / 60, (usage.ru_utime + usage.ru_stime) / 60
    print(
        f"{command}: {minutes:.1f} min, {cpu_minutes:.1f} CPU min, {usage.ru_maxrss / 1024:.0f} MB",
        flush=True,
    )
    return result


def print_outcome(result: dict) -> None:
    print(f"  {result['outcome']} {result['reason'] or ''}; {result['manifest']['evaluation']['algorithms']}")


def train_beside_the_daemon(config: Path, line: Line, seed: int) -> None:
    def train() -> dict:
        result = measured("train", config)
        time.sleep(AFTERWARDS_S)
        return result

    feed = Feed(
        line, MOST_S, argparse.Namespace(seed=seed, headway_s=120, dtype="int16", rows_per_message=100)
    )
    with (
        Daemon(config) as daemon,
        feed.publisher(daemon.endpoint) as publisher,
        ThreadPoolExecutor() as beside,
    ):
        publisher.wait_for_subscriber()
        training = beside.submit(train)
        sent = publisher.publish(itertools.takewhile(lambda _: not training.done(), feed.blocks()))
        time.sleep(3)
        metrics, loaded, result = daemon.metrics(), daemon.logged("model loaded"), training.result()
    print_outcome(result)
    print(
        f"  the daemon lost {sent.rows - metrics['rows_received_total']:,.0f} of {sent.rows:,} rows and"
        f" {metrics['frames_dropped_total']:.0f} frames, and loaded {[each['version'] for each in loaded]}",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=300)
    parser.add_argument("--only-train", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        # In a process of its own, since a child's peak memory starts from its parent's.
        [(config, line)] = in_parallel(make_site, [(Path(folder), options.seed)], 1)
        if options.only_train:
            print_outcome(measured("train", config))
        else:
            train_beside_the_daemon(config, line, options.seed)
        print_outcome(measured("train", config, "--force"))
        if options.only_train:
            return
        result = measured("evaluate", config)
    for test in ("unseen_places", "linear_baseline", "paper_protocol"):
        print(f"  {test}: {result[test]['balanced_accuracy']:.1%}")


if __name__ == "__main__":
    main()
