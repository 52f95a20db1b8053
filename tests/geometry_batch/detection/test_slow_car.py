"""A slow car with a chord, whose levels have a narrow band and whose own errors look like arches."""

from dataclasses import replace

import numpy as np
import pytest

from geometry_batch.alignment.align import DifferentTrackError, align
from geometry_batch.detection.car_errors import has_chord
from geometry_batch.detection.detect import detect
from geometry_batch.detection.unassessed import CRAWL, DOUBTFUL, NO_MATCH, SWITCH
from geometry_batch.runs import GeometryRun, crawls_m
from geometry_batch.training.planted_arches import CHORD_M, PlantedArch, plant
from simulator.geometry import TRACKS, simulate_pair

SLOW = replace(TRACKS["slow-car"], gone_dips_per_km=0)


@pytest.fixture(scope="module")
def slow():
    return simulate_pair(30, 12_000, 0, SLOW)


@pytest.fixture(scope="module")
def quiet():
    """A slow car's runs with no switch and no stop, to which a test adds its own."""
    return simulate_pair(31, 6000, 0, replace(SLOW, switches_per_km=0, stops_per_km=0, dips_per_km=0))


def bare(run, rows=slice(None)):
    return GeometryRun(run.name, run.chainage_m[rows], run.level_mm[:, rows])


def bump(at_m, height_mm, rails=(1, 0.85), length_m=6.5):
    return PlantedArch(at_m, height_mm, length_m, "hump", rails, CHORD_M)


def with_bumps(pair, summer=(), winter=()):
    return (
        replace(pair.winter, level_mm=plant(pair.winter.level_mm, pair.winter.chainage_m, list(winter))),
        replace(pair.summer, level_mm=plant(pair.summer.level_mm, pair.true_m, list(summer))),
    )


def level_places(pair, count):
    """Return places, 300 m apart or so, where the winter level is near zero and so decides nothing."""
    level_mm = np.abs(pair.winter.level_mm).max(axis=0)
    starts = 1200 * np.arange(1, count + 1)
    return [pair.winter.chainage_m[start + level_mm[start : start + 200].argmin()] for start in starts]


def places(findings):
    return sorted(arch.chainage_m for arch in findings.arches)


def reasons_at(findings, at_m):
    return {each.reason for each in findings.unassessed if each.from_m <= at_m <= each.to_m}


def test_a_chord_is_recognised_from_the_levels(slow, healthy):
    rough = simulate_pair(1, 3000, 0, TRACKS["rough"])
    assert [has_chord(pair.winter.grid_mm) for pair in (slow, healthy, rough)] == [True, False, False]


@pytest.mark.parametrize("typed_m", [0, 9000])
def test_a_short_run_is_placed_once(slow, typed_m):
    short = bare(slow.summer, slice(20_000, 24_400))
    alignment = align(slow.winter, replace(short, chainage_m=short.chainage_m + typed_m))
    matched_m = alignment.chainage_m[np.isfinite(alignment.place)]
    assert matched_m[[0, -1]] == pytest.approx(slow.true_m[[20_000, 24_400]], abs=10)


def test_a_piece_of_the_inspection_has_one_place_even_on_track_that_repeats(slow):
    level_mm = slow.winter.level_mm.copy()
    level_mm[:, 30_000:40_000] = level_mm[:, 18_000:28_000]
    alignment = align(replace(slow.winter, level_mm=level_mm), bare(slow.summer, slice(20_000, 24_400)))
    assert 4200 < np.isfinite(alignment.place).sum() < 4450


@pytest.mark.parametrize("rows", [slice(None), slice(4000), slice(800)])
def test_another_line_is_refused_by_its_levels_alone(slow, quiet, rows):
    with pytest.raises(DifferentTrackError, match="levels match over only"):
        align(bare(slow.winter), bare(quiet.summer, rows))


def test_a_diversion_is_not_matched(model):
    pair = simulate_pair(32, 6000, 0, replace(SLOW, diversions=2))
    findings = detect(align(pair.winter, pair.summer), model)
    assert findings.arches == []
    assert [reasons_at(findings, np.mean(ends_m)) for ends_m in pair.diversions] == [{NO_MATCH}] * 2


def test_switches_and_stops_give_no_arch_in_either_direction(model, slow):
    forward = detect(align(slow.winter, slow.summer), model)
    assert forward.arches == detect(align(slow.summer, slow.winter), model).arches == []
    assert {CRAWL, SWITCH} <= {each.reason for each in forward.unassessed}
    assert forward.compared_m > 0.85 * 12_000
    assert len(detect(align(bare(slow.winter), bare(slow.summer)), model).arches) <= 1


def test_an_arch_is_measured_through_the_chord_and_under_a_switch(model, quiet):
    plain_m, under_m, *switches_m = level_places(quiet, 8)
    errors = [bump(at_m, 2.5, (1, -0.9), 9) for at_m in (under_m + 2, *switches_m)]
    findings = detect(align(*with_bumps(quiet, [bump(plain_m, 2), bump(under_m, 4), *errors])), model)
    large, small = findings.arches
    assert (large.chainage_m, small.chainage_m) == pytest.approx((under_m, plain_m), abs=1.5)
    assert (large.growth_mm, small.growth_mm, small.wavelength_m) == pytest.approx((3.7, 2, 6.5), rel=0.2)
    assert (reasons_at(findings, under_m), reasons_at(findings, switches_m[0])) == (set(), {SWITCH})


def test_one_rails_rise_is_no_arch_at_a_listed_switch(model, quiet):
    (at_m,) = level_places(quiet, 1)
    alignment = align(*with_bumps(quiet, [bump(at_m, 3, (1, 0))]))
    assert places(detect(alignment, model)) == pytest.approx([at_m], abs=1.5)
    assert detect(alignment, model, [at_m + 20]).arches == []


def test_only_a_very_large_arch_is_reported_where_the_car_crawled(model, quiet):
    small_m, large_m = level_places(quiet, 2)
    winter, summer = with_bumps(quiet, [bump(small_m, 2), bump(large_m, 6)])
    crawled_m = np.concatenate([np.arange(-12, 12, 0.25) + at_m for at_m in (small_m, large_m)])
    findings = detect(align(replace(winter, crawls_m=crawled_m), summer), model)
    assert places(findings) == pytest.approx([large_m], abs=1.5)
    assert (reasons_at(findings, small_m), reasons_at(findings, large_m)) == ({CRAWL}, set())


def test_a_stop_is_a_crawl_but_a_steady_low_speed_or_a_dead_column_is_not():
    at_m = np.arange(0, 3000, 0.25)
    speed_kmh = np.minimum(np.where(at_m < 1500, 9, 40), 3 * np.sqrt(np.abs(at_m - 2500)))
    assert crawls_m(at_m, speed_kmh)[[0, -1]] == pytest.approx([2475, 2525], abs=1)
    assert len(crawls_m(at_m, 0 * at_m)) == len(crawls_m(at_m, np.nan * at_m)) == 0


def test_a_dip_that_has_gone_is_no_arch(model, quiet):
    at_m = level_places(quiet, 3)
    findings = detect(align(*with_bumps(quiet, winter=[bump(each_m, -3) for each_m in at_m])), model)
    assert findings.arches == []
    assert reasons_at(findings, at_m[0]) == {DOUBTFUL}


def test_crests_that_the_exchanged_runs_show_as_often_lose_their_confidence(model, quiet):
    at_m = level_places(quiet, 16)
    rises, falls = ([bump(each_m, 1.8) for each_m in at_m[first::2]] for first in (0, 1))
    alone, some, many = (detect(align(*with_bumps(quiet, rises, falls[:n])), model) for n in (0, 2, 8))
    assert [each.exchanged for each in (alone, some, many)] == [0, 2, 8]
    assert [len(each.arches) for each in (alone, some, many)] == [8, 8, 0]
    assert alone.expected_false < 0.7 and some.expected_false == pytest.approx(2, abs=0.7)
    assert reasons_at(many, at_m[0]) == {DOUBTFUL}


def test_a_long_group_of_switches_is_matched_by_the_mean_of_the_rails(quiet):
    level_mm = quiet.summer.level_mm.copy()
    error_mm = 1.3 * level_mm[0, 16_000:17_600]
    level_mm[:, 8000:9600] += [error_mm, -error_mm]
    assert np.isfinite(align(quiet.winter, replace(quiet.summer, level_mm=level_mm)).place[7000:10_000]).all()


def test_short_arches_are_told_from_gone_dips_wherever_they_lie_on_the_tracks_own_waves(model, quiet):
    at_m = quiet.winter.chainage_m[400:-400:400]
    arches_m, dips_m = at_m[::2], at_m[1::2]
    arches = [bump(each_m, 2.5, length_m=5) for each_m in arches_m]
    dips = [bump(each_m, -2.5, length_m=5) for each_m in dips_m]
    found_m = np.array(places(detect(align(*with_bumps(quiet, arches, dips)), model)))
    found, false = ((np.abs(found_m[:, None] - each_m) < 5).sum() for each_m in (arches_m, dips_m))
    assert found >= 0.9 * len(arches_m) and false == 0
