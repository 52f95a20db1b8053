"""The time-of-day bins follow the site's clock."""

from simulator.features import Feature
from slabwatch.cases.tally import time_of_day_bin
from slabwatch.site.config import load_site
from slabwatch.times import parse_time, parse_zone
from tests.support.simulated_weeks import Weeks, day, part, replayed, site_in


def test_a_train_keeps_its_bin_when_the_clocks_change():
    zone = parse_zone("Europe/Berlin")
    assert {time_of_day_bin(parse_time(f"2027-03-{date} 08:10", zone), zone) for date in (27, 28, 29)} == {2}


def test_a_case_counts_by_local_hours_and_keeps_them_if_the_zone_is_changed(tmp_path):
    scans = Weeks.healthy(21, 5, bands=1).plus(Feature("plain", 600, day(2.4), gain_db=7)).scans()
    replayed(site_in(tmp_path, timezone="Asia/Shanghai"), part(scans, end=day(4)))
    [case] = replayed(site_in(tmp_path, timezone="America/Chicago"), part(scans, day(4)))
    # No simulated train runs from 23:30 to 06:00 UTC, which is 07:30 to 14:00 in Shanghai.
    has_trains = [one + other > 0 for one, other in zip(*case.tally.trains_seen, strict=True)]
    assert has_trains == [True, True, False, True, True, True]


def test_history_goes_by_local_days_and_lists_each_night_of_work(cli, site_file):
    site_file.write_text("name: line\ntimezone: Asia/Shanghai")
    nightly = ("--start", "2027-01-15", "--until", "2027-01-31", "--daily", "08:00-09:00")
    assert cli("work", "add", 500, 700, *nightly, "-c", site_file).status == 0
    replayed(load_site(site_file), Weeks.healthy(21, 3, bands=1).scans())
    outcome = cli("history", 600, "--since", "2027-01-17", "--until", "2027-01-17", "--json", "-c", site_file)
    assert outcome.err == "--since is 2027-01-17 00:00 UTC+08:00.\n--until is 2027-01-18 00:00 UTC+08:00.\n"
    [history] = outcome.json
    assert {each["day"] for each in history["days"]} == {"2027-01-17"}
    scored = [train for train in history["trains"] if train["change_db"] is not None]
    assert sum(each["trains"] for each in history["days"]) == len(scored) > 40
    [period] = history["unmonitored"]
    assert (period["start"], period["end"]) == ("2027-01-17T00:00:00.000Z", "2027-01-17T01:00:00.000Z")
