import threading
import time
from dataclasses import replace

import pytest

from daemon.service.site_status import SiteStatus
from daemon.web.morning import news_by_track, period_start
from geometry_batch.site import inbox
from slabwatch.publishing.events import ALERTS
from slabwatch.site.config import load_site
from slabwatch.store.database import Store
from slabwatch.store.facts import LAST_GEOMETRY_JOB
from tests.support.arching_site import AT_M, Line
from tests.support.processes import write_site


@pytest.fixture
def line(cli, save, healthy, site_file):
    return Line(cli, save, healthy, site_file)


def test_an_arch_is_one_case_with_a_history_and_a_rate(line):
    for date, growth_mm in (("2026-06-01", 1.6), ("2026-07-01", 1.7), ("2026-07-31", 3.6)):
        line.inspect(date, growth_mm)
    (case,) = line.cases()
    assert (case["origin"], case["kind"], case["raised_at"]) == (
        "geometry",
        "arching",
        "2026-06-01T00:00:00.000Z",
    )
    assert line.record() == ["raised", "revised", "worsened"]
    (arch,) = line.run("geometry", "arches", "K101+500", "--json").json
    assert [each["growth_mm"] for each in arch["history"]] == pytest.approx([1.6, 1.7, 3.6], abs=0.5)
    assert arch["growth_mm_per_month"] == case["detail"]["growth_mm_per_month"] == pytest.approx(1, abs=0.2)


def test_an_arch_is_news_on_the_day_on_which_it_is_found_in_an_old_inspection(line):
    line.inspect("2020-07-01", 2)
    assert len(line.run("alerts", "list", "--since", round(time.time() - 600), "--json").json) == 1
    site = load_site(line.config)
    with Store(site.state_dir) as store:
        status = SiteStatus(site, store)
        [[news]] = news_by_track(status, period_start(status, 1)).values()
    assert news.labels == ["new"]


def test_the_same_run_again_makes_no_duplicate_even_after_a_repair(line):
    line.inspect("2026-07-01", 2)
    line.inspect("2026-07-01", 2)
    assert line.record() == ["raised"]
    line.run("alerts", "repaired", line.cases()[0]["id"])
    assert line.run("geometry", "detect", line.file("copy.csv", 2)).status == 0
    assert [case["state"] for case in line.cases()] == ["repaired"]
    assert len(line.run("geometry", "inspections", "--json").json) == 1
    line.inspect("2026-08-01", 2.1)
    assert [case["state"] for case in line.cases()] == ["repaired", "open"]


def test_only_a_later_look_at_the_place_clears_its_case(line):
    line.inspect("2026-07-01", 2)
    line.inspect("2026-05-01", 0.01)
    line.inspect("2026-08-01", 0, rows=slice(4000))
    assert line.record() == ["raised", "revised"]  # May gives it a rate
    line.inspect("2026-11-01", 0)
    line.inspect("2026-07-15", 3)
    assert (len(line.cases()), line.record()) == (1, ["raised", "revised", "cleared"])


@pytest.mark.parametrize(("growths_mm", "stands"), [((2, 3), True), ((2, 0.55), True), ((2, 0), False)])
def test_the_order_of_arrival_does_not_change_what_is_open(line, tmp_path, growths_mm, stands):
    runs, outcomes = list(zip(("2026-07-01", "2026-08-01"), growths_mm, strict=True)), []
    for name, order in (("by date", runs), ("reversed", runs[::-1])):
        line.config = write_site(tmp_path / name)
        found = {date: line.inspect(date, growth_mm) for date, growth_mm in order}
        details = [case["detail"] for case in line.cases() if case["state"] == "open"]
        outcomes.append([each[key] for each in details for key in ("growth_mm", "growth_mm_per_month")])
    assert bool(found["2026-08-01"]) == (growths_mm[1] > 1)
    assert outcomes[1] == pytest.approx(outcomes[0], abs=0.1)
    assert bool(outcomes[0]) == stands


def test_a_late_inspection_finds_its_arch_after_a_new_reference(line):
    line.inspect("2026-08-01", 0.55)
    moved = replace(line.pair.winter, chainage_m=line.pair.winter.chainage_m + 3)
    line.winter = line.save("remeasured.csv", moved)
    assert line.run("geometry", "reference", line.winter).status == 0
    line.inspect("2026-07-01", 2)
    assert [case["state"] for case in line.cases()] == ["open"]


def test_an_undated_run_neither_clears_a_case_nor_hides_a_dated_arch(line):
    def take_undated(name, growth_mm):
        return line.run("geometry", "detect", line.winter, line.file(name, growth_mm))

    assert "no date" in take_undated("spring.csv", 0).err
    line.inspect("2020-07-01", 2)
    take_undated("autumn.csv", 0.05)
    assert line.record() == ["raised"]
    take_undated("autumn 2020-11-01.csv", 0.05)
    assert line.record() == ["raised", "cleared"]


def test_the_inbox_goes_by_date_and_not_by_name(line, tmp_path, monkeypatch):
    monkeypatch.setattr(inbox, "SETTLED_S", 0)
    line.run("geometry", "reference", line.winter)
    line.file("inbox/1 Aug 2026.csv", 3)
    line.file("inbox/1 Jul 2026.csv", 2)
    assert line.run("geometry", "inbox", tmp_path / "inbox").status == 0
    assert (line.cases()[0]["raised_at"][:10], line.record()) == ("2026-07-01", ["raised", "worsened"])


@pytest.fixture
def enter_repair(line, tmp_path):
    line.config = write_site(tmp_path / "site", ledger="ledger.csv")
    (tmp_path / "empty").mkdir()

    def enter_repair(date, chainage_m=AT_M + 5):
        (tmp_path / "site/ledger.csv").write_text(f"kind,chainage_m,repaired\narching,{chainage_m},{date}\n")
        assert line.run("geometry", "inbox", tmp_path / "empty").status == 0
        return [case["state"] for case in line.cases()]

    return enter_repair


def test_a_repair_in_the_ledger_closes_the_case_until_the_arch_is_found_again(line, enter_repair):
    line.inspect("2020-07-01", 2)
    assert enter_repair("2020-06-30") == enter_repair("2199-01-01") == ["open"]
    assert enter_repair("2020-07-10", AT_M + 50) == enter_repair("soon") == ["open"]
    assert enter_repair("2020-07-10") == ["repaired"]
    assert line.cases()[0]["closed_at"][:10] == "2020-07-10"
    line.inspect("2020-07-05", 2.1)
    line.inspect("2020-08-01", 2.2)
    assert enter_repair("2020-07-10") == ["repaired", "open"]


def test_a_repair_counts_by_its_date_and_not_by_when_it_was_entered(line, enter_repair):
    enter_repair("2020-07-10")
    line.inspect("2020-07-01", 2)
    assert line.cases() == []
    line.inspect("2020-08-01", 2.2)
    assert enter_repair("2020-07-20") == ["open"]


def test_verdicts_hold_until_an_arch_worsens(line):
    line.inspect("2026-06-01", 2)
    line.run("alerts", "dismiss", line.cases()[0]["id"])
    line.inspect("2026-06-15", 2.1)
    assert len(line.cases()) == 1
    line.inspect("2026-07-01", 3)
    name = line.cases()[1]["id"]
    line.run("alerts", "shelve", name, "--until", "2026-08-01")
    line.inspect("2026-07-15", 4)
    line.inspect("2026-08-15", 4.1)
    assert line.run("alerts", "confirm", name).status == 0
    line.inspect("2026-12-01", 0)
    assert line.record(1) == ["raised", "shelved", "worsened", "confirmed", "revised"]


def test_a_new_reference_moves_the_case_and_does_not_hide_the_arch(line):
    line.inspect("2026-07-01", 2)
    assert line.run("geometry", "reference", line.file("next-winter.csv", 2)).status == 0
    assert line.run("geometry", "detect", line.file("2027-07-01.csv", 2.05), "--json").json == []
    (case,) = line.cases()
    moved_m = line.pair.summer.chainage_m[line.pair.true_m.searchsorted(AT_M)]
    assert abs(moved_m - AT_M) > 10
    assert (case["state"], case["chainage_m"]) == ("open", pytest.approx(moved_m, abs=1.5))
    line.inspect("2027-08-01", 3)
    assert len(line.cases()) == 1


def test_each_track_keeps_its_own_reference_and_arches(line, save, pair):
    line.inspect("2026-07-01", 2)
    other = save("down.csv", pair.winter)
    assert "--track" in line.run("geometry", "reference", other).refusal
    assert "down" in line.run("geometry", "reference", other, "--track", "down").out
    assert line.run("geometry", "detect", save("2026-08-01.csv", pair.summer)).status == 0
    tracks = [case["detail"]["track"] for case in line.cases() if case["state"] == "open"]
    assert tracks == ["main"] + ["down"] * len(pair.arches)


@pytest.mark.parametrize("fibre_first", [True, False])
def test_a_case_from_the_fibre_and_an_arch_are_linked_both_ways(line, fibre_first):
    if not fibre_first:
        line.inspect("2026-07-01", 2)
    line.raise_from_fibre("near", AT_M + 8)
    line.raise_from_fibre("far", AT_M + 80)
    line.raise_from_fibre("unmapped", AT_M, mapped=False)
    line.inspect("2026-07-01", 2)
    linked = {case["id"]: case["linked"] for case in line.cases()}
    arch = line.cases()[0]["id"]
    assert linked == {arch: ["near"], "near": [arch], "far": [], "unmapped": []}


def test_arches_reach_redis_with_no_daemon(cli, save, healthy, tmp_path, redis_server):
    line = Line(cli, save, healthy, write_site(tmp_path / "site", redis={"url": redis_server.url}))
    line.inspect("2026-07-01", 2)
    (event,) = redis_server.events(ALERTS)
    assert (event["type"], event["data"]["origin"]) == ("slabwatch.case.raised", "geometry")


def test_the_inbox_takes_what_is_new_once_and_waits_for_a_copy(line, tmp_path, monkeypatch):
    monkeypatch.setattr(inbox, "SETTLED_S", 0.5)
    line.config = write_site(tmp_path / "site", geometry={"inbox": "../inbox"})
    path = line.file("inbox/2026-07-01.csv", 2)
    (tmp_path / "inbox" / "notes.txt").write_text("for Monday")
    content = path.read_bytes()
    assert line.run("geometry", "reference", line.winter).status == 0

    def copy():
        with path.open("wb", buffering=0) as file:
            for start in range(0, len(content), 40_000):
                file.write(content[start : start + 40_000])
                time.sleep(0.1)

    (copying := threading.Thread(target=copy)).start()
    done = line.run("geometry", "inbox")
    copying.join()
    assert (done.status, done.err.count("notes.txt")) == (1, 2)
    (kept,) = line.run("geometry", "inspections", "--json").json
    assert (kept["compared_m"] > 2980, kept["arches"], len(line.cases())) == (True, 1, 1)
    assert (tmp_path / "site/state/geometry/reports/2026-07-01_2026-07-01.csv.html").exists()
    again = line.run("geometry", "inbox")
    assert (again.status, again.out, again.err) == (0, "", "")
    with Store(tmp_path / "site/state") as store:
        assert LAST_GEOMETRY_JOB.read(store).finished_at == pytest.approx(time.time(), abs=5)
