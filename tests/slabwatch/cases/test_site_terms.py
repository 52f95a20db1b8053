"""Priority, summaries, links and listings in a site's own tracks, kilometres and time zone."""

import csv
import io
import re
from pathlib import Path

import numpy as np
import pytest

from daemon.pipeline.processor import Processor
from slabwatch.cases.case import Case
from slabwatch.cases.defect_rules import Finding, keep_to_track, raise_case
from slabwatch.cases.site_terms import SiteTerms
from slabwatch.cases.tally import TrainEvidence
from slabwatch.publishing.events import ALERTS
from slabwatch.site.config import load_site
from slabwatch.site.knowledge import Knowledge
from slabwatch.site.ledger import Entry
from slabwatch.store.cases import Change, announce, find_case
from slabwatch.store.database import Store
from tests.support.processes import write_site

NOW = 1_700_000_000.0  # 06:13 on 15 November 2023 in Beijing, and 22:13 on the day before in UTC
SETTINGS = {"tracks": {"down": "increasing", "up": "decreasing"}, "timezone": "Asia/Shanghai"}


def defect(chainage_m, change_db, tracks=(1,), days=0):
    trains = [
        TrainEvidence(NOW + 86_400 * days + each, track, {"change": 1}, change_db, {})
        for each in range(5)
        for track in tracks
    ]
    finding = Finding("change", chainage_m, chainage_m - 3, chainage_m + 3, 3.5, 0)
    return raise_case("test", finding, trains, "unknown", True, "v1")


def arch(chainage_m, track):
    place = chainage_m, chainage_m - 3, chainage_m + 3, 1.0
    detail = {"track": track, "growth_mm": 0.8}
    return Case(
        f"test-{track}", "test", "geometry", "arching", NOW, NOW, *place, True, "geometry", detail=detail
    )


@pytest.fixture
def site_with(tmp_path, cli):
    def make(*cases, **settings):
        config = write_site(tmp_path, **SETTINGS | settings)
        site = load_site(config)
        with Store(site.state_dir) as store, store.transaction():
            for case in cases:
                announce(store, case, Change(case.id, case.raised_at, "raised", None, ""), False, site.terms)
        return lambda *words: cli(*words, "-c", config)

    return make


def test_the_list_is_filtered_by_track_and_local_date_and_sorted_worst_first(site_with):
    run = site_with(
        defect(100, 4, days=-1),
        defect(200, -11, (-1,)),
        defect(300, 7, (1, -1), days=1),
        defect(400, 5, days=2),
    )

    def places(*options):
        return [case["chainage_m"] for case in run("alerts", "list", "--json", *options).json]

    assert [case["priority"] for case in run("alerts", "list", "--json").json] == [3, 1, 2, 3]
    assert places("--sort", "worst") == [200, 300, 400, 100]
    assert places("--track", "上行") == [200, 300] and places("--since", "2023-11-15") == [200, 300, 400]
    assert "2023-11-15 06:13" in run("alerts", "list").out
    assert "expected down, up or both" in run("alerts", "list", "--track", "middle").refusal
    [first, _] = csv.DictReader(io.StringIO(run("alerts", "worklist", "--track", "up").out))
    assert (first["track"], first["priority"], first["raised_local"]) == (
        "up",
        "1",
        "2023-11-15 06:13 UTC+08:00",
    )


def test_a_site_changes_the_table_of_priorities(site_with, cli, tmp_path):
    table = [{"priority": 1, "kind": "bulge", "confirmed": True}, {"priority": 4, "change_db": 5}]
    small, large = defect(100, 3), defect(200, 20)
    run = site_with(small, large, priorities=table)
    assert [case["priority"] for case in run("alerts", "list", "--sort", "chainage", "--json").json] == [5, 4]
    run("alerts", "confirm", small.id, "--kind", "bulge")
    assert run("alerts", "list", "--sort", "worst", "--json").json[0]["id"] == small.id
    for row, cause in (
        ({"kind": "bulg"}, "unknown kind"),
        ({"size": 3}, "unknown key"),
        ({"priority": 0}, "from 1"),
    ):
        config = write_site(tmp_path, priorities=[{"priority": 1} | row])
        assert cause in cli("alerts", "list", "-c", config).refusal


def test_the_table_of_priorities_takes_every_system_case_of_the_runbook(tmp_path):
    runbook = (Path(__file__).parents[3] / "docs/runbook.md").read_text()
    kinds = re.findall(r"(?m)^\| `([a-z_]+)` \|", runbook)
    assert "folded_fibre" in kinds
    site = load_site(write_site(tmp_path, priorities=[{"priority": 1, "kind": kind} for kind in kinds]))
    assert [rule.kind for rule in site.priorities] == kinds


def test_a_summary_is_one_short_sentence_in_the_sites_terms(site_with):
    inside = defect(42_050, -6.04, (1, -1))
    inside.structure = "Xishan (tunnel)"
    run = site_with(inside, arch(41_250, "up"), kilometres={41: 1120})
    assert [case["summary"] for case in run("alerts", "list", "--sort", "chainage", "--json").json] == [
        "Up track, K41+250: the rail has risen 0.8 mm.",
        "Both tracks, K41+1050, Xishan (tunnel): vibration is 6.0 dB below normal.",
    ]


def test_an_arch_links_only_with_a_case_on_its_own_track(site_with, tmp_path):
    case = defect(500, 4, (1, -1))
    run = site_with(defect(900, 4), arch(905, "上行"), arch(505, "up"), arch(505, "down"), case)
    linked = {each["id"]: each["linked"] for each in run("alerts", "list", "--json").json}
    assert linked["test-上行"] == [] and sorted(linked[case.id]) == ["test-down", "test-up"]
    site = load_site(tmp_path / "site.yaml")
    with Store(site.state_dir) as store, store.transaction():
        keep_to_track(case, 1)
        announce(store, case, Change(case.id, NOW, "revised", None, ""), False, site.terms)
        assert (case.linked, find_case(store, "test-up").linked) == (["test-down"], [])
        assert [site.terms.priority(find_case(store, name)) for name in ("test-down", "test-up")] == [1, 3]


def test_a_case_loses_its_link_and_its_priority_while_the_other_is_closed(site_with):
    case = defect(500, 4)
    run = site_with(arch(505, "down"), case)
    for verdict, change, linked, priority in (
        ("dismiss", "unlinked", [], 3),
        ("reopen", "linked", ["test-down"], 1),
    ):
        run("alerts", verdict, "test-down")
        [shown] = run("alerts", "show", case.id, "--json").json
        assert (shown["record"][-1]["change"], shown["linked"], shown["priority"]) == (
            change,
            linked,
            priority,
        )


def test_a_repair_on_a_track_that_the_site_has_not_named_closes_only_the_arch_of_that_name():
    repair = Entry("bulge", 505, repaired=NOW + 1, unknown_track="up")
    knowledge = Knowledge((repair,), [], (), ["bulge"])
    found = [knowledge.listed_repair(arch(505, track), NOW + 2) for track in ("上行", "down")]
    assert found == [repair, None]


def test_priority_rises_at_once_and_falls_only_by_a_margin():
    case, terms, changes = defect(500, 5), SiteTerms(), []
    for number, change_db in enumerate(np.repeat([6.5, 5.5, 6.5, 5, 4], 40)):
        case.tally.add(TrainEvidence(NOW + 10 + number, 1, {"change": 1}, change_db, {}))
        before = terms.priority(case)
        if terms.revise_priority(case):
            changes.append((change_db, terms.priority(case)))
        else:
            assert terms.priority(case) == before
    assert changes == [(6.5, 2), (4, 3)]


@pytest.mark.parametrize(
    ("settings", "change"),
    [
        ({"priorities": [{"priority": 5}]}, "reprioritised"),
        ({"tracks": {"east": "increasing", "west": "decreasing"}}, "revised"),
    ],
)
def test_an_edit_of_the_priorities_or_tracks_is_announced_once(site_with, tmp_path, settings, change):
    case = defect(500, 4)
    run = site_with(case)
    site = load_site(write_site(tmp_path, **SETTINGS | settings))
    for _ in range(2):
        with Store(site.state_dir) as store:
            Processor(site, store, live=False, publish=False).catch_up()
    [shown] = run("alerts", "show", case.id, "--json").json
    assert [each["change"] for each in shown["record"]] == ["raised", change]


def test_consumers_get_each_move_of_a_corrected_map(site_with, tmp_path, redis_server):
    case = defect(300, 6)
    case.mapped, case.map_version, case.fibre_m = False, "unmapped", 300.0
    run = site_with(case, track_map="ties.csv", redis={"url": redis_server.url})
    for far_m in (9000, 7000):
        (tmp_path / "ties.csv").write_text(f"fibre_m,chainage_m\n0,8000\n1000,{far_m}\n")
        assert run("work", "add", 8000, 8000 + (far_m - 8000) // 10, "--until", "2200-01-01").status == 0
    run("alerts", "acknowledge", case.id)
    told = [
        [event["data"][key] for key in ("change", "position", "track")]
        for event in redis_server.events(ALERTS)
    ]
    assert told[:2] == [["moved", "K8+300", "down"], ["moved", "K7+700", "up"]]
