from dataclasses import replace
from itertools import combinations_with_replacement

import numpy as np
import pytest

from geometry_batch.alignment.agreement import agreement
from geometry_batch.alignment.align import DifferentTrackError, align
from geometry_batch.alignment.paper_method import ALPHA, pinned_warp
from geometry_batch.detection.unassessed import BEYOND, NO_INSPECTION, NO_MATCH, NO_REFERENCE, unassessed
from geometry_batch.runs import GeometryRun
from simulator.geometry import ORDINARY, TRACKS, simulate_pair
from slabwatch.errors import SlabwatchError


def error_m(alignment, pair):
    """Return the error in the aligned position of each matched point, against the simulator's truth."""
    rows_m = np.interp(alignment.recorded_m, pair.summer.chainage_m, pair.true_m)
    return np.abs(rows_m - alignment.chainage_m)[np.isfinite(alignment.place)]


def rows(run, which):
    return GeometryRun(run.name, run.chainage_m[which], run.level_mm[:, which])


def left_out(alignment):
    return [each for each in unassessed(alignment) if each.reason != BEYOND and each.to_m - each.from_m > 8]


@pytest.mark.parametrize("track", TRACKS)
def test_alignment_is_good_to_centimetres_despite_wheel_slip(track):
    pair = simulate_pair(22, 6000, 8, replace(TRACKS[track], slips_per_km=1))
    alignment = align(pair.winter, pair.summer)
    assert error_m(alignment, pair).mean() < 0.05
    assert np.isnan(alignment.place).mean() < 0.005
    assert (np.diff(alignment.place[np.isfinite(alignment.place)]) > 0).all()


def test_a_run_aligns_exactly_with_itself(pair):
    alignment = align(pair.winter, pair.winter)
    np.testing.assert_allclose(alignment.recorded_m, alignment.chainage_m, atol=0.005, rtol=0)


@pytest.mark.parametrize("typed_m", [-9000, 700, 400_000])
def test_a_mistyped_mileage_is_found(pair, typed_m):
    alignment = align(pair.winter, replace(pair.summer, chainage_m=pair.summer.chainage_m + typed_m))
    np.testing.assert_allclose(alignment.place, align(pair.winter, pair.summer).place, atol=0.5)


@pytest.mark.parametrize("jump_m", [12.5, -12.5, 6.45, 1000, -1000])
def test_a_jump_in_the_inspections_mileage_loses_nothing(pair, jump_m):
    mileage_m = pair.summer.chainage_m + jump_m * (np.arange(len(pair.true_m)) > 7000)
    alignment = align(pair.winter, replace(pair.summer, chainage_m=mileage_m))
    wrong = ~(np.abs(alignment.level_mm - align(pair.winter, pair.summer).level_mm) < 0.3).all(axis=0)
    assert wrong.sum() < 40


@pytest.mark.parametrize("jump_m", [12.5, -12.5])
def test_a_jump_in_the_references_mileage_is_followed(pair, jump_m):
    mileage_m = pair.winter.chainage_m + jump_m * (np.arange(16_000) > 7000)
    alignment = align(replace(pair.winter, chainage_m=mileage_m), pair.summer)
    assert np.isfinite(alignment.level_mm + alignment.reference.grid_mm).all(axis=0).sum() > 15_940
    assert agreement(alignment)[0].rho_after > agreement(align(pair.winter, pair.summer))[0].rho_after - 0.005


@pytest.mark.parametrize("step_m", [0.1, 0.3048, 0.5, 1.0])
def test_other_sampling_steps_align(pair, step_m):
    at_m = np.arange(pair.summer.chainage_m[0], pair.summer.chainage_m[-1], step_m)
    level_mm = np.array(
        [np.interp(at_m, pair.summer.chainage_m, rail) for rail in pair.summer.level_mm], "f4"
    )
    assert error_m(align(pair.winter, GeometryRun("summer", at_m, level_mm)), pair).mean() < 0.07


def test_gaps_are_listed_with_their_cause(pair):
    winter, summer = (
        rows(pair.winter, np.r_[:2000, 2200:16_000]),
        rows(pair.summer, np.r_[:6000, 8400:14_000]),
    )
    stretches = left_out(align(winter, summer))
    assert [each.reason for each in stretches] == [NO_REFERENCE, NO_INSPECTION, NO_INSPECTION]
    ends_m = [100_500, 100_550, pair.true_m[6000], pair.true_m[8400], pair.true_m[14_000], 104_000]
    assert [m for each in stretches for m in (each.from_m, each.to_m)] == pytest.approx(ends_m, abs=5)


def test_a_short_inspection_is_found_on_a_long_reference_and_the_reverse(pair):
    short = align(pair.winter, rows(pair.summer, slice(9000, 9800)))
    assert 700 < np.isfinite(short.place).sum() <= 810
    assert error_m(short, pair).mean() < 0.15
    assert np.isfinite(align(rows(pair.winter, slice(9000, 9600)), pair.summer).place).all()


def test_a_diversion_is_listed_and_the_track_after_it_is_matched():
    pair = simulate_pair(23, 5000, 0, replace(ORDINARY, diversions=2))
    stretches = left_out(align(pair.winter, pair.summer))
    assert [each.reason for each in stretches] == [NO_MATCH] * 2
    for stretch, (from_m, to_m) in zip(stretches, pair.diversions, strict=True):
        assert -80 < stretch.from_m - from_m < 10
        assert -10 < stretch.to_m - to_m < 80


def test_exchanged_rails_are_put_back(pair):
    alignment = align(pair.winter, replace(pair.summer, level_mm=pair.summer.level_mm[::-1]))
    assert alignment.swapped
    np.testing.assert_array_equal(alignment.level_mm, align(pair.winter, pair.summer).level_mm)


def test_other_track_is_refused_though_its_slabs_and_spans_are_the_same(pair, healthy):
    with pytest.raises(
        DifferentTrackError, match=r"winter \(K100\+000 to K104\+000\) and summer .* not of the same"
    ):
        align(pair.winter, healthy.summer)


def test_levels_in_another_unit_are_refused(pair):
    with pytest.raises(SlabwatchError, match="times those in winter"):
        align(pair.winter, replace(pair.summer, level_mm=pair.summer.level_mm * 10))


def test_the_pinned_warp_minimises_the_papers_objective():
    ours, theirs = np.random.default_rng(1).normal(0, 2, (2, 1, 7)).astype(np.float32)

    def cost(path):
        return ((theirs[0] - ours[0, path]) ** 2).sum() + ALPHA * ((np.diff(path) - 1) ** 2).sum()

    paths = (np.array([0, *middle, 6]) for middle in combinations_with_replacement(range(7), 5))
    least = min(cost(path) for path in paths if np.abs(path - np.arange(7)).max() <= 4)
    assert cost(pinned_warp(ours, theirs)) == pytest.approx(least)
    assert least < cost(np.arange(7))


def test_the_papers_method_aligns_to_about_a_sample(pair):
    assert error_m(align(pair.winter, pair.summer, "paper"), pair).mean() < 0.25


def test_the_real_pair_agrees_after_alignment(real_pair):
    alignment = align(*real_pair)
    left, right = agreement(alignment)
    assert (left.rho_before, right.rho_before) == pytest.approx((-0.11, -0.09), abs=0.01)
    assert left.rho_after >= 0.89
    assert right.rho_after >= 0.85
    assert np.abs(np.abs(alignment.recorded_m - alignment.chainage_m) - 5.65).max() < 0.5
