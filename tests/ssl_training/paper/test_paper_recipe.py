from dataclasses import replace

import numpy as np
import pytest

from models.preprocessing.grid import FRAGMENTS
from slabwatch.site.config import load_site
from slabwatch.site.training_recipe import PAPER_RECIPE
from slabwatch.store.database import Store
from ssl_training.data.corpus import Corpus
from ssl_training.data.folds import FOLDS, make_folds, no_hold_out
from ssl_training.paper.experiment import BalancedSet
from ssl_training.paper.measured_images import MeasuredImages, measured_points

QUICK = replace(PAPER_RECIPE, network="lenet", interval=5)


@pytest.fixture(scope="module")
def scans(untrained_folder):
    site = load_site(untrained_folder / "site.yaml")
    with Store(site.state_dir) as store:
        return list(Corpus(site, store).stored_scans())


@pytest.fixture(scope="module")
def measured(labels, scans):
    return MeasuredImages.read(labels, scans)


@pytest.mark.parametrize("order", [1, -1], ids=["fibre along the chainage", "fibre against it"])
def test_at_the_papers_spacing_an_image_holds_the_measured_channels_themselves(scans, order):
    amplitude = np.random.default_rng(0).uniform(10, 100, 6000)
    level_db = (20 * np.log10([0.6 * amplitude, 0.8 * amplitude])).astype(np.float32)
    level_db[:, 40] = np.nan
    axis_m = 1000 + np.arange(6000) / 6
    scan = replace(scans[0], section=1, level_db=level_db[:, ::order], axis_m=axis_m[::order])
    amplitude[40] = (amplitude[39] + amplitude[41]) / 2
    assert measured_points(scan) == pytest.approx(amplitude.reshape(FRAGMENTS, 30), rel=1e-4)


def test_an_image_holds_three_trains_of_one_track_and_no_train_is_used_twice(measured, scans):
    history, place = measured.labels.history, measured.labels.places[0]
    newest = place.scans[measured.disjoint[place.scans, place.fragment]]
    trains = history.merged[newest]
    assert len(np.unique(trains)) == trains.size and len(newest) == pytest.approx(
        len(place.scans) / 3, abs=12
    )
    [image] = measured.cut_cells(newest[:1] * FRAGMENTS + place.fragment)
    stored = {(scan.section, scan.time): scan for scan in scans}
    for row, train in zip(image, trains[0], strict=True):
        assert (
            row == measured_points(stored[history.section[train], history.time[train]])[place.fragment]
        ).all()


def test_a_place_is_one_fragment_and_its_neighbours_are_no_event(measured):
    labels = measured.labels
    cells = measured.cells_by_class(labels.places, no_hold_out(labels).train_track)
    for place in labels.places:
        cell = place.scans[
            measured.disjoint[place.scans, place.fragment - 1 : place.fragment + 1].all(axis=1)
        ]
        cell = cell * FRAGMENTS + place.fragment
        assert len(cell) and np.isin(cell, cells[labels.classes.index(place.kind)]).all()
        assert np.isin(cell - 1, cells[0]).all() and not np.isin(cell, cells[0]).any()


def test_nothing_of_a_held_out_place_is_scaled_or_balanced(measured):
    labels = measured.labels
    fold = make_folds(labels, FOLDS, 0)[0]
    amplitude = measured.amplitude.copy()
    for place in fold.held_out:
        amplitude[labels.history.section == labels.history.section[place.scans[0]], place.fragment] = 1e9
    one, other = (
        BalancedSet.of(each, fold, replace(QUICK, balancer="safe_level"), np.random.default_rng(0))
        for each in (measured, replace(measured, amplitude=amplitude))
    )
    assert np.array_equal(one.images, other.images) and (one.images.min(), one.images.max()) == pytest.approx(
        (0, 1)
    )
    assert len(set(np.bincount(one.classes))) == 1


def test_evaluate_reports_the_papers_recipe_under_both_tests(untrained, cli, monkeypatch):
    monkeypatch.setattr("ssl_training.commands.train.PAPER_RECIPE", QUICK)
    [result] = cli("evaluate", "-c", untrained, "--recipe", "paper", "--steps", 120, "--json").json
    assert result["published_recipe"] and result["recipe"] == replace(QUICK, steps=120).as_json()
    assert result["paper_protocol"]["accuracy"] > 0.5 and len(result["unseen_places"]["places"]) == 8
    page = (untrained.parent / "state" / "evaluation.html").read_text()
    assert "the DAS paper's recipe" in page and "False cases" not in page
    assert "the DAS paper's recipe" in cli("evaluate", "-c", untrained, "--recipe", "paper", "--steps", 1).out
    assert "leave out --sweep" in cli("evaluate", "-c", untrained, "--recipe", "paper", "--sweep").refusal
