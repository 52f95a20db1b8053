from dataclasses import replace

import numpy as np
import pytest

from models.classifier.images import RELATIVE
from models.preprocessing.grid import FRAGMENT_POINTS, FRAGMENTS
from simulator.effects import USUAL
from simulator.events import Rain, Restart
from simulator.features import Feature
from slabwatch.cases.system_faults import CUT, Fault
from slabwatch.site.config import load_site
from slabwatch.site.training_recipe import Recipe
from slabwatch.store.cases import save_case
from slabwatch.store.database import Store
from slabwatch.store.facts import SPACING_CHANGES, SpacingChanges
from ssl_training.data.corpus import Corpus
from ssl_training.data.folds import APART_M, make_folds
from ssl_training.data.sampling import make_dataset
from ssl_training.data.scan_history import ScanHistory
from tests.support.labelled_sites import with_history
from tests.support.simulated_weeks import Weeks, day
from tests.support.training_site import LISTED, configure

TRUE_M = sorted(feature.chainage_m for feature in LISTED)


def labels_of(config, interval=5):
    site = load_site(config)
    with Store(site.state_dir) as store:
        return Corpus(site, store).labels("bands", interval)


def metres(labels, mask):
    scans, fragments = np.nonzero(mask)
    return labels.chainage_m[labels.sections.searchsorted(labels.history.section[scans]), fragments]


def test_labels_are_recentred_and_guard_bands_are_not_healthy(labels):
    assert [place.chainage_m for place in labels.places] == pytest.approx(TRUE_M, abs=2)
    assert np.abs(metres(labels, labels.healthy)[:, None] - TRUE_M).min() >= 15
    assert np.mean(np.abs(metres(labels, labels.changed)[:, None] - TRUE_M).min(axis=1) < 8) > 0.9


def test_an_undated_defect_that_came_later_is_labelled_from_its_onset_and_only_once(untrained):
    untrained.with_name("ledger.csv").write_text("kind,chainage_m\ncrevice,450\ncrevice,455\nswitch,700\n")
    labels = labels_of(untrained)
    crevice, switch = labels.places
    assert labels.history.time[crevice.scans[0]] == pytest.approx(day(2.2), abs=0.3 * 86_400)
    since = labels.healthy & (labels.history.time > day(2.5))[:, None]
    assert np.mean(np.abs(metres(labels, since)[:, None] - [100, 900]).min(axis=1) < 10) == 0
    assert crevice.signature.max() > 3 and switch.signature is None


def test_an_entry_of_one_track_labels_only_that_tracks_trains(untrained):
    untrained.with_name("ledger.csv").write_text("kind,chainage_m,track\ncrevice,450,decreasing\n")
    labels = labels_of(untrained)
    assert set(labels.history.track[labels.places[0].scans]) == {-1}


def test_a_defect_of_one_track_is_found_though_its_row_gives_neither_track_nor_date(tmp_path):
    defect = Feature("plain", 450, width_m=7, gain_db=4.5, onset=day(2), track=-1)
    with_history(tmp_path, Weeks.healthy(21, 5, 1).plus(defect))
    (tmp_path / "ledger.csv").write_text("kind,chainage_m\ncrevice,450\n")
    labels = labels_of(configure(tmp_path))
    [place] = labels.places
    assert set(labels.history.track[place.scans]) == {-1} and place.signature.max() > 3


def test_an_entry_does_not_take_its_neighbours_change_for_its_own(untrained):
    rows = "crevice,450,2027-01-18\nswitch,440,\ncracking,550,2027-01-18\nbulge,568,2027-01-18\n"
    untrained.with_name("ledger.csv").write_text(f"kind,chainage_m,found\n{rows}")
    places = labels_of(untrained).places
    assert [place.chainage_m for place in places] == pytest.approx([440, 450, 550, 568], abs=2)
    assert [place.signature is not None for place in places] == [False, True, True, False]


def test_a_listed_defect_that_shows_no_change_is_left_out_where_others_of_its_kind_show_one(untrained):
    with untrained.with_name("ledger.csv").open("a") as ledger:
        ledger.write("crevice,700,2027-01-19\nswitch,1250,\n")
    labels = labels_of(untrained)
    assert [place.chainage_m for place in labels.unchanged] == [700]
    assert sorted(place.chainage_m for place in labels.places) == pytest.approx(
        sorted([*TRUE_M, 1250]), abs=2
    )


def test_rain_and_a_restart_leave_the_images_and_the_healthy_track_as_they_were(tmp_path):
    effects = USUAL.with_events(Restart(day(3)), Rain(day(4)))
    weeks = Weeks.healthy(21, 6, 1, effects).plus(*LISTED[:2])
    with_history(tmp_path, weeks)
    labels = labels_of(configure(tmp_path))
    late = labels.history.time > day(4.5)
    far = labels.by_scan(np.abs(labels.chainage_m[..., None] - [100, 450]).min(axis=-1) > 40)
    assert labels.healthy[late].sum() > 0.97 * (labels.usable & far)[late].sum() > 10_000
    change_db = labels.history.planes[late, RELATIVE, 0][:, FRAGMENT_POINTS].astype(float)
    lasting_db = np.ma.masked_array(change_db, ~labels.healthy[late])[labels.history.section[late] == 0].mean(
        0
    )
    assert lasting_db.std() < 0.3
    assert [place.signature.max() > 4 for place in labels.places] == [True, True]


def test_a_baseline_begun_afresh_does_not_hide_what_a_defect_showed_before(untrained):
    untrained.with_name("ledger.csv").write_text("kind,chainage_m,found\ncrevice,450,2027-01-18\n")
    [whole] = labels_of(untrained).places
    with Store(untrained.parent / "state") as store:
        SPACING_CHANGES.write(store, SpacingChanges((day(4),)))
    labels = labels_of(untrained)
    [place] = labels.places
    assert labels.history.time[place.scans].max() < day(4)
    assert place.signature.max() == pytest.approx(whole.signature.max(), rel=0.2)


def test_the_days_of_a_mended_cut_are_left_out(untrained):
    case = Fault(CUT, day(3), "cut", **Fault.beyond(600, 1)).as_case("test", False, "")
    case.state, case.closed_at = "cleared", day(4)
    with Store(untrained.parent / "state") as store:
        save_case(store, case)
    labels = labels_of(untrained)
    times = labels.history.time[labels.history.merged]
    spoiled = labels.usable & ((times > day(3)) & (times < day(4))).any(axis=1)[:, None]
    assert 500 < metres(labels, spoiled).max() < 600


def test_of_a_long_history_some_weeks_are_taken_with_the_same_baseline(untrained, labels, monkeypatch):
    monkeypatch.setattr("ssl_training.data.thinning.MAX_SCANS", 300)
    monkeypatch.setattr("ssl_training.data.thinning.WEEK_S", 86_400)
    whole, some = labels.history, labels_of(untrained).history
    assert 0.3 < len(some.time) / len(whole.time) < 0.6
    same = [
        np.flatnonzero((whole.time == t) & (whole.section == s))[0]
        for t, s in zip(some.time, some.section, strict=True)
    ]
    np.testing.assert_array_equal(some.planes, whole.planes[same])
    merged = some.merged[:, 0] >= 0
    np.testing.assert_array_equal(np.array(same)[some.merged[merged]], whole.merged[same][merged])


def test_every_place_and_all_healthy_track_is_held_out_once(labels):
    folds = make_folds(labels, 3, 0)
    assert sorted(place.chainage_m for fold in folds for place in fold.held_out) == [
        p.chainage_m for p in labels.places
    ]
    assert all({place.kind for place in fold.held_out} == {"crevice", "cracking"} for fold in folds)
    assert (sum(labels.by_scan(fold.held_out_track) for fold in folds)[labels.healthy] == 1).all()


def test_overlapping_places_are_held_out_together(labels):
    twins = [
        replace(place, chainage_m=place.chainage_m + gap_m) for place in labels.places for gap_m in (0, 12)
    ]
    for fold in make_folds(replace(labels, places=twins), 3, 0):
        assert len(fold.held_out) + len(fold.train_places) == len(twins)


def test_nothing_near_held_out_track_is_ever_cut_for_training(labels, monkeypatch):
    cut, cut_m = ScanHistory.cut, []

    def spying(history, scans, points, width):
        cut_m.extend(history.section[scans] * 1000 + points - 100)
        return cut(history, scans, points, width)

    monkeypatch.setattr(ScanHistory, "cut", spying)
    fold = make_folds(labels, 3, 0)[0]
    dataset = make_dataset(labels, fold, Recipe())
    for draw in (dataset.healthy, dataset.unlabelled):
        draw(np.random.default_rng(0), 20 * FRAGMENTS)
    held_out_m = [*(place.chainage_m for place in fold.held_out), *labels.chainage_m[fold.held_out_track]]
    assert len(cut_m) > 8000 and np.abs(np.unique(cut_m)[:, None] - held_out_m).min() >= APART_M - 2
