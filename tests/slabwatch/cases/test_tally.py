import pytest

from slabwatch.cases.tally import Tally, TrainEvidence

MIDNIGHT = 1_800_057_600


def growth(worse_db, lesser_db, lesser_shows):
    """The growth after ten days of 20 trains, given each track's rise and the lesser's support by day."""
    tally = Tally(["change"], 0)
    for day in range(10):
        for train in range(20):
            time = MIDNIGHT + day * 86_400 + 3600 * (2 + train)
            if train % 2:
                support = {"change": 1 if lesser_shows(day) else -1}
                tally.add(TrainEvidence(time, -1, support, lesser_db, {}))
            else:
                tally.add(TrainEvidence(time, 1, {"change": 1}, worse_db(day), {}))
    return tally.growth_db_per_day()


@pytest.mark.parametrize("lesser_shows", [lambda day: day < 2, lambda day: day >= 2])
def test_a_steady_defect_has_no_trend_although_the_other_track_shows_it_on_some_days(lesser_shows):
    assert growth(lambda day: 8, 2, lesser_shows) == pytest.approx(0, abs=1e-9)


def test_the_other_tracks_steady_defect_does_not_dilute_the_worse_tracks_growth():
    assert growth(lambda day: 6 + 0.5 * day, 4, lambda day: True) == pytest.approx(0.5)
