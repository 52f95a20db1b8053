from itertools import pairwise

import numpy as np
import pytest

from simulator.line import make_line
from simulator.traffic import Gap, Jolt, Machine, RoadVehicle, Train, busy_scene, ordinary_scene, timetable

MIDNIGHT = 20_000 * 86_400.0


def test_a_braking_train_slows_at_a_constant_rate():
    train = Train(100, -1, speed_kmh=180, length_m=200, acceleration_ms2=-1, final_speed_kmh=72)
    np.testing.assert_allclose(train.head_m([98, 110, 130, 140], 1500), [1600, 1050, 450, 250])
    assert train.leave_time(1500) == pytest.approx(130 + 650 / 20)
    assert 72 < train.mean_speed_kmh(1500) < 180


@pytest.mark.parametrize("acceleration_ms2", [-0.8, 0, 0.4])
def test_time_and_place_agree(acceleration_ms2):
    train = Train(MIDNIGHT, speed_kmh=120, acceleration_ms2=acceleration_ms2)
    along_m = np.linspace(-600, 50_000, 300)
    np.testing.assert_allclose(train.travelled_m(train.time_after(along_m)), along_m, atol=0.001)


def test_the_timetable_runs_54_a_day_both_ways_and_rests_at_night():
    trains = timetable(0, MIDNIGHT, 10)
    assert len(trains) == 540
    assert sum(train.direction for train in trains) == 0
    assert min(train.enter_time % 86_400 for train in trains) >= 6 * 3600
    assert all(first.enter_time < second.enter_time for first, second in pairwise(trains))
    assert 5 < sum(train.wheel_flat for train in trains) < 50
    assert timetable(0, MIDNIGHT + 86_400, 2) == trains[54:162]


@pytest.mark.parametrize("seed", range(5))
def test_a_busy_scene_has_a_crossing_braking_and_every_nuisance(seed):
    scene = busy_scene(make_line(seed), seed, MIDNIGHT, 180)
    first, second, third = scene.trains[:3]
    times = MIDNIGHT + np.arange(0, 180, 0.02)
    meeting = np.abs(first.head_m(times, 1500) - second.head_m(times, 1500)).argmin()
    assert first.direction == -second.direction
    assert 400 < first.head_m(times[meeting], 1500) < 1100
    assert third.acceleration_ms2 < 0
    assert max(train.leave_time(1500) for train in scene.trains) < MIDNIGHT + 180
    assert {type(nuisance) for nuisance in scene.nuisances} == {RoadVehicle, Machine, Jolt, Gap}


def test_no_train_overtakes_on_a_long_line():
    trains = ordinary_scene(make_line(length_m=50_000), 0, MIDNIGHT, 3600).trains
    one_way = [train for train in trains if train.direction == 1]
    assert len(one_way) > 5
    assert all(a.leave_time(50_000) < b.time_after(50_000) for a, b in pairwise(one_way))
