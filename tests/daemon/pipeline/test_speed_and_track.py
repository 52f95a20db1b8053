"""A train's speed and track are kept with its scans and its passage."""

from dataclasses import replace

import numpy as np
import pytest

from daemon.pipeline.processor import Processor
from slabwatch.observations.passage import DIRECTIONS, Passage
from slabwatch.observations.scan import Scan, section_channels
from slabwatch.position.track_map import UNMAPPED, TrackMap
from slabwatch.site.config import Site
from slabwatch.store.database import Store
from slabwatch.store.maps import correct_map, read_maps
from slabwatch.store.passages import add_passage, passages
from slabwatch.store.scans import add_scan, read_scans, with_track
from tests.daemon.pipeline.test_relearning import (
    SCANS,
    catch_up,
    receive_the_fourth_day,
    short_slices,  # noqa: F401
    with_three_days,
)
from tests.support.simulated_weeks import day, site_in

FIBRE_M = np.arange(0, 3000.0, 5)
FALLING = TrackMap(((0, 43_200), (3000, 40_200)))


def store_train(store, tracks):
    """Store a train towards increasing fibre distance, which slows by 50 km/h in each section."""
    for section, at in section_channels(FIBRE_M).items():
        level_db = np.zeros((1, len(FIBRE_M[at])), np.float32)
        scan = Scan("train", section, 10 + section, 1, level_db, FIBRE_M[at], True, UNMAPPED)
        add_scan(store, replace(scan, speed_kmh=300 - 50 * section, track=tracks[section]), None)
    passage = Passage("train", 9, 14, 1, 250, 200, 0, 3000, False, False, UNMAPPED.version)
    add_passage(store, with_track(store, passage))


@pytest.mark.parametrize(
    ("tracks", "expected"),
    [((-1, 1, -1), "decreasing"), ((1, None, None), "increasing"), ((1, -1, None), None), ([None] * 3, None)],
)
def test_a_passage_has_the_track_of_most_of_its_scans(cli, site_file, tracks, expected):
    with Store(site_file.parent / "state") as store:
        store_train(store, tracks)
    assert cli("passages", "-c", site_file, "--json").json[0]["track"] == expected


def test_the_track_turns_with_a_map_that_turns_the_line_round(cli, site_file):
    with Store(site_file.parent / "state") as store:
        store_train(store, (-1, -1, 1))
        before = [(scan.speed_kmh, scan.track) for scan in read_scans(store, read_maps(store))]
        correct_map(store, FALLING, "test", Site(name="test"))
        after = {s.section: (s.direction, s.speed_kmh, s.track) for s in read_scans(store, read_maps(store))}
    assert before == [(300, -1), (250, -1), (200, 1)]
    assert after == {40: (-1, 200, -1), 41: (-1, 250, 1), 42: (-1, 300, 1), 43: (-1, 300, 1)}
    [train] = cli("history", 42_700, "-c", site_file, "--json").json[0]["trains"]
    assert (train["direction"], train["track"]) == ("decreasing", "increasing")


def test_a_scans_file_gives_its_passages_their_speed_but_they_are_not_taken_for_tracked(cli, site_file):
    given = SCANS.between(end=day(1))
    given.write(site_file.with_name("day.npz"))
    cli("replay", "-c", site_file, site_file.with_name("day.npz"))
    listed = cli("passages", "-c", site_file, "--json").json
    assert [each["speed_kmh"] for each in listed] == pytest.approx(given.speed_kmh, abs=0.051)
    assert listed[-1]["track"] == DIRECTIONS[given.track[-1]]
    with Store(site_in(site_file.parent).state_dir) as store:
        assert not any(passage.tracked for passage in passages(store))


def test_trains_that_waited_to_be_scored_get_their_track_afterwards(tmp_path):
    site = with_three_days(tmp_path)
    with Store(site.state_dir) as store:
        correct_map(store, TrackMap(((0, 0), (1600, 1600))), "a first try", Site(name="test"))
        processor = Processor(site, store, live=True, publish=False)
        receive_the_fourth_day(processor, site)
        assert {passage.track for passage in passages(store, day(3))} == {None}
        catch_up(processor)
        assert [passage.track for passage in passages(store, day(3))] == list(SCANS.between(day(3)).track)
        assert {scan.track for scan in read_scans(store, read_maps(store), day(3))} == {1, -1}
