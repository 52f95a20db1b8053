import csv
from collections import Counter
from datetime import datetime

import numpy as np
import pytest

from simulator.line import Feature, make_line, new_defects, random_features
from slabwatch.errors import SlabwatchError
from slabwatch.times import DAY_S

START = 1_800_000_000.0


def read(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def test_the_default_features_are_the_papers():
    features = make_line().features
    counts = Counter(feature.kind for feature in features)
    assert counts == {
        "crevice": 5,
        "beam_gap": 11,
        "cracking": 4,
        "bulge": 5,
        "switch": 4,
        "highway_below": 3,
    }
    assert [round(f.chainage_m, -1) for f in features if f.kind == "cracking"] == [100, 480, 650, 1050]


@pytest.mark.parametrize("length_m", [1500, 8000, 50_000])
def test_slack_loops_hold_6_percent_of_the_fibre(length_m, tmp_path):
    line = make_line(1, length_m=length_m, channels=20_000)
    line.write_ties(tmp_path / "ties.csv")
    ties = np.array([(row["fibre_m"], row["chainage_m"]) for row in read(tmp_path / "ties.csv")], dtype=float)
    fibre_m, track_m = np.diff(ties, axis=0).T
    loops_m = fibre_m[track_m == 0]
    assert loops_m.min() >= 55 and loops_m.max() <= 235
    assert loops_m.sum() / fibre_m.sum() == pytest.approx(0.06, abs=1e-4)
    assert line.in_slack.mean() == pytest.approx(0.06, abs=0.002)
    np.testing.assert_allclose(np.interp(line.fibre_m, *ties.T), line.chainage_m, atol=0.01)


def test_the_ledger_is_late_and_good_to_10_m_only(tmp_path):
    features = random_features(2, 5000, 8, (START, START + 10 * DAY_S))
    line = make_line(length_m=5000, features=features)
    line.write_ledger(tmp_path / "ledger.csv")
    pairs = list(
        zip(sorted(features, key=lambda f: f.chainage_m), read(tmp_path / "ledger.csv"), strict=True)
    )
    assert 5 < max(abs(f.chainage_m - float(row["chainage_m"])) for f, row in pairs) <= 10
    for feature, row in pairs:
        assert row["kind"] == feature.kind
        if feature.onset:
            assert datetime.fromisoformat(row["found"] + "T00:00Z").timestamp() > feature.onset
    line.write_ledger(tmp_path / "ledger.csv", until=START)
    assert {row["kind"] for row in read(tmp_path / "ledger.csv")} == {"switch", "highway_below"}


@pytest.mark.parametrize("seed", range(10))
def test_new_defects_start_in_mid_run_where_they_can_be_heard(seed):
    line = make_line(seed, channels=1500)
    taken_m = [f.chainage_m for f in line.features] + [*line.chainage_m[line.is_deaf | line.in_slack]]
    for defect in new_defects(line, seed, (START, START + DAY_S)):
        assert START <= defect.onset <= START + DAY_S
        assert np.abs(np.array(taken_m) - defect.chainage_m).min() > 24


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: make_line(length_m=60_000), "length_m is 60000"),
        (lambda: make_line(channels=0), "channels is 0"),
        (lambda: Feature("crak", 100), "unknown kind"),
        (lambda: Feature("bulge", 100, growth_db_per_day=0.2), "needs an onset"),
        (lambda: random_features(0, 200, 5), "no room"),
    ],
)
def test_impossible_lines_are_refused(call, cause):
    with pytest.raises(SlabwatchError, match=cause):
        call()
