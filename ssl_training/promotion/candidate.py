"""Fits a candidate to all of a site's labels, and puts it to the gate."""

import time
from dataclasses import asdict, dataclass, replace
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
from ssl_training.data.folds import FOLDS, make_folds, whole
from ssl_training.data.labels import Labels
from ssl_training.data.sampling import lessons_for
from ssl_training.evaluation import false_cases
from ssl_training.evaluation.caveats import describe_kinds, notes
from ssl_training.evaluation.cross_validation import Answer, answers_at, answers_of, cross_validate
from ssl_training.evaluation.false_cases import MOST_DOUBT, Survey
from ssl_training.evaluation.metrics import Marks
from ssl_training.promotion import gate
from ssl_training.promotion.gate import Witness
from ssl_training.promotion.live_model import Incumbent
from ssl_training.training.fit_pool import OutOfTimeError, Workshop
from ssl_training.training.loop import Fitted
from ssl_training.training.novelty_fit import fit_novelty

log = structlog.get_logger()

NAMING_RECALL, OLD_KIND_RECALL = 0.3, 0.6
"""On unseen places, for a kind to be named: one that was seen to appear, and one that was always there."""

Final = tuple[Model, list[Answer], Survey]


@dataclass(frozen=True)
class _Trial:
    """A recipe, cross-validated."""

    recipe: Recipe
    marks: Marks
    nameable: list[str]
    refusal: str | None


def make_candidate(workshop: Workshop, site: Site, corpus: Corpus, live: Bundle | None) -> Bundle:
    """The recipe's model if it beats the supervised control and passes the gate, or else the control's."""
    labels = corpus.labels(site.training.image, site.training.interval)
    folds = make_folds(labels, FOLDS, site.training.seed)
    recipes = dict.fromkeys([site.training, replace(site.training, algorithm="supervised")])
    workshop.planned = len(recipes) * len(folds) + 1
    sittings = {recipe: cross_validate(workshop, labels, recipe, folds) for recipe in recipes}
    answers = {recipe: answers_of(sittings.pop(recipe)) for recipe in recipes}
    incumbent, trials = _incumbent(live, site, corpus, workshop), []
    for recipe in recipes:
        marks = Marks(labels.classes, answers[recipe], site.defect_kinds)
        nameable = _nameable(labels, marks)
        refusal = gate.without_skill(marks) or (
            incumbent.refuses_trial(marks, nameable) if incumbent else None
        )
        accuracy = round(marks.balanced_accuracy.value, 3)
        log.info("tried", algorithm=recipe.algorithm, balanced_accuracy=accuracy, refusal=refusal)
        trials.append(_Trial(recipe, marks, nameable, refusal))
    tried = {trial.recipe.algorithm: trial.marks.balanced_accuracy.value for trial in trials}
    contenders = [trial for trial in trials if tried[trial.recipe.algorithm] >= tried["supervised"]]
    for trial in [trial for trial in contenders if not trial.refusal] or contenders[:1]:
        bundle = _finish(workshop, site, corpus, labels, trial, tried, incumbent)
        log.info("fitted", algorithm=trial.recipe.algorithm, refusal=bundle.manifest.refusal)
        if not bundle.manifest.refusal:
            break
    return bundle


def _incumbent(live: Bundle | None, site: Site, corpus: Corpus, workshop: Workshop) -> Incumbent | None:
    try:
        return Incumbent(live, site, corpus, workshop.device) if live else None
    except OutOfTimeError:
        raise
    except SlabwatchError as error:
        log.warning("the live model sets no standard", cause=str(error))
        return None


def _finish(
    workshop: Workshop,
    site: Site,
    corpus: Corpus,
    labels: Labels,
    trial: _Trial,
    tried: dict[Algorithm, float],
    incumbent: Incumbent | None,
) -> Bundle:
    """Fit the trial's recipe to all the places, set its doubt, and put it to the rest of the gate."""
    marks, budget = trial.marks, trial.recipe.false_cases_per_week
    model, answers, survey = _fit_to_all(workshop, labels, trial.recipe)
    calibration = Calibration(marks.temperature, false_cases.prevalence(labels))
    exposure = false_cases.exposure(survey, labels, calibration, labels.classes, site.defect_kinds)
    doubt = exposure.doubt_for(budget)
    calibration = replace(calibration, threshold=min(doubt, MOST_DOUBT))
    held_out, seen = Witness(marks, calibration), Witness(replace(marks, answers=answers), calibration)
    refusal = (
        trial.refusal
        or gate.over_budget(exposure, doubt, budget)
        or gate.loses_a_defect(seen, held_out)
        or (incumbent.refuses_model(seen) if incumbent else None)
    )
    record = gate.record_of(marks, answers)
    if incumbent and not refusal:
        record = incumbent.handed_on(marks, record)
    unseen = marks.as_json(calibration.prior) | marks.over_places() | {"raised_share": held_out.raised_share}
    manifest = Manifest(
        site=site.name,
        simulated=corpus.simulated,
        trained_at=rfc3339(time.time()),
        design=model.design,
        calibration=calibration,
        nameable=trial.nameable,
        recipe=asdict(trial.recipe),
        evaluation={
            "unseen_places": unseen,
            "algorithms": tried,
            "false_cases": {"cases": exposure.cases(doubt), "weeks": exposure.weeks},
            "kinds": describe_kinds(labels),
            "notes": notes(labels, site.defect_kinds),
            "standard": {"maps": corpus.maps_version, "record": record},
        },
        refusal=refusal,
    )
    return Bundle(manifest, pack_weights(model, fit_novelty(labels)))


def _fit_to_all(workshop: Workshop, labels: Labels, recipe: Recipe) -> Final:
    fold = whole(labels)

    def try_out(fitted: Fitted) -> Final:
        score = InferenceModel(fitted.model, workshop.device)
        answers = answers_at(score, labels.history, labels.places)
        return fitted.model, answers, false_cases.survey(score, labels, fold.open)

    return workshop.fit(recipe, lambda: lessons_for(labels, fold, recipe), try_out).result()


def _nameable(labels: Labels, marks: Marks) -> list[str]:
    """A new defect shows against the baseline, which an old one never did.

    So a model that has seen any kind appear would take every new defect for one of those.
    """
    if appeared := {place.kind for place in labels.places if place.signature is not None}:
        named = marks.recalls(first=1)
        return [kind for kind in named if kind in appeared and mean(named[kind]) >= NAMING_RECALL]
    return [
        kind for kind, each in marks.recalls().items() if kind != NO_EVENT and mean(each) >= OLD_KIND_RECALL
    ]
