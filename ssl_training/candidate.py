"""Fits a candidate to all of a site's labels, and puts it to the gate."""

import time
from collections.abc import Collection
from concurrent.futures import Future
from dataclasses import asdict, replace

from models import images
from models.bundle import Bundle, Calibration, Manifest
from models.classifier import Classifier, pack_weights
from models.model import Model
from models.scorer import Scorer
from slabwatch.config import Site
from slabwatch.recipe import Recipe
from slabwatch.times import rfc3339
from ssl_training import false_cases, gate
from ssl_training.corpus import Corpus
from ssl_training.evaluation import describe_kinds, notes
from ssl_training.examination import Score, answer, answers_of, cross_validate
from ssl_training.false_cases import MOST_DOUBT, Survey
from ssl_training.familiar import fit_novelty
from ssl_training.folds import FOLDS, make_folds, whole
from ssl_training.gate import Witness
from ssl_training.labels import Labels
from ssl_training.loop import Fitted
from ssl_training.metrics import Marks
from ssl_training.syllabus import lessons_for
from ssl_training.workshop import Workshop

OLD_KIND_RECALL = 0.6

Final = tuple[Model, Witness, Survey]


def make_candidate(workshop: Workshop, site: Site, corpus: Corpus, live: Classifier | None) -> Bundle:
    recipe, defect_kinds = site.training, site.defect_kinds
    labels = corpus.labels(recipe.image, recipe.interval)
    folds = make_folds(labels, FOLDS, recipe.seed)
    recipes = dict.fromkeys([recipe, replace(recipe, algorithm="supervised")])
    sittings = {each: cross_validate(workshop, labels, each, folds) for each in recipes}
    final = _fit_to_all(workshop, labels, recipe)
    trials = {each: Marks(labels.classes, answers_of(sittings[each])) for each in recipes}
    best = max(trials, key=lambda each: trials[each].balanced_accuracy.value)
    model, witness, survey = (final if best == recipe else _fit_to_all(workshop, labels, best)).result()

    marks, budget = trials[best], recipe.false_cases_per_week
    calibration = Calibration(marks.temperature, false_cases.prevalence(labels))
    exposure = false_cases.exposure(survey, labels, calibration, defect_kinds)
    doubt = exposure.doubt_for(budget)
    unseen = marks.as_json(defect_kinds, calibration.prior) | marks.over_places()
    refusal = (
        gate.without_skill(marks)
        or gate.loses_a_defect(witness, Witness(labels.classes, marks.answers), defect_kinds)
        or (live and _against_live(live, corpus, witness, marks, defect_kinds))
        or gate.over_budget(exposure, doubt, budget)
    )
    manifest = Manifest(
        site=site.name,
        simulated=corpus.simulated,
        trained_at=rfc3339(time.time()),
        design=model.design,
        calibration=replace(calibration, doubt=min(doubt, MOST_DOUBT)),
        nameable=_nameable(labels, marks),
        recipe=asdict(best),
        evaluation={
            "unseen_places": unseen,
            "algorithms": {each.algorithm: trial.balanced_accuracy.value for each, trial in trials.items()},
            "false_cases": {"cases": exposure.cases(doubt), "weeks": exposure.weeks},
            "kinds": describe_kinds(labels),
            "notes": notes(labels, defect_kinds),
        },
        refusal=refusal,
    )
    return Bundle(manifest, pack_weights(model, fit_novelty(labels)))


def _fit_to_all(workshop: Workshop, labels: Labels, recipe: Recipe) -> Future[Final]:
    fold = whole(labels)

    def try_out(fitted: Fitted) -> Final:
        score = Scorer(fitted.model, workshop.device)
        return (
            fitted.model,
            _witness(score, labels.classes, labels),
            false_cases.survey(score, labels, fold.open),
        )

    return workshop.fit(recipe, lambda: lessons_for(labels, fold, recipe), try_out)


def _witness(score: Score, classes: list[str], labels: Labels) -> Witness:
    return Witness(classes, [answer(score, labels.history, place) for place in labels.places])


def _against_live(
    live: Classifier, corpus: Corpus, candidate: Witness, marks: Marks, defect_kinds: Collection[str]
) -> str | None:
    design = live.manifest.design
    labels = corpus.labels_for(design.bands, images.FORMS[design.image].raw, design.interval)
    witness = _witness(live.logits, design.classes, labels)
    lost = gate.loses_a_defect(candidate, witness, defect_kinds)
    return lost or gate.worse_than_live(marks, witness, live.manifest.evaluation["unseen_places"])


def _nameable(labels: Labels, marks: Marks) -> list[str]:
    """A new defect shows against the baseline, which an old one never did.

    So a model that has seen any kind appear would take every new defect for one of those.
    """
    recalls = {
        kind: sum(each) / len(each) for kind, each in marks.recalls().items() if kind in labels.classes[1:]
    }
    appeared = {place.kind for place in labels.places if place.signature is not None}
    return [kind for kind in recalls if (kind in appeared if appeared else recalls[kind] >= OLD_KIND_RECALL)]
