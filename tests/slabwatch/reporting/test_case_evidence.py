"""A case's onset and its profile, from simulated trains that the real detectors have scored."""

from datetime import UTC

import numpy as np
import pytest

from simulator.features import Feature
from slabwatch.cases.defect_rules import Finding, count_train, raise_case
from slabwatch.cases.tally import TrainEvidence
from slabwatch.reporting import case_wording
from slabwatch.reporting.case_evidence import Onset, case_size_db, onset, profile
from slabwatch.store import pruning
from slabwatch.store.database import Store
from slabwatch.times import DAY_S, parse_time
from tests.support.simulated_weeks import Weeks, day, replayed, site_in

OLD_DROP = Feature("plain", 300.0, day(1.5), gain_db=-7, width_m=12)
ONE_TRACK = Feature("plain", 500.0, day(2.4), gain_db=8, width_m=12, track=-1)
NEW_RISE = Feature("plain", 700.0, day(2.88), gain_db=5.7, width_m=12)


@pytest.fixture(scope="module")
def replay(tmp_path_factory):
    site = site_in(tmp_path_factory.mktemp("evidence"))
    found = replayed(site, Weeks.healthy(21, 3, bands=1).plus(OLD_DROP, ONE_TRACK, NEW_RISE).scans())
    with Store(site.state_dir) as store:
        yield store, lambda feature: min(found, key=lambda case: abs(case.chainage_m - feature.chainage_m))


def peak(store, case):
    shown = profile(store, case, (case.chainage_m - 50, case.chainage_m + 50), onset(store, case).time, False)
    return shown, shown.change_db[np.nanargmax(np.abs(shown.change_db))]


@pytest.mark.parametrize("feature", [OLD_DROP, ONE_TRACK, NEW_RISE], ids=["drop", "one track", "new"])
def test_the_onset_is_between_the_right_two_trains_and_the_profile_has_the_true_size(replay, feature):
    store, case_of = replay
    began, (shown, peak_db) = onset(store, case := case_of(feature)), peak(store, case)
    assert not began.is_day and began.normal_at < feature.onset < began.time < began.normal_at + 2 * 3600
    assert shown.since >= began.time and feature.track in (None, shown.track)
    assert peak_db == pytest.approx(case_size_db(case), abs=1.2)
    assert f"({case_size_db(case):+.1f} dB)" in case_wording.meaning(case)


def test_after_pruning_the_daily_record_gives_the_day_and_the_size(replay):
    store, case_of = replay
    pruning.remove_scans(store, [number for (number,) in store.db.execute("SELECT id FROM scans")], UTC)
    began, (shown, peak_db) = onset(store, case := case_of(OLD_DROP)), peak(store, case)
    assert began == (day(1), day(0), True) and (shown.since, shown.is_day) == (day(2), True)
    assert peak_db == pytest.approx(case_size_db(case), abs=1.2)
    assert "began on 2027-01-16" in case_wording.beginning(case, began, UTC)


def test_a_slow_rise_is_traced_back_by_its_rate_of_growth():
    trains = [TrainEvidence(day(n / 4), 1, {"decay": 1.0}, 0.5 * (n / 4 - 2), {}) for n in range(40, 65)]
    case = raise_case("line", Finding("decay", 500, 497, 503, 2, 0), trains[:4], "unknown", True, "")
    began = Onset(day(9), day(8), is_day=True)
    assert "on 2027-01-24. It probably began days or weeks" in case_wording.beginning(case, began, UTC)
    for train in trains[4:]:
        count_train(case, train, ())
    around = parse_time(case_wording.beginning(case, began, UTC).removesuffix(".")[-10:])
    assert around == pytest.approx(day(2), abs=1.5 * DAY_S)
