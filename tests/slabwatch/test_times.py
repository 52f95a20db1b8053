from datetime import time

import pytest

from slabwatch.errors import SlabwatchError
from slabwatch.site.planned_work import Window, Work
from slabwatch.times import parse_end, parse_time, parse_zone, rfc3339, with_zone

BEIJING, BERLIN, SANTIAGO = map(parse_zone, ("Asia/Shanghai", "Europe/Berlin", "America/Santiago"))


@pytest.mark.parametrize(
    "text",
    [
        "2027-01-04",
        "20270104",
        "2027/1/4 0:00",
        "2027年1月4日 00：00",
        "2027-01-04 00:00",
        "2027-01-04 00:00 UTC+08:00",
        "2027-01-03T16:00Z",
        "2027-01-03 16:00 UTC",
        "2027-01-03 17:00 +01:00",
        "1798992000",
    ],
)
def test_a_typed_time_is_local_unless_it_names_its_zone(text):
    assert with_zone(parse_time(text, BEIJING), BEIJING) == "2027-01-04 00:00 UTC+08:00"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("2027-03-28 02:30", "does not exist in Europe/Berlin.*01:30 UTC.01:00' or .*03:30 UTC.02:00"),
        ("2027-10-31 02:30", "occurs twice in Europe/Berlin.*02:30 UTC.02:00' or .*02:30 UTC.01:00"),
    ],
)
def test_a_time_that_the_clocks_skip_or_repeat_is_refused_with_both_readings(text, message):
    with pytest.raises(SlabwatchError, match=message):
        parse_time(text, BERLIN)


@pytest.mark.parametrize(
    ("day", "zone", "hours"),
    [("2027-03-28", BERLIN, 23), ("2027-10-31", BERLIN, 25), ("2022-09-11", SANTIAGO, 23)],
)
def test_a_bare_date_is_the_whole_local_day(day, zone, hours):
    assert parse_end(day, zone) - parse_time(day, zone) == hours * 3600


@pytest.mark.parametrize("name", ["+08:00", "UTC+8", "gmt+0800", "Asia/Shanghai"])
def test_a_zone_is_a_name_or_an_offset(name):
    assert rfc3339(parse_time("2027-01-04", parse_zone(str(parse_zone(name))))) == "2027-01-03T16:00:00.000Z"


@pytest.mark.parametrize("name", ["CST", "Beijing", "Asia", "../etc", "+25", "", None])
def test_an_unknown_zone_is_refused(name):
    with pytest.raises(ValueError, match="not a time zone"):
        parse_zone(name)


@pytest.mark.parametrize(("first", "hours"), [("2027-03-26", [3, 3, 3]), ("2027-10-29", [3, 4, 3])])
def test_a_window_across_midnight_follows_the_local_clock(first, hours):
    start = parse_time(f"{first} 12:00", BERLIN)
    window = Window(time(23, 30), time(2, 30), BERLIN)
    work = Work(1, 0, 100, start, start + 3 * 86_400, "crew", "", window=window)
    periods = list(work.periods(0, 2e9))
    assert [(end - begin) / 3600 for begin, end in periods] == hours
    assert {with_zone(begin, BERLIN)[11:16] for begin, _ in periods} == {"23:30"}
    for begin, end in periods:
        moments = begin - 1, begin, end - 1, end
        assert [work.is_under_way(moment) for moment in moments] == [False, True, True, False]
