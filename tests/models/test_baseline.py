import numpy as np
import pytest

from models.baseline import Baseline
from models.parameters import BaselineParameters
from models.preprocessing.grid import POINTS
from slabwatch.cases.tally import track_index

EVERYWHERE, NOWHERE = np.ones(POINTS, bool), np.zeros(POINTS, bool)


def taught(levels_db, baseline=None, allowed=EVERYWHERE, direction=1):
    baseline = baseline or Baseline(1, BaselineParameters())
    for level_db in levels_db:
        baseline.learn(direction, np.full((1, POINTS), level_db, np.float32), allowed)
    return baseline


def test_it_learns_the_mean_and_the_scatter_of_each_direction_apart():
    levels_db = np.random.default_rng(0).normal(10, 2, (300, 1, POINTS))
    baseline = taught(levels_db)
    assert baseline.frozen_db[track_index(1)].mean() == pytest.approx(10, abs=0.05)
    assert np.sqrt(baseline.variance_db2[track_index(1)].mean()) == pytest.approx(2, rel=0.06)
    assert np.isnan(baseline.frozen_db[track_index(-1)]).all() and not baseline.trains[track_index(-1)].any()


def test_the_frozen_mean_stops_after_commissioning_and_the_adapting_one_follows():
    baseline = taught([0] * 50 + [2] * 3000)
    assert baseline.frozen_db[0, 0, 0] == 0 and baseline.adapting_db[0, 0, 0] == pytest.approx(2, abs=0.1)


def test_one_wild_train_hardly_moves_it():
    assert taught([0] * 30 + [60]).frozen_db[0, 0, 0] < 0.1


def test_a_masked_train_does_not_count_towards_warming_up():
    assert (taught([0] * 19 + [np.nan] * 5).trains[0] == 19).all()


def test_a_place_that_may_not_adapt_still_warms_up_and_then_holds_still():
    baseline = taught([0] * 20 + [3] * 40, allowed=NOWHERE)
    assert (baseline.trains[0] == 20).all() and (baseline.adapting_db[0] == 0).all()


def test_forgetting_starts_only_those_points_afresh():
    baseline, repaired = taught([0] * 60), np.arange(POINTS) < 10
    baseline.forget(repaired)
    taught([7], baseline)
    assert baseline.frozen_db[0, 0, [5, 15]].tolist() == [7, 0]
    assert ((baseline.trains[0] == 1) == repaired).all()
