import sqlite3
from dataclasses import replace

import numpy as np
import pytest

from slabwatch.cases.defect_rules import Finding, raise_case
from slabwatch.cases.site_terms import SiteTerms
from slabwatch.cases.tally import TrainEvidence
from slabwatch.errors import SlabwatchError
from slabwatch.observations.scan import Scan, section_channels, track_chainage
from slabwatch.position.track_map import UNMAPPED, TrackMap
from slabwatch.site.config import Site
from slabwatch.store import scans
from slabwatch.store.cases import cases, changes, save_case
from slabwatch.store.database import FILE_NAME, Store
from slabwatch.store.facts import TIE_TABLE, TieTable
from slabwatch.store.maps import add_splice, correct_map, read_maps

FIBRE_M = np.arange(0, 1500.0, 2)
FALLING = TrackMap(((0, 42_700), (1500, 41_200)))


@pytest.fixture
def store(tmp_path):
    with Store(tmp_path) as opened:
        yield opened


def add_train(store, time, track_map):
    """Make a scan whose level in dB is a hundredth of the fibre distance, masked from 100 to 110 m."""
    level_db = np.where((FIBRE_M >= 100) & (FIBRE_M <= 110), np.nan, FIBRE_M / 100).astype(np.float32)[None]
    for section, at in section_channels(track_chainage(track_map, FIBRE_M)).items():
        scan = Scan(
            f"train-{time}",
            section,
            time,
            track_map.orientation,
            level_db[:, at],
            FIBRE_M[at],
            True,
            track_map,
        )
        assert not scans.has_scan(store, scan)
        scans.add_scan(store, scan, None)
        assert scans.has_scan(store, scan)


def level_at(read, time, chainage_m):
    [scan] = [scan for scan in read if scan.time == time and scan.section == chainage_m // 1000]
    return scan.level_db[0, np.nanargmin(np.abs(scan.chainage_m - chainage_m))]


def test_a_corrected_map_applies_to_stored_scans(store):
    add_train(store, 10, UNMAPPED)
    correct_map(store, FALLING, "test", Site(name="test"))
    read = list(scans.read_scans(store, read_maps(store)))
    assert {(scan.section, scan.direction) for scan in read} == {(41, -1), (42, -1)}
    assert level_at(read, 10, 41_500) == pytest.approx(12, abs=0.02)
    assert np.isnan(level_at(read, 10, 42_596))


def test_a_splice_applies_only_from_its_time_even_after_a_new_survey(store):
    add_train(store, 10, UNMAPPED)
    add_train(store, 30, add_splice(store, 20, 500, 20, "test"))
    read = list(scans.read_scans(store, read_maps(store)))
    assert [level_at(read, time, 800) for time in (10, 30)] == pytest.approx([8, 8.2], abs=0.02)
    correct_map(
        store, TrackMap(((0, 5000), (500, 5500), (520, 5500), (1520, 6500))), "test", Site(name="test")
    )
    read = list(scans.read_scans(store, read_maps(store)))
    assert [level_at(read, time, 5800) for time in (10, 30)] == pytest.approx([8, 8.2], abs=0.02)


def test_a_case_moves_with_the_first_map_and_turns_with_it(store):
    evidence = [TrainEvidence(time, 1, {"change": 1.0}, 5.0, {}) for time in range(5)]
    case = raise_case(
        "site", Finding("change", 300, 298, 306, 3.5, 0), evidence, "unknown", False, "unmapped"
    )
    case.fibre_m = 300.0
    save_case(store, case)
    correct_map(store, FALLING, "test", Site(name="test"))
    [moved] = cases(store)
    assert (moved.id, moved.as_json(SiteTerms())["position"], moved.stretch) == (
        case.id,
        "K42+400",
        (42_394, 42_402),
    )
    assert moved.as_json(SiteTerms())["direction"] == "decreasing"

    correct_map(store, TrackMap(((400, 42_300), (1500, 41_200))), "leaves it out", Site(name="test"))
    [beyond] = cases(store)
    assert (beyond.as_json(SiteTerms())["position"], beyond.stretch) == ("fibre distance 300 m", (298, 306))
    correct_map(store, FALLING, "takes it in again", Site(name="test"))
    assert cases(store) == [replace(moved, revision=moved.revision + 2)]
    assert [each.change for each in changes(store, case.id)] == ["moved"] * 3


def test_a_failed_transaction_leaves_nothing(store):
    with pytest.raises(ZeroDivisionError), store.transaction():
        TIE_TABLE.write(store, TieTable("written"))
        TIE_TABLE.write(store, TieTable(1 / 0))
    assert TIE_TABLE.read(store) is None


def test_a_newer_or_foreign_store_is_refused_untouched(tmp_path):
    with sqlite3.connect(tmp_path / FILE_NAME) as db:
        db.execute("PRAGMA user_version = 99")
    db.close()
    with pytest.raises(SlabwatchError, match="newer Slabwatch"):
        Store(tmp_path)
    (tmp_path / FILE_NAME).write_text("not a database " * 100)
    with pytest.raises(SlabwatchError, match="not a database"):
        Store(tmp_path)
