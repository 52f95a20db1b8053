"""Replays rows with the faults of real streams, and checks that no defect is hidden on monitored track."""

import numpy as np
import pytest

from daemon.checks.stream import Extremes
from ingest.rows import Layout
from simulator.effects import STILL
from simulator.folded_fibre import folded_ties
from simulator.line import Feature, make_line
from simulator.publisher import Publisher
from simulator.rows import simulate_rows
from simulator.stream_faults import StreamFaults
from simulator.traffic import Scene, Train
from tests.support.faulty_streams import START, defect_outcome, recorded
from tests.support.processes import Daemon, write_site

LINE = make_line(
    21, length_m=600, channels=120, features=(), slack=False, deaf=False, ringing=False, effects=STILL
)
DEFECTIVE = LINE.with_features([Feature("plain", 300, width_m=12, gain_db=12)])
HEALTHY_TRAINS = 26


def replayed(cli, config, files):
    """Replay the files, and return the summary, the open cases and the coverage."""
    [summary] = cli("replay", "-c", config, *files, "--json").json
    [coverage] = cli("coverage", "-c", config, "--json").json
    return summary, cli("alerts", "list", "-c", config, "--json").json, coverage


def history(folder, defective_trains, **options):
    options |= {"direction": LINE.near_direction}
    later = range(HEALTHY_TRAINS, HEALTHY_TRAINS + defective_trains)
    return recorded(folder, LINE, range(HEALTHY_TRAINS), **options) + recorded(
        folder, DEFECTIVE, later, **options
    )


def test_a_defect_is_raised_by_the_fourth_train_through_hum_common_mode_noise_wraps_and_slips(cli, tmp_path):
    faults = StreamFaults(hum_db=20, common_mode_db=20, axle_load_turns=1.25, slip_size=3)
    summary, cases, coverage = replayed(
        cli, write_site(tmp_path), history(tmp_path / "rows", 4, faults=faults)
    )
    assert summary["passages"] == HEALTHY_TRAINS + 4
    assert len(cases) == 1 and defect_outcome(cases, coverage, 300) == "raised"


def test_a_defect_that_clips_is_on_track_that_coverage_shows_as_not_monitored(cli, tmp_path):
    files = history(tmp_path / "rows", 6, faults=StreamFaults(gain_db=18))
    _, cases, coverage = replayed(cli, write_site(tmp_path), files)
    assert defect_outcome(cases, coverage, 300) == "not monitored" and coverage["monitored_m"] > 450


def test_a_fold_is_said_until_the_map_has_it_and_then_a_defect_is_one_case(cli, tmp_path):
    files = history(tmp_path / "rows", 4, legs=2)
    summary, [fold], _ = replayed(cli, write_site(tmp_path), files[:2])
    assert (summary["passages"], fold["kind"]) == (4, "folded_fibre")
    assert fold["chainage_m"] == pytest.approx(600, abs=10)

    np.savetxt(
        tmp_path / "ties.csv", folded_ties(LINE, 2), "%.1f", ",", header="fibre_m,chainage_m", comments=""
    )
    summary, cases, coverage = replayed(cli, write_site(tmp_path, track_map="ties.csv"), files[2:])
    assert summary["passages"] == len(files) - 2
    assert len(cases) == 1 and defect_outcome(cases, coverage, 300) == "raised"


def test_a_changed_gauge_length_raises_a_case_until_it_is_put_back(cli, tmp_path):
    config, summaries = write_site(tmp_path), []
    for number, gauge_m in enumerate([None, 10.2, None, 20.4, 10.2]):
        _, cases, _ = replayed(cli, config, recorded(tmp_path / "rows", LINE, [number], gauge_m=gauge_m))
        summaries.append([case["summary"] for case in cases])
    assert summaries == [[], [], [], ["The acquisition changed: gauge_length_m 10.2 to 20.4."], []]


@pytest.mark.parametrize("stamps", [{"stamp_step_s": 1}, {"stamp_jitter_s": 0.008}], ids=str)
def test_the_daemon_follows_every_train_through_inexact_stamps_and_two_decimations(cli, tmp_path, stamps):
    line = make_line(21, length_m=600, channels=300, features=(), slack=False, deaf=False, effects=STILL)
    trains = Train(START + 4, 1, 300, 200), Train(START + 20, -1, 250, 200)
    sent = np.r_[0:150, 150:300:5]
    regions = [{"roiStart": 0, "roiEnd": 149, "roiDec": 1}, {"roiStart": 150, "roiEnd": 299, "roiDec": 5}]
    blocks = ((at, rows[:, sent]) for at, rows in simulate_rows(line, Scene(trains), START, 36))
    config = write_site(tmp_path)
    options = {"channels": len(sent), "rate_hz": 2000, "spacing_m": 2, "rows_per_message": 20}
    with Daemon(config) as daemon:
        with Publisher(daemon.endpoint, **options, **stamps, header={"roiTable": regions}) as publisher:
            daemon.wait_for_rows(publisher.publish(blocks, None).rows)
        metrics = daemon.metrics()
        assert daemon.stop() == 0
    assert (metrics["rows_lost_total"], metrics["rows_repeated_total"]) == (0, 0)
    passages = sorted(cli("passages", "-c", config, "--json").json, key=lambda passage: passage["start"])
    assert [passage["speed_kmh"] for passage in passages] == pytest.approx([300, 250], rel=0.02)
    assert all(abs(passage["to_m"] - passage["from_m"]) > 550 for passage in passages)


def test_check_counts_phase_that_wraps_too_fast_but_not_phase_that_can_be_unwrapped():
    phase = np.c_[np.arange(2000) * 900.0, np.random.default_rng(0).normal(0, 1e5, 2000)]
    extremes = Extremes(Layout.even(2000, 2, 1))
    extremes.add(phase.astype(np.int64).astype(np.int16))
    assert extremes.clipped == 1
