"""A long fibre with several trains on it at once: how soon each place is scored after a train has cleared it.

    python -m benchmarks.daemon.long_line [--km 50] [--trains 6] [--seconds 180] [--site FOLDER]

The stages run in this process on simulated rows, 5 m apart. A delay is on the data's clock, plus the time
that scoring took. Each section is judged by its worst place, the one that the train cleared first.
"""

import argparse
import tempfile
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np
import psutil

from benchmarks.daemon.borrowed_model import HELP, images_scored, site_with_model
from benchmarks.robustness.outcome import judge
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

RATE_HZ, SPACING_M, GOAL_S = 500, 5, 30


def under_way(length_m: float, speeds_kmh: list[float]) -> list[Train]:
    """Spread along the line at the start, in alternate directions."""
    return [
        Train(START - 0.8 * length_m * number / len(speeds_kmh) / (speed / 3.6), (-1) ** number, speed)
        for number, speed in enumerate(speeds_kmh)
    ]


def cleared(train: Train, section: int, length_m: float) -> tuple[float, float]:
    """When its tail left the section's first place, and its last."""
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
    trains = under_way(length_m, np.linspace(*options.speeds_kmh, options.trains).tolist())
    layout, end = Layout.even(RATE_HZ, line.channels, line.spacing_m), START + options.seconds
    scored: list[tuple[Scan, float]] = []
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        history = partial(simulate_scans, line, seed=line.seed, rate_hz=RATE_HZ)
        site = load_site(site_with_model(folder, options.site, START, history))
        store = stack.enter_context(Store(site.state_dir))
        keeper = Processor(site, store, live=True, publish=False)
        keeper.catch_up()
        envelope, tracker, cpu_s = Envelope(), Tracker(site.trains), 0.0
        for first_ns, samples in simulate_rows(
            line, Scene(tuple(trains)), START, options.seconds, rate_hz=RATE_HZ
        ):
            began_s = time.thread_time()
            for frame in envelope.push(Rows(layout, first_ns, samples)):
                if found := tracker.push(frame, keeper.state.maps.current):
                    keeper.keep(found)
                    done = frame.time + time.thread_time() - began_s
                    scored += [(scan, done) for scan in found if isinstance(scan, Scan)]
            cpu_s += time.thread_time() - began_s
        raised, scored_images = cases(store), images_scored(store)
    delays_s = []
    for train in trains:
        own = []
        for section in range(options.km):
            first, last = cleared(train, section, length_m)
            if first > START and last < end - GOAL_S:
                times = (
                    done
                    for scan, done in scored
                    if (scan.section, scan.direction) == (section, train.direction)
                    and first < scan.time < last
                )
                own.append(next(times, np.inf) - first)
        print(f"{train.speed_kmh:.0f} km/h: {len(own)} sections, scored at worst {max(own):.1f} s after")
        delays_s += own
    memory_mb = psutil.Process().memory_info().rss / 1e6
    print(f"{cpu_s / options.seconds:.3f} CPU s per second; {memory_mb:,.0f} MB; {scored_images:,} images")
    judge(
        {f"each place is scored within {GOAL_S} s": max(delays_s) <= GOAL_S, "no case is raised": not raised}
    )


if __name__ == "__main__":
    main()
