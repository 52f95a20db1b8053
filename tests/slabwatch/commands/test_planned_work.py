import pytest

from slabwatch.site.config import load_site
from slabwatch.site.state import SiteState
from slabwatch.store.database import Store
from slabwatch.times import parse_time


def test_work_is_added_listed_and_ended(cli, site_file):
    options = ("-c", site_file, "--json")
    (added,) = cli("work", "add", "K0+300", "120", "--until", "2200-01-01", "--by", "crew", *options).json
    assert (added["from_m"], added["to_m"], added["state"], added["by"]) == (120, 300, "under way", "crew")
    assert (added["from"], added["end"]) == ("fibre distance 120 m", "2200-01-02T00:00:00.000Z")
    assert cli("work", "list", *options).json == [added]
    assert cli("work", "end", added["id"], *options).json[0]["state"] == "over"
    assert cli("work", "list", *options).json == []
    assert len(cli("work", "list", "--all", *options).json) == 1


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("add", "1", "200", "--until", "2001-01-01"), "not after the start"),
        (("add", "1", "bridge", "--until", "2200-01-01"), "not a position"),
        (("add", "1.2", "1.4", "--until", "2200-01-01"), "0.2 m long"),
        (("add", "1", "200", "--until", "9999-12-31"), "too far off"),
        (("end", "7" * 30), "no planned work 777"),
        (("add", "1", "1e300", "--until", "2200-01-01"), "not a position"),
        (("add", "1", "200", "--until", "2200-01-01", "--note", "caf\udce9"), "set the terminal to UTF-8"),
        (("end", "7"), "no planned work 7"),
    ],
)
def test_mistyped_work_is_refused(cli, site_file, arguments, cause):
    assert cause in cli("work", *arguments, "-c", site_file).refusal


@pytest.fixture
def beijing(cli, site_file):
    """Runs `work` on a double-track site in Beijing."""
    settings = "name: n\ntimezone: Asia/Shanghai\ntracks: {下行: increasing, 上行: decreasing}"
    site_file.write_text(settings, encoding="utf-8")
    return lambda *words: cli("work", *words, "-c", site_file)


def held(site_file, when):
    """Whether the detectors are told to ignore the worked stretch at a local time."""
    site = load_site(site_file)
    with Store(site.state_dir) as store:
        return bool(SiteState(site, store).knowledge.context(parse_time(when, site.timezone), (0, 999)).held)


def test_typed_times_are_the_sites_own_and_are_echoed_with_their_zone(beijing, site_file):
    added = beijing("add", 0, 500, "--start", "2027-01-04 00:00", "--until", "2027-01-04 04:00")
    assert "2027-01-04 00:00 UTC+08:00  2027-01-04 04:00 UTC+08:00" in added.out
    (work,) = beijing("list", "--all", "--json").json
    assert (work["start"], work["end"]) == ("2027-01-03T16:00:00.000Z", "2027-01-03T20:00:00.000Z")
    assert held(site_file, "2027-01-04 01:00") and not held(site_file, "2027-01-04 08:30")


def test_a_nightly_window_recurs_on_its_days_and_no_date_cuts_a_night_in_two(beijing, site_file):
    when = ("--start", "2127-01-06", "--until", "2127-01-17", "--daily", "23:30-04:00", "--days", "Mon-Fri")
    (work,) = beijing("add", 0, 500, *when, "--json").json
    assert work["daily"] == "23:30-04:00 Asia/Shanghai on mon,tue,wed,thu,fri"
    nights = [day for day in range(5, 21) if held(site_file, f"2127-01-{day} 01:00")]
    assert nights == [7, 8, 9, 10, 11, 14, 15, 16, 17, 18]
    assert not any(held(site_file, f"2127-01-08 {hour}") for hour in ("04:00", "12:00", "23:29"))
    assert beijing("end", work["id"], "--json").json[0]["state"] == "called off"
    assert not held(site_file, "2127-01-08 01:00")


def test_work_may_be_on_one_track(beijing):
    assert (
        beijing("add", 0, 500, "--until", "2200-01-01", "--track", "up", "--json").json[0]["track"] == "上行"
    )
    assert "expected 下行, 上行" in beijing("add", 0, 500, "--until", "2200-01-01", "--track", "3").refusal


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (("--daily", "nights"), "not a window"),
        (("--daily", "01:00-01:00"), "unclear"),
        (("--daily", "01:00-25:00"), "not a window"),
        (("--days", "mon"), "needs the hours"),
        (("--daily", "01:00-04:00", "--days", "weekend"), "not a day"),
        (("--daily", "01:00-04:00", "--days", "sun"), "never opens"),
    ],
)
def test_a_mistyped_window_is_refused(beijing, options, cause):
    assert cause in beijing("add", 0, 500, "--start", "2127-01-06", "--until", "2127-01-07", *options).refusal
