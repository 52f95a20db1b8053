"""A line with a long kilometre, from its ties and scans to the positions that a crew is given."""

from dataclasses import replace

import numpy as np
import pytest

from simulator.features import Feature
from slabwatch.position.track_map import TrackMap
from slabwatch.site.config import Site, load_site
from slabwatch.store.database import Store
from slabwatch.store.locks import folder_lock
from slabwatch.store.maps import add_splice, correct_map, read_maps
from tests.support.simulated_weeks import Weeks, day

LONG = "kilometres: {K1027: 1120}\n"
START_M = 1_027_500


@pytest.fixture
def site(cli, site_file):
    """Writes site.yaml and its tables, and returns a function that runs a command on that site."""

    def write(settings, **tables):
        for name, text in tables.items():
            site_file.with_name(f"{name}.csv").write_text(text, encoding="utf-8")
        site_file.write_text(f"name: line\n{settings}")
        return lambda *words: cli(*words, "-c", site_file)

    return write


def test_defects_on_both_sides_of_the_post_are_two_cases_and_all_is_monitored(site, tmp_path):
    features = (Feature("plain", at_m, day(2.2), gain_db=8) for at_m in (550, 670))
    scans = Weeks.healthy(21, 3, bands=1).plus(*features).scans()
    chainage_m = START_M + scans.chainage_m
    # The file is numbered by the posts, so it has the number 1,028,050 twice.
    replace(scans, chainage_m=chainage_m - 120 * (chainage_m >= 1_028_120)).write(tmp_path / "scans.npz")
    run = site(
        f"{LONG}track_map: ties.csv\nledger: ledger.csv",
        ties="fibre_m,chainage_m\n0,K1027+500\n600,K1027+1100\n1000,K1028+380",
        ledger="类型,里程,名称\n隧道,K1027+1000~K1028+010,西山",
    )
    assert run("replay", tmp_path / "scans.npz").status == 0
    inside, beyond = sorted(run("alerts", "list", "--json").json, key=lambda case: case["chainage_m"])
    assert (inside["chainage_m"], beyond["chainage_m"]) == pytest.approx((1_028_050, 1_028_170), abs=4)
    assert inside["position"].startswith("K1027+10") and beyond["position"].startswith("K1028+0")
    assert (inside["structure"], beyond["structure"]) == ("西山 (tunnel)", None)
    assert inside["position"] in inside["summary"] and inside["position"] in run("alerts", "worklist").out
    (history,) = run("history", "K1027+1050", "--json").json
    assert history["position"] == "K1027+1050" and [case["id"] for case in history["cases"]] == [inside["id"]]
    stretches = run("coverage", "--json").json[0]["stretches"]
    [around] = {
        each["state"] for each in stretches if each["from_m"] < 1_028_200 and each["to_m"] > 1_027_950
    }
    assert around == "monitored"


def test_a_number_is_a_position_except_under_the_heading_that_slabwatch_writes(site, tmp_path):
    for heading, cell in (
        ("chainage_m", 1_028_220),
        ("里程", 1_028_100),
        ("Chainage (km)", 1028.1),
        ("km,m", "1028,100"),
    ):
        first = {"km,m": "1027,500", "Chainage (km)": 1027.5}.get(heading, START_M)
        run = site(f"{LONG}track_map: ties.csv", ties=f"fibre_m,{heading}\n0,{first}\n730,{cell}")
        (shown,) = run("map", "show", "--json", "--out", tmp_path / "out.csv").json
        assert [tie["chainage_m"] for tie in shown["ties"]] == [START_M, 1_028_220]
        assert "730.000,K1028+100.000" in (tmp_path / "out.csv").read_text()


def test_listing_a_kilometre_later_keeps_positions_and_splices(site, site_file):
    run = site("track_map: ties.csv", ties="fibre_m,chainage_m\n0,K1027+500\n1000,K1028+380")
    assert run("work", "add", "K1028+100", "K1028+300", "--until", "2200-01-01").status == 0
    state_dir = load_site(site_file).state_dir
    with Store(state_dir) as store:
        add_splice(store, day(1), 100, 30, "test")
    run = site(f"{LONG}track_map: ties.csv")
    assert "map update" in run("work", "list").refusal
    with folder_lock(state_dir, "monitor"):
        assert "restart it" in run("map", "update").refusal
    assert run("map", "update").status == 0
    (work,) = run("work", "list", "--json").json
    assert (work["from"], work["to"], work["from_m"]) == ("K1028+100", "K1028+300", 1_028_220)
    with Store(state_dir) as store:
        before, after = read_maps(store).maps
    assert before.position(before.chainage(np.array(550.0))[()]) == "K1027+1050"
    assert after.position(after.chainage(np.array(580.0))[()]) == "K1027+1050"


def test_a_tap_tests_map_is_carried_over_and_back(site, site_file):
    tapped = TrackMap(((0, START_M), (1000, 1_028_380)))
    with Store(load_site(site_file).state_dir) as store:
        correct_map(store, tapped, "tap test", Site(name="test"))
        for settings, last_m in ((LONG, 1_028_500), ("", 1_028_380)):
            assert site(settings)("map", "update").status == 0
            assert read_maps(store).current.ties == ((0, START_M), (1000, last_m))
    assert "does not fit the track map" in site("kilometres: {1027: 1900}")("map", "update").refusal


@pytest.mark.parametrize("plain", ["ties", "ledger"])
def test_plain_metres_that_would_change_their_meaning_are_refused(site, plain):
    tables = {
        "ties": "fibre_m,chainage_m\n0,1027500\n1000,K1028+380",
        "ledger": "kind,chainage_m\nbulge,K1028+380",
    }
    settings = "track_map: ties.csv\nledger: ledger.csv"
    assert (
        site(settings, **tables | {plain: tables[plain].replace("K1028+", "1028")})("map", "update").status
        == 0
    )
    refusal = site(LONG + settings)("map", "update").refusal
    assert f"{plain}.csv" in refusal and "1028380 would no longer be K1028+380" in refusal
    assert site(LONG + settings, **tables)("map", "update").status == 0
