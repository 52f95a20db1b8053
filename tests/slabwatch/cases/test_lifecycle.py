"""A case under any order of trains and verdicts."""

import ast
import copy
import json
import random

import pytest

from slabwatch.cases import defect_rules
from slabwatch.cases.lifecycle import transition
from slabwatch.cases.site_terms import SiteTerms
from slabwatch.cases.tally import TrainEvidence
from slabwatch.errors import SlabwatchError
from slabwatch.site.ledger import DEFECT_KINDS
from slabwatch.store.cases import Change, alerts_after, announce, find_case, save_case
from slabwatch.store.database import Store
from tests.support.processes import ROOT

VERDICTS = ("acknowledged", "shelved", "confirmed", "dismissed", "repaired")
MIDNIGHT = 1_800_057_600


def reading(chance, time, support):
    seen = chance.random() < 0.8
    probabilities = {kind: chance.random() ** 4 for kind in DEFECT_KINDS} if seen else {}
    change_db = chance.uniform(0, 20) if seen else None
    return TrainEvidence(
        time, chance.choice((1, -1)), {"change": support} if seen else {}, change_db, probabilities
    )


def after_a_train(case, train):
    before, change = copy.deepcopy(case), defect_rules.count_train(case, train, DEFECT_KINDS)
    if change is None:
        assert (case.state, case.kind) == (before.state, before.kind)
    if before.confirmed:
        assert case.is_open and case.kind == before.kind
    if before.state == "shelved" and train.time < before.shelved_until:
        assert change in (None, "cleared")
    if not train.support or train.support["change"] > 0:
        assert case.is_open
    return change


def after_a_verdict(case, verdict, time):
    before = copy.deepcopy(case)
    try:
        transition(case, verdict, time, kind="bulge", until=time + 20_000 if verdict == "shelved" else None)
    except SlabwatchError:
        assert case == before and not case.is_open
        return None
    assert before.is_open or before.state == "cleared"
    return verdict


@pytest.mark.parametrize("first_seed", [0, 15])
def test_every_change_is_announced_once_and_no_train_undoes_a_verdict(tmp_path, first_seed):
    states = set()
    with Store(tmp_path) as store, store.transaction():
        for seed in range(first_seed, first_seed + 15):
            chance, time = random.Random(seed), 1.8e9 + seed
            finding, first = (
                defect_rules.Finding("change", 50, 45, 55, 2, 0),
                TrainEvidence(time, 1, {"change": 1}, 6, {}),
            )
            case = defect_rules.raise_case("line", finding, [first], "unknown", True, "map")
            announce(store, case, Change(case.id, time, "raised", None, ""), publish=False, terms=SiteTerms())
            for step in range(100):
                time += chance.uniform(60, 400)
                if chance.random() < 0.04:
                    change = after_a_verdict(case, chance.choice(VERDICTS), time)
                elif case.is_open:
                    change = after_a_train(
                        case, reading(chance, time, chance.uniform(-1, 1 if step < 20 else -0.5))
                    )
                else:
                    continue
                if change:
                    announce(
                        store, case, Change(case.id, time, change, None, ""), publish=False, terms=SiteTerms()
                    )
                assert (case.closed_at is None) == case.is_open
                assert (case.shelved_until is not None) == (case.state == "shelved")
                states.add(case.state)
            save_case(store, case)
            assert find_case(store, case.id) == case
        ids = [json.loads(event)["id"] for event in alerts_after(store, 0)[1]]
    assert len(set(ids)) == len(ids) and len(states) >= 6


def test_only_the_state_machine_assigns_the_state_of_a_case():
    packages = ("daemon", "geometry_batch", "models", "slabwatch", "ssl_training")
    assigning = {
        path.name
        for package in packages
        for path in (ROOT / package).rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Attribute)
        and isinstance(node.ctx, ast.Store)
        and node.attr in ("state", "closed_at", "shelved_until")
        and ast.unparse(node.value) != "self"
    }
    assert assigning == {"lifecycle.py"}


def trains_until_cleared(case, start, support):
    for count in range(1, 500):
        time = start + count // 54 * 86_400 + 6 * 3600 + count % 54 * 1200  # no train runs from 0:00 to 6:00
        if defect_rules.count_train(
            case, TrainEvidence(time, 1 - count % 2 * 2, support, 0, {}), DEFECT_KINDS
        ):
            assert case.state == "cleared"
            return count
    return None


def raised_by(detector, start, has_model=False):
    trains = [
        TrainEvidence(start + 60 * each, 1 - each % 2 * 2, {detector: 1}, 6, {}, has_model)
        for each in range(8)
    ]
    return defect_rules.raise_case(
        "line", defect_rules.Finding(detector, 50, 45, 55, 2, 0), trains, "unknown", True, "map"
    )


@pytest.mark.parametrize("detectors", [["network"], ["change", "network"]])
def test_a_case_that_the_network_supported_clears_once_there_is_no_model(detectors):
    case = raised_by(detectors[0], MIDNIGHT + 8 * 3600, has_model=True)
    case.tally.detectors = detectors
    case.tally.add(TrainEvidence(MIDNIGHT + 9 * 3600, 1, {"change": -1}, 0, {}, has_model=True))
    assert case.tally.trains_against == 0  # the model could not judge that train, so it does not count
    assert trains_until_cleared(case, MIDNIGHT + 86_400, {"change": -1}) <= 54


def test_a_case_raised_under_a_clock_of_1970_clears_at_hours_that_have_trains():
    case = raised_by("change", 600)
    assert trains_until_cleared(case, MIDNIGHT, {"change": -1}) <= 54
    assert case.as_json(SiteTerms())["trend_db_per_day"] is None


@pytest.mark.parametrize(("support", "outcome"), [(0.9, "failed"), (-0.9, "borne_out")])
def test_the_network_checks_the_repair_of_a_defect_that_only_it_could_see(support, outcome):
    case = raised_by("network", MIDNIGHT + 8 * 3600, has_model=True)
    transition(case, "repaired", MIDNIGHT + 9 * 3600)
    for train in range(12):
        evidence = TrainEvidence(
            case.repair.finished_at + train, 1 - train % 2 * 2, {"network": support}, 0, {}, True
        )
        if defect_rules.check_repair(case, evidence):
            break
    assert (case.repair.outcome, case.is_open) == (outcome, outcome == "failed")


@pytest.mark.parametrize(("lesser_db", "told"), [(1.6, ["revised"]), (4, ["worsened"])])
def test_a_track_that_shows_little_is_let_go_and_one_that_shows_less_can_worsen(lesser_db, told):
    def train(number, other_db):
        track = 1 - number % 2 * 2
        return TrainEvidence(MIDNIGHT + number, track, {"change": 0.5}, 10 if track > 0 else other_db, {})

    finding = defect_rules.Finding("change", 50, 45, 55, 2, 0)
    case = defect_rules.raise_case(
        "line", finding, [train(each, lesser_db) for each in range(4)], "unknown", True, "map"
    )
    later = [train(each, lesser_db) for each in range(4, 40)] + [train(each, 10) for each in range(40, 56)]
    counted = (each for each in later if case.sole_track in (None, each.direction))
    assert [
        change for each in counted if (change := defect_rules.count_train(case, each, DEFECT_KINDS))
    ] == told
