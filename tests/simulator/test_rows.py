from dataclasses import replace

import numpy as np
import pytest
from scipy import signal

from ingest.envelope.bands import bands_at
from simulator.effects import STILL, USUAL
from simulator.events import Rain, Restart, SingleLineWorking, SpeedRestriction
from simulator.line import Feature, make_line
from simulator.rows import simulate_rows
from simulator.scans import simulate_scans
from simulator.traffic import Gap, Jolt, Machine, RoadVehicle, Scene, Train, as_run
from slabwatch.errors import SlabwatchError

START = 1_800_000_000.0
RATE_HZ = 1000
CLEAN = {
    "features": (),
    "slack": False,
    "deaf": False,
    "bad_channels": False,
    "ringing": False,
    "effects": STILL,
}
LINE = make_line(length_m=600, channels=120, **CLEAN)
EVENTFUL = USUAL.with_events(
    Rain(START - 7200), Restart(START - 60), SpeedRestriction(START), SingleLineWorking(START)
)


def record(line, seconds, trains=(), nuisances=(), rate_hz=RATE_HZ, dtype="float32", seed=0):
    blocks = simulate_rows(
        line, Scene(trains, nuisances), START, seconds, rate_hz=rate_hz, dtype=dtype, seed=seed
    )
    return np.concatenate([rows for _, rows in blocks])


def energy(rows, band=(16, 150), order=2, rate_hz=RATE_HZ):
    return signal.sosfilt(signal.butter(order, band, "bandpass", fs=rate_hz, output="sos"), rows, axis=0) ** 2


def behind_head_m(line, train, rows, rate_hz=RATE_HZ):
    head_m = train.head_m(START + np.arange(len(rows))[:, None] / rate_hz, line.length_m)
    return train.direction * (head_m - line.chainage_m)


def mean_db(values, where=True):
    return 10 * np.log10(values.mean(axis=0, where=where))


def under_db(line, train, values, rate_hz=RATE_HZ):
    behind_m = behind_head_m(line, train, values, rate_hz)
    return mean_db(values, (behind_m > 0) & (behind_m < train.length_m))


@pytest.fixture(scope="module")
def passage():
    line = make_line(1, length_m=2000, channels=200, **CLEAN)
    train = Train(START + 3, line.near_direction, speed_kmh=360)
    return line, train, record(line, 28, [train])


def test_trains_are_25_to_33_db_over_the_noise():
    over_db = []
    for seed in range(3):
        line = make_line(seed, length_m=1500, channels=60, **CLEAN)
        noise_db = mean_db(energy(record(line, 2)))
        for side in (-1, 1):
            train = Train(START, side * line.near_direction, speed_kmh=400)
            over_db.append(np.median(under_db(line, train, energy(record(line, 16, [train]))) - noise_db))
    np.testing.assert_allclose(np.reshape(over_db, (-1, 2)).mean(axis=0), [25, 33], atol=1.5)


@pytest.mark.parametrize(("distance_m", "level_db"), [(20, -15), (50, -21), (100, -26), (150, -30)])
def test_a_train_is_felt_ahead_and_behind(passage, distance_m, level_db):
    line, train, rows = passage
    values, behind_m = energy(rows), behind_head_m(line, train, rows)
    signal_only = (values - energy(record(line, 2)).mean(axis=0)) / 10 ** (under_db(line, train, values) / 10)
    for offset_m in (-distance_m, train.length_m + distance_m):
        measured = signal_only[np.abs(behind_m - offset_m) < 3].mean()
        assert 10 * np.log10(measured) == pytest.approx(level_db, abs=1.5)


def test_most_energy_is_below_150_hz_and_the_rest_spreads_by_9_db(passage):
    line, train, rows = passage
    share_db = under_db(line, train, energy(rows, order=6)) - under_db(line, train, rows**2)
    assert np.median(share_db) > -1.5
    assert under_db(line, train, energy(rows, (150, 450), order=8)).std() == pytest.approx(9, abs=1.2)


@pytest.mark.parametrize("rate_hz", [400, 2000])
@pytest.mark.parametrize("effects", [STILL, EVENTFUL], ids=["still", "eventful"])
def test_scans_are_what_the_rows_hold_under_the_train(rate_hz, effects):
    line = make_line(
        2,
        length_m=500,
        channels=110,
        features=[Feature("crevice", 100, typical_size=True)],
        deaf=False,
        effects=effects,
    )
    train = Train(START + 1, -1, speed_kmh=200, acceleration_ms2=-0.5, wheel_flat=True)
    ran = as_run(line, train)
    rows = record(line, ran.leave_time(line.length_m) - START + 1, [train], rate_hz=rate_hz)
    cut = [
        under_db(line.at(START), ran, energy(rows, band, 2, rate_hz), rate_hz) for band in bands_at(rate_hz)
    ]
    scan = simulate_scans(line, [train], rate_hz=rate_hz, nuisances=False).amplitude[0]
    difference = np.transpose(cut)[~line.in_slack] - 20 * np.log10(scan)
    assert np.isnan(difference).any(axis=1).sum() <= len(line.dead_channels)
    assert np.abs(np.nanmean(difference, axis=0)).max() < 0.3
    assert np.nanstd(difference, axis=0).max() < 0.7


def test_rain_lifts_the_noise_floor_of_the_rows():
    rainy = LINE.with_effects(USUAL.scaled(0, rain_noise=1).with_events(Rain(START - 7200)))
    lift_db = mean_db(energy(record(rainy, 1))) - mean_db(energy(record(LINE, 1)))
    [tunnel_m] = LINE.tunnels
    assert np.median(lift_db) == pytest.approx(15, abs=0.1)
    assert lift_db[LINE.chainage_m.searchsorted(np.mean(tunnel_m))] == pytest.approx(0, abs=0.1)


def test_a_ringing_spot_sounds_at_70_to_210_hz_in_bursts():
    line, train = replace(LINE, ringing_m=(100.0,)), Train(START, speed_kmh=100)
    rows = record(line, 12, [train])
    behind_m = behind_head_m(line, train, rows)[:, 20]
    under = (behind_m > 0) & (behind_m < 200)
    ringing = energy(rows[:, 20], (70, 210), order=4)
    assert ringing[under].mean() > 0.8 * (rows[under, 20] ** 2).mean()
    plain = record(LINE, 12, [train])
    for band, expected_db in (
        ((16, 40), pytest.approx(-3, abs=1)),
        ((60, 450), pytest.approx(17.5, abs=2.5)),
    ):
        with_it, without = (mean_db(energy(r[:, 20], band, order=8), under) for r in (rows, plain))
        assert with_it - without == expected_db
    at_bogies, mid_car = (np.abs(behind_m % 25 - at_m) < 2 for at_m in (3.75, 12.5))
    assert mean_db(ringing, under & at_bogies) - mean_db(ringing, under & mid_car) > 8


def test_a_slack_loop_hears_the_train_weakly_and_all_at_once_and_deaf_fibre_not_at_all():
    line = replace(LINE, channels=160, loops=((300.0, 200.0),), deaf=((100.0, 140.0),))
    train = Train(START, line.near_direction, length_m=100)
    values = energy(record(line, 11, [train]))
    level_db = under_db(line, train, values)
    assert 10 < np.median(level_db) - np.median(level_db[line.in_slack]) < 25
    assert np.median(level_db) - level_db[line.is_deaf].max() > 25
    loop = values[:, line.in_slack]
    assert np.ptp(np.arange(len(loop)) @ loop / loop.sum(axis=0)) / RATE_HZ < 0.7  # not the 2.9 s of 200 m


def test_bad_channels_are_loud_or_dead():
    line = make_line(length_m=1500, channels=300)
    level_db = 20 * np.log10(record(line, 1).std(axis=0))
    over_db = level_db - np.nanmedian(level_db)
    assert np.flatnonzero(np.isnan(level_db)).tolist() == list(line.dead_channels)
    assert (over_db > 8).sum() == 3 and np.nanmax(over_db) < 43
    assert not record(line, 1, dtype="int16")[:, line.dead_channels].any()


def test_nuisances_are_as_loud_as_a_train():
    def level_db(*nuisances):  # [tenth of a second, channel], over the noise
        values = energy(record(LINE, 8, nuisances=nuisances))
        return mean_db(values.reshape(80, 100, -1).swapaxes(0, 1)) - mean_db(energy(record(LINE, 2)))

    bus = level_db(RoadVehicle(START, 200, 400, speed_kmh=90))[20:60]
    assert 22 < np.median(bus.max(axis=1)) < 38
    assert np.median((bus > bus.max(axis=1, keepdims=True) - 6).sum(axis=1)) * LINE.spacing_m < 40
    assert bus[-1].argmax() - bus[0].argmax() == pytest.approx(20, abs=4)
    machine = level_db(Machine(300, START, 8))[10:70]
    assert np.median(machine.max(axis=1)) > 25 and np.ptp(machine.argmax(axis=1)) <= 5
    jolt = level_db(Jolt(START + 4))
    assert jolt[40].min() > 15 and np.median(jolt[[38, 50]]) < 1


def test_a_gap_removes_rows_and_changes_no_others():
    scene = Scene((Train(START),), (Gap(START + 0.25, 0.5), Gap(START + 0.6, 0.6), Gap(START - 1, 1.1)))
    whole = record(LINE, 2, scene.trains, dtype="int16")
    blocks = list(simulate_rows(LINE, scene, START, 2, rate_hz=RATE_HZ))
    index = np.concatenate([(ns - int(START) * 10**9) // 10**6 + np.arange(len(rows)) for ns, rows in blocks])
    assert index.tolist() == [*range(100, 250), *range(1200, 2000)]
    np.testing.assert_array_equal(np.concatenate([rows for _, rows in blocks]), whole[index])


def test_channels_share_their_vibration_within_the_optical_resolution_only():
    correlation = np.corrcoef(record(make_line(length_m=100, channels=200, **CLEAN), 2, [Train(START - 1)]).T)
    assert np.diagonal(correlation, 2).mean() > 0.8  # 1 m
    assert np.abs(np.diagonal(correlation, 20)).mean() < 0.15  # 10 m


def test_uint16_is_the_same_data_on_an_offset():
    unsigned, signed = (record(LINE, 1, rate_hz=2000, dtype=dtype) for dtype in ("uint16", "int16"))
    assert unsigned.dtype == np.uint16
    assert np.abs(unsigned - 8000.0 - signed).max() <= 1
    assert np.median(unsigned.std(axis=0)) == pytest.approx(20, abs=3)
    assert not np.array_equal(signed, record(LINE, 1, rate_hz=2000, dtype="int16", seed=1))


@pytest.mark.parametrize("options", [{"dtype": "int8"}, {"rate_hz": 100}])
def test_unsupported_rows_are_refused_at_the_call(options):
    with pytest.raises(SlabwatchError, match=next(iter(options))):
        simulate_rows(LINE, Scene(), START, 1, **options)
