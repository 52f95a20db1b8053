"""A depot engineer's days on a double track with weather: repairs, verdicts, the ledger and the map."""

import csv
import io
import time
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from daemon.pipeline.processor import Processor
from daemon.pipeline.system_cases import SourceSilence
from simulator.features import Feature
from slabwatch.site.config import load_site
from slabwatch.site.state import SiteState
from slabwatch.store.database import Store
from slabwatch.times import rfc3339
from tests.support import disturbances
from tests.support.processes import write_site
from tests.support.railway_year import railway
from tests.support.simulated_weeks import Weeks, changes, day, part, replayed

PLACE_M, ONSET, CREW = 400.0, day(1.4), day(2.1)
TRACKS = {"下行": "increasing", "上行": "decreasing"}


@cache
def line(seed=3):
    weeks = railway(seed, days=6, bands=1, length_m=700)
    return replace(weeks, line=replace(weeks.line, loops=()))


def defect(gain_db, onset=ONSET, **changes):
    return Feature("plain", PLACE_M, onset, gain_db=gain_db, **changes)


def date(number):
    return rfc3339(day(number))[:10]


class Depot:
    """A site that is fed one simulated line, a part at a time, and used through its commands."""

    def __init__(self, cli, folder, scans, **settings):
        self.cli, self.scans, self.until, self.ledger = cli, scans, -np.inf, folder / "ledger.csv"
        self.config = write_site(folder, **{"tracks": TRACKS, "ledger": "ledger.csv"} | settings)
        self.list_in_ledger()

    def list_in_ledger(self, *rows):
        self.ledger.write_text("\n".join(["kind,chainage_m,track,repaired", *rows]), encoding="utf-8")

    def run(self, *words):
        return self.cli(*words, "-c", self.config)

    def after(self, until):
        """Replay the trains up to a time, and return every case with its record."""
        replayed(load_site(self.config), part(self.scans, self.until, until))
        self.until = until
        return self.cases()

    def cases(self):
        listed = self.run("alerts", "list", "--all", "--json").json
        return [self.run("alerts", "show", case["id"], "--json").json[0] for case in listed]

    def act(self, verdict, case, *options):
        outcome = self.run("alerts", verdict, case["id"], *options)
        assert outcome.status == 0, outcome.err

    def labels(self):
        site = load_site(self.config)
        with Store(site.state_dir) as store:
            return [(entry.kind, entry.repaired) for entry in SiteState(site, store).knowledge.labels()]

    def trains(self, since, until_text, direction=None):
        later = part(self.scans, since)
        passed = np.array([rfc3339(each) <= until_text for each in later.time])
        return int((passed & (later.direction == direction if direction else True)).sum())


@pytest.fixture
def depot(cli, tmp_path):
    def make(*features, scans=None, **settings):
        return Depot(cli, tmp_path, scans or line().plus(*features).scans(), **settings)

    return make


@pytest.mark.parametrize("track", [None, -1])
def test_a_repair_that_left_the_defect_reopens_the_same_case_within_12_trains(depot, track):
    depot = depot(defect(10, track=track))
    [case] = depot.after(CREW)
    depot.act("repaired", case)
    [again] = depot.after(day(3.5))
    assert (again["id"], again["state"], changes(again)[-2:]) == (
        case["id"],
        "open",
        ["repaired", "reopened"],
    )
    assert again["repair"]["outcome"] == "failed" and "failed repair" in again["summary"]
    assert depot.trains(CREW, again["repair"]["judged_at"]) <= 12
    assert again["change_db"] == pytest.approx(10, abs=2)


@pytest.mark.parametrize("left_db", [0, 3, -6])
def test_a_good_repair_is_borne_out_and_a_later_defect_is_measured_from_the_new_level(depot, left_db):
    depot = depot(defect(10, repaired=CREW), defect(left_db, CREW), defect(7, day(4.3)))
    [case] = depot.after(CREW)
    depot.act("repaired", case)
    depot.after(day(2.4))
    assert depot.run("history", PLACE_M, "--json").json[0]["state"] == "monitored"
    [case] = depot.after(day(4.3))
    assert (case["state"], changes(case)[-2:]) == ("repaired", ["repaired", "borne_out"])
    assert (case["repair"]["before_db"], case["repair"]["after_db"]) == pytest.approx((10, left_db), abs=2)
    assert "dB before" in case["record"][-1]["note"]
    _, new = depot.after(day(5))
    assert new["change_db"] == pytest.approx(7, abs=2)


def test_a_repair_at_night_is_not_borne_out_before_the_heat_has_tried_it(depot):
    depot = depot(defect(9, heat_share=1.0))
    [case] = depot.after(day(3.1))
    depot.act("repaired", case)
    [case] = depot.after(day(4))
    assert changes(case)[-2:] == ["repaired", "reopened"]


@pytest.mark.parametrize(("repaired", "ending"), [(day(2 + 16 / 24), "borne_out"), (None, "reopened")])
def test_a_repair_dated_today_closes_one_case_once(depot, repaired, ending):
    depot = depot(defect(10, repaired=repaired))
    depot.after(day(2))
    depot.list_in_ledger(f"crevice,{PLACE_M},,{date(2)}")
    [case] = depot.after(day(2 + 16 / 24))
    assert (case["state"], case["kind"]) == ("open", "crevice")
    [case] = depot.after(day(4.5))
    assert changes(case) == ["raised", "revised", "repaired", ending]


@pytest.mark.parametrize("listed_on", [0, 3.9])
def test_the_repair_of_a_defect_older_than_the_monitor_leaves_no_case_of_a_drop(depot, listed_on):
    depot = depot(defect(9, onset=None, repaired=day(2.6)))
    early = depot.after(day(listed_on)) if listed_on else []
    depot.list_in_ledger(f"crevice,{PLACE_M},,{date(2)}")
    assert [changes(case) for case in depot.after(day(6))] == [["raised", "repaired", "borne_out"]] * len(
        early
    )
    assert len(early) == bool(listed_on)


def test_a_listed_repair_of_another_kind_place_or_track_leaves_a_confirmed_case_alone(depot):
    depot = depot(defect(8, track=1))
    [case] = depot.after(day(2))
    depot.act("confirm", case, "--kind", "crevice")
    others = [("cracking", 0, ""), ("switch", 13, ""), ("crevice", 13, "下行"), ("crevice", 0, "上行")]
    depot.list_in_ledger(*(f"{kind},{PLACE_M + off_m},{track},{date(2)}" for kind, off_m, track in others))
    [case] = depot.after(day(4))
    assert (case["state"], changes(case)) == ("confirmed", ["raised", "confirmed"])
    assert case["change_db"] == pytest.approx(8, abs=2)


def test_the_repair_of_one_track_leaves_the_case_open_for_the_other(depot):
    depot = depot(defect(8, track=1, repaired=day(2.6)), defect(8, track=-1))
    assert [case["track"] for case in depot.after(day(2))] == ["both"]
    depot.list_in_ledger(f"crevice,{PLACE_M},下行,{date(2)}")
    [case] = depot.after(day(4.5))
    assert (case["state"], case["track"]) == ("open", "上行")


@pytest.mark.parametrize("verdict", ["acknowledge", "dismiss"])
def test_a_defect_on_the_other_track_gets_its_own_case_within_8_of_its_trains(depot, verdict):
    depot = depot(defect(7, track=1), defect(9, day(4.3), track=-1))
    [first] = depot.after(day(4.3))
    depot.act(verdict, first)
    first, second = depot.after(day(5))
    assert (first["track"], second["track"], first["needs_attention"]) == ("下行", "上行", False)
    assert depot.trains(day(4.3), second["raised_at"], direction=-1) <= 8
    assert second["summary"].startswith("上行, fibre distance ")


@pytest.mark.parametrize(("second_db", "second_day"), [(3.5, 4.3), (9, 2.4)])
def test_a_weak_or_prompt_change_on_the_other_track_widens_the_case(depot, second_db, second_day):
    depot = depot(defect(7, track=1), defect(second_db, day(second_day), track=-1))
    [case] = depot.after(day(second_day))
    depot.act("acknowledge", case)
    [case] = depot.after(day(6))
    assert (case["track"], case["needs_attention"]) == ("both", True)
    assert changes(case) == ["raised", "acknowledged", "worsened"]


@pytest.mark.parametrize(("repaired", "ending"), [(None, []), (day(2.6), ["repaired", "borne_out"])])
def test_a_repair_on_a_track_that_the_site_has_not_named_is_left_to_the_trains(depot, repaired, ending):
    depot = depot(defect(8, track=1, repaired=repaired), tracks={})
    depot.after(day(2))
    depot.list_in_ledger(f"crevice,{PLACE_M},上行,{date(2)}")
    [case] = depot.after(day(6))
    assert (case["kind"], changes(case)) == ("crevice", ["raised", "revised", *ending])


def test_history_and_coverage_give_each_track_by_itself(depot):
    depot = depot(defect(7, track=-1))
    [case] = depot.after(day(3))
    rows = {
        tuple(row.split()[:2]): row.split()
        for row in depot.run("history", case["chainage_m"]).out.splitlines()
    }
    assert [float(rows[name, date(2)][4]) for name in TRACKS] == pytest.approx([0, 7], abs=1.5)
    [own] = depot.run("history", case["chainage_m"], "--track", "up", "--json").json
    assert {each["track"] for each in own["trains"] + own["days"] + own["cases"]} == {"上行"}

    depot.run("work", "add", 100, 200, "--start", date(3), "--until", date(9), "--track", "下行")
    depot.after(day(3.5))
    [covered] = depot.run("coverage", "--json").json
    [held] = [each for each in covered["stretches"] if each["reason"] == "planned work"]
    down, up = (covered["tracks"][name]["monitored_m"] for name in TRACKS)
    assert held["track"] == "下行" and covered["monitored_m"] == down <= up - 90


def test_a_named_track_is_monitored_only_while_it_has_trains(depot):
    scans = line().scans()
    kept = (scans.direction > 0) | ((scans.time > day(1.5)) & (scans.time < day(3)))
    depot = depot(
        scans=type(scans)(scans.amplitude[kept], scans.chainage_m, scans.time[kept], scans.direction[kept])
    )
    for until, is_monitored in ((1.5, False), (3, True), (4.5, False)):
        depot.after(day(until))
        [covered] = depot.run("coverage", "--json").json
        assert covered["tracks"]["下行"]["monitored_m"] > 500
        assert bool(covered["monitored_m"]) == is_monitored


def test_a_single_track_used_both_ways_has_one_case_and_one_coverage(depot):
    depot = depot(defect(7, track=1), defect(7, day(3), track=-1), tracks={"main": "both"})
    [case] = depot.after(day(4))
    assert case["track"] == "main" and case["summary"].startswith("Main track, ")
    assert [*depot.run("coverage", "--json").json[0]["tracks"]] == ["main"]
    assert {each["track"] for each in depot.run("passages", "--json").json} == {"main"}


@pytest.mark.parametrize("mistake", ["dismiss", "repaired"])
def test_reopen_gives_back_the_case_its_label_and_its_size(depot, mistake):
    depot = depot(defect(8))
    [case] = depot.after(day(2))
    depot.act("confirm", case, "--kind", "bulge")
    depot.act(mistake, case)
    if mistake == "dismiss":
        depot.after(day(3))
    depot.act("reopen", case)
    assert depot.labels() == [("bulge", None)] and depot.cases()[0]["needs_attention"]
    [case] = depot.after(day(4))
    assert (case["state"], changes(case)[-1]) == ("confirmed", "reopened")
    assert case["change_db"] == pytest.approx(8, abs=1.5)
    assert "only a dismissal or a repair" in depot.run("alerts", "reopen", case["id"]).refusal


def test_reopening_a_repair_that_was_borne_out_gives_back_the_old_baseline(depot):
    depot = depot(defect(12, repaired=CREW), defect(3.5, CREW))
    [case] = depot.after(CREW)
    depot.act("repaired", case)
    [case] = depot.after(day(3.5))
    assert case["repair"]["outcome"] == "borne_out"
    depot.act("reopen", case)
    [case] = depot.after(day(5.5))
    assert case["state"] == "open" and case["change_db"] == pytest.approx(3.5, abs=1.5)


def test_a_confirmed_case_that_worsens_needs_attention_and_comes_first(depot):
    other = replace(defect(7), chainage_m=200.0)
    depot = depot(defect(5), defect(7, day(2)), other)
    for case in depot.after(day(2)):
        depot.act("confirm", case, "--kind", "crevice")
    assert not any(case["needs_attention"] for case in depot.cases())
    depot.after(day(3))
    worse, same = depot.run("alerts", "list", "--sort", "worst", "--json").json
    assert worse["chainage_m"] == pytest.approx(PLACE_M, abs=5) and worse["state"] == "confirmed"
    assert (worse["needs_attention"], worse["priority"], same["needs_attention"]) == (True, 1, False)


def test_a_switch_is_a_label_and_alerts_only_if_it_changes_further(depot):
    depot = depot(defect(6), defect(8, day(4.3)))
    [case] = depot.after(day(2))
    depot.act("confirm", case, "--kind", "switch")
    [case] = depot.after(day(4.3))
    assert changes(case) == ["raised", "confirmed"] and depot.labels() == [("switch", None)]
    assert list(csv.DictReader(io.StringIO(depot.run("alerts", "worklist").out))) == []
    _, new = depot.after(day(5))
    assert new["id"] in depot.run("alerts", "reopen", case["id"]).refusal


def test_a_shelved_system_case_comes_back(depot):
    depot = depot(scans=part(disturbances.cut(Weeks.healthy(21, 5.6, bands=1)), day(3)))
    [cut] = depot.after(day(4.6))
    depot.act("shelve", cut, "--until", rfc3339(day(5.3)))
    assert depot.after(day(5.3))[0]["state"] == "shelved"
    [cut] = depot.after(day(5.6))
    assert (cut["state"], cut["needs_attention"], changes(cut)[-1]) == ("open", True, "unshelved")


def test_a_shelved_silence_comes_back_though_no_data_moves_the_clock(depot):
    depot = depot()
    site = load_site(depot.config)
    with Store(site.state_dir) as store:
        processor = Processor(site, store, live=True, publish=False)
        processor.process([SourceSilence(time.time() - 100, 30)])
        depot.act("shelve", depot.cases()[0], "--until", rfc3339(time.time() - 50))
        processor.catch_up()
    assert [changes(case) for case in depot.cases()] == [["raised", "shelved", "unshelved"]]


def test_a_cleared_cut_still_holds_its_days_for_relearning_and_training(depot):
    weeks = Weeks.healthy(21, 5.6, bands=1)
    scans, mended = disturbances.cut(weeks), weeks.scans()
    scans.amplitude[scans.time > day(5)] = mended.amplitude[scans.time > day(5)]
    depot = depot(scans=part(scans, day(3)))
    [cut] = depot.after(day(5.6))
    site = load_site(depot.config)
    with Store(site.state_dir) as store:
        knowledge = SiteState(site, store).knowledge  # which relearning and training both read
    held = [[why for _, why in knowledge.context(day(each), (1000, 2000)).held] for each in (3, 4.8, 5.5)]
    assert cut["state"] == "cleared" and held == [[], ["fibre cut"], []]


@pytest.mark.parametrize(("second_m", "added_m"), [(300.0, 35.0), (1200.0, 20.0)])
def test_a_splice_after_a_real_one_was_dismissed_has_its_own_place_and_length(depot, second_m, added_m):
    weeks = Weeks.healthy(21, 5.6, bands=1)
    weeks = replace(weeks, line=replace(weeks.line, loops=()))
    scans = disturbances.splice(weeks)
    twice = weeks.line.spliced(disturbances.SPLICE_M, disturbances.ADDED_M).spliced(second_m, added_m)
    scans.amplitude[scans.time > day(4.7)] = (
        replace(weeks, line=twice).scans().amplitude[scans.time > day(4.7)]
    )
    depot = depot(scans=part(scans, day(3)))
    [first] = depot.after(day(4.5))
    depot.act("dismiss", first)
    _, second = (case for case in depot.after(day(5.1)) if case["kind"] == "splice")
    assert second["chainage_m"] == pytest.approx(second_m, abs=40)
    assert second["detail"]["added_m"] == pytest.approx(added_m, abs=1)
    assert depot.run("map", "accept").status == 0
    cases = depot.after(day(5.6))
    assert [case["state"] for case in cases if case["kind"] == "splice"] == ["dismissed", "repaired"]
    blind = [changes(case) for case in cases if case["kind"] == "blind"]
    assert ["raised"] in blind and max(map(len, blind)) <= 2  # said once, and not at every train


@pytest.mark.parametrize(("gone_at", "second_m"), [(day(5), 1150.0), (np.inf, 300.0)])
def test_a_dismissed_splice_hides_no_other_of_its_length(depot, gone_at, second_m):
    weeks = Weeks.healthy(21, 6.3, bands=1)
    weeks = replace(weeks, line=replace(weeks.line, loops=()))
    scans = disturbances.splice(weeks)
    second = replace(weeks, line=weeks.line.spliced(second_m, disturbances.ADDED_M)).scans()
    scans.amplitude[scans.time > gone_at] = weeks.scans().amplitude[scans.time > gone_at]
    scans.amplitude[scans.time > day(5.8)] = second.amplitude[scans.time > day(5.8)]
    depot = depot(scans=part(scans, day(3)))
    [first] = depot.after(day(4.5))
    depot.act("dismiss", first)
    assert [case["kind"] for case in depot.after(day(5.8))].count("splice") == 1
    _, new = (case for case in depot.after(day(6.3)) if case["kind"] == "splice")
    assert new["state"] == "open" and new["chainage_m"] == pytest.approx(second_m, abs=40)
