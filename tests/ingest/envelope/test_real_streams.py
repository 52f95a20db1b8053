"""Checks that wraps, clipping, tones and common-mode noise are undone or flagged in the frames."""

import numpy as np
import pytest

from ingest.envelope.frames import Envelope
from ingest.rows import Layout, Rows
from simulator.effects import STILL
from simulator.line import make_line
from simulator.rows import simulate_rows
from simulator.stream_faults import StreamFaults
from simulator.traffic import Scene, Train
from slabwatch.observations.scan import Scan
from tests.support.tracked_scenes import START, track_scene
from tests.support.wire import noise

LINE = make_line(5, length_m=600, channels=100, features=(), effects=STILL, slack=False)


def frames_of(samples, rate_hz=2000.0, rows=130):
    envelope, layout = Envelope(), Layout.even(rate_hz, samples.shape[1], 6.0)
    blocks = (
        Rows(layout, round(at * 1e9 / rate_hz), samples[at : at + rows])
        for at in range(0, len(samples), rows)
    )
    return [frame for block in blocks for frame in envelope.push(block)]


def levels_db(samples, rate_hz=2000.0):
    return 10 * np.log10([frame.energy for frame in frames_of(samples, rate_hz)])


@pytest.mark.parametrize("rate_hz", [500.0, 2000.0, 5000.0])
@pytest.mark.parametrize(("dtype", "scale"), [("<i2", 1), (">i2", 1), ("<u2", 1), ("<i4", 65_536)])
def test_phase_that_wraps_gives_the_levels_of_the_true_phase(rate_hz, dtype, scale):
    time_s = np.arange(int(rate_hz))[:, None] / rate_hz
    swing = 81_920 * np.sin(2 * np.pi * 3 * time_s) + 1e6 * time_s * [0, 1, -1, 0]
    phase = scale * (np.rint(swing).astype(np.int64) + noise(len(time_s)))
    assert all(frame.overloaded is None for frame in frames_of(phase.astype(dtype), rate_hz))
    np.testing.assert_allclose(
        levels_db(phase.astype(dtype), rate_hz), levels_db(phase * 1.0, rate_hz), atol=0.02
    )


@pytest.mark.parametrize(
    "overload",
    [
        lambda loud: loud.astype(np.int64).astype(np.int16),
        lambda loud: loud.clip(-32_768, 32_767).astype(np.int16),
        lambda loud: (loud / 10).clip(-2048, 2047).astype(np.int16),
        lambda loud: (loud * 1e-12).clip(None, 2e-8).astype(np.float32),
    ],
    ids=["wrapping too fast", "clipping", "a 12-bit converter", "floats clipped on one side"],
)
def test_only_an_overloaded_channel_is_flagged_and_only_while_it_is(overload):
    samples = 3 * noise(6000, dtype="<f8")
    samples[2000:4000, 1] *= 100
    flagged = np.array(
        [np.zeros(4, bool) if f.overloaded is None else f.overloaded for f in frames_of(overload(samples))]
    )
    assert flagged[12:20, 1].all() and flagged.sum() - flagged[10:21, 1].sum() <= 1  # noise can tie by chance


@pytest.mark.parametrize(
    "faults",
    [
        StreamFaults(hum_db=20),
        StreamFaults(hum_db=25, hum_hz=16.7),
        StreamFaults(common_mode_db=25),
        StreamFaults(hum_db=30, hum_hz=60, common_mode_db=30),
    ],
    ids=["50 Hz", "16.7 Hz", "common mode", "both"],
)
def test_tones_and_common_mode_noise_leave_the_noise_floor_within_two_decibels(faults):
    def floor_db(faults):
        blocks = simulate_rows(LINE, Scene(), START, 7, rate_hz=2000, dtype="float32", faults=faults)
        return levels_db(np.concatenate([rows for _, rows in blocks]))[-15:].mean(axis=0)

    clean_db, faulty_db = floor_db(None), floor_db(faults)
    np.testing.assert_array_equal(np.isnan(faulty_db), np.isnan(clean_db))
    assert (np.nanpercentile(np.abs(faulty_db - clean_db), 80, axis=1) < 2).all()


def scan_db(faults):
    found = track_scene(LINE, Scene((Train(START + 5, LINE.near_direction, 300, 200),)), 18, faults=faults)
    [scan] = (each for _, each in found if isinstance(each, Scan))
    return scan.level_db


@pytest.mark.parametrize(
    ("faults", "least_kept", "most_kept"),
    [
        (StreamFaults(hum_db=20, common_mode_db=20), 0.99, 1),
        (StreamFaults(gain_db=25), 0.2, 0.9),
        (StreamFaults(gain_db=25, wraps=True), 0.2, 0.9),
        (StreamFaults(gain_db=42), 0, 0.05),
        (StreamFaults(slip_size=100), 0.2, 0.7),
    ],
    ids=["interference", "clipping", "wrapping too fast", "all clipped", "huge slips"],
)
def test_a_scan_has_the_true_level_wherever_it_is_not_masked(faults, least_kept, most_kept):
    true_db = scan_db(None)
    error_db = scan_db(faults) - faults.gain_db - true_db
    assert least_kept <= np.isfinite(error_db).sum() / np.isfinite(true_db).sum() <= most_kept
    assert (np.abs(error_db) > 1).mean() < 0.02
