import re

import numpy as np
import pytest

from models.classifier.bundle import live_version
from simulator.features import table_1
from tests.support.labelled_sites import with_history
from tests.support.processes import write_site
from tests.support.simulated_weeks import Weeks
from tests.support.training_site import TRAINING, configure


def test_where_labels_leave_no_trace_only_the_papers_protocol_is_fooled(tmp_path, cli):
    site = with_history(tmp_path, Weeks.healthy(5, 3).plus(*table_1(5, 1500)), traceless=True)
    training = TRAINING | {"algorithm": "supervised", "steps": 300, "balancer": "none"}
    config = write_site(tmp_path, name=site.name, ledger="ledger.csv", training=training)
    [result] = cli("evaluate", "-c", config, "--json").json
    assert len(result["unseen_places"]["classes"]) == 7
    assert result["unseen_places"]["balanced_accuracy"] <= 0.30
    assert result["paper_protocol"]["accuracy"] > 0.55
    [outcome] = cli("train", "-c", config, "--json").json
    assert outcome["outcome"] == "refused" and "no real skill" in outcome["reason"]
    assert live_version(site.state_dir) is None


def test_real_defects_are_known_at_unseen_places_and_the_report_stands_alone(untrained, cli):
    with untrained.with_name("ledger.csv").open("a") as ledger:
        ledger.write("switch,700,\nbulge,90000,\n")
    training = TRAINING | {"algorithm": "fixmatch"}
    config = write_site(untrained.parent, name="<b>north</b>", ledger="ledger.csv", training=training)
    [result] = cli("evaluate", "-c", config, "--json").json
    unseen = result["unseen_places"]
    assert 0.85 < unseen["balanced_accuracy"] <= unseen["interval"][1] and unseen["interval"][0] > 0.5
    assert unseen["auc"] > 0.95 and unseen["false_cases_per_week"] == 0 and unseen["unlabelled_used"] > 0
    assert list(unseen["classes"]) == ["no_event", "cracking", "crevice"] and len(unseen["places"]) == 8
    assert np.sum(unseen["confusion"]["shares"], axis=1) == pytest.approx(1)
    assert 0.5 < result["linear_baseline"]["balanced_accuracy"] <= 1
    page = (config.parent / "state" / "evaluation.html").read_text()
    assert (
        "switch has too few places to judge" in page
        and "leaves out the bulge at fibre distance 90000 m" in page
    )
    assert "&lt;b&gt;north" in page and "simulated" in page
    assert [link[:15] for link in re.findall('src="([^"]*)', page)] == ["data:image/png;"] * 4


def test_the_sweep_begins_with_supervised_training(untrained, cli, tmp_path, monkeypatch):
    monkeypatch.setattr("ssl_training.evaluation.evaluate.SWEPT_SHARES", (0, 0.5))
    config = configure(untrained.parent, steps=20, balancer="none", algorithm="fixmatch")
    [result] = cli("evaluate", "-c", config, "--sweep", "--json", "--report", tmp_path / "sweep.html").json
    configure(untrained.parent, steps=20, balancer="none", algorithm="supervised")
    none, half = result["unlabelled_sweep"]
    assert f"unseen places: {none['value']:.1%}" in cli("evaluate", "-c", config).out
    assert half["value"] != none["value"] and "The unlabelled share" in (tmp_path / "sweep.html").read_text()


def test_with_one_place_a_kind_it_says_that_it_cannot_judge(untrained, cli):
    untrained.with_name("ledger.csv").write_text("kind,chainage_m\ncrevice,100\n")
    [result] = cli("evaluate", "-c", configure(untrained.parent, steps=5), "--json").json
    assert result["unseen_places"]["balanced_accuracy"] is None and "too few places" in result["notes"][0]


def test_a_report_that_cannot_be_written_is_refused_before_the_work(untrained, cli):
    assert (
        "cannot write"
        in cli("evaluate", "-c", untrained, "--report", untrained.parent / "no" / "x.html").refusal
    )
