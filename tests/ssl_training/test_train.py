import shutil
from dataclasses import replace

import numpy as np
import pytest

from benchmarks.lines import Weeks, day, part, replayed
from models.bundle import FOLDER, WEIGHTS, live_version, load_bundle
from models.grid import FRAGMENT_POINTS, origin_m
from simulator.features import Feature
from slabwatch.config import load_site
from slabwatch.site_state import SiteState
from slabwatch.store.database import Store
from slabwatch.store.scans import read_scans
from ssl_training import job, labels
from ssl_training.history import build_history
from tests.support.processes import write_site

LISTED = [
    Feature(kind, at_m, day(1.5), strength=1.3)
    for kind, places in (("crevice", (100, 450, 900)), ("cracking", (200, 550, 1100)))
    for at_m in places
]
KNOWN = Weeks.healthy(21, 8, bands=1).plus(*LISTED)
SCANS = KNOWN.plus(
    Feature("crevice", 700, day(6.3), strength=1.3), Feature("cracking", 1300, day(6.3), strength=1.3)
).scans()
TRAINING = {"interval": 5, "steps": 200}


def site_with_history(folder, days):
    config = write_site(folder, ledger="ledger.csv", training=TRAINING)
    KNOWN.line.write_ledger(folder / "ledger.csv")
    assert replayed(load_site(config), part(SCANS, end=day(days))) == []
    return config


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    config = site_with_history(tmp_path_factory.mktemp("trained"), 6)
    site = load_site(config)
    with Store(site.state_dir) as store:
        assert job.train(site, store, lambda share: None).refusal is None
    return config.parent


@pytest.fixture
def site(trained, tmp_path):
    return load_site(shutil.copytree(trained, tmp_path / "copy") / "site.yaml")


def test_new_defects_at_new_places_are_named_and_listed_ones_stay_quiet(site):
    cases = sorted(replayed(site, part(SCANS, start=day(6))), key=lambda case: case.chainage_m)
    assert [(case.kind, round(case.chainage_m, -1)) for case in cases] == [
        ("crevice", 700),
        ("cracking", 1300),
    ]
    assert all(case.model_version == live_version(site.state_dir) for case in cases)
    assert all("network" in case.as_json()["detectors"] for case in cases)


def test_the_bundle_says_what_it_is(site):
    manifest = load_bundle(site.state_dir, live_version(site.state_dir)).manifest
    assert manifest.classes == ["no_event", "cracking", "crevice"]
    assert (manifest.site, manifest.simulated, manifest.bands, manifest.interval) == ("test", True, 1, 5)


def unnamed(cases):
    return [(case.kind, case.model_version) for case in cases] == [("unknown", None)] * 2


def test_a_model_trained_on_the_simulator_never_scores_a_real_fibre(site, cli):
    # No stored scan is real, so this file begins a baseline of its own, before the two new defects.
    scans = replace(part(SCANS, start=day(4)), time=part(SCANS, start=day(4)).time + 10 * 86_400)
    np.savez(site.state_dir / "real.npz", **vars(scans))
    config = site.state_dir.with_name("site.yaml")
    assert "model not used" in cli("replay", "-c", config, site.state_dir / "real.npz").err
    cases = cli("alerts", "list", "-c", config, "--json").json
    assert [(case["kind"], case["model_version"]) for case in cases] == [("unknown", None)] * 2


def test_another_sites_model_is_not_used(site):
    assert unnamed(replayed(site.model_copy(update={"name": "other"}), part(SCANS, start=day(6))))


def test_with_a_truncated_bundle_the_change_detector_carries_on(site):
    weights = site.state_dir / FOLDER / live_version(site.state_dir) / WEIGHTS
    weights.write_bytes(weights.read_bytes()[:1000])
    assert unnamed(replayed(site, part(SCANS, start=day(6))))


def test_a_candidate_that_learned_nothing_leaves_the_live_model(site, cli):
    live = live_version(site.state_dir)
    config = write_site(site.state_dir.parent, ledger="ledger.csv", training=TRAINING | {"steps": 1})
    [outcome] = cli("train", "-c", config, "--json").json
    assert not outcome["live"] and outcome["refusal"]
    assert live_version(site.state_dir) == live


def test_labels_are_recentred_and_guard_bands_are_not_healthy(site):
    with Store(site.state_dir) as store:
        state = SiteState(site, store)
        history = build_history(read_scans(store, state.maps), state.knowledge, 1, 5, site.state_dir)
    places = labels.places(history, state.knowledge)
    centres_m = [origin_m(history.section[place.scans[0]]) + place.point for place in places]
    assert centres_m == pytest.approx(sorted(feature.chainage_m for feature in LISTED), abs=2)
    healthy_m = (origin_m(0) + FRAGMENT_POINTS)[
        labels.healthy(history, state.knowledge)[history.section == 0].any(axis=0)
    ]
    assert len(healthy_m) > 100 and np.abs(healthy_m[:, None] - centres_m).min() >= 15


def test_what_is_missing_is_named(tmp_path, cli, site_file):
    assert "no labels" in cli("train", "-c", site_file).refusal
    config = site_with_history(tmp_path / "young", 0.4)
    assert "too few trains" in cli("train", "-c", config).refusal
    config = site_with_history(tmp_path / "astray", 1.4)
    (config.parent / "ledger.csv").write_text("kind,chainage_m\ncrevice,90000\n")
    assert "no listed place" in cli("train", "-c", config).refusal
