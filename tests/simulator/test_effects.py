from dataclasses import replace

import numpy as np
import pytest

from simulator.climate import HOTTEST_DAY, YEAR_DAYS
from simulator.effects import EFFECT_NAMES, STILL, USUAL, Effects
from simulator.events import Rain, Restart, SingleLineWorking, SpeedRestriction
from simulator.line import Feature, make_line
from simulator.scans import simulate_scans
from simulator.traffic import Train, timetable
from slabwatch.errors import SlabwatchError
from slabwatch.times import DAY_S

SUMMER = (55 * YEAR_DAYS + HOTTEST_DAY) // 1 * DAY_S
WINTER = SUMMER + 183 * DAY_S
CLEAN = {"features": (), "slack": False, "deaf": False, "bad_channels": False, "ringing": False}
LINE = replace(
    make_line(4, length_m=6000, channels=3000, effects=STILL, **CLEAN),
    tunnels=((1000.0, 2500.0),),
    viaducts=((3500.0, 5000.0),),
)
TUNNEL = np.abs(LINE.chainage_m - 1750) < 730
OPEN_AIR = np.abs(LINE.chainage_m - 1750) > 770
LOW, MIDDLE, HIGH = range(3)


def day(number):
    return SUMMER + number * DAY_S


def loud(time, direction=1, **options):
    """Return a train so far above the noise that a scan shows every gain in full."""
    return Train(time, direction, level_db=40, **options)


def in_db(line, trains):
    return 20 * np.log10(simulate_scans(line, trains, nuisances=False).amplitude)


def change_db(trains, *events, **sizes):
    """Return what these effects alone add to the still line's scans, as [train, point, band]."""
    return in_db(LINE.with_effects(USUAL.scaled(0, **sizes).with_events(*events)), trains) - in_db(
        LINE, trains
    )


def correlation(one, other):
    return np.corrcoef(one, other)[0, 1]


def test_rain_adds_the_same_field_each_time_which_dries_and_spares_tunnels():
    trains = [loud(day(number)) for number in (-0.1, 0.25, 2.25, 20, 30.25)]
    before, wet, drying, dry, again = change_db(trains, Rain(day(0)), Rain(day(30)), rain=1)
    assert not before.any() and not dry.any() and not wet[TUNNEL].any()
    np.testing.assert_allclose(wet[OPEN_AIR].std(axis=0), 2, atol=0.2)
    assert drying.std() / wet.std() == pytest.approx(1 / np.e, abs=0.01)
    assert correlation(wet[:, LOW], again[:, LOW]) > 0.99
    assert 0.6 < correlation(wet[:, LOW], wet[:, HIGH]) < 0.95
    assert correlation(wet[2:, LOW], wet[:-2, LOW]) > 0.5  # 4 m apart
    assert correlation(wet[8:, LOW], wet[:-8, LOW]) < 0.25  # 16 m apart


def test_each_rain_also_has_a_field_of_its_own():
    trains = [loud(day(0.25)), loud(day(30.25))]
    first, second = change_db(trains, Rain(day(0)), Rain(day(30)), rain_variation=1)[:, OPEN_AIR, LOW]
    assert [first.std(), second.std()] == pytest.approx([1, 1], abs=0.12)
    assert abs(correlation(first, second)) < 0.2


def test_wet_ground_lifts_the_low_band_and_damps_the_high_one():
    [wet] = change_db([loud(day(0.25))], Rain(day(0)), rain_tilt=1)
    low, _, high = wet[OPEN_AIR].mean(axis=0)
    assert 0.3 < low < 0.5 and -1.5 < high < -0.5


def test_falling_rain_lifts_the_noise_floor_outside_tunnels():
    silent = [Train(day(number), level_db=-100) for number in (0.1, 0.3, 1.1)]
    heavy, over, light = change_db(silent, Rain(day(0)), Rain(day(1), intensity=0.4), rain_noise=1)
    np.testing.assert_allclose(heavy[OPEN_AIR], 15, atol=0.01)
    np.testing.assert_allclose(light[OPEN_AIR], 6, atol=0.01)
    assert not heavy[TUNNEL].any() and not over.any()


def test_a_restart_redraws_a_fine_field_for_good():
    trains = [loud(day(number)) for number in (0, 4.9, 5.1, 300)]
    first, before, after, last = change_db(trains, Restart(day(5)), restarts=1)[..., LOW]
    assert [before.std(), after.std()] == pytest.approx([1.5, 1.5], abs=0.15)
    assert correlation(first, before) > 0.99 and correlation(after, last) > 0.99
    assert abs(correlation(before, after)) < 0.15


def test_other_stock_and_slow_trains_each_have_their_own_field():
    trains = [loud(day(0)), loud(day(1), vehicle=1), loud(day(2), speed_kmh=110), loud(day(3), speed_kmh=160)]
    usual, other, slow, halfway = change_db(trains, stock=1, slow_trains=1)[..., LOW]
    assert not usual.any()
    assert [other.std(), slow.std(), halfway.std()] == pytest.approx([2.5, 2.5, 1.25], rel=0.1)
    assert abs(correlation(other, slow)) < 0.2


def test_a_restriction_slows_and_quietens_every_train_for_a_week():
    line = make_line(
        channels=100, effects=USUAL.scaled(0, slow_trains=1).with_events(SpeedRestriction(day(1)))
    )
    trains = timetable(0, day(0), 9)
    scans, still = (simulate_scans(each, trains, bands=1) for each in (line, line.with_effects(STILL)))
    during = (scans.time >= day(1)) & (scans.time < day(8))
    assert scans.speed_kmh[during].min() >= 108 and scans.speed_kmh[during].max() <= 120
    np.testing.assert_array_equal(scans.speed_kmh[~during], still.speed_kmh[~during])
    assert -6 < np.nanmedian(20 * np.log10(scans.amplitude / still.amplitude)[during]) < -3.5


@pytest.mark.parametrize("size", [0.5, 1, 2])
def test_single_line_working_puts_both_directions_on_one_track(size):
    effects = USUAL.scaled(0, single_line=size).with_events(SingleLineWorking(day(1), track=-1))
    scans = simulate_scans(make_line(channels=100, effects=effects), timetable(0, day(0), 6))
    during = (scans.time >= day(1)) & (scans.time < day(1 + 2 * size))
    np.testing.assert_array_equal(scans.track, np.where(during, -1, scans.direction))


def test_a_train_on_the_other_track_takes_its_pattern_and_level():
    line = LINE.with_effects(USUAL.scaled(0, single_line=1).with_events(SingleLineWorking(day(1), track=-1)))
    own, other, moved = (
        in_db(line, [loud(day(number) + 600 * k, direction) for k in range(10)])[..., LOW].mean(axis=0)
        for number, direction in ((0, 1), (0.5, -1), (1, 1))
    )
    assert correlation(moved, other) > 0.95 and correlation(moved, own) < 0.6
    assert abs((moved - other).mean()) < 1 and abs((moved - own).mean()) > 7


def test_the_seasons_field_follows_the_cosine_of_the_year():
    summer, autumn, winter = change_db([loud(day(number)) for number in (0, 91.5, 183)], seasons=1)[..., LOW]
    assert summer.std() == pytest.approx(1.5, abs=0.15)
    assert autumn.std() < 0.05
    assert (summer + winter).std() < 0.15


def test_a_viaduct_changes_in_the_heat_and_a_tunnel_over_weeks():
    night, afternoon = change_db([loud(day(2 / 24)), loud(day(14 / 24))], viaducts=1)
    from_middle_m = np.abs(LINE.chainage_m - 4250)
    assert not night.any() and not afternoon[from_middle_m > 770].any()
    deck = afternoon[from_middle_m < 730]
    assert deck[:, LOW].std() == pytest.approx(1, abs=0.2)
    assert deck[:, LOW].mean() - deck[:, HIGH].mean() > 0.5
    years = change_db([loud(day(20 * number)) for number in range(100)], tunnels=1)[..., LOW]
    assert not years[:, OPEN_AIR].any()
    assert years[:, TUNNEL].std() == pytest.approx(1, abs=0.25)


def test_the_fibre_drifts_by_about_seven_metres_a_year_with_a_daily_part():
    line = make_line()
    drift_m = np.array([line.drift_m(day(hour / 24)) for hour in range(365 * 24)]).reshape(365, 24)
    assert 6.5 < np.ptp(drift_m.mean(axis=1)) < 8.5
    assert np.median(np.ptp(drift_m, axis=1)) == pytest.approx(0.9, abs=0.1)
    assert line.drift_m(SUMMER, 30_000) == pytest.approx(2 * line.drift_m(SUMMER))


@pytest.mark.parametrize("time", [SUMMER, WINTER])
@pytest.mark.parametrize("lead_in_m", [0, 60_000])
def test_drift_moves_what_the_channels_hear_and_not_the_files_chainages(time, lead_in_m):
    line = make_line(
        length_m=400, channels=4000, effects=USUAL.scaled(0, drift=1), lead_in_m=lead_in_m, **CLEAN
    )
    marked = line.with_features([Feature("plain", 200)])
    gain_db = (in_db(marked, [loud(time)]) - in_db(line, [loud(time)]))[0, :, LOW]
    filed_m = simulate_scans(line, [loud(time)]).chainage_m
    np.testing.assert_array_equal(filed_m, line.chainage_m)
    assert np.average(filed_m, weights=gain_db) - 200 == pytest.approx(line.drift_m(time, 200), abs=0.15)
    assert (abs(line.drift_m(time)) > 4) == (lead_in_m > 0)


def test_seeded_events_come_at_their_rates():
    events = make_line(channels=10).events(day(0), day(35 * 200))
    kinds = (Rain, Restart, SpeedRestriction, SingleLineWorking)
    in_35_days = [sum(isinstance(event, kind) for event in events) / 200 for kind in kinds]
    assert in_35_days == pytest.approx([3, 3, 35 / 45, 35 / 45], rel=0.2)


def test_a_span_is_the_same_whatever_is_simulated_around_it():
    line = make_line(2, channels=100)
    whole = simulate_scans(line, timetable(2, day(0), 80, per_day=4))
    for first in (10, 40, 70):
        part = simulate_scans(line, timetable(2, day(first), 5, per_day=4))
        np.testing.assert_array_equal(part.amplitude, whole.between(day(first), day(first + 5)).amplitude)


def test_every_effect_is_on_by_default_and_sizes_multiply():
    assert make_line().effects == Effects(**dict.fromkeys(EFFECT_NAMES, 1))
    assert USUAL.scaled(0.5, rain=2).scaled(2) == Effects(rain=4)
    half, double = (change_db([loud(day(0))], seasons=size)[..., LOW].std() for size in (0.5, 2))
    assert double / half == pytest.approx(4, rel=0.03)


def test_events_do_nothing_to_a_still_line():
    events = Rain(day(0)), Restart(day(0.1)), SpeedRestriction(day(0)), SingleLineWorking(day(0), -1)
    assert not change_db([loud(day(0.05)), loud(day(0.2), vehicle=1)], *events).any()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: USUAL.scaled(snow=1), 'unknown effect "snow"'),
        (lambda: Effects(rain=-1), "size of rain is -1"),
        (lambda: USUAL.scaled(np.nan), "size of rain is nan"),
        (lambda: Rain(0, drying_days=0), "above 0"),
        (lambda: Train(0, track=2), "needs a track"),
        (lambda: Feature("plain", 100, taper_m=8), "taper_m"),
        (lambda: make_line(lead_in_m=-1), "lead_in_m is -1"),
    ],
)
def test_impossible_settings_are_refused(make, message):
    with pytest.raises(SlabwatchError, match=message):
        make()
