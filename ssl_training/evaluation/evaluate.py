"""The work of `slabwatch evaluate`: cross-validates a recipe, beside two tests for comparison.

The comparisons are logistic regression on the same folds, and the DAS paper's random split.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

from models.classifier.bundle import Calibration
from models.classifier.inference import InferenceModel
from slabwatch.site.training_recipe import Recipe
from ssl_training.data.folds import FOLDS, kinds_to_hold_out, make_folds
from ssl_training.data.labels import Labels
from ssl_training.data.sampling import make_dataset
from ssl_training.evaluation import false_cases
from ssl_training.evaluation.caveats import describe_kinds, notes, questioned_kinds
from ssl_training.evaluation.cross_validation import (
    FoldResult,
    cross_validate,
    held_out_predictions,
    predict_held_out,
)
from ssl_training.evaluation.false_cases import THRESHOLDS, FalseCaseCurve
from ssl_training.evaluation.linear_baseline import fit_linear
from ssl_training.evaluation.metrics import ClassificationMetrics
from ssl_training.evaluation.paper_protocol import run_paper_protocol
from ssl_training.promotion.gate import CalibratedPredictions
from ssl_training.training.fit_pool import FitPool

SWEPT_SHARES = (0.0, 0.25, 0.5, 0.7, 0.84)
"""The shares of unlabelled images among all training images that `--sweep` tries."""


def describe(labels: Labels, recipe: Recipe, defect_kinds: Collection[str]) -> dict[str, Any]:
    """An evaluation's result before anything has been measured."""
    return {
        "recipe": recipe.as_json(),
        "unseen_places": {"balanced_accuracy": None},
        "linear_baseline": None,
        "kinds": describe_kinds(labels),
        "notes": notes(labels, defect_kinds),
        "unlabelled_sweep": [],
    }


def evaluate(
    fit_pool: FitPool, labels: Labels, recipe: Recipe, defect_kinds: Collection[str], sweep: bool = False
) -> dict[str, Any]:
    """Evaluate a recipe, and return the figures under the keys of `slabwatch evaluate --json`."""
    folds = make_folds(labels, FOLDS, recipe.seed) if kinds_to_hold_out(labels) else []
    fold_results = cross_validate(fit_pool, labels, recipe, folds)
    paper_predictions = run_paper_protocol(fit_pool, labels, recipe)
    swept = {
        share: cross_validate(fit_pool, labels, replace(recipe, unlabelled_share=share), folds)
        for share in (SWEPT_SHARES if sweep and folds else ())
    }
    result = describe(labels, recipe, defect_kinds)
    if folds:
        prior = false_cases.prevalence(labels)
        linear = [
            prediction
            for fold in folds
            for prediction in predict_held_out(fit_linear(make_dataset(labels, fold, recipe)), labels, fold)
        ]
        metrics = ClassificationMetrics(labels.classes, held_out_predictions(fold_results), defect_kinds)
        result["notes"] += questioned_kinds(labels, metrics)
        for name, each in (
            ("unseen_places", metrics),
            ("linear_baseline", replace(metrics, predictions=linear)),
        ):
            result[name] = each.as_json(prior) | each.over_places()
        done = [fold_result.result() for fold_result in fold_results]
        calibration = Calibration(metrics.temperature, prior)
        budgeted = _false_cases(fit_pool, labels, done, calibration, recipe, defect_kinds)
        calibration = replace(calibration, threshold=budgeted["doubt"])
        result["unseen_places"] |= budgeted | {
            "raised_share": CalibratedPredictions(metrics, calibration).raised_share,
            "temperature": metrics.temperature,
            "reliability": metrics.reliability(),
            "unlabelled_used": done[0].fitted.unlabelled_used,
        }
    result["paper_protocol"] = ClassificationMetrics(
        labels.classes, paper_predictions.result(), defect_kinds
    ).as_json(None)
    result["unlabelled_sweep"] = [
        {"unlabelled_share": share}
        | ClassificationMetrics(labels.classes, held_out_predictions(each)).balanced_accuracy.as_json()
        for share, each in swept.items()
    ]
    return result


def _false_cases(
    fit_pool: FitPool,
    labels: Labels,
    fold_results: Sequence[FoldResult],
    calibration: Calibration,
    recipe: Recipe,
    defect_kinds: Collection[str],
) -> dict[str, Any]:
    """Count the false cases that the folds' models would raise on held-out healthy track.

    Each fold's false cases are counted at a threshold that is chosen from the other folds, so no threshold is
    tested on the track that set it.
    """
    parts = []
    for fold_result in (each for each in fold_results if each.fold.held_out_track.any()):
        sample = false_cases.sample_healthy_track(
            InferenceModel(fold_result.fitted.model, fit_pool.device), labels, fold_result.fold.held_out_track
        )
        parts.append(false_cases.false_case_curve(sample, labels, calibration, labels.classes, defect_kinds))
    thresholds = [
        FalseCaseCurve.total(parts[:at] + parts[at + 1 :] or parts).threshold_for(recipe.false_cases_per_week)
        for at in range(len(parts))
    ]
    total = FalseCaseCurve.total(parts)
    return {
        "false_cases_per_week": sum(map(FalseCaseCurve.cases, parts, thresholds)) / total.weeks,
        "weeks": total.weeks,
        "doubt": total.threshold_for(recipe.false_cases_per_week),
        "false_cases_by_doubt": list(
            zip(THRESHOLDS.tolist(), (total.raised / total.weeks).tolist(), strict=True)
        )[::4],
    }
