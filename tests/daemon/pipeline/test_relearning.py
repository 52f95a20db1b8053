"""After a change of map or of detector, live trains are stored at once and scored when relearning is done."""

import time
from dataclasses import replace

import pytest

from daemon.pipeline import processor as processor_module
from daemon.pipeline.processor import Processor
from ingest.files.scans import open_scans_file
from models.change.detector import ChangeDetector
from simulator.features import Feature
from slabwatch.position.track_map import TrackMap
from slabwatch.publishing.events import ALERTS
from slabwatch.reporting.coverage import MONITORED, coverage
from slabwatch.site.config import Site
from slabwatch.store.cases import cases
from slabwatch.store.database import Store
from slabwatch.store.maps import correct_map
from slabwatch.store.outbox import oldest
from tests.support.simulated_weeks import Weeks, day, part, replayed, site_in

SCANS = Weeks.healthy(21, 4, bands=1).plus(Feature("plain", 600.0, day(3.3))).scans()


@pytest.fixture(autouse=True)
def short_slices(monkeypatch):
    """So that a few days of history take as many slices as years would."""
    monkeypatch.setattr(processor_module, "SLICE_S", 1e-4)


def with_three_days(folder):
    site = site_in(folder)
    replayed(site, part(SCANS, end=day(3)))
    part(SCANS, start=day(3)).write(folder / "live.npz")
    return site


def receive_the_fourth_day(processor, site):
    file = open_scans_file(site.state_dir.parent / "live.npz")
    for scans, passage in file.trains(processor.state.maps, site.state_dir):
        processor.process([*scans, passage])


def catch_up(processor):
    processor.catch_up()
    while processor.relearning_share is not None:
        processor.catch_up()


def outcome(store):
    unscored = store.db.execute("SELECT count(*) FROM scans WHERE scores IS NULL").fetchone()[0]
    return [(case.id, case.raised_at, case.tally.trains_for) for case in cases(store)], unscored


@pytest.mark.parametrize("restarts", [False, True])
def test_state_of_another_version_is_relearned_and_the_waiting_trains_raise_the_same_case(
    tmp_path, monkeypatch, restarts
):
    undisturbed, site = with_three_days(tmp_path / "undisturbed"), with_three_days(tmp_path / "upgraded")
    with Store(undisturbed.state_dir) as store:
        receive_the_fourth_day(Processor(undisturbed, store, live=True, publish=False), undisturbed)
        expected = outcome(store)
    monkeypatch.setattr(ChangeDetector, "state_version", ChangeDetector.state_version + 1)
    with Store(site.state_dir) as store:
        processor = Processor(site, store, live=True, publish=False)
        receive_the_fourth_day(processor, site)
        assert 0 < processor.relearning_share < 1 and processor.waiting_scans > 80 and cases(store) == []
        [stretch] = coverage(store, time.time(), site.terms.tracks).stretches
        assert stretch.reason.startswith("the baselines are being relearned (")
        catch_up(Processor(site, store, live=True, publish=False) if restarts else processor)
        assert outcome(store) == expected and len(expected[0]) == 1
        assert coverage(store, time.time(), site.terms.tracks).total_m(MONITORED) > 1000


def test_trains_that_wait_through_a_second_change_of_map_are_scored_by_the_newest(tmp_path):
    site = with_three_days(tmp_path)
    with Store(site.state_dir) as store:
        correct_map(store, TrackMap(((0, 0), (1600, 1600))), "a first try", Site(name="test"))
        processor = Processor(site, store, live=True, publish=False)
        receive_the_fourth_day(processor, site)
        with Store(site.state_dir) as elsewhere:
            correct_map(elsewhere, TrackMap(((0, 0), (1700, 1700))), "a correction", Site(name="test"))
        catch_up(processor)
        [case] = cases(store)
        assert case.chainage_m == pytest.approx(600, abs=4) and case.raised_at < day(3.5)
        assert case.map_version == processor.state.maps.current.version


def test_a_replay_that_scores_the_waiting_live_trains_sends_their_alert(tmp_path):
    with_three_days(tmp_path)
    site = site_in(tmp_path, redis={"url": f"unix://{tmp_path}/absent"})
    with Store(site.state_dir) as store:
        correct_map(store, TrackMap(((0, 0), (1600, 1600))), "a correction", Site(name="test"))
        receive_the_fourth_day(Processor(site, store, live=True, publish=True), site)
        replayed(site, part(SCANS, end=day(1)))
        assert [stream for _, stream, _ in oldest(store, 100)].count(ALERTS) == 1


def test_live_trains_of_another_kind_are_scored_even_if_stored_history_is_dated_later(tmp_path):
    site = with_three_days(tmp_path)
    part(Weeks.healthy(21, 1, bands=3).scans(), end=day(0.5)).write(tmp_path / "live.npz")
    with Store(site.state_dir) as store:
        processor = Processor(site, store, live=True, publish=False)
        for scans, _ in open_scans_file(tmp_path / "live.npz").trains(processor.state.maps, tmp_path):
            processor.process(
                [replace(scan, time=scan.time - 1e6, passage_id=f"early {scan.time}") for scan in scans]
            )
            catch_up(processor)
        assert store.db.execute(
            "SELECT count(*) > 10, count(*) - count(scores) FROM scans WHERE bands = 3"
        ).fetchone() == (1, 0)


def test_a_kill_between_checkpoints_loses_nothing_that_was_learned(tmp_path):
    outcomes = []
    for name in ("undisturbed", "killed"):
        site = with_three_days(tmp_path / name)
        with Store(site.state_dir) as store:
            processor = Processor(site, store, live=True, publish=False)
            for scans, passage in open_scans_file(tmp_path / name / "live.npz").trains(
                processor.state.maps, tmp_path
            ):
                processor.process([*scans, passage])
                if name == "killed" and day(3.3) < passage.start < day(3.4):
                    processor = Processor(site, store, live=True, publish=False)
            outcomes.append([(case.id, case.raised_at) for case in cases(store)])
    assert outcomes[0] == outcomes[1] != []
