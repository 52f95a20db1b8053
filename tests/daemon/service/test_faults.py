"""The daemon as a process of its own, while what it depends on breaks.

`benchmarks.robustness.kills` has `kill -9`.
"""

import json
import os
import signal
import struct
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

import numpy as np
import psutil
import pytest

from simulator.effects import STILL
from simulator.line import make_line
from simulator.rows import simulate_rows
from simulator.scans import simulate_scans
from simulator.traffic import Scene, Train, timetable
from slabwatch.observations.fragment_coverage import MISSED_TRAINS
from slabwatch.publishing.events import ALERTS, OPEN, PASSAGES
from slabwatch.site.config import load_site
from slabwatch.store.cases import alerts_after, cases
from slabwatch.store.database import Store
from slabwatch.times import DAY_S
from tests.support.outbox import queue_alert
from tests.support.processes import ROOT, SLABWATCH, Daemon, fetch, free_endpoint, wait_for, write_site
from tests.support.simulated_weeks import START, day, replayed
from tests.support.wire import ROW_NS, Interrogator, Link, data, header, noise

RATE_HZ, ROWS, TRAIN_S = 500, 250, 24
LINE = make_line(21, length_m=600, channels=120, features=(), slack=False, effects=STILL)
HEADER = header(LINE.channels, ROWS, dt=1 / RATE_HZ, dx=LINE.spacing_m, simulated=True)


def with_setting(module, name, value):
    """The command, with a constant made smaller so that the test is quick."""
    return sys.executable, "-c", f"import {module}; {module}.{name} = {value}; import slabwatch.__main__"


def train(number, clock_s, channels=slice(None)):
    """The messages of one passage, stamped from `clock_s`."""
    start = day(1.5) + 60 * number
    scene = Scene((Train(start + 6, (-1) ** number, 300),))
    blocks = simulate_rows(LINE, scene, start, TRAIN_S, rate_hz=RATE_HZ, seed=LINE.seed)
    samples = np.concatenate([rows for _, rows in blocks])[:, channels]
    return [
        struct.pack("<Q", round((clock_s + row / RATE_HZ) * 1e9)) + samples[row : row + ROWS].tobytes()
        for row in range(0, len(samples), ROWS)
    ]


def test_clocks_that_step_and_a_new_layout_lose_no_train_and_raise_no_defect(tmp_path):
    config = write_site(tmp_path, source={"silence_s": 3600})
    site = load_site(config)
    replayed(site, simulate_scans(LINE, timetable(21, START, 1), LINE.seed, rate_hz=RATE_HZ))
    now, numbers = day(1.5), count()
    future = [now + 20_000 * DAY_S + TRAIN_S * number for number in range(MISSED_TRAINS + 1)]
    clocks = [now, now - 3600, now + 3600, 0, TRAIN_S, *future, now + 4000, now + 4000 + TRAIN_S]

    def send(interrogator, clock_s, channels=slice(None)):
        number = next(numbers)
        interrogator.send(*train(number, clock_s, channels))
        return number + 1

    with Daemon(config) as daemon:
        with Interrogator(daemon.endpoint, HEADER) as interrogator:
            wait_for(interrogator.subscribed)
            sent = max(send(interrogator, clock_s) for clock_s in clocks)
            wait_for(lambda: daemon.metrics()["passages_total"] == sent, 60)
        metrics = daemon.metrics()
        assert metrics["last_scan_timestamp_seconds"] == pytest.approx(clocks[-1], abs=TRAIN_S)
        assert metrics["coverage_meters:monitored"] > 0.8 * LINE.length_m

        sparser = header(LINE.channels // 2, ROWS, dt=1 / RATE_HZ, dx=2 * LINE.spacing_m, simulated=True)
        with Interrogator(daemon.endpoint, sparser) as interrogator:
            wait_for(interrogator.subscribed)
            sent = max(send(interrogator, now + 5000 + TRAIN_S * n, slice(0, None, 2)) for n in range(8))
            wait_for(lambda: daemon.metrics()["passages_total"] == sent, 60)
        assert daemon.metrics()["coverage_meters:warming_up"] > 0.8 * LINE.length_m
        assert daemon.stop() == 0
    with Store(site.state_dir) as store:
        assert [case.kind for case in cases(store)] == ["layout_changed"]


def test_a_stream_too_fast_to_take_is_counted_as_lost_in_bounded_memory(site_file):
    """At 50 Hz a frame is only a few rows, so the tracker falls behind as well as the receiver."""
    channels, rows, stride = 3000, 200, 40
    samples, firsts = noise(rows, channels), count(0, rows)
    with (
        Daemon(site_file, with_setting("daemon.service.live", "FRAME_QUEUE_BYTES", 4 << 20)) as daemon,
        Interrogator(daemon.endpoint, header(channels, rows, dt=stride * ROW_NS / 1e9), 4) as interrogator,
    ):
        wait_for(interrogator.subscribed)
        process = psutil.Process(daemon.process.pid)
        before = process.memory_info().rss

        def overrun():
            interrogator.send(*[data(stride * next(firsts), samples) for _ in range(50)])
            assert process.memory_info().rss - before < 150e6
            metrics = daemon.metrics()
            return metrics["frames_dropped_total"] and metrics["rows_lost_total"] > 100 * rows

        def all_counted():
            interrogator.send(data(stride * (first := next(firsts)), samples))
            time.sleep(0.3)
            metrics = daemon.metrics()
            return metrics["rows_received_total"] + metrics["rows_lost_total"] == first + rows

        wait_for(overrun, 60)
        wait_for(all_counted, 60)
        assert daemon.stop() == 0


@contextmanager
def consuming(url, shown):
    command = [sys.executable, ROOT / "examples/consumer.py", url, "depot", "desk"]
    with shown.open("w") as out, subprocess.Popen(command, stdout=out, stderr=subprocess.DEVNULL) as consumer:
        try:
            yield
        finally:
            consumer.kill()


def test_alerts_outlast_a_silent_link_and_a_redis_that_is_absent_frozen_full_or_emptied(
    stopped_redis, tmp_path
):
    redis, endpoint, shown, times = stopped_redis, free_endpoint(), tmp_path / "shown", count()

    def alert_through_an_outage(mend):
        wait_for(lambda: not daemon.metrics()["outbox_backlog"])
        for _ in range(3):
            case = queue_alert(store, next(times))
        wait_for(lambda: not daemon.metrics()["redis_up"])
        assert daemon.metrics()["outbox_backlog"] >= 3
        mend()
        wait_for(lambda: daemon.metrics()["redis_up"] and case.id in shown.read_text())

    with Interrogator(endpoint, header()) as interrogator, Link(endpoint) as link:
        source = {"endpoint": link.endpoint, "silence_s": 3600}
        config = write_site(tmp_path, source=source, redis={"url": redis.url})
        daemon = Daemon(config, with_setting("ingest.stream.subscriber", "RENEW_S", 3))
        with daemon, Store(tmp_path / "state") as store, consuming(redis.url, shown):
            wait_for(lambda: interrogator.send(data(0, noise())) or daemon.metrics()["rows_received_total"])
            link.go_silent()

            alert_through_an_outage(redis.start)
            redis.signal(signal.SIGSTOP)
            alert_through_an_outage(lambda: redis.signal(signal.SIGCONT))
            redis.client.config_set("maxmemory", 1)
            alert_through_an_outage(lambda: redis.client.config_set("maxmemory", 0))
            sent = redis.events(ALERTS)
            redis.stop()
            alert_through_an_outage(redis.start)
            wait_for(lambda: redis.client.hlen(OPEN) == 12)
            queued = [json.loads(event) for event in alerts_after(store, 0)[1]]
            assert list({event["id"]: event for event in sent + redis.events(ALERTS)}.values()) == queued
            handled = [line.split()[0] for line in shown.read_text().splitlines()]
            assert list(dict.fromkeys(handled)) == [event["subject"] for event in queued]

            wait_for(
                lambda: interrogator.send(data(100, noise())) or daemon.metrics()["rows_lost_total"] == 90
            )

            redis.stop()
            link.go_silent()
            began = time.monotonic()
            assert daemon.stop() == 0 and time.monotonic() - began < 5


def test_trains_wait_out_a_full_disk_and_the_page_says_so(redis_server, tmp_path):
    state = tmp_path / "state"
    state.mkdir()
    mounted = ("unshare", "-rm", "sh", "-c", 'mount -t tmpfs -o size=16m none "$0" && exec "$@"', state)
    if subprocess.run(["env", *mounted, "true"], capture_output=True).returncode:
        pytest.skip("a process may not mount a small disk of its own here")
    config = write_site(tmp_path, source={"silence_s": 3600}, redis={"url": redis_server.url})
    with (
        Daemon(config, (*mounted, *SLABWATCH)) as daemon,
        Interrogator(daemon.endpoint, HEADER) as interrogator,
    ):
        wait_for(interrogator.subscribed)
        interrogator.send(*train(0, START))
        wait_for(lambda: redis_server.events(PASSAGES) and not daemon.metrics()["outbox_backlog"])
        filler = Path(f"/proc/{daemon.process.pid}/root{state}/filler")
        with suppress(OSError), filler.open("wb") as file:
            os.write(file.fileno(), bytes(16 << 20))
        interrogator.send(*train(1, START + TRAIN_S), *train(2, START + 2 * TRAIN_S))
        wait_for(lambda: "Nothing can be stored" in fetch(daemon.url)[1])
        daemon.wait_for_rows(3 * TRAIN_S * RATE_HZ)
        assert (
            daemon.metrics().items()
            >= {"store_unwritable": 1, "disk_free_bytes": 0, "scans_total": 1}.items()
        )
        filler.unlink()
        wait_for(lambda: len(redis_server.events(PASSAGES)) == 3, 60)
        assert daemon.metrics().items() >= {"store_unwritable": 0, "scans_total": 3}.items()
        assert daemon.stop() == 0


def test_any_thread_that_dies_ends_the_process(tmp_path):
    config = write_site(tmp_path, source={"silence_s": 0.1})
    command = [sys.executable, "-m", "tests.support.failing_threads", config]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    statuses = dict(line.split() for line in done.stdout.splitlines())
    assert len(statuses) == 7 and set(statuses.values()) == {"1"}, done.stderr
    assert all(f"a fault in the {thread}" in done.stderr for thread in statuses)


def test_sigterm_does_not_wait_for_the_warm_up(site_file):
    daemon = Daemon(site_file).start()
    try:
        assert daemon.url and daemon.stop() == 0 and not daemon.logged("subscribed")
    finally:
        daemon.__exit__()
