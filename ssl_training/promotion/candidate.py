"""Makes a candidate model: cross-validates the recipe, fits it to all labels, and applies the gate."""

import time
from dataclasses import dataclass, replace
from statistics import mean

import structlog

from models.classifier.bundle import Bundle, Calibration, Manifest
from models.classifier.inference import InferenceModel
from models.classifier.model import Model
from models.classifier.predictor import pack_weights
from slabwatch.errors import SlabwatchError
from slabwatch.site.config import Site
from slabwatch.site.ledger import NO_EVENT
from slabwatch.site.training_recipe import Algorithm, Recipe
from slabwatch.times import rfc3339
from ssl_training.data.corpus import Corpus
from ssl_training.data.folds import FOLDS, make_folds, no_hold_out
from ssl_training.data.labels import Labels
from ssl_training.data.sampling import make_dataset
from ssl_training.evaluation import false_cases
from ssl_training.evaluation.caveats import describe_kinds, notes, questioned_kinds, shows_kinds_apart
from ssl_training.evaluation.cross_validation import (
    PlacePredictions,
    cross_validate,
    held_out_predictions,
    predict_places,
    trial_cases,
)
from ssl_training.evaluation.false_cases import MAX_THRESHOLD, HealthySample
from ssl_training.evaluation.metrics import ClassificationMetrics
from ssl_training.evaluation.trial_cases import NamingTrials, TrialCase
from ssl_training.promotion import gate
from ssl_training.promotion.gate import CalibratedPredictions
from ssl_training.promotion.live_model import LiveModelStandard
from ssl_training.promotion.worth_inspecting import worth_inspecting
from ssl_training.training.fit_pool import FitPool, OutOfTimeError
from ssl_training.training.loop import FittedModel
from ssl_training.training.novelty_fit import fit_novelty

log = structlog.get_logger()

NAMING_RECALL = 0.3
"""A model may name a kind of defect that was seen to appear if it names at least this
share of that kind's held-out images rightly, with healthy track ruled out as an answer.
"""
OLD_KIND_RECALL = 0.6
"""If no listed place was seen to appear, a model may name a kind only if it names at least this
share of that kind's held-out images rightly.
"""

FinalFit = tuple[Model, list[PlacePredictions], HealthySample]
"""The model that was fitted to all places, with its predictions at those places and on healthy track."""


@dataclass(frozen=True)
class _CrossValidated:
    """A recipe with its cross-validation results, and the reason for refusing it if those results already
    fail the gate.
    """

    recipe: Recipe
    metrics: ClassificationMetrics
    cases: list[TrialCase]
    nameable: list[str]
    refusal: str | None


def make_candidate(fit_pool: FitPool, site: Site, corpus: Corpus, live: Bundle | None) -> Bundle:
    """Train a candidate bundle, whose manifest says whether the gate refused it.

    The site's recipe is compared with a control, which is the same recipe trained without unlabelled images.
    The recipe's model is used if it is at least as accurate as that control and passes the gate. If the
    recipe's model is less accurate or is refused, the model trained without unlabelled images is tried.
    """
    labels = corpus.labels(site.training.image, site.training.interval)
    folds = make_folds(labels, FOLDS, site.training.seed)
    control = replace(site.training, algorithm="supervised")
    is_same_as_control = site.training.algorithm == "label_propagation" and not labels.unlisted
    recipes = dict.fromkeys([control] if is_same_as_control else [site.training, control])
    fit_pool.planned = len(recipes) * len(folds) + 1
    fold_results = {recipe: cross_validate(fit_pool, labels, recipe, folds) for recipe in recipes}
    live_model = _score_live_model(live, site, corpus, fit_pool)
    trials = []
    for recipe in recipes:
        results = fold_results.pop(recipe)
        metrics = ClassificationMetrics(labels.classes, held_out_predictions(results), site.defect_kinds)
        nameable = _nameable(labels, metrics)
        refusal = gate.refuse_unskilled(metrics) or (
            live_model.refuses_trial(metrics, nameable) if live_model else None
        )
        accuracy = round(metrics.balanced_accuracy.value, 3)
        log.info("tried", algorithm=recipe.algorithm, balanced_accuracy=accuracy, refusal=refusal)
        trials.append(_CrossValidated(recipe, metrics, trial_cases(results), nameable, refusal))
    tried = {trial.recipe.algorithm: trial.metrics.balanced_accuracy.value for trial in trials}
    contenders = [trial for trial in trials if tried[trial.recipe.algorithm] >= tried["supervised"]]
    for trial in [trial for trial in contenders if not trial.refusal] or contenders[:1]:
        bundle = _final_bundle(fit_pool, site, corpus, labels, trial, tried, live_model)
        log.info("fitted", algorithm=trial.recipe.algorithm, refusal=bundle.manifest.refusal)
        if not bundle.manifest.refusal:
            break
    return bundle


def _score_live_model(
    live: Bundle | None, site: Site, corpus: Corpus, fit_pool: FitPool
) -> LiveModelStandard | None:
    try:
        return LiveModelStandard(live, site, corpus, fit_pool.device) if live else None
    except OutOfTimeError:
        raise
    except SlabwatchError as error:
        log.warning(
            "the live model cannot be scored, so the candidate is not compared with it", cause=str(error)
        )
        return None


def _final_bundle(
    fit_pool: FitPool,
    site: Site,
    corpus: Corpus,
    labels: Labels,
    trial: _CrossValidated,
    tried: dict[Algorithm, float],
    live_model: LiveModelStandard | None,
) -> Bundle:
    """Fit the trial's recipe to all places, choose its threshold, and apply the gate's remaining checks."""
    metrics = trial.metrics
    budget = trial.recipe.false_cases_per_week
    model, predictions, sample = _fit_to_all(fit_pool, labels, trial.recipe)
    calibration = Calibration(metrics.temperature, false_cases.prevalence(labels))
    curve = false_cases.false_case_curve(sample, labels, calibration, labels.classes, site.defect_kinds)
    threshold = curve.threshold_for(budget)
    naming = NamingTrials(trial.cases, labels.classes, calibration, site.defect_kinds, trial.nameable)
    calibration = replace(calibration, threshold=min(threshold, MAX_THRESHOLD), sharpness=naming.sharpness)
    held_out = CalibratedPredictions(metrics, calibration)
    seen = CalibratedPredictions(replace(metrics, predictions=predictions), calibration)
    refusal = (
        trial.refusal
        or gate.refuse_over_budget(curve, threshold, budget, labels.position)
        or gate.refuse_failed_fit(seen.metrics, metrics)
        or (live_model.refuses_model(seen) if live_model else None)
    )
    record = gate.recall_record(metrics, predictions)
    if live_model and not refusal:
        record = live_model.next_record(metrics, record)
    unseen = (
        metrics.as_json(calibration.prior) | metrics.over_places() | {"raised_share": held_out.raised_share}
    )
    manifest = Manifest(
        site=site.name,
        simulated=corpus.simulated,
        trained_at=rfc3339(time.time()),
        design=model.design,
        calibration=calibration,
        nameable=trial.nameable,
        recipe=trial.recipe.as_json(),
        evaluation={
            "unseen_places": unseen,
            "algorithms": tried,
            "trial_cases": naming.as_json(),
            "worth_inspecting": worth_inspecting(labels, site.terms),
            "false_cases": {"cases": curve.cases(threshold), "weeks": curve.weeks},
            "kinds": describe_kinds(labels),
            "notes": notes(labels, site.defect_kinds) + questioned_kinds(labels, metrics),
            "standard": {"maps": corpus.maps_version, "record": record},
        },
        refusal=refusal,
    )
    return Bundle(manifest, pack_weights(model, fit_novelty(labels)))


def _fit_to_all(fit_pool: FitPool, labels: Labels, recipe: Recipe) -> FinalFit:
    fold = no_hold_out(labels)

    def score_model(fitted: FittedModel) -> FinalFit:
        score = InferenceModel(fitted.model, fit_pool.device)
        predictions = predict_places(score, labels.history, labels.places)
        return fitted.model, predictions, false_cases.sample_healthy_track(score, labels, fold.train_track)

    return fit_pool.fit(recipe, lambda: make_dataset(labels, fold, recipe), score_model).result()


def _nameable(labels: Labels, metrics: ClassificationMetrics) -> list[str]:
    """The kinds of defect or asset that the model may put on a case, because it named them well at places
    that were left out of its training.

    If any listed defects were seen to appear, the model may name only their kinds. A defect that is older
    than the monitoring shows no change, so the model takes every new change for one of the kinds that it has
    seen appear, and may not name the older kinds.
    """
    if not shows_kinds_apart(describe_kinds(labels), metrics.defect_kinds):
        return []
    if appeared := {place.kind for place in labels.places if place.signature is not None}:
        named = metrics.recalls(first=1)
        return [kind for kind in named if kind in appeared and mean(named[kind]) >= NAMING_RECALL]
    return [
        kind for kind, each in metrics.recalls().items() if kind != NO_EVENT and mean(each) >= OLD_KIND_RECALL
    ]
