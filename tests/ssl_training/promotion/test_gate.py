from dataclasses import replace

import numpy as np
import pytest

from models.classifier.bundle import Calibration
from ssl_training.evaluation import false_cases
from ssl_training.evaluation.cross_validation import Answer
from ssl_training.evaluation.false_cases import DOUBTS, Exposure
from ssl_training.evaluation.metrics import Marks, estimate
from ssl_training.promotion import gate
from ssl_training.promotion.gate import Witness

CLASSES, DEFECTS = ["no_event", "bulge", "crevice"], {"bulge", "crevice"}
KINDS = ["no_event"] * 12 + ["bulge"] * 6 + ["crevice"] * 6


def answers(right=0.95, wrong="no_event", **at):
    """Each place is called rightly that often. `at` sets one place's share by its number, as in p13=0."""
    made = []
    for number, kind in enumerate(KINDS):
        hits = round(100 * at.get(f"p{number}", right))
        other = "bulge" if kind == wrong else wrong
        calls = [CLASSES.index(kind)] * hits + [CLASSES.index(other)] * (100 - hits)
        made.append(Answer(kind, 100.0 * number, 5 * np.eye(3, dtype=np.float32)[calls]))
    return made


def record(made):
    return gate.record_of(Marks(CLASSES, made, DEFECTS), [])


def witness(made, doubt=1.0):
    return Witness(Marks(CLASSES, made, DEFECTS), Calibration(1, [0.9, 0.05, 0.05], doubt))


def against(candidate, live, standard):
    return gate.worse_than_live(
        *gate.gain_over_live(Marks(CLASSES, candidate, DEFECTS), witness(live), standard)
    )


def test_the_figures_are_those_worked_by_hand():
    figures = Marks(CLASSES, answers(0.8), DEFECTS).as_json(None)
    assert [figures[key] for key in ("balanced_accuracy", "accuracy", "g_mean")] == pytest.approx([0.8] * 3)
    assert [each["precision"] for each in figures["classes"].values()] == pytest.approx([0.8 / 1.2, 0.8, 1])
    assert np.ravel(figures["defect_confusion"]["shares"]) == pytest.approx(
        np.array([0.8, 0.2, 0.4, 1.6]) / 3
    )
    assert Marks(CLASSES, answers(0.8)).temperature == pytest.approx(5 / np.log(8), rel=1e-3)


def test_the_interval_narrows_with_places_and_two_perfect_ones_are_no_certainty():
    few, many = (estimate({"a": [1.0] * count, "b": [1.0] * count}) for count in (2, 40))
    assert few.value == 1 and few.low < 0.65 < 0.95 < many.low


def test_telling_defects_from_healthy_track_is_not_skill_at_naming():
    assert gate.without_skill(Marks(CLASSES, answers())) is None
    one_name = answers(1, "crevice", **{f"p{number}": 0 for number in range(12, 18)})
    assert "naming of kinds is 50%" in gate.without_skill(Marks(CLASSES, one_name))


def test_a_good_figure_from_too_few_places_asks_for_more_places():
    few = [each for each in answers(0.85) if each.chainage_m in (0, 100, 1200, 1300)]
    assert "more listed places" in gate.without_skill(Marks(CLASSES, few, DEFECTS))


def test_a_defect_is_lost_if_it_was_known_and_would_no_longer_count_towards_a_case():
    known, lost = witness(answers()), witness(answers(p13=0.1))
    assert gate.loses_a_defect(lost, known) == "it has lost the bulge at 1300 m"
    assert gate.loses_a_defect(lost, lost) is None
    assert gate.loses_a_defect(witness(answers(wrong="crevice", p13=0)), known) is None


def test_more_doubt_excuses_a_faint_defect_only_if_the_live_model_needs_it_too_and_never_blindness():
    made = answers()
    made[13] = replace(made[13], logits=made[13].logits / 2)
    live, wary, blunt = (witness(made, doubt) for doubt in (1, 3, 9))
    assert gate.loses_a_defect(wary, live, lambda: 1) == "it has lost the bulge at 1300 m"
    assert gate.loses_a_defect(wary, live, lambda: 3) is None
    assert (live.raised_share, blunt.raised_share) == (1, 0)
    assert "it has lost the bulge at 1200 m, the" in gate.loses_a_defect(blunt, live, lambda: 9)


def test_a_candidate_is_set_against_what_the_live_model_did_before_it_saw_each_place():
    assert against(answers(0.89), answers(1), record(answers(0.9))) is None
    assert "10 points below" in against(answers(0.8), answers(1), record(answers(0.9)))


def test_a_hard_place_listed_since_counts_against_the_live_model_too():
    hard = answers(0.9, p21=0, p22=0, p23=0)
    assert against(hard, hard, record(hard[:21])) is None


def test_the_standard_does_not_sink_a_point_a_night():
    standard = gate.carried_on(record(answers(0.97)), record(answers(0.98)))
    assert "3 points below" in against(answers(0.95), answers(1), standard)


def test_an_asset_that_cannot_be_learned_spoils_neither_calibration_nor_the_comparison():
    def with_switch(answer):
        healthy = answer.logits[:, :1]
        return replace(answer, logits=np.hstack([answer.logits, healthy + np.where(healthy > 0, 1e-3, -9)]))

    made = [*map(with_switch, answers()), *(Answer("switch", at_m, 9 * np.eye(4)[[0]]) for at_m in (50, 150))]
    marks = Marks([*CLASSES, "switch"], made, DEFECTS)
    assert marks.temperature == pytest.approx(Marks(CLASSES, answers()).temperature, rel=0.01)
    assert gate.gain_over_live(marks, witness(answers()), record(answers())) == (0, 0)


def exposure_of(critical, weeks=5):
    return Exposure((np.array(critical)[:, None] >= DOUBTS).sum(axis=0), weeks)


def test_the_doubt_keeps_fresh_weeks_near_the_budget():
    rng, allowed, met = np.random.default_rng(0), 0.02 * 5, []
    for _ in range(300):
        doubt = exposure_of(rng.exponential(1, 200) - 5).doubt_for(0.02)
        met.append(200 * np.exp(-(doubt + 5)))
    assert 0.4 * allowed < np.median(met) < 2.5 * allowed


def test_a_short_history_is_trusted_less_however_calm():
    assert (
        exposure_of([-6, -5], weeks=0.5).doubt_for(0.02) > 4 > exposure_of([-6, -5], weeks=3).doubt_for(0.02)
    )


def test_one_unlisted_defect_does_not_blunt_the_model_but_many_refuse_it():
    calm = np.linspace(-6, -3, 100)
    one, many = exposure_of([*calm, 15]), exposure_of([*calm, *[15] * 6])
    assert one.doubt_for(0.02) == 1 and gate.over_budget(one, 1, 0.02) is None
    assert "cannot keep within" in gate.over_budget(many, many.doubt_for(0.02), 0.02)


def test_a_survey_finds_the_one_healthy_day_that_would_raise_a_case(labels, monkeypatch):
    history, fragment = labels.history, 140
    day = (history.section == 0) & (history.time // 86_400 == history.time[-1] // 86_400)
    assert labels.healthy[day, fragment].sum() > 30

    def score_cells(score, history, cells):
        alarming = day[cells // 200] & (cells % 200 == fragment)
        return np.outer(np.where(alarming, 5, -9), [0, 1, 1]).astype(np.float32)

    monkeypatch.setattr(false_cases, "score_cells", score_cells)
    monkeypatch.setattr(false_cases, "SCREENED", 8000)
    monkeypatch.setattr(false_cases, "FOLLOWED", 200)
    found = false_cases.survey(None, labels, np.ones(labels.chainage_m.shape, bool))
    exposure = false_cases.exposure(
        found, labels, Calibration(1, [0.9, 0.05, 0.05], 0), labels.classes, {"crevice", "cracking"}
    )
    assert [exposure.cases(doubt) for doubt in (0, 4, 5)] == [1, 1, 0] and exposure.worst_m[0] == 702
    assert exposure.weeks == pytest.approx(6 / 7, abs=0.15)
