"""The condition map keeps the worst of what it squeezes together, and never draws a gap as healthy track."""

import re
from datetime import UTC, timedelta

import numpy as np
import pytest

from slabwatch.observations.scan import Scan
from slabwatch.observations.scores import Scores
from slabwatch.position.track_map import UNMAPPED
from slabwatch.reporting.axes import Axis
from slabwatch.reporting.condition_drawing import draw
from slabwatch.reporting.condition_map import condition_map, largest_change
from slabwatch.site.config import Site
from slabwatch.store import daily_record
from slabwatch.store.database import Store
from slabwatch.times import DAY_S, local, parse_time, parse_zone, to_the_minute

MIDNIGHT = parse_time("2026-03-01")
FIRST = local(MIDNIGHT, UTC).date()
TWO_TRACKS = Site(name="test", tracks={"down": "increasing", "up": "decreasing"})


@pytest.fixture
def store(tmp_path):
    with Store(tmp_path) as opened, opened.transaction():
        yield opened


def add(store, day, trains=8, track=1, section=0, change_db=0.0, seen=True):
    change_db = np.full(200, change_db, np.float32)
    for train in range(trains):
        scan = Scan(
            "", section, MIDNIGHT + day * DAY_S + train, track, None, None, True, UNMAPPED, track=track
        )
        daily_record.add_scores(store, scan, Scores(np.full(200, seen), change_db, change_db), UTC)


def drawn(store, length_m, days, site=TWO_TRACKS, now=np.inf):
    """Return what is on top in each (track, row, column) cell, by painting the drawing's own paths."""
    condition = condition_map(store, site, (0, length_m), FIRST, FIRST + timedelta(days - 1), now)
    figures = draw(condition, site, []).split("<figure>")[1:]
    cells = np.full((len(figures), *condition.tracks[0].measured.shape), "", object)
    for track, figure in enumerate(figures):
        for name, path in re.findall(r'<path class="([\w-]+)" d="(.*?)"', figure):
            for x, y, width, height in np.array(re.findall(r"M(\d+) (\d+)h(\d+)v(\d+)", path), int):
                cells[track, y : y + height, x : x + width] = name
    return cells


def test_one_fragment_on_one_day_survives_a_year_of_50_km(store):
    for day in range(3):
        add(store, day, section=20, change_db=np.eye(200)[[30, 90, 150]].T @ (7, -3, 4.5) * (day == 1))
        add(store, day, section=21, seen=(np.arange(200) != 5) | (day != 2))
    down, up = drawn(store, 50_000, 366)
    assert down.shape == (122, 500)
    unlike = {column: name for column, name in enumerate(down[0, 200:220]) if name != "steady"}
    assert unlike == {1: "rise-3", 4: "drop", 7: "rise-2", 10: "partly"}
    assert {*down[1:].flat, *down[0, :200], *down[0, 220:], *up.flat} == {"unwatched"}


def test_a_day_with_few_trains_is_partly_monitored_and_one_train_colours_nothing(store):
    for day, trains in enumerate((20, 20, 9, 20, 0, 1, 4)):
        add(store, day, trains, change_db=9 * (trains == 1))
    days = drawn(store, 1000, 7, now=MIDNIGHT + 6.5 * DAY_S)[0, :, 50].tolist()
    assert days == ["steady", "steady", "partly", "steady", "unwatched", "partly", "steady"]


def test_a_single_track_joins_both_directions_and_an_unnamed_track_needs_trains(store):
    add(store, 0, 2, change_db=3)
    assert len(drawn(store, 1000, 1, Site(name="test"))) == 1
    add(store, 0, 2, track=-1, change_db=6)
    assert len(drawn(store, 1000, 1, Site(name="test"))) == 2
    assert {*drawn(store, 1000, 1, Site(name="test", tracks={"main": "both"})).flat} == {"rise-2"}


def test_a_click_finds_the_largest_change_of_its_own_track_and_days(store):
    add(store, 0, change_db=5 * np.eye(200)[40])
    add(store, 0, track=-1, change_db=-9 * np.eye(200)[45])
    add(store, 3, change_db=8 * np.eye(200)[50])
    found = [largest_change(store, (100, 300), track, MIDNIGHT, MIDNIGHT + DAY_S) for track in (1, -1, None)]
    assert found == [202.5, 227.5, 227.5]
    assert largest_change(store, (300, 400), 1, MIDNIGHT, MIDNIGHT + 9 * DAY_S) is None


def test_a_long_axis_of_time_is_marked_at_the_starts_of_local_months():
    zone = parse_zone("Europe/Berlin")
    ticks = Axis(MIDNIGHT + 5 * DAY_S, MIDNIGHT + 370 * DAY_S).times(5, zone)
    assert [to_the_minute(tick, zone)[2:] for tick in ticks] == [
        f"{month}-01 00:00" for month in ("26-04", "26-07", "26-10", "27-01")
    ]
