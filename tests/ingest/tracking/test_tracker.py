from functools import partial

import numpy as np
import pytest

from ingest.tracking.cut_detector import Cut
from simulator.effects import STILL
from simulator.line import make_line
from simulator.nuisances import Downpour, Earthquake, Knocks
from simulator.scans import simulate_scans
from simulator.traffic import Gap, Jolt, Machine, RoadVehicle, Scene, Train, busy_scene
from slabwatch.observations.scan import Scan
from tests.support import fibre_cuts
from tests.support.tracked_scenes import START, matched, track_scene

LINE = make_line(5, channels=400, features=(), effects=STILL)


def train(after_s, *arguments, **options):
    return Train(START + after_s, *arguments, **options)


def follow(trains, seconds, nuisances=(), line=LINE, mapped=True):
    """Track a scene, check that exactly its trains are found, and return their matches and all reports."""
    found = track_scene(line, Scene(tuple(trains), tuple(nuisances)), seconds, mapped=mapped, rate_hz=400)
    matches, others = matched(found, tuple(trains), line.length_m)
    assert all(matches) and not others
    assert not any(isinstance(each, Cut) for _, each in found)
    return matches, found


def scan_of(found, match):
    """Return the chainage and the lowest band's level of each channel in one train's scans."""
    scans = [each for _, each in found if isinstance(each, Scan) and each.passage_id == match.passage.id]
    _, index = np.unique(np.concatenate([scan.axis_m for scan in scans]), return_index=True)
    return (
        np.concatenate(parts)[index]
        for parts in ([s.chainage_m for s in scans], [s.level_db[0] for s in scans])
    )


@pytest.mark.parametrize("mapped", [True, False])
@pytest.mark.parametrize("seed", [60, 61, 62])
def test_a_busy_line_gives_each_train_once_promptly_with_its_speed_and_length(seed, mapped):
    line = make_line(seed, channels=400, features=(), effects=STILL)
    scene = busy_scene(line, seed, START, 90)
    matches, _ = follow(scene.trains, 90, scene.nuisances, line, mapped)
    for match, truth in zip(matches, scene.trains, strict=True):
        assert abs(match.speed_error) < 0.02 and match.delay_s < 2
        assert match.passage.length_m == pytest.approx(truth.length_m, abs=25)
        assert (match.passage.partial, match.passage.mapped) == (False, mapped)


@pytest.mark.parametrize(
    "seed",
    [103, 191, 518],
    ids=["a car behind a faint train", "braking beside a machine", "a car across a train"],
)
def test_a_nuisance_is_no_train_and_neither_splits_one_nor_changes_its_speed(seed):
    line = make_line(seed, channels=800, features=(), effects=STILL)
    scene = busy_scene(line, seed, START, 100)
    matches, others = matched(track_scene(line, scene, 100), scene.trains, line.length_m)
    assert not others
    assert all(abs(match.speed_error) < 0.02 for match in matches)


@pytest.mark.parametrize(
    ("length_m", "channels", "runs", "seconds"),
    [
        (600, 150, train(5, 1, 20, 200), 160),
        (1500, 150, train(5, -1, 400, 100), 25),
        (150, 1500, train(5, 1, 250, 400), 20),
        (1500, 400, train(5, 1, 200, 200, 0, -1.0, 40), 80),
    ],
    ids=["20 km/h", "400 km/h at 10 m", "a fibre shorter than the train, at 0.1 m", "hard braking"],
)
def test_defaults_hold_across_speeds_and_spacings(length_m, channels, runs, seconds):
    line = partial(make_line, effects=STILL)(
        5, length_m=length_m, channels=channels, features=(), slack=length_m > 200, deaf=length_m > 200
    )
    [match], _ = follow([runs], seconds, line=line)
    assert abs(match.speed_error) < 0.02


def test_crossing_trains_keep_their_directions_and_mask_each_other():
    matches, found = follow([train(5, 1, 300, 200), train(5, -1, 300, 200)], 30)
    for match in matches:
        chainage_m, level_db = scan_of(found, match)
        assert np.isnan(level_db[np.abs(chainage_m - 750) < 100]).all()
        assert np.isfinite(level_db[np.abs(chainage_m - 750) > 200]).mean() > 0.85


def test_a_gap_is_masked_and_the_train_is_followed_through_it():
    runs = train(5, 1, 300, 200)
    [match], found = follow([runs], 30, [Gap(START + 11, 2)])
    chainage_m, level_db = scan_of(found, match)
    assert np.isnan(level_db[(chainage_m > 350) & (chainage_m < 620)]).all()
    assert np.isfinite(level_db[chainage_m < 250]).mean() > 0.9
    assert abs(match.speed_error) < 0.02


def test_a_scan_is_the_lines_level_with_deaf_fibre_and_unmapped_slack_masked():
    runs = train(5, 1, 250, 200)
    [match], found = follow([runs], 35, mapped=False)
    fibre_m, level_db = scan_of(found, match)
    truth = simulate_scans(LINE, [runs], LINE.seed, rate_hz=400, nuisances=False).amplitude[0, :, 0]
    assert np.array_equal(fibre_m, LINE.fibre_m)
    assert np.isnan(level_db[LINE.in_slack | LINE.is_deaf]).all()
    error_db = level_db[~LINE.in_slack] - 20 * np.log10(truth)
    assert abs(np.nanmean(error_db)) < 0.5 and np.nanstd(error_db) < 1 and np.isfinite(error_db).mean() > 0.85


@pytest.mark.parametrize("mapped", [True, False])
def test_each_scan_of_a_braking_train_has_the_speed_over_its_own_section(mapped):
    line, runs = (
        make_line(5, length_m=3000, channels=400, features=(), effects=STILL),
        train(5, 1, 300, 200, 0, -0.7, 40),
    )
    _, found = follow([runs], 70, line=line, mapped=mapped)
    scans = [each for _, each in found if isinstance(each, Scan) and each.section < 3]
    for scan in scans:
        true_kmh = 3.6 * float(runs.head_m(scan.time + 0.5, 3000) - runs.head_m(scan.time - 0.5, 3000))
        assert scan.speed_kmh == pytest.approx(true_kmh, rel=0.03)
    assert scans[0].speed_kmh > scans[2].speed_kmh + 50


def test_a_section_is_reported_while_the_train_is_still_on_the_fibre():
    line, runs = make_line(5, length_m=4000, channels=500, features=(), effects=STILL), train(5, 1, 300, 200)
    _, found = follow([runs], 60, line=line)
    given = {each.section: time for time, each in found if isinstance(each, Scan)}
    assert list(given) == [0, 1, 2, 3]
    assert all(given[section] - runs.leave_time(1000 * (section + 1)) < 8 for section in given)


@pytest.mark.parametrize(("after_s", "seconds"), [(-8, 20), (10, 20), (10, 13.5), (-6, 6)])
def test_a_recording_that_starts_or_ends_under_a_train_gives_it_as_partial(after_s, seconds):
    [match], _ = follow([train(after_s, -1, 300, 200)], seconds)
    assert match.passage.partial and abs(match.speed_error) < 0.05


def test_machines_cars_and_jolts_are_no_trains():
    nuisances = [Machine(700, START + 8, 20, 5), Machine(1490, START + 25, 25, 5), Jolt(START + 15, 0.6, 4)]
    nuisances += [RoadVehicle(START + 5, 100, 900), Jolt(START + 40, 3, 0)]
    assert follow([], 70, nuisances)[0] == []


@pytest.mark.parametrize("look", ["dead", "noise", "loud"])
def test_a_cut_is_reported_once_within_ten_seconds_and_ten_metres(look):
    [(delay_s, miss_m)] = fibre_cuts.cut_report_errors(60, look)
    assert 0 < delay_s < 10 and abs(miss_m) < 10


def test_rain_that_starts_and_stops_beyond_a_tunnel_is_no_cut():
    loud = [train(after_s, LINE.near_direction, 300, 200) for after_s in (32, 62)]
    follow(loud, 100, [Downpour(400, START + 22, 65)])


@pytest.mark.parametrize(("speed_ms", "blow_s"), [(123, 2.0), (80, 2.0), (170, 2.5)])
def test_a_hammer_blows_surface_wave_is_no_train(speed_ms, blow_s):
    line = make_line(14, length_m=100, channels=50, features=(), effects=STILL, slack=False, deaf=False)
    blows = Knocks(0, START + 5, 4, 3.0, 20, 15, wave_speed_ms=speed_ms, blow_s=blow_s)
    assert follow([], 22, [blows], line)[0] == []


@pytest.mark.parametrize("seed", [59, 65, 98])
def test_a_train_in_an_earthquake_is_one_passage_of_its_own_length(seed):
    rng = np.random.default_rng(seed)
    line = make_line(seed, channels=400, features=(), effects=STILL)
    runs = train(10, int(rng.choice([-1, 1])), rng.uniform(160, 330), 200)
    start, seconds, level_db = START + rng.uniform(8, 28), rng.uniform(4, 30), rng.uniform(-12, 10)
    quake = Earthquake(start, seconds, level_db, rng.choice([-1, 1]) * rng.uniform(500, 4000))
    [match], others = matched(track_scene(line, Scene((runs,), (quake,)), 50), (runs,), line.length_m)
    assert not others and match.passage.length_m == pytest.approx(215, abs=15)
