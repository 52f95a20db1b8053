"""The daemon as a process of its own, fed over real sockets."""

import json
import select
import subprocess
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

from ingest.rows import MAX_MESSAGE_BYTES
from simulator.effects import STILL
from simulator.features import Feature
from simulator.line import make_line
from simulator.publisher import Publisher
from simulator.rows import simulate_rows
from simulator.scans import simulate_scans
from simulator.traffic import Scene, Train, timetable
from slabwatch.times import DAY_S
from tests.support.processes import ROOT, SLABWATCH, Daemon, wait_for, write_site
from tests.support.wire import START_NS, Interrogator, data, header, noise

RATE_HZ, SECONDS, CUT_S, START_S = 500, 62, 48, START_NS // 10**9
LINE = make_line(3, length_m=1000, channels=200, features=(), slack=False, effects=STILL)
TRAINS = (Train(START_S + 8, 1, 250), Train(START_S + 10, -1, 200), Train(START_S + 27, 1, 300, 400))
ROWS = RATE_HZ * SECONDS


@dataclass
class Recording:
    path: Path
    samples: np.ndarray
    passages: list | None = None
    cases: list | None = None

    def publish(self, endpoint, samples=None, **options):
        samples = self.samples if samples is None else samples
        layout = {"channels": LINE.channels, "rate_hz": RATE_HZ, "spacing_m": LINE.spacing_m}
        with Publisher(endpoint, dtype=samples.dtype.name, **layout, **options) as publisher:
            publisher.publish([(START_NS, samples)], pace=None)

    def replay(self, cli, config):
        options = ("--rate-hz", RATE_HZ, "--spacing-m", LINE.spacing_m, "--start", START_S, "--json")
        return cli("replay", "-c", config, self.path, *options).json[0]


@pytest.fixture(scope="module")
def unplayed(tmp_path_factory):
    """A crossing and a third train, after which the fibre is cut."""
    blocks = simulate_rows(LINE, Scene(TRAINS), START_S, SECONDS, rate_hz=RATE_HZ)
    samples = np.concatenate([rows for _, rows in blocks])
    samples[CUT_S * RATE_HZ :, 150:] = 0
    path = tmp_path_factory.mktemp("recording") / "rows.npy"
    np.save(path, samples)
    return Recording(path, samples)


@pytest.fixture
def recording(unplayed, cli):
    """The recording, together with what replaying it found."""
    if unplayed.passages is None:
        config = write_site(unplayed.path.parent)
        unplayed.replay(cli, config)
        unplayed.passages, unplayed.cases = found(cli, config)
    return unplayed


def found(cli, config):
    return [
        cli(*command, "-c", config, "--json").json for command in (["passages"], ["alerts", "list", "--all"])
    ]


def test_replay_finds_the_trains_and_the_cut_and_a_second_replay_adds_nothing(cli, recording):
    by_speed = sorted(recording.passages, key=lambda passage: passage["speed_kmh"])
    assert [passage["direction"] for passage in by_speed] == ["decreasing", "increasing", "increasing"]
    assert [passage["speed_kmh"] for passage in by_speed] == pytest.approx([200, 250, 300], rel=0.02)
    assert [case["kind"] for case in recording.cases] == ["fibre_cut"]
    config = recording.path.with_name("site.yaml")
    summary = recording.replay(cli, config)
    assert [summary[key] for key in ("passages", "passages_skipped", "scans", "cases_raised")] == [0, 3, 0, 0]
    assert found(cli, config) == [recording.passages, recording.cases]


@pytest.mark.parametrize("rows_per_message", [1, 10, 100])
def test_live_equals_replay_and_reaches_redis(cli, recording, redis_server, tmp_path, rows_per_message):
    config = write_site(tmp_path, redis={"url": redis_server.url})
    with Daemon(config) as daemon:
        recording.publish(daemon.endpoint, rows_per_message=rows_per_message)
        daemon.wait_for_rows(ROWS)
        assert daemon.stop() == 0
    assert daemon.logs()[-1].items() >= {"event": "stopped", "rows": ROWS, "lost_rows": 0}.items()
    assert found(cli, config) == [recording.passages, recording.cases]
    sent = sorted((e["data"] for e in redis_server.events("slabwatch:passages")), key=lambda p: p["start"])
    assert sent == [passage | {"site": "test"} for passage in recording.passages]
    (alert,) = redis_server.events("slabwatch:alerts")
    assert alert["data"].items() >= recording.cases[0].items()


def test_a_defect_is_the_same_case_live_and_replayed(cli, tmp_path):
    trains = [Train(START_S + 8 + 25 * number, (-1) ** number, 300) for number in range(10)]
    damaged = LINE.with_features([Feature("cracking", 420, START_S, strength=1.5, typical_size=True)])
    blocks = simulate_rows(damaged, Scene(tuple(trains)), START_S, 260, rate_hz=RATE_HZ, seed=LINE.seed)
    recording = Recording(tmp_path / "rows.npy", np.concatenate([rows for _, rows in blocks]))
    np.save(recording.path, recording.samples)
    history = simulate_scans(LINE, timetable(3, START_S - 3 * DAY_S, 2), LINE.seed, rate_hz=RATE_HZ)
    history.write(tmp_path / "history.npz")
    replayed, live = (write_site(tmp_path / name, simulated=True) for name in ("replayed", "live"))
    for config in (replayed, live):
        assert cli("replay", "-c", config, tmp_path / "history.npz").status == 0
    recording.replay(cli, replayed)
    with Daemon(live) as daemon:
        recording.publish(daemon.endpoint, rows_per_message=10)
        daemon.wait_for_rows(len(recording.samples))
        assert daemon.stop() == 0
    passages, [case] = found(cli, replayed)
    assert (case["origin"], case["chainage_m"]) == ("das", pytest.approx(420, abs=10))
    assert found(cli, live) == [passages, [case]]


@pytest.mark.parametrize("socket", ["sub", "pull"])
def test_raw_rows_on_an_offset_give_the_same_trains(cli, recording, tmp_path, socket):
    layout = {"channels": LINE.channels, "rate_hz": RATE_HZ, "spacing_m": LINE.spacing_m, "dtype": "uint16"}
    config = write_site(tmp_path, source={"protocol": "raw", "socket": socket, **layout})
    raised = (recording.samples.astype(int) + 8000).clip(0).astype(np.uint16)
    with Daemon(config) as daemon:
        recording.publish(daemon.endpoint, raised, protocol="raw", push=socket == "pull")
        daemon.wait_for_rows(ROWS)
        assert daemon.stop() == 0
    for passage, replayed in zip(found(cli, config)[0], recording.passages, strict=True):
        assert passage["direction"] == replayed["direction"]
        for key in ("speed_kmh", "length_m", "from_m", "to_m"):
            assert passage[key] == pytest.approx(replayed[key], rel=0.01)


def test_xdas_own_publisher_feeds_it(cli, recording, xdas_python, site_file):
    script = ROOT / "tests/support/xdas_publisher.py"
    with Daemon(site_file) as daemon:
        command = [xdas_python, script, daemon.endpoint, recording.path, RATE_HZ, LINE.spacing_m, START_NS]
        with subprocess.Popen(list(map(str, command)), stdin=subprocess.PIPE) as publisher:
            try:
                daemon.wait_for_rows(ROWS)
            finally:
                publisher.kill()
        assert daemon.stop() == 0
    assert found(cli, site_file) == [recording.passages, recording.cases]


def test_bad_messages_are_counted_and_sigterm_keeps_the_train_under_way(cli, recording, site_file):
    good = header(LINE.channels, 100, dt=1 / RATE_HZ, dx=LINE.spacing_m, indent=2)
    messages = [data(4 * row, recording.samples[row : row + 100]) for row in range(0, 38 * RATE_HZ, 100)]
    bad = [b"", messages[0][:-1], b"garbage", b'{"nChannels": -1}', b"\xff" * len(messages[0])]
    with Daemon(site_file) as daemon, Interrogator(daemon.endpoint) as interrogator:
        assert "in use by another" in cli("replay", "-c", site_file, recording.path).refusal
        second = subprocess.run(
            [*SLABWATCH, "run", "-c", site_file], capture_output=True, text=True, timeout=60
        )
        assert (second.returncode, second.stderr.count("\n")) == (1, 1) and "in use by" in second.stderr

        wait_for(interrogator.subscribed)
        interrogator.send(messages[0], good, *messages[:20], *bad, bytes(MAX_MESSAGE_BYTES + 1))
        interrogator.send(messages[19], good, *messages[23:])
        daemon.wait_for_rows(100 * (len(messages) - 3))
        expected = {"rows_lost_total": 300, "gaps_total": 1, "rows_repeated_total": 100}
        for reason in ("no_header", "bad_header", "malformed", "oversized", *["wrong_size"] * 3):
            name = f"messages_rejected_total:{reason}"
            expected[name] = expected.get(name, 0) + 1
        assert daemon.metrics().items() >= (expected | {"stream_restarts_total": 0}).items()
        assert daemon.stop() == 0
    assert len(daemon.logged("message dropped")) == 5
    assert [passage["partial"] for passage in found(cli, site_file)[0]] == [False, False, True]


def test_silence_and_a_new_layout_are_cases_that_reach_a_redis_which_comes_late(stopped_redis, tmp_path):
    config = write_site(tmp_path, redis={"url": stopped_redis.url}, source={"silence_s": 1})
    client = stopped_redis.client

    def changes():
        return [(e["data"]["kind"], e["data"]["change"]) for e in stopped_redis.events("slabwatch:alerts")]

    def open_kinds():
        return sorted(json.loads(case)["kind"] for case in client.hvals("slabwatch:open"))

    with Daemon(config) as daemon:
        wait_for(lambda: daemon.metrics()["outbox_backlog"] == 1)
        assert daemon.metrics()["redis_up"] == 0
        stopped_redis.start()
        assert wait_for(changes) == [("silence", "raised")]
        assert open_kinds() == ["silence"]

        with client.pubsub() as channel, Interrogator(daemon.endpoint, header(rows=200)) as interrogator:
            channel.subscribe("slabwatch:alerts")
            channel.get_message(timeout=10)
            wait_for(interrogator.subscribed)
            # The same timestamp over and over: rows keep coming, but nothing is monitored.
            wait_for(lambda: interrogator.send(data(0, noise(200))) or len(changes()) == 3)
            heard = [json.loads(channel.get_message(timeout=10)["data"]) for _ in range(2)]
        assert changes()[1:] == [("silence", "cleared"), ("silence", "raised")]
        assert heard == stopped_redis.events("slabwatch:alerts")[1:]

        with Interrogator(daemon.endpoint, header(8, 100)) as interrogator:
            wait_for(interrogator.subscribed)
            interrogator.send(data(9000, noise(100, 8)), data(9100, noise(100, 8)))
            wait_for(lambda: len(changes()) == 6)
        assert changes()[3:] == [("silence", "cleared"), ("layout_changed", "raised"), ("silence", "raised")]

        stopped_redis.stop()
        stopped_redis.start()
        assert wait_for(open_kinds) == ["layout_changed", "silence"]
        assert daemon.stop() == 0
    assert daemon.logged("Redis is taking events again") and daemon.logged("disconnected")


def test_alerts_watch_prints_what_replay_publishes(cli, recording, redis_server, tmp_path):
    config = write_site(tmp_path, redis={"url": redis_server.url})
    command = [*SLABWATCH, "alerts", "watch", "-c", config, "--json"]
    options = ("--rate-hz", RATE_HZ, "--spacing-m", LINE.spacing_m, "--start", START_S)
    with subprocess.Popen(command, stdout=subprocess.PIPE) as watcher:
        try:
            wait_for(lambda: redis_server.client.info("clients")["blocked_clients"])
            assert cli("replay", "-c", config, recording.path, *options, "--publish").status == 0
            assert select.select([watcher.stdout], [], [], 30)[0]
            event = json.loads(watcher.stdout.readline())
        finally:
            watcher.kill()
    assert [event] == redis_server.events("slabwatch:alerts")
    assert (event["specversion"], event["type"]) == ("1.0", "slabwatch.case.raised")
    assert event["subject"] == recording.cases[0]["id"]


def test_fibre_that_the_map_misses_is_a_case_until_the_map_is_mended(cli, recording, tmp_path):
    ties = tmp_path / "ties.csv"
    ties.write_text("fibre_m,chainage_m\n5000,0\n6000,1000\n")
    config = write_site(tmp_path, track_map=ties.name)
    options = ("--rate-hz", RATE_HZ, "--spacing-m", LINE.spacing_m, "--start", START_S)
    assert "covers none of the fibre" in cli("replay", "-c", config, recording.path, *options).refusal
    first_rows = iter(range(0, 10**9, 200))
    with Daemon(config) as daemon, Interrogator(daemon.endpoint, header(100, 200)) as interrogator:

        def states():
            interrogator.send(data(next(first_rows), noise(200, 100)))
            return [case["state"] for case in found(cli, config)[1] if case["kind"] == "off_map"]

        assert wait_for(states) == ["open"]
        assert cli("coverage", "-c", config, "--json").json[0]["not_monitored_m"] == 1000
        ties.write_text("fibre_m,chainage_m\n0,0\n200,200\n")
        wait_for(lambda: states() == ["cleared"])
        assert daemon.stop() == 0
