"""The daily condition record holds each fragment's mean change, through pruning and changes of map."""

from datetime import UTC
from statistics import mean

import numpy as np
import pytest

from simulator.line import Feature
from slabwatch.observations.scan import Scan
from slabwatch.observations.scores import Scores
from slabwatch.position.track_map import UNMAPPED, TrackMap
from slabwatch.reporting.daily_condition import condition_of_stretch
from slabwatch.site.config import Site
from slabwatch.store import daily_record, pruning
from slabwatch.store.database import Store
from slabwatch.store.maps import add_splice, correct_map
from tests.support.short_line import DAY_S, LINE, START, replay_day

MIDNIGHT = START // DAY_S * DAY_S
BY_FRAGMENT = np.arange(200) / 10


@pytest.fixture
def store(site_file):
    with Store(site_file.parent / "state") as opened:
        yield opened


def add(store, days, change_db, track=1, section=0, track_map=UNMAPPED, seen=True):
    scan = Scan("", section, MIDNIGHT + days * DAY_S, 1, None, None, True, track_map, track=track)
    change_db = np.full(200, change_db, np.float32)
    daily_record.add_scores(store, scan, Scores(np.full(200, seen), change_db, change_db * np.nan), UTC)


def test_each_track_and_day_has_the_mean_of_the_trains_that_saw_each_fragment(store):
    rng = np.random.default_rng(0)
    changes_db, seen = rng.normal(3, 2, (300, 200)), rng.random((300, 200)) < 0.9
    changes_db[:, 7] = np.nan
    for train in range(300):
        add(store, train / 300, changes_db[train], seen=seen[train])
    add(store, 0.5, -4, track=-1, section=1)
    add(store, 3, 1)
    record = condition_of_stretch(store, (0, 1010))
    assert record.day_start.tolist() == [MIDNIGHT, MIDNIGHT + 3 * DAY_S]
    expected_db = (changes_db * seen).sum(axis=0) / seen.sum(axis=0)
    np.testing.assert_allclose(record.change_db[0, 0, :200], expected_db, atol=0.03)
    assert record.trains[0, 0, :200].tolist() == (seen & np.isfinite(changes_db)).sum(axis=0).tolist()
    np.testing.assert_allclose(record.change_db[1, 0, -3:], [np.nan, -4, -4])
    assert len(condition_of_stretch(store, (0, 5), MIDNIGHT + DAY_S, MIDNIGHT + 3 * DAY_S).day_start) == 0
    assert len(condition_of_stretch(store, (0, 5), MIDNIGHT + 0.9 * DAY_S, MIDNIGHT + DAY_S).day_start) == 1


def test_the_record_follows_its_fibre_and_its_track_when_the_map_turns_the_line_round(store):
    falling = TrackMap(((0, 8000), (1000, 7000)))
    add(store, 0.1, BY_FRAGMENT)
    correct_map(store, falling, "test", Site(name="test"))
    add(store, 0.6, BY_FRAGMENT[::-1] + 2, track=-1, section=7, track_map=falling)
    record = condition_of_stretch(store, (7895, 7900))
    assert record.trains[:, 0, 0].tolist() == [0, 2]
    assert record.change_db[1, 0, 0] == pytest.approx(BY_FRAGMENT[102 // 5] + 1, abs=0.01)


def test_scores_made_beyond_a_splice_before_it_was_accepted_are_left_out(store):
    add(store, 0.5, BY_FRAGMENT)
    add(store, 1.5, BY_FRAGMENT)
    spliced = add_splice(store, MIDNIGHT + DAY_S, 500, 20, "test")
    add(store, 2.5, BY_FRAGMENT, track_map=spliced)
    change_db = condition_of_stretch(store, (0, 900)).change_db[0][:, [20, 160]]
    np.testing.assert_allclose(change_db, [[2, 16], [2, np.nan], [2, 16]], atol=0.01)


def test_history_shows_a_pruned_day_by_its_record_and_a_second_replay_adds_nothing(cli, site_file, store):
    line = LINE.with_features([Feature("plain", 1302, onset=START + DAY_S, gain_db=8, width_m=10)])
    for day in (0, 1, 1, 2):
        replay_day(cli, site_file, day, line)
    options = ("history", 1302, "-c", site_file, "--since", MIDNIGHT + DAY_S, "--until", MIDNIGHT + 3 * DAY_S)
    [before] = cli(*options, "--json").json
    assert len(before["days"]) == 4
    for day in before["days"]:
        own = [t for t in before["trains"] if (t["time"][:10], t["track"]) == (day["day"], day["track"])]
        changes_db = [train["change_db"] for train in own if train["change_db"] is not None]
        assert (day["trains"], day["change_db"]) == (
            len(changes_db),
            pytest.approx(mean(changes_db), abs=0.02),
        )

    query = "SELECT id FROM scans WHERE time < ?"
    pruning.remove_scans(
        store, [number for (number,) in store.db.execute(query, (MIDNIGHT + 2 * DAY_S,))], UTC
    )
    [after] = cli(*options, "--json").json
    assert len(after["trains"]) < 0.6 * len(before["trains"])
    assert (after["days"], after["unmonitored"]) == (before["days"], before["unmonitored"])
    first = before["days"][0]
    pruned = next(
        text for text in cli(*options).out.splitlines() if text.split()[:2] == [first["track"], first["day"]]
    )
    assert f"{first['change_db']:+.1f} ({first['trains']})" in pruned
