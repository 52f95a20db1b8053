"""Replay of a line with weather, restarts, single-line working and drift, and the defects among them."""

from dataclasses import replace

import numpy as np
import pytest

from simulator.effects import STILL, USUAL
from simulator.events import Rain, Restart, SingleLineWorking, SpeedRestriction
from simulator.features import Feature
from slabwatch.store.database import Store
from slabwatch.store.passages import passages
from tests.support import disturbances
from tests.support.processes import write_site
from tests.support.simulated_weeks import Weeks, day, part, replayed, site_in

SEED, PLACE_M = 21, 600.0
EVENTS = {
    "rain": Rain(day(3.3), hours=6, drying_days=1.5, intensity=1),
    "restart": Restart(day(3.5)),
    "restriction": SpeedRestriction(day(3), days=2, limit_kmh=160),
    "single line": SingleLineWorking(day(3), track=-1, days=2),
}


def line_with(*events, days=7, bands=1):
    return Weeks.healthy(SEED, days, bands, USUAL.with_events(*events))


@pytest.fixture
def site(tmp_path):
    return site_in(tmp_path)


@pytest.mark.parametrize("bands", [1, 3])
@pytest.mark.parametrize("name", EVENTS)
def test_a_change_of_the_whole_line_raises_nothing_and_a_later_defect_is_still_found(site, name, bands):
    weeks = line_with(EVENTS[name], bands=bands).plus(Feature("plain", PLACE_M, day(6.3)))
    [case] = replayed(site, weeks.scans())
    assert abs(case.chainage_m - PLACE_M) < 8 and weeks.trains_between(day(6.3), case.raised_at) <= 8


def test_trains_are_put_on_their_own_track_through_single_line_working(site):
    scans = line_with(EVENTS["single line"]).scans()
    replayed(site, scans)
    with Store(site.state_dir) as store:
        tracks = np.array([passage.track for passage in passages(store)])
    assert np.count_nonzero(scans.track != scans.direction) > 40
    assert np.mean(tracks == scans.track[np.argsort(scans.time)]) >= 0.99


def test_coverage_says_once_that_sensitivity_is_reduced_until_the_new_state_is_learned(site, cli, tmp_path):
    scans, config = line_with(EVENTS["restart"]).scans(), write_site(tmp_path, name="line")
    reports, start = [], -np.inf
    for end in (day(3.5), np.sort(scans.time[scans.time > day(3.5)])[5], day(4.6)):
        replayed(site, part(scans, start, end))
        reports += cli("coverage", "-c", config, "--json").json
        start = end
    assert [report["reduced_sensitivity_m"] > 0 for report in reports] == [False, True, False]
    assert "sensitivity is reduced" in reports[1]["notice"] and reports[1]["monitored_m"] > 1300


def test_a_defect_keeps_its_place_and_size_through_months_of_drift_and_then_clears_when_it_goes(site):
    weeks = Weeks.healthy(SEED, 152, 1, USUAL).plus(Feature("plain", PLACE_M, day(5), repaired=day(145)))
    # One day in three keeps the test short, and makes each step of the weather and the drift larger.
    kept = tuple(
        t
        for t in weeks.trains
        if not 8 <= (number := (t.enter_time - day(0)) // 86_400) < 144 or number % 3 == 0
    )
    scans = replace(weeks, trains=kept).scans()
    drift_m = [weeks.line.drift_m(time, PLACE_M) for time in (day(0), day(140))]
    assert drift_m[1] - drift_m[0] > 4
    [case] = [
        each for each in replayed(site, part(scans, end=day(145))) if abs(each.chainage_m - PLACE_M) < 50
    ]
    assert case.is_open and case.tally.change_db == pytest.approx(6, abs=1.5)
    assert case.chainage_m == pytest.approx(PLACE_M + drift_m[0], abs=2)
    cases = replayed(site, part(scans, start=day(145)))
    assert [each.state for each in cases if each.id == case.id] == ["cleared"]
    assert not [each for each in cases if each.kind in ("splice", "fibre_cut")]


@pytest.mark.parametrize(("name", "kind"), [("splice", "splice"), ("cut", "fibre_cut")])
def test_a_real_splice_or_cut_is_still_found_in_the_rain(site, name, kind):
    weeks = line_with(EVENTS["rain"], days=5)
    [case] = replayed(
        site, disturbances.DISTURBANCES[name](replace(weeks, line=replace(weeks.line, loops=())))
    )
    assert case.kind == kind and case.is_open


def test_a_local_drop_is_raised_and_worsens_as_it_deepens(site):
    drop = Feature("plain", PLACE_M, day(2.4), gain_db=-6)
    weeks = line_with(days=5).plus(drop, replace(drop, onset=day(3.5), gain_db=-5))
    [case] = replayed(site, weeks.scans())
    assert weeks.trains_between(day(2.4), case.raised_at) <= 8 and case.tally.detectors == ["drop"]
    assert case.tally.announced_db < -7.5


@pytest.mark.parametrize("length_m", [100, 300, 1000])
def test_a_long_rise_is_one_case_within_a_day_and_clears_when_it_goes(site, length_m):
    rise = Feature("plain", 700, day(3), gain_db=4, width_m=length_m, taper_m=20, repaired=day(6))
    cases = replayed(site, line_with(days=11).plus(rise).scans())
    [case] = [each for each in cases if "long_rise" in each.tally.detectors]
    assert case.raised_at < day(4) and case.state == "cleared" and case.closed_at > day(6)
    assert case.stretch == pytest.approx((700 - length_m / 2, 700 + length_m / 2), abs=40)


def test_growth_of_under_a_week_is_raised_although_the_library_follows_it(site):
    defect = Feature("plain", 600, day(8), gain_db=0, growth_db_per_day=0.8)
    [case] = replayed(site, line_with(Rain(day(9)), days=15).plus(defect).scans())
    assert defect.peak_db(case.raised_at) < 5 and case.chainage_m == pytest.approx(600, abs=6)


def test_a_long_rise_that_grows_too_slowly_to_make_a_step_is_raised(site):
    rise = Feature("plain", 600, day(2), width_m=300, gain_db=0, taper_m=60, growth_db_per_day=0.4)
    [case] = replayed(site, line_with(days=18).plus(rise).scans())
    assert case.tally.detectors == ["long_rise"] and case.from_m < 520 < 680 < case.to_m
    assert rise.peak_db(case.raised_at) < 6


def test_a_local_defect_within_a_long_rise_has_a_case_of_its_own(site):
    rise = Feature("plain", 700, day(3), gain_db=4, width_m=300, taper_m=20)
    long, local = replayed(site, line_with().plus(rise, Feature("plain", 650, day(6))).scans())
    assert (long.tally.detectors, local.tally.detectors) == (["long_rise"], ["change"])


@pytest.mark.parametrize("stretch_m", [(500, 900), (0, 700), (300, 1500)])
def test_neither_a_restriction_on_part_of_the_line_nor_its_end_is_a_defect(site, stretch_m):
    scans = line_with(days=8).scans()
    trains, points = (
        (scans.time > day(3)) & (scans.time < day(6)),
        np.digitize(scans.chainage_m, stretch_m) == 1,
    )
    scans.amplitude[np.ix_(trains, points)] *= 10 ** (-7 / 20)
    assert replayed(site, scans) == []


def test_the_end_of_a_restriction_older_than_the_monitor_is_told_by_the_trains_speed(site):
    scans = Weeks.healthy(SEED, 6, 1, STILL).scans()
    early = scans.time < day(3)
    scans.amplitude[np.ix_(early, np.abs(scans.chainage_m - 600) < 200)] *= 0.5
    scans.speed_kmh[early] *= 0.7
    assert replayed(site, scans) == []


def test_a_short_splice_that_comes_with_a_restart_is_not_taken_for_drift(site):
    scans = line_with(EVENTS["restart"], days=9).scans()
    later, beyond = scans.time > day(3.5), np.flatnonzero(scans.chainage_m > 700)
    scans.amplitude[np.ix_(later, beyond)] = scans.amplitude[np.ix_(later, beyond - 3)]
    [case] = [each for each in replayed(site, scans) if each.kind == "splice"]
    assert case.is_open and case.detail["added_m"] == pytest.approx(4.8, abs=2)


def test_a_rise_beside_a_deeper_drop_keeps_one_case(site):
    rise, drop = (Feature("plain", PLACE_M + at_m, day(2.4), gain_db=db) for at_m, db in ((0, 8), (6, -11)))
    [case] = replayed(site, line_with(days=8).plus(rise, drop).scans())
    assert case.is_open


def test_twice_the_usual_weather_raises_no_cut_and_keeps_trains_on_their_tracks(site):
    scans = Weeks.healthy(2, 12, 1, USUAL.scaled(2).with_events(*EVENTS.values())).scans()
    # Single-line working then lasts four days, for which the idle track rightly has a case.
    assert [case.kind for case in replayed(site, scans) if case.origin == "system"] == ["no_trains"]
    with Store(site.state_dir) as store:
        tracks = np.array([passage.track for passage in passages(store)])
    assert np.mean(tracks == scans.track[np.argsort(scans.time)]) >= 0.97


def test_two_pairs_of_trains_that_cross_at_the_same_place_are_no_cut(site):
    scans = line_with(days=3).scans()
    scans.time[[101, 103]] = scans.time[[100, 102]] + 8
    scans.amplitude[100:104, scans.chainage_m > 1200] = np.nan
    assert replayed(site, scans) == []
