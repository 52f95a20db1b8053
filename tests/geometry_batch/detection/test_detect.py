from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit

from geometry_batch.alignment.align import align
from geometry_batch.detection.detect import change_of, detect, log_odds, ranked
from geometry_batch.detection.unassessed import NO_MATCH, NOISY, REPEATING
from geometry_batch.training.planted_arches import SHAPES, PlantedArch, plant
from simulator.geometry import ORDINARY, TRACKS, simulate_pair


def places(findings):
    return sorted(arch.chainage_m for arch in findings.arches)


def truth(arches):
    return pytest.approx([arch.chainage_m for arch in arches], abs=2)


def with_arches(pair, arches):
    return align(pair.winter, replace(pair.summer, level_mm=plant(pair.summer.level_mm, pair.true_m, arches)))


@pytest.mark.parametrize("conditions", [ORDINARY, TRACKS["rough"], replace(ORDINARY, diversions=3)])
def test_every_arch_and_nothing_else_is_found(model, conditions):
    pair = simulate_pair(24, 12_000, 20, conditions, (1.4, 4))
    findings = detect(align(pair.winter, pair.summer), model)
    assert places(findings) == truth(pair.arches)
    scores = [arch.score for arch in findings.arches]
    assert scores == sorted(scores, reverse=True)


@pytest.mark.parametrize("shape", SHAPES)
def test_an_arch_is_measured_and_not_warped_away(model, healthy, shape):
    (arch,) = detect(with_arches(healthy, [PlantedArch(101_500, 3, 7, shape)]), model).arches
    assert arch.growth_mm == pytest.approx(3, rel=0.2)
    assert arch.amplitude_mm == pytest.approx(3, abs=1)
    assert arch.wavelength_m == pytest.approx(7, abs=1.5)


def test_an_arch_almost_as_narrow_as_a_spike_is_found(model, healthy):
    arches = [PlantedArch(100_300 + 400 * n, 2, 4, shape) for n, shape in enumerate(SHAPES)]
    assert places(detect(with_arches(healthy, arches), model)) == truth(arches)


def test_skipping_quiet_windows_loses_no_arch(model):
    pair = simulate_pair(25, 6000, 60, growth_mm=(0.4, 1.6))
    alignment = align(pair.winter, pair.summer)
    every = change_of(alignment).crests(least_mm=0, least_sigmas=0)
    arches = detect(alignment, model).arches
    assert len(every.sample) > 3 * len(change_of(alignment).crests().sample)
    assert len(arches) > 25
    likely = expit(log_odds(alignment, change_of(alignment), every, model))
    assert {a.sample for a in ranked(alignment, every, likely)} <= {*change_of(alignment).crests().sample}


@pytest.mark.parametrize("growth_mm", [4, 20])
def test_a_very_large_arch_is_reported_once_whatever_the_network_predicts(model, healthy, growth_mm):
    arches = [
        PlantedArch(at_m, growth_mm, 8, shape)
        for at_m, shape in zip(range(100_300, 103_000, 500), SHAPES, strict=False)
    ]
    assert places(detect(with_arches(healthy, arches), replace(model, threshold=100))) == truth(arches)


@pytest.mark.parametrize(("apart_m", "count", "growth_mm"), [(12.9, 8, 2), (32.6, 8, 2), (32.6, 3, 15)])
def test_arches_in_a_row_are_each_found(model, healthy, apart_m, count, growth_mm):
    arches = [PlantedArch(101_000 + apart_m * n, growth_mm, 6) for n in range(count)]
    assert places(detect(with_arches(healthy, arches), model)) == truth(arches)


def test_a_heave_of_several_slabs_is_an_arch(model, healthy):
    arches = [PlantedArch(101_000, 10, 19.4), PlantedArch(102_000, 20, 26)]
    assert places(detect(with_arches(healthy, arches), model)) == truth(arches)


@pytest.mark.parametrize("apart_m", [6.45, 12.9])
def test_a_long_row_of_arches_is_not_mistaken_for_slab_curl(model, healthy, apart_m):
    arches = [PlantedArch(101_000 + apart_m * n, 4, 6.45) for n in range(40)]
    findings = detect(with_arches(healthy, arches), model)
    listed = [each for each in findings.unassessed if each.reason == REPEATING]
    for arch in arches:
        found = any(abs(at_m - arch.chainage_m) < 2 for at_m in places(findings))
        assert found or any(each.from_m <= arch.chainage_m <= each.to_m for each in listed)
    assert findings.compared_m < 2850


def test_another_route_with_a_large_fault_is_not_taken_for_a_row_of_arches(model, healthy):
    level_mm = healthy.summer.level_mm.copy()
    level_mm[:, 4000:4900] = simulate_pair(22, 1000, 0).summer.level_mm[:, 1000:1900]
    level_mm = plant(level_mm, healthy.true_m, [PlantedArch(healthy.true_m[4450], 14, 12, "hat")])
    findings = detect(align(healthy.winter, replace(healthy.summer, level_mm=level_mm)), model)
    assert findings.arches == []
    assert sum(each.to_m - each.from_m for each in findings.unassessed if each.reason == NO_MATCH) > 200


def test_another_route_is_not_matched_with_similar_track_elsewhere(model, healthy):
    level_mm = healthy.winter.level_mm.copy()
    level_mm[:, 5000:6200] = level_mm[:, 8000:9200]
    findings = detect(align(replace(healthy.winter, level_mm=level_mm), healthy.summer), model)
    assert sum(each.to_m - each.from_m for each in findings.unassessed if each.reason == NO_MATCH) > 200


@pytest.mark.parametrize("swell_m", [101_800, 102_500], ids=["beside a spike on both rails", "alone"])
def test_dips_spikes_and_long_swells_are_no_arches(model, healthy, swell_m):
    others = [PlantedArch(100_200 + 200 * n, -3, 7, shape) for n, shape in enumerate(SHAPES)]
    others += [PlantedArch(101_500, 3, 1.2), PlantedArch(swell_m, 2, 30), PlantedArch(102_100, -12, 8, "hat")]
    assert detect(with_arches(healthy, others), model).arches == []


def test_one_rail_is_enough_and_the_other_is_listed_as_unassessed(model, pair):
    level_mm = pair.summer.level_mm * np.array([[np.nan], [1]], np.float32)
    findings = detect(align(pair.winter, replace(pair.summer, level_mm=level_mm)), model)
    assert places(findings) == truth(pair.arches)
    assert {arch.rail for arch in findings.arches} == {"right"}
    assert sum(each.to_m - each.from_m for each in findings.unassessed if each.rail == "left") > 3950


def test_a_stretch_too_noisy_to_judge_is_listed_as_unassessed(model, healthy):
    level_mm = healthy.summer.level_mm.copy()
    level_mm[:, 4000:6400] += np.repeat(np.random.default_rng(0).normal(0, 0.55, 300), 8)
    findings = detect(align(healthy.winter, replace(healthy.summer, level_mm=level_mm)), model)
    assert findings.arches == []
    assert findings.compared_m < 2650
    assert NOISY in {each.reason for each in findings.unassessed}


def test_the_real_pair_has_no_arch_and_shows_every_planted_one(model, real_pair):
    reference, inspection = real_pair
    alignment = align(reference, inspection)
    assert detect(alignment, model).arches == detect(align(inspection, reference), model).arches == []
    arches = [PlantedArch(98_050 + 95 * n, 1.5, 5 + n % 6, [*SHAPES][n % 5]) for n in range(20)]
    level_mm = plant(inspection.level_mm, alignment.carried(inspection.chainage_m), arches)
    assert places(detect(align(reference, replace(inspection, level_mm=level_mm)), model)) == truth(arches)
