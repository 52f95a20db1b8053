"""Measures how soon each place is scored after a train has passed, on a long fibre with several trains.

    python -m benchmarks.daemon.long_line [--km 50] [--trains 6] [--seconds 180] [--site FOLDER]

The daemon's stages run in this process, on simulated channels 5 m apart. The delay from a train's passing to
its score is measured by the data's timestamps, with the CPU time of scoring added. The delay given for each 1
km section is its longest: that of the place which the train left first.
"""

import argparse
import tempfile
import time
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import psutil

from benchmarks.daemon.borrowed_model import HELP, images_scored, site_with_model
from benchmarks.robustness.outcome import report_and_exit
from daemon.pipeline.processor import Processor
from daemon.service.warm_up import warm_up
from ingest.envelope.frames import Envelope
from ingest.rows import Layout, Rows
from ingest.tracking.tracker import Tracker
from simulator.line import make_line
from simulator.rows import simulate_rows
from simulator.scans import simulate_scans
from simulator.traffic import Scene, Train
from slabwatch.observations.scan import Scan
from slabwatch.position.chainage import SECTION_M
from slabwatch.site.config import load_site
from slabwatch.store.cases import cases
from slabwatch.store.database import Store
from tests.support.simulated_weeks import START, quiet_logs

RATE_HZ = 500
SPACING_M = 5
GOAL_S = 30
"""Every place should be scored within this time of a train clearing it."""


def trains_on_the_line(length_m: float, speeds_kmh: list[float]) -> list[Train]:
    """Return trains in alternate directions that are already spread along the line at the start.

    Each is given its track, so that no speed restriction slows it.
    """
    trains = [
        Train(START - 0.8 * length_m * number / len(speeds_kmh) / (speed / 3.6), (-1) ** number, speed)
        for number, speed in enumerate(speeds_kmh)
    ]
    return [replace(train, track=train.direction) for train in trains]


def clearing_times(train: Train, section: int, length_m: float) -> tuple[float, float]:
    """Return the times at which a train's tail enters a section and leaves it."""
    ends_m = np.array([section, section + 1]) * SECTION_M
    along_m = np.sort(ends_m if train.direction > 0 else length_m - ends_m)
    first, last = train.time_after(along_m + train.length_m)
    return first, last


def main() -> None:
    parser = argparse.ArgumentParser(description="Time the scoring of a long fibre's sections.")
    parser.add_argument("--km", type=int, default=50)
    parser.add_argument("--trains", type=int, default=6)
    parser.add_argument("--seconds", type=int, default=180)
    parser.add_argument("--speeds-kmh", type=float, nargs=2, default=(350, 200))
    parser.add_argument("--site", type=Path, help=HELP)
    options = parser.parse_args()
    quiet_logs()
    warm_up()
    length_m = 1000 * options.km
    line = make_line(1, length_m=length_m, channels=length_m // SPACING_M, features=(), slack=False)
    trains = trains_on_the_line(length_m, np.linspace(*options.speeds_kmh, options.trains).tolist())
    layout = Layout.even(RATE_HZ, line.channels, line.spacing_m)
    end = START + options.seconds
    scored: list[tuple[Scan, float]] = []
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        history = partial(simulate_scans, line, seed=line.seed, rate_hz=RATE_HZ)
        site = load_site(site_with_model(folder, options.site, START, history))
        store = stack.enter_context(Store(site.state_dir))
        processor = Processor(site, store, live=True, publish=False)
        processor.catch_up()
        envelope = Envelope()
        tracker = Tracker(site.trains)
        cpu_s = 0.0
        for first_ns, samples in simulate_rows(
            line, Scene(tuple(trains)), START, options.seconds, rate_hz=RATE_HZ
        ):
            began_s = time.thread_time()
            for frame in envelope.push(Rows(layout, first_ns, samples)):
                if found := tracker.push(frame, processor.state.maps.current):
                    processor.process(found)
                    done = frame.time + time.thread_time() - began_s
                    scored += [(scan, done) for scan in found if isinstance(scan, Scan)]
            cpu_s += time.thread_time() - began_s
        raised = cases(store)
        scored_images = images_scored(store)
    delays_s = []
    for train in trains:
        train_delays_s = []
        for section in range(options.km):
            first, last = clearing_times(train, section, length_m)
            if first > START and last < end - GOAL_S:
                times = (
                    done
                    for scan, done in scored
                    if (scan.section, scan.direction) == (section, train.direction)
                    and first < scan.time < last
                )
                train_delays_s.append(next(times, np.inf) - first)
        print(
            f"{train.speed_kmh:.0f} km/h: {len(train_delays_s)} sections,"
            f" scored at worst {max(train_delays_s):.1f} s after"
        )
        delays_s += train_delays_s
    memory_mb = psutil.Process().memory_info().rss / 1e6
    print(f"{cpu_s / options.seconds:.3f} CPU s per second; {memory_mb:,.0f} MB; {scored_images:,} images")
    report_and_exit(
        {f"each place is scored within {GOAL_S} s": max(delays_s) <= GOAL_S, "no case is raised": not raised}
    )


if __name__ == "__main__":
    main()
