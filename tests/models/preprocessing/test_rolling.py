import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from models.parameters import TrainLevelParameters
from models.preprocessing.rolling import STRIDE, local_mean, local_quantile, train_level


@settings(derandomize=True, deadline=None, max_examples=30, database=None)
@given(st.integers(0, 1000), st.integers(1, 400), st.floats(0, 0.9))
def test_running_statistics_equal_numpys(seed, points, masked):
    rng = np.random.default_rng(seed)
    values = np.where(rng.random(points) < masked, np.nan, rng.normal(size=points).round(1)).astype(
        np.float32
    )
    known = np.flatnonzero(~np.isnan(values))
    means = [np.nanmean(values[max(0, at - 3) : at + 4]) for at in known]
    np.testing.assert_allclose(local_mean(values[None], 7)[0, known], means, atol=1e-5)
    sampled = known[::STRIDE]
    for index in range(5, len(sampled) - 5):
        assert local_quantile(values, 33, 0.5)[sampled[index]] == np.median(
            values[sampled[index - 5 : index + 6]]
        )


def test_a_trains_level_follows_an_abrupt_change_of_speed_but_not_a_defect():
    metres = np.arange(1000)
    speed_db, defect_db = np.where(metres > 600, -8, 0), np.where(np.abs(metres - 200) < 20, 5, 0)
    values = (speed_db + defect_db)[None].astype(np.float32)
    [rest_db] = values - train_level(values, TrainLevelParameters())
    assert np.array_equal(rest_db[:400], defect_db[:400])
    assert rest_db[400:].max() == 0
