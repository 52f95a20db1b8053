from itertools import pairwise, permutations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import butter, sosfilt

from ingest.envelope.bands import bands_at
from ingest.envelope.frames import Envelope, frame_rows
from ingest.rows import Layout, Rows
from tests.support.wire import ROW_NS, START_NS, noise


def run(*blocks, rate_hz=2000.0):
    """Filter blocks of (first row, samples). Return the frames' energies, their times and the row counts."""
    envelope, frames = Envelope(), []
    for first, samples in blocks:
        layout = Layout.even(rate_hz, samples.shape[1], 1.0)
        frames += envelope.push(Rows(layout, START_NS + round(first * 1e9 / rate_hz), samples))
    times = np.array([frame.time - START_NS / 1e9 for frame in frames])
    return np.array([frame.energy for frame in frames]), times, envelope.counts


@pytest.mark.parametrize("rate_hz", [50.0, 400.0, 625.0, 2000.0, 5000.0, 20_000.0])
@pytest.mark.parametrize("dtype", ["<i2", "<f4", ">f8", "<i4"])
def test_energies_equal_scipys(rate_hz, dtype):
    samples = noise(5 * frame_rows(rate_hz), 300, dtype)
    energy, _, _ = run((0, samples), rate_hz=rate_hz)
    assert energy.shape == (5, len(bands_at(rate_hz)), 300)
    for band, edges in enumerate(bands_at(rate_hz)):
        averaged = {2000: 2, 5000: 4, 20_000: 20}.get(rate_hz, 1)
        sections = butter(2, edges, "bandpass", fs=rate_hz / averaged, output="sos")
        means = (samples.astype(float) - samples[0]).reshape(-1, averaged, 300).mean(axis=1)
        filtered = sosfilt(sections, means, axis=0)
        np.testing.assert_allclose(energy[:, band], (filtered**2).reshape(5, -1, 300).mean(axis=1), rtol=5e-3)


@settings(derandomize=True, deadline=None, max_examples=40, database=None)
@given(
    cuts=st.sets(st.integers(1, 1199), max_size=40),
    step=st.sampled_from([1, 3, 10, 100, 1200]),
    gap=st.tuples(st.integers(1, 1000), st.sampled_from([0, 1, 7, 150])),
    dtype=st.sampled_from(["<i2", "<f4", "<f8"]),
)
def test_frames_are_identical_however_the_rows_are_cut_into_messages(cuts, step, gap, dtype):
    samples, lost = noise(1200, 9, dtype), range(gap[0], sum(gap))

    def cut_at(rows):
        edges = sorted({0, 1200, lost.start, lost.stop, *rows})
        return run(*((first, samples[first:stop]) for first, stop in pairwise(edges) if first not in lost))

    whole, cut = cut_at([]), cut_at([*cuts, *range(0, 1200, step)])
    np.testing.assert_array_equal(cut[0], whole[0])
    np.testing.assert_allclose(cut[1], whole[1], atol=1e-6)
    assert cut[2] == whole[2]


@pytest.mark.parametrize(("dtype", "offset"), [("<u2", 8000), ("<f4", 8000), ("<i4", 2**30), ("<f8", 1e12)])
def test_an_offset_does_not_ring_at_the_start_or_after_a_gap(dtype, offset):
    plain = noise(1000)
    raised = (plain.astype(float) + offset).astype(dtype)
    expected, found = (run((0, rows[:500]), (900, rows[500:]))[0] for rows in (plain, raised))
    np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("unit", [1e-14, 1e9])
def test_any_unit_gives_the_same_levels(unit):
    samples = noise(600, dtype="<f4")
    scaled = run((0, samples * np.float32(unit)))[0].astype(float)
    np.testing.assert_allclose(scaled / unit**2, run((0, samples))[0], rtol=1e-3)


@pytest.mark.parametrize("value", [np.nan, np.inf, 3e38])
@pytest.mark.parametrize("row", [0, 250, 399])
def test_one_bad_sample_masks_only_its_channel_and_not_for_long(value, row):
    samples = noise(1200, dtype="<f4")
    clean = run((0, samples))[0]
    samples[row, 1] = value
    energy = run((0, samples))[0]
    assert np.isnan(energy[row // 200, :, 1]).all()
    np.testing.assert_array_equal(np.delete(energy, 1, axis=2), np.delete(clean, 1, axis=2))
    np.testing.assert_allclose(energy[4:], clean[4:], rtol=0.02)


@pytest.mark.parametrize("value", [0, 1234])
def test_a_stuck_channel_is_masked_until_it_moves_again(value):
    samples = noise(2000)
    samples[300:1200, 2] = value
    masked = np.isnan(run((0, samples))[0])
    assert masked[2:6, :, 2].all()
    assert masked.sum() == masked[2:6, :, 2].size


@pytest.mark.parametrize("dtype", ["<i2", "<f4"])
def test_a_channel_that_falls_silent_leaves_no_denormals_to_slow_the_filters(dtype):
    samples = noise(8000, dtype=dtype)
    samples[150:, 1], samples[150:, 2] = 0, 77
    envelope, layout = Envelope(), Layout.even(2000.0, 4, 1.0)
    for first in range(0, len(samples), 200):
        envelope.push(Rows(layout, START_NS + first * ROW_NS, samples[first : first + 200]))
        states = np.abs(envelope._filters._states)
        assert not ((states > 0) & (states < np.finfo(np.float32).tiny)).any()


def test_a_gap_is_counted_and_never_filled():
    _, times, counts = run((0, noise(400)), (2400, noise(400)))
    np.testing.assert_allclose(times, [0.05, 0.15, 1.25, 1.35], atol=1e-6)
    assert (counts.rows, counts.gaps, counts.lost_rows) == (800, 1, 2000)


def test_frequent_small_gaps_do_not_stop_the_frames():
    energy, _, counts = run(*((row, noise(1, seed=row)) for row in range(1700) if row % 17))
    assert (len(energy), counts.lost_rows) == (8, 99)


def test_repeated_rows_are_dropped():
    samples = noise(800)
    energy, _, counts = run((0, samples[:300]), (100, samples[100:200]), (250, samples[250:]))
    np.testing.assert_array_equal(energy, run((0, samples))[0])
    assert (counts.rows, counts.repeated_rows, counts.gaps, counts.restarts) == (800, 150, 0, 0)


def test_jitter_and_drift_are_not_counted_as_gaps_or_repeats():
    envelope, layout, rng = Envelope(), Layout.even(2000.0, 4, 1.0), np.random.default_rng(0)
    for message in range(200):
        start_ns = START_NS + round(message * 10.4 * ROW_NS) + int(rng.integers(-500, 500))
        envelope.push(Rows(layout, start_ns, noise()))
    assert (envelope.counts.rows, envelope.counts.gaps, envelope.counts.repeated_rows) == (2000, 0, 0)


def test_a_clock_set_back_starts_afresh_and_loses_no_rows():
    _, times, counts = run((20_000, noise(200)), (0, noise(200)), (200, noise(200)))
    np.testing.assert_allclose(times, [10.05, 0.05, 0.15], atol=1e-6)
    assert (counts.rows, counts.restarts, counts.repeated_rows) == (600, 1, 0)


@pytest.mark.parametrize(("before", "after"), [*permutations(["<i2", "<f4", "<i4", "<f8"], 2)])
def test_the_samples_type_may_change_in_mid_stream(before, after):
    energy, _, _ = run((0, noise(200, dtype=before)), (200, noise(200, dtype=after)))
    np.testing.assert_allclose(energy[1], energy[0], rtol=0.1)
