import numpy as np
import pytest

from simulator.effects import STILL
from tests.support.railway_year import plant, railway
from tests.support.simulated_weeks import day


@pytest.mark.parametrize("seed", range(20))
def test_planted_defects_are_apart_in_time_and_place_and_clear_of_faults(seed):
    weeks, defects = plant(railway(seed, days=27), 12)
    line = weeks.line
    assert line.features == defects
    onsets = [defect.onset for defect in defects]
    assert onsets == sorted(onsets) and day(10) < onsets[0] < day(11.3) and day(20.9) < onsets[-1] < day(22)
    places_m = np.sort([defect.chainage_m for defect in defects])
    assert np.diff(places_m).min() >= 57
    faulty = line.is_deaf | line.in_slack
    faulty[[0, -1, *line.dead_channels, *dict(line.loud_channels)]] = True
    assert np.abs(places_m[:, None] - line.chainage_m[faulty]).min() > 20


def test_a_planted_long_rise_shows_in_the_scans():
    healthy = railway(1, days=3, bands=1, effects=0)
    assert healthy.line.effects == STILL
    weeks, [rise] = plant(healthy, 1, 4, 300, after_days=1, before_end_days=1)
    before, after = healthy.scans(), weeks.scans()
    gain_db = 20 * np.log10(after.amplitude / before.amplitude)
    middle = np.abs(after.chainage_m - rise.chainage_m) < 100
    assert np.nanmax(gain_db[after.time < rise.onset]) == 0
    assert np.nanmedian(gain_db[after.time > rise.onset][:, middle]) == pytest.approx(4, abs=0.1)


def test_too_many_defects_are_refused():
    with pytest.raises(ValueError, match="room for only"):
        plant(railway(0, days=20), 40)
