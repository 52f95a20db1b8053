from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from models.classifier.bundle import Calibration
from slabwatch.position.chainage import EVEN_POSTS, format_position
from ssl_training.evaluation import false_cases
from ssl_training.evaluation.cross_validation import PlacePredictions
from ssl_training.evaluation.false_cases import THRESHOLDS, FalseCaseCurve
from ssl_training.evaluation.metrics import ClassificationMetrics, estimate
from ssl_training.promotion import gate
from ssl_training.promotion.gate import CalibratedPredictions

CLASSES, DEFECTS = ["no_event", "bulge", "crevice"], {"bulge", "crevice"}
LOST_BULGE = (
    "it has lost the bulge at K1+300: it would no longer raise a case there."
    " If a defect has been mended, give its `repaired` date"
)
KINDS = ["no_event"] * 12 + ["bulge"] * 6 + ["crevice"] * 6
position = partial(format_position, mapped=True, posts=EVEN_POSTS)
refuse_lost_defect = partial(gate.refuse_lost_defect, position=position)
refuse_over_budget = partial(gate.refuse_over_budget, position=position)


def predictions(right=0.95, wrong="no_event", **at):
    """Each place is called rightly that often. `at` sets one place's share by its number, as in p13=0."""
    made = []
    for number, kind in enumerate(KINDS):
        hits = round(100 * at.get(f"p{number}", right))
        other = "bulge" if kind == wrong else wrong
        calls = [CLASSES.index(kind)] * hits + [CLASSES.index(other)] * (100 - hits)
        made.append(PlacePredictions(kind, 100.0 * number, 5 * np.eye(3, dtype=np.float32)[calls]))
    return made


def record(made):
    return gate.recall_record(ClassificationMetrics(CLASSES, made, DEFECTS), [])


def with_calibration(made, threshold=1.0):
    return CalibratedPredictions(
        ClassificationMetrics(CLASSES, made, DEFECTS), Calibration(1, [0.9, 0.05, 0.05], threshold)
    )


def against(candidate, live, standard):
    return gate.refuse_worse_than_live(
        *gate.gain_over_live(
            ClassificationMetrics(CLASSES, candidate, DEFECTS), with_calibration(live), standard
        )
    )


def test_the_figures_are_those_worked_by_hand():
    figures = ClassificationMetrics(CLASSES, predictions(0.8), DEFECTS).as_json(None)
    assert [figures[key] for key in ("balanced_accuracy", "accuracy", "g_mean")] == pytest.approx([0.8] * 3)
    assert [each["precision"] for each in figures["classes"].values()] == pytest.approx([0.8 / 1.2, 0.8, 1])
    assert np.ravel(figures["defect_confusion"]["shares"]) == pytest.approx(
        np.array([0.8, 0.2, 0.4, 1.6]) / 3
    )
    assert ClassificationMetrics(CLASSES, predictions(0.8)).temperature == pytest.approx(
        5 / np.log(8), rel=1e-3
    )


def test_the_interval_narrows_with_places_and_two_perfect_ones_are_no_certainty():
    few, many = (estimate({"a": [1.0] * count, "b": [1.0] * count}) for count in (2, 40))
    assert few.value == 1 and few.low < 0.65 < 0.95 < many.low


def test_telling_defects_from_healthy_track_is_not_skill_at_naming():
    assert gate.refuse_unskilled(ClassificationMetrics(CLASSES, predictions())) is None
    one_name = predictions(1, "crevice", **{f"p{number}": 0 for number in range(12, 18)})
    assert "naming of kinds is 50%" in gate.refuse_unskilled(ClassificationMetrics(CLASSES, one_name))


def test_a_good_figure_from_too_few_places_asks_for_more_places():
    few = [each for each in predictions(0.85) if each.chainage_m in (0, 100, 1200, 1300)]
    assert "more listed places" in gate.refuse_unskilled(ClassificationMetrics(CLASSES, few, DEFECTS))


def test_a_defect_is_lost_if_it_was_known_and_would_no_longer_count_towards_a_case():
    known, lost = with_calibration(predictions()), with_calibration(predictions(p13=0.1))
    assert refuse_lost_defect(lost, known, lambda: 1) == LOST_BULGE
    assert refuse_lost_defect(lost, lost, lambda: 1) is None
    assert refuse_lost_defect(with_calibration(predictions(wrong="crevice", p13=0)), known, lambda: 1) is None


def test_the_last_fit_may_differ_from_the_folds_at_one_place_but_not_everywhere():
    folds, odd, failed = (
        ClassificationMetrics(CLASSES, each, DEFECTS)
        for each in (predictions(), predictions(p13=0), predictions(0.4))
    )
    assert gate.refuse_failed_fit(odd, folds) is None
    assert "names 40% of the listed places" in gate.refuse_failed_fit(failed, folds)


def test_a_higher_threshold_excuses_a_faint_defect_only_if_the_live_model_needs_it_too_and_never_blindness():
    made = predictions()
    made[13] = replace(made[13], logits=made[13].logits / 2)
    live, stricter, strictest = (with_calibration(made, threshold) for threshold in (1, 3, 9))
    assert refuse_lost_defect(stricter, live, lambda: 1) == LOST_BULGE
    assert refuse_lost_defect(stricter, live, lambda: 3) is None
    assert (live.raised_share, strictest.raised_share) == (1, 0)
    assert "it has lost the bulge at K1+200, the" in refuse_lost_defect(strictest, live, lambda: 9)


def test_a_candidate_is_set_against_what_the_live_model_did_before_it_saw_each_place():
    assert against(predictions(0.89), predictions(1), record(predictions(0.9))) is None
    assert "10 points below" in against(predictions(0.8), predictions(1), record(predictions(0.9)))


def test_a_hard_place_listed_since_counts_against_the_live_model_too():
    hard = predictions(0.9, p21=0, p22=0, p23=0)
    assert against(hard, hard, record(hard[:21])) is None


def test_a_newly_listed_kind_that_resembles_a_known_one_does_not_keep_the_old_model_live():
    made = [
        replace(each, logits=np.hstack([each.logits, 1.1 * each.logits[:, 2:]])) for each in predictions()
    ]
    metrics = ClassificationMetrics([*CLASSES, "void"], made, {*DEFECTS, "void"})
    assert metrics.recalls()["crevice"] == [0] * 6
    assert gate.gain_over_live(metrics, with_calibration(predictions()), record(predictions())) == (0, 0)


def test_the_required_accuracy_does_not_fall_a_point_a_night():
    standard = gate.keep_live_recalls(record(predictions(0.97)), record(predictions(0.98)))
    assert "3 points below" in against(predictions(0.95), predictions(1), standard)


def test_an_asset_that_cannot_be_learned_spoils_neither_calibration_nor_the_comparison():
    def with_switch(prediction):
        healthy = prediction.logits[:, :1]
        return replace(
            prediction, logits=np.hstack([prediction.logits, healthy + np.where(healthy > 0, 1e-3, -9)])
        )

    made = [
        *map(with_switch, predictions()),
        *(PlacePredictions("switch", at_m, 9 * np.eye(4)[[0]]) for at_m in (50, 150)),
    ]
    metrics = ClassificationMetrics([*CLASSES, "switch"], made, DEFECTS)
    assert metrics.temperature == pytest.approx(
        ClassificationMetrics(CLASSES, predictions()).temperature, rel=0.01
    )
    assert gate.gain_over_live(metrics, with_calibration(predictions()), record(predictions())) == (0, 0)


def curve_of(critical, weeks=5):
    return FalseCaseCurve((np.array(critical)[:, None] >= THRESHOLDS).sum(axis=0), weeks)


def test_the_threshold_keeps_fresh_weeks_near_the_budget():
    rng, allowed, met = np.random.default_rng(0), 0.02 * 5, []
    for _ in range(300):
        threshold = curve_of(rng.exponential(1, 200) - 5).threshold_for(0.02)
        met.append(200 * np.exp(-(threshold + 5)))
    assert 0.4 * allowed < np.median(met) < 2.5 * allowed


def test_a_short_history_is_trusted_less_however_calm():
    assert (
        curve_of([-6, -5], weeks=0.5).threshold_for(0.02)
        > 4
        > curve_of([-6, -5], weeks=3).threshold_for(0.02)
    )


def test_one_unlisted_defect_does_not_blunt_the_model_but_many_refuse_it():
    calm = np.linspace(-6, -3, 100)
    one, many = curve_of([*calm, 15]), curve_of([*calm, *[15] * 6])
    assert one.threshold_for(0.02) == 1 and refuse_over_budget(one, 1, 0.02) is None
    assert "cannot keep within" in refuse_over_budget(many, many.threshold_for(0.02), 0.02)


def test_the_healthy_sample_finds_the_one_healthy_day_that_would_raise_a_case(labels, monkeypatch):
    history, fragment = labels.history, 140
    day = (history.section == 0) & (history.time // 86_400 == history.time[-1] // 86_400)
    assert labels.healthy[day, fragment].sum() > 30

    def score_cells(score, history, cells):
        alarming = day[cells // 200] & (cells % 200 == fragment)
        return np.outer(np.where(alarming, 5, -9), [0, 1, 1]).astype(np.float32)

    monkeypatch.setattr(false_cases, "score_cells", score_cells)
    monkeypatch.setattr(false_cases, "SCREENED_IMAGES", 8000)
    monkeypatch.setattr(false_cases, "FOLLOWED_IMAGES", 200)
    found = false_cases.sample_healthy_track(None, labels, np.ones(labels.chainage_m.shape, bool))
    curve = false_cases.false_case_curve(
        found, labels, Calibration(1, [0.9, 0.05, 0.05], 0), labels.classes, {"crevice", "cracking"}
    )
    assert [curve.cases(threshold) for threshold in (0, 4, 5)] == [1, 1, 0] and curve.worst_m[0] == 702
    assert curve.weeks == pytest.approx(6 / 7, abs=0.15)
