"""Measures the whole daemon's CPU time on a simulated line, against xdas and SciPy only filtering the rows.

    python -m benchmarks.daemon.cpu_cost [--seconds 600] [--dtype float32 --rows-per-message 1]
        [--site FOLDER]

The daemon's CPU time covers all its threads from the first row to the last, with Redis attached. xdas and
SciPy, the libraries that the daemon is compared with, are timed after it. Each library filters one frequency
band where the daemon filters three, and is judged by its fastest way of doing so. SLABWATCH_XDAS_PYTHON names
the interpreter that has xdas. `--site` runs the daemon on a copy of a site that has a history and a model,
which these commands make:

    slabwatch simulate scans FOLDER --new-per-kind 3
    slabwatch replay -c FOLDER/site.yaml FOLDER/scans.npz
    slabwatch train -c FOLDER/site.yaml

Unlike a real interrogator, the simulator waits for a slow subscriber instead of dropping rows. A daemon that
is too slow therefore makes the simulator late, and that lateness is printed with the number of rows lost.
"""

import argparse
import json
import secrets
import shutil
import statistics
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import psutil
import yaml

from benchmarks.daemon.peers import RATE_HZ, scipy_costs, xdas_costs
from simulator.line import Line, make_line, new_defects
from simulator.publisher import Publisher
from simulator.rows import Block, simulate_rows
from simulator.traffic import Scene, Train, ordinary_scene
from slabwatch.observations.passage import DIRECTIONS
from slabwatch.publishing.events import FIELD, PASSAGES
from slabwatch.site.config import load_site
from slabwatch.site.users import add_user
from slabwatch.times import parse_time
from tests.support.external_paths import XDAS_PYTHON
from tests.support.processes import Daemon, RedisServer, fetch, write_site
from tests.support.served_pages import Visitor

LAST_TRAIN_S = 3.0
"""A train is simulated only if it leaves this long before the end, so that there is time to report it."""
SAME_TRAIN_S = 5.0
"""A passage matches a simulated train if their end times differ by less than this."""


class Feed:
    """A simulated stream of rows, which records how far it fell behind real time."""

    def __init__(self, line: Line, seconds: int, options: argparse.Namespace) -> None:
        self._line = line
        self._seconds = seconds
        self._options = options
        self.start = time.time()
        scene = ordinary_scene(line, options.seed, self.start, seconds, options.headway_s)
        end = self.start + seconds - LAST_TRAIN_S
        self.scene = Scene(
            tuple(t for t in scene.trains if t.leave_time(line.length_m) < end), scene.nuisances
        )
        self.clock_ahead_s = self.worst_late_s = 0.0

    def publisher(self, endpoint: str = "tcp://127.0.0.1:*") -> Publisher:
        return Publisher(
            endpoint,
            channels=self._line.channels,
            rate_hz=RATE_HZ,
            spacing_m=self._line.spacing_m,
            dtype=self._options.dtype,
            rows_per_message=self._options.rows_per_message,
            timeout_s=120,
        )

    def blocks(self) -> Iterator[Block]:
        """Yield the stream's blocks, noting how late each one is."""
        for first_ns, rows in simulate_rows(
            self._line, self.scene, self.start, self._seconds, rate_hz=RATE_HZ, dtype=self._options.dtype
        ):
            ahead_s = time.time() - first_ns / 1e9
            self.clock_ahead_s = self.clock_ahead_s or ahead_s
            self.worst_late_s = max(self.worst_late_s, ahead_s - self.clock_ahead_s)
            yield first_ns, rows


def make_site(folder: Path, line: Line, given: Path | None, redis_url: str) -> Path:
    """Write a site.yaml with private ports, for a copy of the `given` site or else for a new site."""
    if given:
        shutil.copytree(given, folder, ignore=shutil.ignore_patterns("*.npz"), dirs_exist_ok=True)
        keys = yaml.safe_load((folder / "site.yaml").read_text())
    else:
        line.write_ties(folder / "ties.csv")
        keys = {"track_map": "ties.csv"}
    own = {"source": {}, "redis": {"url": redis_url}, "http": {"listen": "127.0.0.1:0"}}
    return write_site(folder, **keys | own)


@contextmanager
def reading(url: str, readers: int, every_s: float) -> Iterator[list[int]]:
    """Run readers that keep fetching the page, the waterfall and the metrics; yield the HTTP statuses.

    Each round also has a password hashed, by signing in under a name that has never had to wait.
    """
    statuses = []
    done = threading.Event()

    def read() -> None:
        while not done.wait(every_s):
            statuses.extend(fetch(url + path)[0] for path in ("/", "/waterfall.json", "/metrics"))
            Visitor(url).sign_in(secrets.token_hex(8), "a wrong guess")

    with ThreadPoolExecutor(max(1, readers)) as pool:
        for _ in range(readers):
            pool.submit(read)
        try:
            yield statuses
        finally:
            done.set()


def run_daemon(folder: Path, line: Line, options: argparse.Namespace) -> float:
    """Feed a daemon in real time, print its results, and return its CPU seconds per second of data."""
    with RedisServer(folder) as redis, Daemon(make_site(folder, line, options.site, redis.url)) as daemon:
        add_user(load_site(daemon.config).state_dir, "reader", secrets.token_hex(8))
        feed = Feed(line, options.seconds, options)
        process = psutil.Process(daemon.process.pid)
        with feed.publisher(daemon.endpoint) as publisher:
            publisher.wait_for_subscriber()
            before = process.cpu_times()
            with reading(daemon.url, options.readers, options.read_every_s) as statuses:
                sent = publisher.publish(feed.blocks())
        with suppress(TimeoutError):
            daemon.wait_for_rows(sent.rows)
        after = process.cpu_times()
        metrics = daemon.metrics()
        user_s = after.user - before.user
        system_s = after.system - before.system
        entries = redis.client.xrange(PASSAGES)
    model = next((name.partition(":")[2] for name in metrics if name.startswith("model_info")), "none")
    print(
        f"Daemon: {user_s:.2f} s user and {system_s:.2f} s system;"
        f" {metrics['process_resident_memory_bytes'] / 1e6:.0f} MB; model {model}"
    )
    print(
        f"Rows: {sent.rows:,} sent, {sent.rows - metrics['rows_received_total']:,.0f} lost;"
        f" {metrics['frames_dropped_total']:.0f} frames dropped;"
        f" the simulator at worst {feed.worst_late_s:.2f} s late"
    )
    if options.readers:
        print(f"Page: {statuses.count(200):,} of {len(statuses):,} requests answered;", end=" ")
        print(f"{len(daemon.logged('sign-in refused')):,} wrong passwords hashed")
    arrivals = [
        (int(entry.partition("-")[0]) / 1e3, json.loads(fields[FIELD])["data"]) for entry, fields in entries
    ]
    print_trains(feed, line.length_m, arrivals)
    return float(user_s + system_s) / options.seconds


def print_trains(feed: Feed, track_m: float, arrivals: list[tuple[float, dict[str, str]]]) -> None:
    """Print each train's speed error, and the delay from its leaving the fibre to its event in Redis."""

    def matches(train: Train, passage: dict[str, str]) -> bool:
        apart_s = parse_time(passage["end"]) - train.leave_time(track_m)
        return passage["direction"] == DIRECTIONS[train.direction] and abs(apart_s) < SAME_TRAIN_S

    delays_s = []
    for train in feed.scene.trains:
        speed_kmh = train.mean_speed_kmh(track_m)
        outcome = "MISSED"
        for arrived, passage in arrivals:
            if matches(train, passage):
                delays_s.append(arrived - feed.clock_ahead_s - train.leave_time(track_m))
                error = float(passage["speed_kmh"]) / speed_kmh - 1
                outcome = f"speed {error:+.1%}, in Redis after {delays_s[-1]:.2f} s"
        print(f"  {DIRECTIONS[train.direction]}, {speed_kmh:.0f} km/h: {outcome}")
    spread = (
        f"; delay median {statistics.median(delays_s):.2f} s, worst {max(delays_s):.2f} s" if delays_s else ""
    )
    print(f"Trains: {len(delays_s)} of {len(feed.scene.trains)} found, in {len(arrivals)} passages{spread}")


def run_peers(line: Line, options: argparse.Namespace) -> dict[str, dict[str, float]]:
    """Return the CPU seconds that xdas and SciPy need per second of data, for each way of writing the
    filter.
    """
    second = np.concatenate([rows for _, rows in Feed(line, 1, options).blocks()])
    costs = {"SciPy sosfilt + RMS": scipy_costs(second, options.rows_per_message)}
    if not XDAS_PYTHON.exists():
        print(f"xdas is left out: there is no {XDAS_PYTHON}")
        return costs
    feed = Feed(line, options.peer_seconds, options)
    with feed.publisher() as publisher:
        costs["xdas receive + band-pass + RMS"] = xdas_costs(
            publisher.endpoint,
            options.peer_seconds,
            options.rows_per_message,
            lambda: publisher.publish(feed.blocks()),
        )
    return costs


def main() -> None:
    parser = argparse.ArgumentParser(description="Time the whole daemon beside its peers' bare filtering.")
    parser.add_argument("--seconds", type=int, default=600)
    parser.add_argument(
        "--peer-seconds", type=int, default=20, help="seconds of rows for xdas; 0 leaves the peers out"
    )
    parser.add_argument("--channels", type=int, default=9000)
    parser.add_argument("--dtype", choices=("int16", "float32"), default="int16")
    parser.add_argument("--rows-per-message", type=int, default=100)
    parser.add_argument("--headway-s", type=float, default=60.0, help="the time between trains")
    parser.add_argument("--readers", type=int, default=0, help="how many clients read the status page")
    parser.add_argument("--read-every-s", type=float, default=0.0, help="each reader's pause between rounds")
    parser.add_argument("--site", type=Path, help="a simulated site with the same seed and channels")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()

    line = make_line(options.seed, channels=options.channels)
    line = line.with_features(line.features + new_defects(line, options.seed, (0, 0), per_kind=3))
    print(
        f"{options.seconds} s of simulated rows: {options.channels:,} channels at {RATE_HZ:g} Hz,"
        f" {options.dtype}, {options.rows_per_message} a message\n"
    )
    with tempfile.TemporaryDirectory() as folder:
        cost = run_daemon(Path(folder), line, options)
    peers = run_peers(line, options) if options.peer_seconds else {}
    print(f"\n{'CPU s per second of data':<52}{'':>8}{'× the daemon':>14}")
    print(f"{'the whole daemon':<52}{cost:>8.4f}")
    for peer, forms in peers.items():
        for form, peer_cost in forms.items():
            ratio = f"{peer_cost / cost:.1f}" if peer_cost == min(forms.values()) else ""
            print(f"{f'{peer} ({form})':<52}{peer_cost:>8.4f}{ratio:>14}")


if __name__ == "__main__":
    main()
