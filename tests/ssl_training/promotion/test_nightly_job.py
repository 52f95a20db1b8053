import json
import subprocess
import sys
import time
from dataclasses import replace

import numpy as np
import pytest

from daemon.pipeline.processor import Processor
from ingest.files.scans import open_scans_file
from models.classifier.bundle import FOLDER, WEIGHTS, live_version, load_bundle
from slabwatch.cases.site_terms import SiteTerms
from slabwatch.site.config import load_site
from slabwatch.store.database import Store
from slabwatch.store.facts import LAST_TRAINING
from slabwatch.store.locks import folder_lock
from ssl_training.evaluation.false_cases import FalseCaseCurve
from ssl_training.promotion import candidate, gate, registry
from tests.support.processes import Daemon, wait_for
from tests.support.simulated_weeks import day, part, replayed
from tests.support.training_site import KNOWN, TRAINING_DAYS, configure, scans


def live(config):
    return live_version(config.parent / "state")


def later_cases(site):
    return sorted(replayed(site, part(scans(), start=day(TRAINING_DAYS))), key=lambda case: case.chainage_m)


def test_new_defects_are_named_a_new_kind_stays_unknown_and_listed_ones_stay_quiet(trained):
    cases = later_cases(load_site(trained))
    assert [case.kind for case in cases] == ["crevice", "unknown", "cracking"]
    assert [case.chainage_m for case in cases] == pytest.approx([700, 970, 1300], abs=6)
    assert cases[1].as_json(SiteTerms())["kind_probability"] is None
    assert all(case.model_version == live(trained) for case in cases)
    assert (
        "network" in cases[0].as_json(SiteTerms())["detectors"]
        and cases[0].as_json(SiteTerms())["kind_probability"] >= 0.95
    )


def test_a_clock_set_to_1970_leaves_listed_places_quiet_and_new_defects_seen(trained):
    site, later = load_site(trained), part(scans(), start=day(TRAINING_DAYS))
    replace(later, time=later.time - day(0)).write(path := trained.with_name("1970.npz"))
    with Store(site.state_dir) as store:
        processor = Processor(site, store, live=True, publish=False)
        for sections, passage in open_scans_file(path).trains(processor.state.maps, site.state_dir):
            processor.process([*sections, passage])
        assert processor.scorer.classifier
        places_m = sorted(case.chainage_m for case in processor.state.knowledge.cases)
    assert places_m == pytest.approx([700, 970, 1300], abs=6)


def test_the_bundle_says_what_it_is_and_with_no_unlisted_defect_is_supervised(trained):
    manifest = load_bundle(trained.parent / "state", live(trained)).manifest
    assert manifest.design.classes == ["no_event", "cracking", "crevice"]
    assert (manifest.site, manifest.simulated, manifest.design.bands, manifest.design.interval) == (
        "test",
        True,
        1,
        5,
    )
    assert list(manifest.evaluation["algorithms"]) == [manifest.recipe["algorithm"]] == ["supervised"]


def test_train_learns_from_open_cases_and_ends_by_saying_what_it_names_and_where_to_look(trained, cli):
    crevice, beam_gap, cracking = later_cases(load_site(trained))
    ending = cli("train", "-c", trained).out.splitlines()[-1]
    went_live, names, next_step = ending.split(". ")
    assert went_live == f"Model {live(trained)} is live" and "can name cracking and crevice" in names
    # The beam gap is of a kind that the ledger lacks, so it has the most to teach.
    assert next_step.index(beam_gap.id) < min(next_step.index(crevice.id), next_step.index(cracking.id))
    manifest = load_bundle(trained.parent / "state", live(trained)).manifest
    tried = manifest.evaluation["algorithms"]
    assert list(tried) == ["label_propagation", "supervised"]
    assert manifest.recipe["algorithm"] == max(tried, key=tried.get)


def unnamed(cases):
    return [(case.kind, case.model_version) for case in cases] == [("unknown", None)] * 3


def test_a_model_trained_on_the_simulator_never_scores_a_real_fibre(trained, cli):
    # No stored scan is real, so this file begins a baseline of its own, before the new defects.
    recent = part(scans(), start=day(4))
    np.savez(trained.with_name("real.npz"), **vars(replace(recent, time=recent.time + 10 * 86_400)))
    assert "model not used" in cli("replay", "-c", trained, trained.with_name("real.npz")).err
    cases = cli("alerts", "list", "-c", trained, "--json").json
    assert [(case["kind"], case["model_version"]) for case in cases] == [("unknown", None)] * 3


def test_another_sites_model_is_not_used(trained):
    assert unnamed(later_cases(load_site(trained).model_copy(update={"name": "other"})))


def truncate(config, version):
    weights = config.parent / "state" / FOLDER / version / WEIGHTS
    weights.write_bytes(weights.read_bytes()[:1000])


def test_with_a_truncated_bundle_the_change_detector_carries_on(trained):
    truncate(trained, live(trained))
    assert unnamed(later_cases(load_site(trained)))


def test_with_nothing_new_it_skips_at_low_priority_and_notes_the_time(trained, cli, niced):
    assert "skipped, because no scan" in cli("train", "-c", trained).out
    with Store(trained.parent / "state") as store:
        assert LAST_TRAINING.read(store).finished_at == pytest.approx(time.time(), abs=60)
    assert niced == [15]


def test_a_night_with_nothing_new_does_not_import_torch(trained):
    command = [sys.executable, "-X", "importtime", "-m", "slabwatch", "train", "-c", trained]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "skipped" in done.stdout and " torch\n" not in done.stderr and " numpy\n" in done.stderr


def test_the_nightly_run_does_not_undo_a_rollback_until_a_label_changes(trained, cli):
    cli("models", "rollback", "-c", trained)
    replayed(load_site(trained), part(scans(), day(TRAINING_DAYS), day(TRAINING_DAYS + 0.3)))
    assert "someone has chosen" in cli("train", "-c", trained).out and live(trained) is None
    with trained.with_name("ledger.csv").open("a") as ledger:
        ledger.write("switch,780,\nswitch,792,\n")
    assert "switch has too few places to judge" in cli("train", "-c", trained).out and live(trained)


def test_a_kind_deleted_from_the_ledger_is_not_silently_unlearned(trained, cli):
    ledger, before = trained.with_name("ledger.csv"), live(trained)
    ledger.write_text("".join(row for row in ledger.read_text().splitlines(True) if "cracking" not in row))
    assert "cannot name cracking" in cli("train", "-c", configure(trained.parent, algorithm="supervised")).out
    assert live(trained) == before


def test_a_model_that_has_seen_one_kind_names_none_and_says_why(untrained, cli):
    ledger = untrained.with_name("ledger.csv")
    ledger.write_text("".join(row for row in ledger.read_text().splitlines(True) if "cracking" not in row))
    ending = cli("train", "-c", configure(untrained.parent, algorithm="supervised")).out.splitlines()[-1]
    assert "is live. It names no kind yet" in ending and "at least two kinds" in ending
    assert {case.kind for case in later_cases(load_site(untrained))} == {"unknown"}


@pytest.mark.parametrize(("live_needs", "outcome"), [(0, "refused"), (99, "promoted")])
def test_a_less_sensitive_candidate_goes_live_only_if_the_live_model_needs_its_threshold(
    trained, cli, monkeypatch, live_needs, outcome
):
    thresholds = iter([99, live_needs])
    monkeypatch.setattr(FalseCaseCurve, "threshold_for", lambda *_: next(thresholds))
    for module, name in ((gate, "MAX_EXCUSED_SHARE"), (gate, "MAX_THRESHOLD"), (candidate, "MAX_THRESHOLD")):
        monkeypatch.setattr(module, name, 99)
    [done] = cli("train", "-c", configure(trained.parent, algorithm="supervised"), "--json").json
    assert done["outcome"] == outcome and (done["live"] or "it has lost the" in done["reason"])


def test_the_control_gets_its_turn_when_the_recipes_model_is_refused(untrained, cli, monkeypatch):
    cross_validate, fold_results, refusals = candidate.cross_validate, [], iter(["it is noisy", None])

    def as_good_as_the_first(*arguments):
        fold_results[:] = fold_results or cross_validate(*arguments)
        return fold_results

    monkeypatch.setattr(candidate, "cross_validate", as_good_as_the_first)
    monkeypatch.setattr(gate, "refuse_over_budget", lambda *_: next(refusals))
    [done] = cli("train", "-c", configure(untrained.parent, algorithm="fixmatch"), "--json").json
    assert (done["outcome"], done["manifest"]["recipe"]["algorithm"]) == ("promoted", "supervised")


def shuffle_kinds(ledger):
    heading, *rows = ledger.read_text().splitlines()
    rows = [row.split(",", 1)[1] for row in sorted(rows)]
    ledger.write_text(
        "\n".join([heading, *(f"{('crevice', 'cracking')[at % 2]},{row}" for at, row in enumerate(rows))])
    )


@pytest.mark.parametrize(
    ("training", "shuffled", "reason"),
    [
        ({"algorithm": "supervised"}, True, "no real skill on unseen places"),
        ({"budget_minutes": 0.01, "steps": 100_000}, False, "did not end within 0.01 minutes"),
    ],
)
def test_a_bad_candidate_leaves_the_live_model_and_says_why(trained, cli, training, shuffled, reason):
    before = live(trained)
    if shuffled:
        shuffle_kinds(trained.with_name("ledger.csv"))
    done = cli("train", "-c", configure(trained.parent, **{"algorithm": "supervised"} | training))
    assert done.status == 0 and "The live model is unchanged" in done.out
    assert reason in done.out
    assert live(trained) == before


def test_a_loss_that_is_not_a_number_leaves_the_live_model(trained, cli, monkeypatch):
    monkeypatch.setattr("ssl_training.training.augment.DRIFT_DB", np.inf)
    monkeypatch.setattr("ssl_training.training.loop.DEFAULT_LEARNING_RATE", {"sgdm": 1e30})
    before = live(trained)
    [outcome] = cli("train", "-c", trained, "--force", "--json").json
    assert (outcome["outcome"], outcome["live"], live(trained)) == ("refused", False, before)
    assert "stopped being a number" in outcome["reason"]


def test_what_is_missing_is_named(tmp_path, cli, site_file, untrained):
    assert "no labels" in cli("train", "-c", site_file).refusal
    KNOWN.line.write_ledger(site_file.with_name("ledger.csv"))
    replayed(load_site(young := configure(site_file.parent)), part(scans(), end=day(0.4)))
    assert "too few trains" in cli("train", "-c", young).err
    untrained.with_name("ledger.csv").write_text("kind,chainage_m\ncrevice,90000\n")
    assert "no listed place" in cli("train", "-c", untrained).err
    untrained.with_name("ledger.csv").write_text("kind,chainage_m\ncrevice,100\ncracking,200\n")
    assert "some kind needs at least two" in cli("train", "-c", untrained).err
    rows = "".join(f"crevice,{at_m}\n" for at_m in range(0, 1500, 40))
    untrained.with_name("ledger.csv").write_text(f"kind,chainage_m\n{rows}")
    assert "too little healthy track" in cli("train", "-c", untrained).err
    with folder_lock(untrained.parent / "state", "train"):
        assert "another `slabwatch train`" in cli("train", "-c", untrained).refusal


def another_bundle(config, number, refusal=None):
    bundle = load_bundle(config.parent / "state", live(config))
    return replace(
        bundle, manifest=replace(bundle.manifest, trained_at=f"2031-01-{number:02}", refusal=refusal)
    )


def test_models_are_listed_promoted_and_rolled_back(trained, cli):
    def states():
        return [model["state"] for model in cli("models", "list", "-c", trained, "--json").json]

    first, second, refused = (
        live(trained),
        another_bundle(trained, 1),
        another_bundle(trained, 2, "it is poor"),
    )
    for bundle in (second, refused):
        registry.add_bundle(trained.parent / "state", bundle)
    assert states() == ["passed", "live", "refused"]
    assert "it is poor" in cli("models", "show", refused.version, "-c", trained).out
    assert "it is poor" in cli("models", "promote", refused.version, "-c", trained).refusal
    assert "no model '../x'" in cli("models", "promote", "../x", "-c", trained).refusal
    assert cli("models", "promote", refused.version, "--force", "-c", trained).status == 0
    truncate(trained, second.version)
    assert "damaged" in cli("models", "promote", second.version, "-c", trained).refusal
    assert states() == ["passed", "damaged", "live"]
    assert first in cli("models", "rollback", "-c", trained).out
    assert cli("models", "show", "-c", trained, "--json").json[0]["version"] == first
    assert "carries on alone" in cli("models", "rollback", "-c", trained).out
    assert "nothing to roll back" in cli("models", "rollback", "-c", trained).refusal


def test_old_bundles_are_pruned_but_never_the_live_one(trained):
    state_dir, first = trained.parent / "state", live(trained)
    for number in range(1, 12):
        registry.add_bundle(state_dir, another_bundle(trained, number, "it is poor"))
    assert (
        registry.versions(state_dir)[0] == first
        and len(registry.versions(state_dir)) == 1 + registry.KEPT_OTHERS
    )
    for number in range(12, 30):
        registry.add_bundle(state_dir, another_bundle(trained, number))
    assert len(registry.versions(state_dir)) == registry.KEPT_LIVE + registry.KEPT_OTHERS


KILLED_AT_A_SYNC = """
import dataclasses, itertools, os, pathlib, signal, sys
from models.classifier.bundle import live_version, load_bundle
from ssl_training.promotion import registry
state_dir, syncs = pathlib.Path(sys.argv[1]), itertools.count(1)
bundle = load_bundle(state_dir, live_version(state_dir))
os.fsync = lambda _: next(syncs) == int(sys.argv[2]) and os.kill(os.getpid(), signal.SIGKILL)
registry.add_bundle(state_dir, dataclasses.replace(bundle, weights=bundle.weights + sys.argv[2].encode()))
"""


def test_a_kill_at_any_point_of_writing_leaves_the_live_model_and_no_half_bundle(trained, cli):
    state_dir, before = trained.parent / "state", live(trained)
    for sync in range(1, 6):
        assert subprocess.run([sys.executable, "-c", KILLED_AT_A_SYNC, state_dir, str(sync)]).returncode == -9
        assert live(trained) == before and all(
            load_bundle(state_dir, each) for each in registry.versions(state_dir)
        )
    assert "the live one was not touched" in json.loads(cli("train", "-c", trained).err)["event"]


def test_a_running_daemon_follows_promotion_and_rollback(trained, cli):
    first, second = live(trained), another_bundle(trained, 1)
    with Daemon(trained) as daemon:
        registry.add_bundle(trained.parent / "state", second)
        wait_for(lambda: len(daemon.logged("model loaded")) == 2)
        cli("models", "rollback", "-c", trained)
        wait_for(lambda: len(daemon.logged("model loaded")) == 3)
        assert [line["version"] for line in daemon.logged("model loaded")] == [first, second.version, first]
