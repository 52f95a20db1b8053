"""Simulated weeks through replay: what raises a case, what must not, and how cases end."""

from dataclasses import replace

import numpy as np
import pytest

from simulator.features import Feature
from simulator.scans import Scans
from slabwatch.cases.defect_rules import Finding, raise_case
from slabwatch.cases.site_terms import SiteTerms
from slabwatch.cases.tally import TrainEvidence
from slabwatch.store.cases import save_case
from slabwatch.store.database import Store
from slabwatch.times import rfc3339
from tests.support import disturbances
from tests.support.processes import write_site
from tests.support.simulated_weeks import Weeks, changes, day, part, replayed, site_in

SEED, PLACE_M, ONSET = 21, 600.0, day(2.4)


def defect(**changes):
    return Feature("plain", PLACE_M, ONSET, **changes)


def weeks_with(*features, days=4, bands=3):
    return Weeks.healthy(SEED, days, bands).plus(*features)


@pytest.fixture
def site(tmp_path):
    return site_in(tmp_path)


@pytest.fixture
def command(tmp_path, cli):
    """Runs a command on the same state folder as `site`."""
    config = write_site(tmp_path, name="line")
    return lambda *arguments: cli(*arguments, "-c", config)


def record(command, case):
    return changes(command("alerts", "show", case.id, "--json").json[0])


@pytest.mark.parametrize("bands", [1, 3])
@pytest.mark.parametrize(("gain_db", "most_trains"), [(6, 8), (4, 16)])
def test_a_new_defect_is_raised_soon_and_in_its_place(site, bands, gain_db, most_trains):
    weeks = weeks_with(defect(gain_db=gain_db), days=3, bands=bands)
    [case] = replayed(site, weeks.scans())
    shown = case.as_json(SiteTerms())
    assert 4 <= weeks.trains_between(ONSET, case.raised_at) <= most_trains
    assert abs(case.chainage_m - PLACE_M) <= min(10, shown["uncertainty_m"])
    assert (shown["kind"], shown["direction"], shown["mapped"]) == ("unknown", "both", False)
    assert shown["position"].startswith("fibre distance")
    assert 0.6 * gain_db < shown["change_db"] < 1.2 * gain_db


def test_three_trains_raise_nothing_however_loud(site):
    scans = weeks_with(days=3).scans()
    scans.amplitude[130:133, np.abs(scans.chainage_m - PLACE_M) < 4] *= 30
    assert replayed(site, scans) == []


def test_a_defect_on_a_sections_boundary_is_one_case(site):
    [case] = replayed(site, weeks_with(replace(defect(), chainage_m=1000.0), days=3).scans())
    assert abs(case.chainage_m - 1000) < 4


def test_a_defect_of_one_track_says_which_and_outlasts_the_others_clean_trains(site):
    scans = weeks_with(days=6).scans()
    trains = (scans.time > ONSET) & (scans.direction < 0)
    scans.amplitude[np.ix_(trains, np.abs(scans.chainage_m - PLACE_M) < 4)] *= 2
    [case] = replayed(site, scans)
    assert (case.state, case.as_json(SiteTerms())["direction"]) == ("open", "decreasing")


def test_a_defect_of_the_heat_is_not_cleared_by_cool_trains(site, command):
    scans = weeks_with(defect(heat_share=1.0, gain_db=7), days=9, bands=1).scans()
    hour = scans.time % 86_400 / 3600
    cool = (scans.time < day(5)) | (hour < 8) | (hour > 20)
    scans = Scans(scans.amplitude[cool], scans.chainage_m, scans.time[cool], scans.direction[cool])
    [case] = [case for case in replayed(site, scans) if abs(case.chainage_m - PLACE_M) < 100]
    assert case.raised_at < day(3.7) and record(command, case) == ["raised"]


def test_slow_growth_is_not_absorbed_and_shows_its_trend(site, command):
    growing = defect(gain_db=0, growth_db_per_day=0.4)
    [case] = replayed(site, weeks_with(growing, days=22, bands=1).scans())
    assert growing.peak_db(case.raised_at) < 5
    assert case.as_json(SiteTerms())["trend_db_per_day"] == pytest.approx(0.36, abs=0.12)
    assert record(command, case) == ["raised", "worsened"]


def test_a_defect_that_goes_clears_but_missing_data_is_no_clean_pass(site):
    scans = weeks_with(defect(repaired=day(3)), days=8, bands=1).scans()
    hidden = (scans.time > day(3)) & (scans.time < day(5))
    scans.amplitude[np.ix_(hidden, np.abs(scans.chainage_m - PLACE_M) < 6)] = np.nan
    [case] = replayed(site, scans)
    assert case.state == "cleared" and day(5.7) < case.closed_at


@pytest.mark.parametrize("name", sorted(disturbances.DISTURBANCES.keys() - {"splice", "cut"}))
def test_what_is_no_defect_raises_nothing(site, name):
    assert replayed(site, disturbances.DISTURBANCES[name](Weeks.healthy(SEED, 5.5))) == []


def test_a_splice_is_one_system_case_and_the_accepted_map_puts_defects_right(site, command):
    weeks = Weeks.healthy(SEED, 6).plus(Feature("plain", 1200.0, day(5.3)))
    weeks = replace(weeks, line=replace(weeks.line, loops=()))
    scans = disturbances.splice(weeks)
    [case] = replayed(site, part(scans, end=day(5)))
    assert (case.kind, case.origin) == ("splice", "system")
    assert case.detail["added_m"] == pytest.approx(20, abs=2)
    assert case.chainage_m == pytest.approx(disturbances.SPLICE_M, abs=25)
    assert "map accept" in command("alerts", "repaired", case.id).refusal
    assert command("map", "accept").status == 0
    accepted, found = replayed(site, part(scans, start=day(5)))
    assert accepted.state == "repaired"
    assert found.origin == "das" and found.chainage_m == pytest.approx(1200, abs=4)


def test_beyond_a_cut_no_case_clears_and_the_near_side_is_still_watched(site):
    beyond, near = Feature("plain", 1200.0, ONSET), Feature("plain", 790.0, day(5))
    scans = disturbances.cut(weeks_with(beyond, near, days=7, bands=1))
    first, cut, second = replayed(site, scans)
    assert (first.state, round(first.chainage_m, -1)) == ("open", 1200)
    assert (cut.kind, cut.state) == ("fibre_cut", "open")
    assert cut.chainage_m == pytest.approx(disturbances.CUT_M, abs=10)
    assert round(second.chainage_m, -1) == 790


def mirrored(scans):
    """The same fibre, laid from the line's other end."""
    return Scans(scans.amplitude, 3000 - scans.chainage_m, scans.time, -scans.direction)


def test_with_no_map_a_cut_blinds_the_far_side_where_a_files_chainage_falls(site, command):
    [cut] = replayed(site, mirrored(disturbances.cut(weeks_with(days=4.6, bands=1))))
    assert (cut.kind, cut.from_m) == ("fibre_cut", None)
    assert cut.to_m == pytest.approx(3000 - disturbances.CUT_M, abs=10)
    stretches = command("coverage", "--json").json[0]["stretches"]
    assert (stretches[0]["from_m"], stretches[0]["reason"], stretches[-1]["to_m"]) == (
        1500,
        "fibre cut",
        3000,
    )


def test_with_no_map_a_splice_is_put_right_where_a_files_chainage_falls(site, command):
    weeks = Weeks.healthy(SEED, 6, bands=1).plus(Feature("plain", 1200.0, day(5.3)))
    scans = mirrored(disturbances.splice(replace(weeks, line=replace(weeks.line, loops=()))))
    [case] = replayed(site, part(scans, end=day(5)))
    assert (case.from_m, round(case.detail["added_m"], -1)) == (None, 20)
    assert command("map", "accept").status == 0
    _, found = replayed(site, part(scans, start=day(5)))
    assert found.chainage_m == pytest.approx(1800, abs=4)


def test_track_that_goes_deaf_is_a_case_until_it_is_heard_again(site):
    scans = weeks_with(days=5, bands=1).scans()
    trains = (scans.time > day(2)) & (scans.time < day(4))
    scans.amplitude[np.ix_(trains, np.abs(scans.chainage_m - PLACE_M) < 30)] = np.nan
    [case] = replayed(site, scans)
    assert (case.kind, case.state) == ("blind", "cleared")
    assert case.stretch == pytest.approx((570, 630), abs=5)


def test_track_that_goes_deaf_just_before_the_end_of_the_line_is_no_cut(site):
    scans = weeks_with(days=3, bands=1).scans()
    scans.amplitude[np.ix_(scans.time > day(2), np.abs(scans.chainage_m - 1435) < 15)] = np.nan
    assert [case.kind for case in replayed(site, scans)] == ["blind"]


def test_a_listed_defect_alerts_only_when_it_worsens(tmp_path):
    (tmp_path / "ledger.csv").write_text(
        f"kind,chainage_m,found\ncrevice,{PLACE_M + 5},{rfc3339(day(3))[:10]}\n"
    )
    site = site_in(tmp_path, ledger="ledger.csv")
    scans = weeks_with(defect(), replace(defect(), onset=day(6)), days=7).scans()
    [case] = replayed(site, scans)
    assert case.raised_at > day(6) and case.kind == "crevice"


def test_planned_work_holds_alerts_and_expires(site, command):
    scans = weeks_with(defect()).scans()
    replayed(site, part(scans, end=day(2)))
    added = command("work", "add", 550, 650, "--start", rfc3339(day(2)), "--until", rfc3339(day(3.5)))
    assert added.status == 0, added.err
    [case] = replayed(site, part(scans, start=day(2)))
    assert day(3.5) < case.raised_at < day(3.7)


@pytest.mark.parametrize(("verdict", "gone_at"), [("dismiss", None), ("repaired", day(3))])
def test_a_closed_place_starts_afresh_and_alerts_when_it_worsens(site, command, verdict, gone_at):
    scans = weeks_with(defect(repaired=gone_at), replace(defect(), onset=day(6)), days=7, bands=1).scans()
    [case] = replayed(site, part(scans, end=day(3)))
    assert command("alerts", verdict, case.id).status == 0
    closed, again = replayed(site, part(scans, start=day(3)))
    assert not closed.is_open and again.raised_at > day(6)


def test_a_shelved_case_is_quiet_until_its_date(site, command):
    scans = weeks_with(defect(), replace(defect(), onset=day(3.2)), days=5, bands=1).scans()
    [case] = replayed(site, part(scans, end=day(3)))
    assert command("alerts", "shelve", case.id, "--until", rfc3339(day(4.5))).status == 0
    replayed(site, part(scans, day(3), day(4.5)))
    assert record(command, case) == ["raised", "shelved"]
    [case] = replayed(site, part(scans, start=day(4.5)))
    assert (case.state, record(command, case)[2:]) == ("open", ["worsened"])


def test_stopping_and_starting_changes_no_decision(tmp_path):
    scans = weeks_with(defect(gain_db=5)).scans()
    [whole] = replayed(site_in(tmp_path / "whole"), scans)
    site = site_in(tmp_path / "parts")
    for start, end in ((0, 1.5), (1.5, 2.43), (2.43, 4)):
        cases = replayed(site, part(scans, day(start), day(end)))
    assert [(case.id, case.raised_at, round(case.chainage_m, 1)) for case in cases] == [
        (whole.id, whole.raised_at, round(whole.chainage_m, 1))
    ]


def test_older_data_is_stored_but_advances_no_evidence(site, command):
    scans = weeks_with(defect(repaired=day(3)), days=6, bands=1).scans()
    replayed(site, part(scans, end=day(2)))
    replayed(site, part(scans, start=day(4)))
    assert replayed(site, part(scans, day(2), day(4))) == []
    assert len(command("passages", "--json").json) == len(scans.time)


def test_listing_an_open_case_does_not_blind_it_and_a_listed_repair_closes_it(tmp_path, command):
    ledger, site = tmp_path / "ledger.csv", site_in(tmp_path, ledger="ledger.csv")
    ledger.write_text("kind,chainage_m\n")
    first, worse = defect(repaired=day(5)), replace(defect(repaired=day(5)), onset=day(3.5))
    scans = weeks_with(first, worse, replace(defect(), onset=day(7.5)), days=8, bands=1).scans()
    replayed(site, part(scans, end=day(3)))
    found, repaired = (rfc3339(day(number))[:10] for number in (3, 5))
    ledger.write_text(f"kind,chainage_m,found,repaired\ncrevice,{PLACE_M},{found},{repaired}\n")
    old, new = replayed(site, part(scans, start=day(3)))
    assert record(command, old)[:3] == ["raised", "revised", "worsened"] and old.state == "repaired"
    assert new.raised_at > day(7.5)


def test_a_dismissed_place_that_worsens_at_once_is_raised_again(site, command):
    scans = weeks_with(defect(gain_db=4), replace(defect(gain_db=8), onset=day(3.3))).scans()
    [case] = replayed(site, part(scans, end=day(3)))
    command("alerts", "dismiss", case.id)
    _, again = replayed(site, part(scans, start=day(3)))
    assert day(3.3) < again.raised_at < day(3.6)


def test_a_heat_defect_dismissed_at_night_is_not_raised_again_unchanged(site, command):
    scans = weeks_with(defect(heat_share=1.0, gain_db=7), days=7).scans()
    [case] = replayed(site, part(scans, end=day(4)))
    command("alerts", "dismiss", case.id)
    assert len(replayed(site, part(scans, start=day(4)))) == 1


def test_a_scans_file_of_another_spacing_starts_the_baselines_afresh(site):
    scans = weeks_with(days=6).scans()
    later = part(scans, start=day(3))
    assert replayed(site, part(scans, end=day(3))) == []
    sparser = replace(later, amplitude=later.amplitude[:, ::3], chainage_m=later.chainage_m[::3])
    assert replayed(site, sparser) == []


def test_each_direction_may_have_a_file_and_a_spacing_of_its_own(command, tmp_path):
    scans = weeks_with(defect()).scans()
    for direction, step in ((1, 1), (-1, 2)):
        kept = scans.direction == direction
        parts = (
            scans.amplitude[kept, ::step],
            scans.chainage_m[::step],
            scans.time[kept],
            scans.direction[kept],
        )
        Scans(*parts).write(tmp_path / f"{step}.npz")
    assert command("replay", *tmp_path.glob("*.npz")).status == 0
    [case] = command("alerts", "list", "--json").json
    assert case["chainage_m"] == pytest.approx(PLACE_M, abs=5)


def test_a_case_that_the_map_leaves_out_is_not_cleared_by_the_track_of_that_number(tmp_path):
    site = site_in(tmp_path, track_map="ties.csv")
    site.track_map.write_text("fibre_m,chainage_m\n0,0\n1600,1600\n")
    readings = [TrainEvidence(day(0), 1, {"change": 1.0}, 5.0, {})] * 5
    finding = Finding("change", PLACE_M, PLACE_M - 3, PLACE_M + 3, 3.5, 0)
    with Store(site.state_dir) as store:
        save_case(store, raise_case(site.name, finding, readings, "unknown", False, "an earlier map"))
    [case] = replayed(site, weeks_with().scans())
    assert (case.state, case.as_json(SiteTerms())["position"]) == ("open", "fibre distance 600 m")


def test_fibre_that_never_heard_a_train_is_not_called_monitored(site, command):
    scans = weeks_with(days=2).scans()
    dark = np.abs(scans.chainage_m - 700) < 150
    scans.amplitude[:, dark] = np.nanmedian(scans.amplitude) / 40
    assert replayed(site, scans) == []
    [report] = command("coverage", "--json").json
    [stretch] = [each for each in report["stretches"] if each["from_m"] <= 700 < each["to_m"]]
    assert stretch["state"] == "not monitored"
    assert (stretch["from_m"], stretch["to_m"]) == pytest.approx((550, 850), abs=10)


@pytest.mark.parametrize("unclipped_share", [0, 0.3])
def test_a_defect_whose_middle_clips_is_one_case(site, unclipped_share):
    scans = weeks_with(days=3, bands=1).scans()
    later, from_middle_m = scans.time > day(2), np.abs(scans.chainage_m - PLACE_M)
    clipped = later & (np.random.default_rng(0).random(len(later)) >= unclipped_share)
    scans.amplitude[np.ix_(later, from_middle_m < 16)] *= 3
    scans.amplitude[np.ix_(clipped, from_middle_m < 8)] = np.nan
    [case] = (case for case in replayed(site, scans) if case.origin == "das")
    assert case.stretch == pytest.approx((PLACE_M - 16, PLACE_M + 16), abs=5)


def test_an_unknown_case_takes_its_kind_from_a_row_that_is_added_to_the_ledger_later(tmp_path):
    scans = weeks_with(defect(), days=5).scans()
    [case] = replayed(site_in(tmp_path), part(scans, end=day(4)))
    (tmp_path / "ledger.csv").write_text(f"kind,chainage_m,found\ncracking,{PLACE_M},{rfc3339(day(3.9))}\n")
    [named] = replayed(site_in(tmp_path, ledger="ledger.csv"), part(scans, start=day(4)))
    assert (case.kind, named.kind, named.id, named.is_open) == ("unknown", "cracking", case.id, True)
