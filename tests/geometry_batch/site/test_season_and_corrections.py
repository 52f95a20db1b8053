import re
from dataclasses import replace

import pytest

from geometry_batch.site import inbox
from geometry_batch.training.planted_arches import PlantedArch, plant
from tests.support.arching_site import AT_M, Line
from tests.support.processes import write_site

TRACKS = {"down": "increasing", "up": "decreasing"}


@pytest.fixture
def line(cli, save, healthy, site_file):
    return Line(cli, save, healthy, site_file)


def states(line):
    return [case["state"] for case in line.cases()]


def headed(path, track):
    path.write_text(f"線路行別,{track}\n{path.read_text('utf-8-sig')}")
    return path


def test_a_crest_that_the_next_run_lacks_is_no_arch(line, cli, save, healthy, tmp_path):
    runs = []
    for month in (6, 7, 8):
        arches = [PlantedArch(AT_M, month / 2 - 1, 7), PlantedArch(100_000 + 100 * month, 2, 7)]
        level_mm = plant(healthy.summer.level_mm, healthy.true_m, arches)
        runs.append(save(f"2026-0{month}-01.csv", replace(healthy.summer, level_mm=level_mm)))
        line.run("geometry", "detect", line.winter, runs[-1])
    assert [arch["standing"] for arch in line.run("geometry", "arches", "--json").json] == [
        "no arch",
        "no arch",
        "seen once",
        "seen again",
    ]
    assert sorted(states(line)) == ["cleared", "cleared", "open", "open"]
    page = tmp_path / "season.html"
    stored = line.run("geometry", "season", "--json").json
    given = cli("geometry", "season", line.winter, *runs[::-1], "--json", "--report", page).json
    for listed in (stored, given):
        assert [arch["chainage_m"] for arch in listed] == pytest.approx([100_800, AT_M], abs=1.5)
        assert len(listed[1]["history"]) == 3
    assert page.read_text().count('<svg class="growth"') == 4
    assert "geometry season" in cli("geometry", "detect", line.winter, *runs).refusal
    assert "no date" in cli("geometry", "season", line.winter, line.file("later.csv", 1)).refusal


def test_withdrawing_an_inspection_dismisses_the_cases_that_rest_on_it_alone(line):
    line.inspect("2026-06-01", 2)
    line.inspect("2026-07-01", 4)
    assert line.run("geometry", "withdraw", "2026-07-01").status == 0
    (case,) = line.cases()
    assert (case["state"], case["detail"]["growth_mm"]) == ("open", pytest.approx(2, abs=0.4))
    line.inspect("2026-08-01", 3)
    assert line.record() == ["raised", "worsened", "revised", "worsened"]
    line.run("geometry", "withdraw", "2026-06-01.csv")
    (kept,) = line.run("geometry", "inspections", "--json").json
    assert "Cases dismissed: 1" in line.run("geometry", "withdraw", kept["id"]).out
    assert (states(line), line.run("geometry", "arches", "--json").json) == (["dismissed"], [])
    assert "no inspection" in line.run("geometry", "withdraw", kept["id"]).refusal
    line.inspect("2026-08-01", 3)
    assert states(line) == ["dismissed", "open"]


def test_withdrawing_the_run_that_cleared_a_case_raises_it_again(line):
    line.inspect("2026-06-01", 2)
    line.inspect("2026-07-01", 0)
    line.run("geometry", "withdraw", "2026-07-01")
    assert sorted(states(line)) == ["cleared", "open"]


def test_a_confirmed_case_outlives_its_inspection(line):
    line.inspect("2026-06-01", 2)
    line.run("alerts", "confirm", line.cases()[0]["id"])
    assert "stays open" in line.run("geometry", "withdraw", "2026-06-01").out
    line.inspect("2026-07-01", 2)
    assert states(line) == ["confirmed"]


def test_a_track_is_renamed_and_removed_with_its_cases(line, tmp_path):
    line.config = write_site(tmp_path / "site", tracks=TRACKS)
    line.inspect("2026-06-01", 2)
    assert "site.yaml names down, up" in line.run("geometry", "rename-track", "main", "middle").refusal
    assert line.run("geometry", "rename-track", "main", "上行").status == 0
    line.inspect("2026-07-01", 2.1)
    assert [case["detail"]["track"] for case in line.cases()] == ["up"]
    assert {each["track"] for each in line.run("geometry", "inspections", "--json").json} == {"up"}
    assert "has no reference" in line.run("geometry", "remove-track", "down").refusal
    assert line.run("geometry", "remove-track", "up").status == 0
    assert (states(line), line.run("geometry", "inspections", "--json").json) == (["dismissed"], [])
    assert not list((tmp_path / "site/state/geometry").glob("*.npz"))


def test_the_inbox_files_a_run_by_its_header_and_refuses_the_other_tracks(line, tmp_path, monkeypatch):
    monkeypatch.setattr(inbox, "SETTLED_S", 0)
    line.config = write_site(tmp_path / "site", tracks=TRACKS)
    assert re.search(r"\nup +winter", line.run("geometry", "reference", headed(line.winter, "上行")).out)
    wrong = headed(line.file("inbox/2026-07-01.csv", 2), "下行")
    done = line.run("geometry", "inbox", tmp_path / "inbox")
    assert (done.status, "track 下行, which has no reference" in done.err, line.cases()) == (1, True, [])
    assert "not of up" in line.run("geometry", "detect", wrong, "--track", "up").refusal
    headed(line.file("inbox/2026-07-01.csv", 2), "上行")
    assert line.run("geometry", "inbox", tmp_path / "inbox").status == 0
    assert [case["detail"]["track"] for case in line.cases()] == ["up"]
    line.run("geometry", "withdraw", "2026-07-01")
    assert (line.run("geometry", "inbox", tmp_path / "inbox").out, states(line)) == ("", ["dismissed"])
    assert not list((tmp_path / "site/state/geometry/reports").iterdir())


def test_the_ledgers_switches_are_used_on_their_own_track(line, save, healthy, tmp_path):
    level_mm = plant(healthy.summer.level_mm, healthy.true_m, [PlantedArch(AT_M, 3, 7, rails=(1, 0))])
    run, found = save("2026-07-01.csv", replace(healthy.summer, level_mm=level_mm)), []
    for track in TRACKS:
        line.config = write_site(tmp_path / track, tracks=TRACKS, ledger="ledger.csv")
        (tmp_path / track / "ledger.csv").write_text(f"kind,chainage_m,track\nswitch,{AT_M + 15},up\n")
        found.append(len(line.run("geometry", "detect", line.winter, run, "--track", track, "--json").json))
    assert found == [1, 0]


@pytest.mark.parametrize(("later_mm", "expected"), [(0, []), (2, ["open"])])
def test_runs_that_arrive_together_raise_no_crest_that_the_later_one_lacks(
    line, tmp_path, monkeypatch, later_mm, expected
):
    monkeypatch.setattr(inbox, "SETTLED_S", 0)
    line.run("geometry", "reference", line.winter)
    line.file("inbox/2026-06-01.csv", 2.1)
    line.file("inbox/2026-07-01.csv", later_mm)
    (tmp_path / "inbox/notes.txt").write_text("refused, and last")
    line.run("geometry", "inbox", tmp_path / "inbox")
    assert states(line) == expected


@pytest.mark.parametrize("verdict", ["dismiss", "repaired"])
def test_the_inbox_does_not_raise_a_closed_case_again(line, tmp_path, verdict):
    line.inspect("2126-06-01", 2)
    assert line.run("alerts", verdict, line.cases()[0]["id"]).status == 0
    (tmp_path / "inbox").mkdir()
    line.run("geometry", "inbox", tmp_path / "inbox")
    assert len(line.cases()) == 1


def test_an_inspection_keeps_its_date_when_the_sites_zone_changes(line, tmp_path):
    line.config = write_site(tmp_path / "site", timezone="Asia/Taipei")
    line.inspect("2026-06-01", 2)
    line.config = write_site(tmp_path / "site", timezone="America/New_York")
    line.inspect("2026-06-01", 2)
    assert all("2026-06-01 " in line.run("geometry", each).out for each in ("inspections", "arches"))
    assert line.run("geometry", "withdraw", "2026-06-01").status == 0
