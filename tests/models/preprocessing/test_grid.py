import numpy as np
import pytest

from models.parameters import ResamplingParameters
from models.preprocessing.grid import POINTS, origin_m, resampled
from slabwatch.observations.scan import Scan
from slabwatch.position.track_map import UNMAPPED, TrackMap

CHAINAGE_M = origin_m(0) + np.arange(POINTS)


def on_points(fibre_m, level_db, track_map=UNMAPPED, bands=1):
    return resampled(
        Scan("", 0, 0, 1, np.atleast_2d(level_db).astype(np.float32), fibre_m, True, track_map),
        bands,
        ResamplingParameters(),
        np.zeros(POINTS, bool),
        0.0,
    )


@pytest.mark.parametrize("spacing_m", [0.1, 1 / 6, 1.0, 4.3, 10.0])
def test_any_spacing_gives_the_same_slope_and_nothing_beyond_the_fibre(spacing_m):
    fibre_m = np.arange(0, 800, spacing_m)
    [level_db] = on_points(fibre_m, fibre_m / 20)
    inside = (CHAINAGE_M > 10) & (CHAINAGE_M < 780)
    np.testing.assert_allclose(level_db[inside], CHAINAGE_M[inside] / 20, atol=0.01)
    assert np.isnan(level_db[(CHAINAGE_M < -6) | (CHAINAGE_M > 806)]).all()


def test_masked_channels_and_missing_ones_are_never_filled():
    fibre_m = np.r_[0:300:5, 400:800:5].astype(float)
    [level_db] = on_points(fibre_m, np.where((fibre_m >= 100) & (fibre_m <= 120), np.nan, 1))
    assert np.isnan(
        level_db[((CHAINAGE_M > 98) & (CHAINAGE_M < 122)) | (np.abs(CHAINAGE_M - 348) < 48)]
    ).all()
    assert np.nanmax(np.abs(level_db - 1)) < 1e-5


def test_slack_is_left_out_under_a_falling_map():
    fibre_m, track_map = np.arange(600.0), TrackMap(((0, 500), (200, 300), (300, 300), (600, 0)))
    [level_db] = on_points(
        fibre_m, np.where((fibre_m > 200) & (fibre_m < 300), -40, fibre_m / 100), track_map
    )
    assert level_db[np.searchsorted(CHAINAGE_M, [100, 400])] == pytest.approx([5, 1])
    assert np.nanmin(level_db) >= 0


def test_one_loud_channel_among_dense_ones_is_not_a_place():
    fibre_m = np.arange(0, 300, 1.5)
    assert np.nanmax(on_points(fibre_m, np.where(fibre_m == 150, 25, 0))) <= 1.5


def test_bands_add_up_in_power():
    assert np.nanmax(on_points(np.arange(100.0), np.full((2, 100), 10))) == pytest.approx(13.01, abs=0.01)
