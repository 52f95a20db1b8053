import numpy as np
import pytest

from simulator.effects import STILL
from simulator.features import DEFECT_KINDS, SIGNATURES
from simulator.line import Feature, make_line
from simulator.scans import simulate_scans
from simulator.traffic import Train, timetable
from slabwatch.times import DAY_S

MIDNIGHT = 20_000 * DAY_S
SHORT = make_line(
    length_m=400, channels=400, features=(), slack=False, deaf=False, bad_channels=False, effects=STILL
)


def in_db(line, trains, bands=3, **options):
    return 20 * np.log10(simulate_scans(line, trains, bands=bands, **options).amplitude)


def gain_db(feature, times, bands=1):
    trains = [Train(time) for time in times]
    with_it, without = (
        in_db(SHORT.with_features(f), trains, bands, nuisances=False) for f in ([feature], [])
    )
    return with_it - without


@pytest.fixture(scope="module")
def week():
    """Return a week's levels [train], profiles [train, point], near-track flags [train] and trains.

    A profile is a scan in dB less its median level.
    """
    line = make_line(3, length_m=6000, channels=1250, features=(), bad_channels=False, effects=STILL)
    trains = timetable(3, MIDNIGHT, 7)
    scans = in_db(line, trains, bands=1)
    scans = scans[:, np.isfinite(scans).any(axis=0)]
    whole = np.isfinite(scans).all(axis=1)
    trains = [train for train, keep in zip(trains, whole, strict=True) if keep]
    level = np.median(scans[whole], axis=1)
    near = np.array([train.direction == line.near_direction for train in trains])
    return level, scans[whole] - level[:, None], near, trains


def test_coupling_spreads_by_4_db_and_is_smooth(week):
    _, profile, near, _ = week
    fixed = profile[near].mean(axis=0)
    assert fixed.std() == pytest.approx(4, abs=0.5)
    assert np.corrcoef(fixed[2:], fixed[:-2])[0, 1] > 0.4  # 10 m apart
    assert abs(np.corrcoef(fixed[20:], fixed[:-20])[0, 1]) < 0.2


def test_scans_repeat_in_one_direction_and_less_so_in_the_other(week):
    _, profile, near, _ = week
    correlation = np.corrcoef(profile)
    assert 1.2 < np.median(profile[near].std(axis=0)) < 2
    assert 0.65 < correlation[near][:, near].mean() < 0.94
    assert 0.35 < correlation[near][:, ~near].mean() < 0.57


def test_levels_differ_by_track_vehicle_and_train(week):
    level, _, near, trains = week
    light = np.array([train.vehicle == 1 for train in trains])
    assert 8 < level[near & ~light].mean() - level[~near & ~light].mean() < 10
    assert level[near & ~light].mean() - level[near & light].mean() == pytest.approx(8, abs=1)
    assert 2 < level[near].std() < 4


def test_a_plain_defect_has_its_width_and_gain_from_onset_to_repair():
    defect = Feature("plain", 200, MIDNIGHT, width_m=7, gain_db=6, repaired=MIDNIGHT + 500)
    before, during, after = gain_db(defect, MIDNIGHT + np.array([-100, 100, 600]))
    assert not before.any() and not after.any()
    assert during.max() == pytest.approx(6, abs=0.1)
    assert np.flatnonzero(during > 3).tolist() == list(range(197, 204))


def test_a_defect_grows_by_its_rate():
    defect = Feature("plain", 200, MIDNIGHT, gain_db=0, growth_db_per_day=0.2)
    np.testing.assert_allclose(
        gain_db(defect, MIDNIGHT + DAY_S * np.array([5, 20]))[:, 200], [1, 4], atol=0.1
    )


def test_a_bulge_is_stronger_in_the_heat():
    dawn, afternoon = gain_db(Feature("bulge", 200), MIDNIGHT + 3600 * np.array([6, 14]))[:, 200]
    assert afternoon > 2 * dawn > 0


@pytest.mark.parametrize("kind", DEFECT_KINDS)
def test_defects_of_one_kind_cover_one_to_several_slabs_and_one_rail_or_both(kind):
    offsets_m = np.arange(-30, 30, 0.1)
    signatures = [Feature(kind, at_m).signature(0, at_m + offsets_m).mean(axis=0) for at_m in range(60)]
    lengths_m = [np.ptp(offsets_m[each > each.max() / 3]) for each in signatures]
    peaks = [each.max() for each in signatures]
    assert max(lengths_m) > 1.5 * min(lengths_m) and max(peaks) > 1.8 * min(peaks)


def test_kinds_differ_in_shape_on_one_band_and_vary_from_place_to_place():
    def shape(kind, place):
        gain = gain_db(Feature(kind, place, typical_size=True), [MIDNIGHT + 14 * 3600])[
            0, place - 20 : place + 21
        ]
        assert 2 < gain.max() < 9
        return (gain + gain[::-1]) / np.linalg.norm(gain + gain[::-1])

    shapes = np.array([[shape(kind, place) for place in range(50, 350, 50)] for kind in SIGNATURES])
    distance = np.linalg.norm(shapes[:, :, None] - shapes.mean(axis=1), axis=-1)
    assert (distance.argmin(axis=-1) == np.arange(len(SIGNATURES))[:, None]).mean() > 0.85
    assert shapes.std(axis=1).max(axis=1).min() > 0.01


def test_a_wheel_flat_lifts_the_high_band_everywhere():
    flat, sound = (in_db(SHORT, [Train(0, wheel_flat=flat)])[0] for flat in (True, False))
    assert (flat - sound)[:, 2].min() > 1


def test_slack_is_dropped_and_deaf_dead_and_crossed_channels_are_masked():
    line = make_line(channels=1600, effects=STILL)
    scans = simulate_scans(line, [Train(0, 1), Train(0, -1), Train(900, 1)], nuisances=False)
    crossed, _, alone = np.isnan(scans.amplitude).all(axis=2)
    unheard = line.is_deaf | np.isin(np.arange(1600), line.dead_channels)
    assert (np.diff(scans.chainage_m) > 0).all()
    np.testing.assert_array_equal(alone, unheard[~line.in_slack])
    np.testing.assert_array_equal(crossed, alone | (np.abs(scans.chainage_m - 750) < 150))


def test_the_mask_of_a_deaf_stretch_drifts_with_the_fibre():
    line = make_line(channels=1600, slack=False, bad_channels=False)
    scans = simulate_scans(line, [Train(0)], bands=1, nuisances=False)
    masked_m = scans.chainage_m[np.isnan(scans.amplitude[0])]
    assert line.drift_m(0) < -2
    np.testing.assert_allclose(masked_m[[0, -1]], np.add(line.deaf[0], line.drift_m(0)), atol=1)


def test_some_scans_have_gaps():
    masked = np.isnan(in_db(SHORT, [Train(600.0 * k) for k in range(300)], bands=1)).any(axis=1)
    assert 0 < masked.mean() < 0.06


def test_a_defect_may_be_a_drop():
    [gain] = gain_db(Feature("plain", 200, gain_db=-6), [MIDNIGHT])
    assert gain.min() == pytest.approx(-6, abs=0.3)
    assert np.flatnonzero(gain < -3).tolist() == list(range(197, 204))


def test_a_long_rise_has_smooth_ends():
    [gain] = gain_db(Feature("plain", 200, width_m=300, gain_db=4, taper_m=60), [MIDNIGHT])
    np.testing.assert_allclose(gain[[10, 50, 90, 200, 310, 350, 390]], [0, 2, 4, 4, 4, 2, 0], atol=0.15)
    assert np.abs(np.diff(gain)).max() < 0.15


def test_a_defect_on_one_track_shows_only_under_trains_on_that_track():
    trains = [Train(0, 1), Train(600, -1, level_db=20), Train(1200, 1, level_db=20, track=-1)]
    damaged = SHORT.with_features([Feature("plain", 200, track=-1)])
    gain = in_db(damaged, trains, 1, nuisances=False) - in_db(SHORT, trains, 1, nuisances=False)
    np.testing.assert_allclose(gain[:, 200], [0, 6, 6], atol=0.2)
