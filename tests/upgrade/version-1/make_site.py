"""Makes the simulated site with which later releases prove that they open version 1 of every stored format.

    python tests/upgrade/version-1/make_site.py CHECKOUT

CHECKOUT is a checkout of commit c053e25. The imports below and every command come from that checkout, so
this script keeps that commit's names. The script writes these files beside itself:

    site.tar.xz       the site's folder with its recording, a backup, and one further inspection
    printed.json.xz   what each listing command printed for the site, and the events in its outbox
    next-days.npz     the scans of the two days that follow, in which a new defect appears

The committed files stand for what users have stored. Do not make them again to get a test to pass.
"""

import json
import lzma
import os
import socket
import sqlite3
import subprocess
import sys
import tarfile
import tempfile
import time
from contextlib import closing, contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import yaml

sys.path.insert(0, sys.argv[1])

# isort: off

import slabwatch
from geometry_batch.planting import Planted, plant
from simulator.geometry import Conditions, simulate_pair
from simulator.line import Feature, Line
from simulator.publisher import Publisher
from simulator.rows import simulate_rows
from simulator.scans import simulate_scans
from simulator.traffic import Scene, Train, timetable
# isort: on

CHECKOUT = Path(sys.argv[1]).resolve()
HERE = Path(__file__).resolve().parent
COMMAND = [sys.executable, "-m", "slabwatch"]
ENVIRONMENT = os.environ | {"PYTHONPATH": str(CHECKOUT)}
BY = ("--by", "duty engineer")
SEED = 5
DAY_S = 86_400
FIRST_DAY = datetime(2025, 6, 1, tzinfo=UTC).timestamp()

LISTED_M = {"crevice": (60, 420, 1010), "cracking": (130, 490, 1080)}
"""The ledger's defects, from which the network learns."""
DEFECTS_M = {
    "acknowledged": 200,
    "shelved": 270,
    "cleared": 340,
    "confirmed": 640,
    "repaired": 700,
    "dismissed": 850,
    "open": 930,
}
"""The defects that the fibre finds, by the state in which each case is left."""
ARCHES_M = {
    "acknowledged": 235,
    "shelved": 305,
    "cleared": 380,
    "confirmed": 530,
    "repaired": 600,
    "dismissed": 745,
    "open": 935,
}
"""The arches, in the same way. The open arch lies beside the open defect, so that their cases are linked."""
NEW_DEFECT_M = 1140
SPLICE_M, ADDED_FIBRE_M = 565.0, 24.0
VERDICTS = {
    "acknowledged": ("acknowledge", "--note", "seen; a crew goes on Friday"),
    "shelved": ("shelve", "--until", "2025-12-31", "--note", "until the winter possession"),
    "confirmed": ("confirm", "--note", "左轨三块轨道板，已现场确认"),
    "dismissed": ("dismiss", "--note", 'nothing found, "sound" on tapping'),
    "repaired": ("repaired", "--note", "grouted"),
}
FACTS = "geometry layout learned_from ledger reach respaced spacings track_map_file trained_on training"


def day(number):
    """Unix seconds, that many days after the site's first midnight."""
    return FIRST_DAY + number * DAY_S


def run(*arguments):
    """Run one released command in the site's folder, and return what it printed."""
    done = subprocess.run([*COMMAND, *map(str, arguments)], env=ENVIRONMENT, capture_output=True, text=True)
    assert done.returncode == 0, (arguments, done.stderr)
    print(*arguments, "->", done.stdout[:160].strip(), flush=True)
    return done.stdout


def listing(*arguments):
    return [json.loads(line) for line in run(*arguments, "--json").splitlines()]


def query(sql):
    with closing(sqlite3.connect("state/slabwatch.db")) as store:
        return store.execute(sql).fetchall()


def wait_until_stored(sql):
    deadline = time.monotonic() + 60
    while not query(sql):
        assert time.monotonic() < deadline, sql
        time.sleep(0.1)


def surveyed_line():
    """The line before its splice: 1.2 km of track and one slack loop, with channels 4 m apart."""
    features = [Feature("switch", 20)]
    for kind, places_m in LISTED_M.items():
        features += [Feature(kind, at_m, onset=day(4), strength=1.6) for at_m in places_m]
    ends = {"cleared": day(8.6), "repaired": day(9)}
    for state, at_m in DEFECTS_M.items():
        features.append(Feature("plain", at_m, onset=day(8), gain_db=8, repaired=ends.get(state)))
    features.append(Feature("plain", NEW_DEFECT_M, onset=day(13), gain_db=8))
    return Line(SEED, 1200.0, 315, tuple(features), loops=((565.0, 60.0),))


def scans(line, from_day, to_day):
    return simulate_scans(line, timetable(SEED, day(from_day), to_day - from_day), SEED, bands=1)


def replay(line, from_day, to_day):
    scans(line, from_day, to_day).write(Path("../scans.npz"))
    run("replay", "../scans.npz", "--publish")


def give_verdicts(origin, places_m):
    cases = [case for case in listing("alerts", "list") if case["origin"] == origin]
    for state, (verdict, *options) in VERDICTS.items():
        [case] = [case for case in cases if abs(case["chainage_m"] - places_m[state]) < 12]
        if (origin, state) == ("das", "confirmed"):
            options += ["--kind", "cracking"]
        run("alerts", verdict, case["id"], *BY, *options)


def store_scans(line):
    """Store a change of spacing, a corrected map, a model, cases, verdicts, planned work and a splice."""
    line.write_ledger(Path("ledger.csv"))
    Path("ties.csv").write_text("fibre_m,chainage_m\n0,0\n565,565\n625,565\n1260,1201\n")
    replay(replace(line, channels=210), 0.8, 1)
    line.write_ties(Path("ties.csv"))
    replay(line, 1, 8)
    run("train")
    assert [model["state"] for model in listing("models", "list")] == ["live"]
    run("work", "add", 1160, 1190, "--start", "2025-06-09", "--until", "2025-06-09", *BY, "--note", "tamping")
    run("work", "add", 80, 110, "--start", "2025-06-13", "--until", "2025-06-30", *BY, "--note", "grinding")
    run("work", "add", 300, 400, "--start", "2099-01-01", "--until", "2099-01-02", *BY)
    run("work", "end", 3)
    replay(line, 8, 9)
    give_verdicts("das", DEFECTS_M)
    replay(line, 9, 10)
    line = line.spliced(SPLICE_M, ADDED_FIBRE_M)
    replay(line, 10, 10.6)
    run("map", "accept", *BY, "--note", "cable repaired")
    replay(line, 10.6, 12)
    return line


def write_run(path, chainage_m, level_mm):
    heading = "chainage_m,left_level_mm,right_level_mm"
    np.savetxt(path, np.column_stack([chainage_m, *level_mm]), "%.2f", ",", header=heading, comments="")
    os.utime(path, (day(11), day(11)))


def store_geometry():
    """Store a reference and two inspections, one through the inbox, and write a third for the tests."""
    pair = simulate_pair(SEED, 850, 0, Conditions(offset_m=10, dips_per_km=0), start_m=170)

    def write_inspection(path, open_arch_mm, gone=()):
        arches = [
            Planted(at_m, open_arch_mm if state == "open" else 3.0, 7.0)
            for state, at_m in ARCHES_M.items()
            if state not in gone
        ]
        write_run(path, pair.summer.chainage_m, plant(pair.summer.level_mm, pair.true_m, arches))

    Path("inbox").mkdir()
    write_run("../2025-01-15.csv", pair.winter.chainage_m, pair.winter.level_mm)
    write_inspection("../2025-06-02.csv", 2.5)
    write_inspection("inbox/2025-06-12.csv", 3.5, gone=["cleared"])
    write_inspection("../2025-06-22.csv", 5.0, gone=["cleared", "repaired"])
    run("geometry", "reference", "../2025-01-15.csv", "--track", "up")
    run("geometry", "detect", "../2025-06-02.csv", "-c", "site.yaml")
    run("geometry", "inbox")
    give_verdicts("geometry", ARCHES_M)


@contextmanager
def started(*arguments):
    process = subprocess.Popen([*COMMAND, *arguments], env=ENVIRONMENT)
    try:
        yield process
    finally:
        process.kill()


def store_rows(line, endpoint):
    """Run the daemon on two trains. The silence and the new rate between them each raise a system case."""

    def publisher(rate_hz):
        return Publisher(
            endpoint, channels=line.channels, rate_hz=rate_hz, spacing_m=line.spacing_m, timeout_s=180
        )

    def rows(start, direction, rate_hz):
        scene = Scene((Train(start + 15, direction, speed_kmh=300),))
        return list(simulate_rows(line, scene, start, 50, rate_hz=rate_hz, seed=SEED))

    first, second = rows(day(12.25), 1, 500), rows(day(12.26), -1, 400)
    silence = "SELECT 1 FROM cases WHERE body ->> 'kind' = 'silence' AND state = '{}'"
    with started("run") as daemon:
        with publisher(500) as interrogator:
            interrogator.publish(first, pace=20)
        wait_until_stored(silence.format("open"))
        with publisher(400) as interrogator:
            interrogator.publish(second, pace=20)
            wait_until_stored("SELECT 1 FROM passages WHERE tracked GROUP BY tracked HAVING count(*) = 2")
            daemon.terminate()
            assert daemon.wait(30) == 0
    assert query(silence.format("cleared")) and not query(silence.format("open"))


def store_recording(line, endpoint):
    """Record one train that the daemon did not see, on few channels and in coarse steps to save room."""
    channels, start = 80, day(12.3)
    scene = Scene((Train(start + 8, speed_kmh=300, length_m=100),))
    blocks = simulate_rows(line, scene, start, 17, rate_hz=400, seed=SEED)
    blocks = [(first_ns, rows[:, :channels] // 16) for first_ns, rows in blocks]
    with (
        Publisher(endpoint, channels=channels, rate_hz=400, spacing_m=line.spacing_m) as interrogator,
        started("record", "--seconds", "16") as recorder,
    ):
        interrogator.publish(blocks)
        assert recorder.wait(30) == 0


def printed():
    """The objects that each listing command prints, by the command's words."""
    commands = ["alerts list --all", "passages", "coverage", "map show", "work list --all"]
    commands += ["models list", "models show", "geometry arches", "geometry inspections"]
    commands += [f"history {at_m}" for at_m in (95, DEFECTS_M["confirmed"], DEFECTS_M["open"])]
    commands += [f"alerts show {case['id']}" for case in listing("alerts", "list", "--all")]
    return {command: listing(*command.split()) for command in commands}


def without_owner(member):
    member.uid = member.gid = 0
    member.uname = member.gname = ""
    return None if member.name.endswith(".lock") else member


def make_site(redis_port, endpoint):
    settings = {
        "name": "version-1",
        "simulated": True,
        "ledger": "ledger.csv",
        "track_map": "ties.csv",
        "device": "cpu",
        "source": {"endpoint": endpoint, "silence_s": 5},
        "redis": {"url": f"redis://127.0.0.1:{redis_port}/0"},
        "geometry": {"inbox": "inbox"},
        "training": {"network": "lenet", "steps": 300, "interval": 5},
    }
    Path("site.yaml").write_text(yaml.safe_dump(settings, sort_keys=False))
    line = store_scans(surveyed_line())
    store_geometry()
    store_rows(line, endpoint)
    store_recording(line, endpoint)
    run("backup", "../backup")
    assert [name for (name,) in query("SELECT name FROM facts ORDER BY name")] == FACTS.split()

    outbox = query("SELECT stream, event FROM outbox ORDER BY seq")
    expected = {"commands": printed(), "outbox": [(stream, json.loads(event)) for stream, event in outbox]}
    (HERE / "printed.json.xz").write_bytes(lzma.compress(json.dumps(expected, indent=1).encode()))
    with tarfile.open(HERE / "site.tar.xz", "w:xz", preset=9) as archive:
        for name in ("site", "backup", "2025-06-22.csv"):
            archive.add(f"../{name}", name, filter=without_owner)
    np.savez_compressed(HERE / "next-days.npz", simulated=True, **vars(scans(line, 12.5, 14.5)))


def main():
    assert Path(slabwatch.__file__).resolve().is_relative_to(CHECKOUT), slabwatch.__file__
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        endpoint = f"tcp://127.0.0.1:{probe.getsockname()[1]}"
    # Redis's port is held but never listened on, so that every event stays in the outbox.
    with tempfile.TemporaryDirectory() as scratch, socket.socket() as absent_redis:
        absent_redis.bind(("127.0.0.1", 0))
        Path(scratch, "site").mkdir()
        os.chdir(Path(scratch, "site"))
        make_site(absent_redis.getsockname()[1], endpoint)


if __name__ == "__main__":
    main()
