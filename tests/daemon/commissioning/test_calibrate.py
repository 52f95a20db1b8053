from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from daemon.commissioning.map_fit import calibrate
from ingest.files.recorder import Recorder
from ingest.rows import Layout, Rows
from simulator.line import make_line
from simulator.publisher import Publisher
from simulator.rows import simulate_rows
from simulator.tapping import tap_scene
from simulator.traffic import Knocks, Scene, busy_scene
from slabwatch.errors import SlabwatchError
from slabwatch.position.slack_loops import Loop
from slabwatch.store.database import Store
from slabwatch.store.maps import add_splice, read_maps
from slabwatch.tables.ties import read_track_map
from tests.support.processes import write_site

START, RATE_HZ = 1_800_000_000.0, 500
LINE = replace(make_line(1, length_m=900, channels=376, deaf=False), loops=((430.0, 40.0),))
PLACES_M = (50, 300, 600, 850)
AT = [word for place_m in PLACES_M for word in ("--at", f"K12+{place_m:03}")]


def record(folder, scene, seconds):
    with Recorder(folder, 10**9) as recorder:
        for start_ns, samples in simulate_rows(LINE, scene, START, seconds, rate_hz=RATE_HZ):
            recorder.add(Rows(Layout(RATE_HZ, LINE.fibre_m), start_ns, samples))
    return recorder.paths


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return record(tmp_path_factory.mktemp("taps"), *tap_scene(LINE, 1, START, PLACES_M, trains=2))


def current_map(site_file):
    with Store(site_file.parent / "state") as store:
        return read_maps(store).current


def test_a_recording_gives_a_map_with_its_coil(cli, site_file, files, tmp_path):
    (result,) = cli("calibrate", *files, *AT, "-c", site_file, "--out", tmp_path / "ties.csv", "--json").json
    track_map = current_map(site_file)
    assert track_map.version == result["version"] == read_track_map(tmp_path / "ties.csv").version
    error_m = np.abs(track_map.chainage(LINE.fibre_m) - 12_000 - LINE.chainage_m)
    assert np.nanmax(error_m[np.abs(LINE.chainage_m - 430) > 10]) < 5
    assert np.nanmax(error_m) < 10  # at the coil itself, which only two trains have shown
    assert [round(loop["length_m"], -1) for loop in result["loops"]] == [40]
    assert (len(result["unmapped_fibre_m"]), result["unexplained"]) == (2, [])


def test_a_dry_run_from_a_table_stores_nothing(cli, site_file, files, tmp_path):
    (tmp_path / "taps.csv").write_text("Tap test\nNo;里程\n1;K12+300\n2;K12+600\n3;K12+850\n")
    outcome = cli(
        "calibrate", *files, "--table", tmp_path / "taps.csv", "--ignore", 1, "--dry-run", "-c", site_file
    )
    assert "K12+600" in outcome.out
    assert not current_map(site_file).mapped


def test_a_wrong_count_is_refused_with_what_was_heard(cli, site_file, files):
    refusal = cli("calibrate", *files, *AT[:6], "-c", site_file).refusal
    assert "3 chainages are given, but the taps number 4" in refusal
    assert refusal.count("knocks at fibre distance") == 4


def test_taps_from_before_a_splice_are_refused(cli, site_file, files):
    with Store(site_file.parent / "state") as store:
        add_splice(store, START + 9999, 200, 20, "test")
    assert "older than the splice" in cli("calibrate", *files, *AT, "-c", site_file).refusal


def test_trains_cars_machines_and_jolts_are_no_taps(cli, site_file, tmp_path):
    busy = record(tmp_path, busy_scene(LINE, 2, START, 120), 120)
    assert "heard no taps" in cli("calibrate", *busy, *AT, "-c", site_file).refusal


def test_a_live_test_stops_at_the_last_tap_and_takes_loops_from_stored_passages(cli, tmp_path, files):
    scene = Scene(nuisances=(Knocks(100, START + 1), Knocks(800, START + 8)))
    blocks = list(simulate_rows(LINE, scene, START, 18, rate_hz=RATE_HZ))
    options = {"channels": LINE.channels, "rate_hz": RATE_HZ, "spacing_m": LINE.spacing_m}
    with Publisher(**options) as publisher, ThreadPoolExecutor() as pool:
        site_file = write_site(tmp_path, source={"endpoint": publisher.endpoint})
        cli("replay", "-c", site_file, *files)
        pool.submit(publisher.publish, blocks, None)
        (result,) = cli(
            "calibrate", "--at", 100, "--at", 800, "--seconds", 20, "-c", site_file, "--json"
        ).json
    assert [loop["chainage_m"] for loop in result["loops"]] == [pytest.approx(430, abs=8)]


def test_excess_fibre_in_no_loop_is_flagged():
    result = calibrate([(0, 900), (200, 700), (440, 500), (640, 300)], [Loop(700, 30)])
    assert [(excess.from_m, excess.excess_m) for excess in result.unexplained] == [(700, 40)]
    assert min(map(abs, result.errors_m[1:-1])) > 15
    assert result.unplaced == [Loop(700, 30)]


def test_a_loop_that_the_taps_leave_no_fibre_for_is_dropped():
    result = calibrate([(0, 0), (200, 200), (400, 400)], [Loop(100, 40)])
    assert (len(result.track_map.ties), result.errors_m) == (3, [None, 0, None])


def test_chainages_out_of_order_are_refused():
    with pytest.raises(SlabwatchError, match="turns back"):
        calibrate([(0, 0), (200, 300), (400, 200), (600, 500)], [])
