import numpy as np
import pytest

from daemon.pipeline import retention
from slabwatch.cases.case import Case
from slabwatch.observations.passage import Passage
from slabwatch.observations.scan import Scan
from slabwatch.position.track_map import UNMAPPED, TrackMap
from slabwatch.site.config import Site
from slabwatch.site.knowledge import Knowledge
from slabwatch.site.ledger import DEFECT_KINDS, Entry
from slabwatch.store import outbox
from slabwatch.store.database import Store
from slabwatch.store.maps import correct_map
from slabwatch.store.passages import add_passage, passages
from slabwatch.store.pruning import used_bytes
from slabwatch.store.scans import add_scan
from tests.support.simulated_weeks import site_in

TRAINS = 3000
FIRST, NEWEST = set(range(201)), set(range(TRAINS - 450, TRAINS))


def add_trains(store, times):
    """Over two sections, in alternate directions."""
    with store.transaction():
        for time in times:
            direction = 1 - 2 * (time % 2)
            add_passage(
                store, Passage(str(time), time, time, direction, None, None, 0, 2000, False, False, "")
            )
            for section in (0, 1):
                axis_m = 1000.0 * section + np.arange(0, 1000, 2)
                level_db = np.zeros((1, len(axis_m)), np.float32)
                add_scan(
                    store, Scan(str(time), section, time, direction, level_db, axis_m, True, UNMAPPED), None
                )


@pytest.fixture
def store(tmp_path):
    with Store(tmp_path / "state") as store:
        add_trains(store, range(TRAINS))
        yield store


def pruned(store, max_gb=1e-9, ledger=(), cases=()):
    """The times of the scans that are left, in each section."""
    site = site_in(store.folder.parent, retention={"max_gb": max_gb})
    retention.prune(site, store, Knowledge(tuple(ledger), list(cases), (), DEFECT_KINDS))
    query = "SELECT time FROM scans WHERE section = ?"
    return [{int(time) for (time,) in store.db.execute(query, (section,))} for section in (0, 1)]


def test_it_stops_at_the_limit_and_the_file_then_grows_no_more(store):
    limit = 0.7 * used_bytes(store)
    kept, _ = pruned(store, limit / 1e9)
    assert 0.95 * limit < used_bytes(store) <= limit
    assert kept == FIRST | set(range(min(kept - FIRST), TRAINS))
    assert {int(passage.start) for passage in passages(store)} == kept | pruned(store, 20)[1]
    pages = store.db.execute("PRAGMA page_count").fetchone()
    for first in range(TRAINS, 2 * TRAINS, 500):
        add_trains(store, range(first, first + 500))
        pruned(store, limit / 1e9)
    assert store.db.execute("PRAGMA page_count").fetchone() == pages


def test_the_baseline_the_newest_trains_and_unsent_events_always_stay(store):
    outbox.queue(store, "stream", "event")
    assert pruned(store) == [FIRST | NEWEST] * 2
    assert outbox.backlog(store) == 1


def test_a_defects_scans_stay_with_those_before_it_and_the_baseline_after_its_repair(store):
    kept = pruned(store, ledger=[Entry("crevice", 500, found=1000, repaired=1500)])
    assert kept == [FIRST | set(range(761, 1700)) | NEWEST, FIRST | NEWEST]


def test_an_asset_keeps_a_sample_of_its_scans(store):
    assert pruned(store, ledger=[Entry("switch", 1500)]) == [FIRST | NEWEST, set(range(1001)) | NEWEST]


def test_an_undated_defect_keeps_the_scans_before_its_repair(store):
    kept, _ = pruned(store, ledger=[Entry("crevice", 500, repaired=2200)])
    assert kept == set(range(1001)) | set(range(1201, 2400)) | NEWEST


def test_an_open_case_keeps_its_evidence_in_both_sections_that_see_it(store):
    case = Case("c", "line", "das", "unknown", 2000, 2000, 990, 985, 995, 3, False, "")
    assert pruned(store, cases=[case]) == [FIRST | set(range(1761, TRAINS))] * 2


def test_trains_from_a_clock_set_back_are_not_pruned_for_their_date(store):
    add_trains(store, range(-5000, -4000))
    kept, _ = pruned(store, 0.8 * used_bytes(store) / 1e9)
    assert kept >= FIRST | set(range(-5000, -4000)) and len(kept) < 3500


def test_a_defects_scans_stay_though_they_were_stored_before_the_line_had_a_map(store):
    correct_map(store, TrackMap(((0, 125_000), (2000, 123_000))), "taps", Site(name="test"))
    kept = pruned(store, ledger=[Entry("crevice", 124_500, found=1000, repaired=1500)])
    assert kept == [FIRST | set(range(761, 1700)) | NEWEST, FIRST | NEWEST]
