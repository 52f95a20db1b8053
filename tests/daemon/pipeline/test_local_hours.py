"""The time-of-day bins follow the site's clock."""

from simulator.features import Feature
from slabwatch.cases.tally import time_of_day_bin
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
