"""`slabwatch report` counts a week or a month, and the work list takes several sites."""

import csv
import io
from datetime import date

import pytest

from slabwatch.cases.case import Case
from slabwatch.cases.lifecycle import transition
from slabwatch.reporting.period_figures import Period
from slabwatch.site.config import load_site
from slabwatch.store.cases import Change, announce
from slabwatch.store.database import Store
from slabwatch.times import DAY_S, parse_time
from tests.support.long_history import LongHistory

NOW = parse_time("2026-03-20T12:00+08:00")
AT_DESK = "at the desk"
MONDAY = parse_time("2026-03-09T00:00+08:00")


@pytest.fixture(scope="module")
def north(tmp_path_factory):
    """A line whose far half was cut off from 11 to 13 February, and of which 1% is always deaf."""
    options = {"km": 3, "days": 57, "cases": 120, "scan_days": 0, "trains_a_day": 24}
    return LongHistory(tmp_path_factory.mktemp("north"), now=NOW, **options)


@pytest.fixture(scope="module")
def south(tmp_path_factory):
    options = {"km": 1, "days": 20, "cases": 20, "scan_days": 0, "trains_a_day": 24, "seed": 1}
    return LongHistory(tmp_path_factory.mktemp("south"), now=NOW, name="<b>south</b>", **options)


def test_periods_are_calendar_weeks_and_months():
    assert Period.holding("week", date(2027, 1, 3)) == Period("week", date(2026, 12, 28), date(2027, 1, 3))
    assert Period.holding("month", date(2028, 2, 1)).last == date(2028, 2, 29)
    assert Period.holding("month", date(2026, 12, 31)) == Period(
        "month", date(2026, 12, 1), date(2026, 12, 31)
    )


def test_availability_counts_deaf_fibre_a_cut_and_days_before_the_monitoring(cli, north):
    def availability(period, day):
        return cli("report", "-c", north.config, "--period", period, "--day", day, "--json").json[0][
            "availability"
        ]

    assert availability("month", "2026-02") == pytest.approx(0.99 - 0.5 * 3 / 28, abs=0.004)
    assert availability("week", "2026/3/4") == pytest.approx(0.99, abs=0.01)
    assert availability("month", "2026-01-05") == pytest.approx(0.99 * 9 / 31, abs=0.004)
    assert availability("week", "2100-01-01") is None


def test_days_that_the_last_release_scored_are_left_out_of_the_availability(cli, tmp_path):
    history = LongHistory(tmp_path, km=1, days=20, cases=2, scan_days=20, trains_a_day=8, now=NOW)
    with Store(history.site.state_dir) as store:
        store.db.execute("UPDATE scans SET track = NULL WHERE time < ?", (MONDAY + 3 * DAY_S,))
        store.db.execute("DELETE FROM daily_record WHERE day < ?", (MONDAY + 3 * DAY_S,))
    before, during = (
        cli("report", "-c", history.config, "--day", day, "--json").json[0] for day in (MONDAY - 1, MONDAY)
    )
    assert (before["availability"], during["availability"]) == (None, pytest.approx(0.97, abs=0.02))
    [first_week] = cli("report", "-c", history.config, "--day", "2026-03-01", "--json").json
    assert first_week["availability"] is None  # its six days before the monitoring began do not make it 0


def test_the_counts_balance_and_follow_on_from_week_to_week(cli, north):
    weeks = [
        cli("report", "-c", north.config, "--day", MONDAY + n * 7 * DAY_S, "--json").json[0]
        for n in range(-7, 2)
    ]
    assert [week["open_at_start"] for week in weeks] == [0, *(week["open_at_end"] for week in weeks[:-1])]
    for week in weeks:
        assert (
            week["open_at_start"] + week["raised"] + week["reopened"] - week["closed"] == week["open_at_end"]
        )
    listed = [
        case
        for case in cli("alerts", "list", "--all", "-c", north.config, "--json").json
        if case["origin"] != "system"
    ]
    held = [case for case in listed if case["repair"] and case["repair"]["outcome"] == "borne_out"]
    totals = {
        key: sum(week[key] for week in weeks)
        for key in ("raised", "repairs_held", "repairs_failed", "reopened")
    }
    assert (totals["raised"], totals["repairs_held"]) == (len(listed), len(held))
    assert totals["repairs_failed"] == totals["reopened"] > 0


def test_a_case_is_one_visit_in_the_local_week_of_its_first_verdict(cli, site_file):
    site_file.write_text(site_file.read_text() + "timezone: Asia/Shanghai\n")
    site = load_site(site_file)
    lives = [
        [(0.01, "confirmed", "crevice"), (2, "repaired", None)],
        [(-0.01, "confirmed", "crevice"), (2, "repaired", None)],
        [(1, "dismissed", None)],
        [(1, "dismissed", None), (2, "reopened", None)],
        [(1, "dismissed", None), (2, "reopened", None), (3, "confirmed", "bulge")],
        [(1, "confirmed", "switch")],
        [(1, "acknowledged", None), (7.01, "dismissed", None)],
        [(1, "dismissed", AT_DESK)],
        [(-1, "dismissed", AT_DESK), (1, "reopened", None), (2, "confirmed", "bulge")],
        [(1, "confirmed", "bulge"), (2, "dismissed", AT_DESK)],
    ]
    with Store(site.state_dir) as store:
        for number, life in enumerate(lives):
            raised_at, at_m = MONDAY - 2 * DAY_S, 100.0 * number
            case = Case(
                f"test-{number}",
                "test",
                "das",
                "unknown",
                raised_at,
                raised_at,
                at_m,
                at_m,
                at_m,
                2,
                True,
                "",
            )
            announce(store, case, Change(case.id, raised_at, "raised", None, ""), False, site.terms)
            for days, verdict, kind in life:
                transition(case, verdict, at := MONDAY + days * DAY_S, kind=None if kind == AT_DESK else kind)
                change = Change(case.id, at, verdict, "Li", "", without_visit=kind == AT_DESK)
                announce(store, case, change, False, site.terms)
    [week] = cli("report", "-c", site_file, "--day", "2026-03-15", "--json").json
    found = [week[f"visits_found_{what}"] for what in ("defect", "asset", "nothing")]
    assert (week["visits"], found, week["found_share"]) == (6, [4, 1, 1], 0.6667)
    assert week["dismissed_without_visit"] == 2
    cli("alerts", "dismiss", "test-3", "--no-visit", "-c", site_file)
    [shown] = cli("alerts", "show", "test-3", "-c", site_file, "--json").json
    assert [each.get("without_visit") for each in shown["record"][-3:]] == [None, None, True]


def test_several_sites_make_one_page_that_needs_no_other_file(
    cli, north, south, site_file, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    configs = north.config, south.config, north.config, site_file
    lines = cli("report", "-c", *configs, "--day", "2026-03-09", "--json").json
    assert [line["site"] for line in lines] == ["north", "<b>south</b>", "test"] and not [
        *tmp_path.glob("*.html")
    ]
    assert "slabwatch-week-2026-03-09.html" in cli("report", "-c", *configs, "--day", "2026-03-15").out
    page = (tmp_path / "slabwatch-week-2026-03-09.html").read_text()
    assert f"<dd>{sum(line['raised'] for line in lines)} raised</dd>" in page
    assert page.count("<figure>") == 4 and "so nothing was monitored" in page
    assert "<b>south" not in page and "src=" not in page and page.count("href=") == 1
    assert "not a time" in cli("report", "-c", north.config, "--day", "March").refusal


def test_the_work_list_of_several_sites_is_by_site_or_worst_first(cli, north, south):
    def listed(*options):
        return list(csv.DictReader(io.StringIO(cli("alerts", "worklist", *options).out)))

    together = listed("-c", south.config, "-c", north.config)
    assert together == listed("-c", south.config) + listed("-c", north.config)
    assert {row["site"] for row in together} == {"north", "<b>south</b>"}
    worst = listed("-c", south.config, north.config, "--sort", "worst")
    assert [row["priority"] for row in worst] == sorted(row["priority"] for row in together)
