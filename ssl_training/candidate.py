"""Fits a candidate to all of a site's labels, and puts it to the gate."""

import time
from collections.abc import Collection
from concurrent.futures import Future
from dataclasses import asdict, replace
from statistics import mean

from models import images
from models.bundle import Bundle, Calibration, Manifest
from models.classifier import Classifier, pack_weights
from models.model import Model
from models.scorer import Scorer
from slabwatch.config import Site
from slabwatch.ledger import NO_EVENT
from slabwatch.recipe import Recipe
from slabwatch.times import rfc3339
from ssl_training import false_cases, gate
from ssl_training.corpus import Corpus
from ssl_training.evaluation import describe_kinds, notes
from ssl_training.examination import Answer, Score, answer, answers_of, cross_validate
from ssl_training.false_cases import MOST_DOUBT, Survey
from ssl_training.familiar import fit_novelty
from ssl_training.folds import FOLDS, make_folds, whole
from ssl_training.gate import Witness
from ssl_training.labels import Labels
from ssl_training.loop import Fitted
from ssl_training.metrics import Marks
from ssl_training.syllabus import lessons_for
from ssl_training.workshop import Workshop

NAMING_RECALL, OLD_KIND_RECALL = 0.3, 0.6

Final = tuple[Model, list[Answer], Survey]


def make_candidate(workshop: Workshop, site: Site, corpus: Corpus, live: Classifier | None) -> Bundle:
    recipe, defect_kinds = site.training, site.defect_kinds
    labels = corpus.labels(recipe.image, recipe.interval)
    folds = make_folds(labels, FOLDS, recipe.seed)
    recipes = dict.fromkeys([recipe, replace(recipe, algorithm="supervised")])
    sittings = {each: cross_validate(workshop, labels, each, folds) for each in recipes}
    final = _fit_to_all(workshop, labels, recipe)
    trials = {each: Marks(labels.classes, answers_of(sittings[each]), defect_kinds) for each in recipes}
    best = max(trials, key=lambda each: trials[each].balanced_accuracy.value)
    model, answers, survey = (final if best == recipe else _fit_to_all(workshop, labels, best)).result()

    marks, budget = trials[best], recipe.false_cases_per_week
    calibration = Calibration(marks.temperature, false_cases.prevalence(labels))
    exposure = false_cases.exposure(survey, labels, calibration, defect_kinds)
    doubt = exposure.doubt_for(budget)
    calibration = replace(calibration, doubt=min(doubt, MOST_DOUBT))
    held_out, seen = Witness(marks, calibration), Witness(replace(marks, answers=answers), calibration)
    nameable, record = _nameable(labels, marks), gate.record_of(marks, answers)
    refusal = (
        gate.without_skill(marks)
        or gate.over_budget(exposure, doubt, budget)
        or gate.loses_a_defect(seen, held_out)
    )
    if live and not refusal:
        before, standard = _live_witness(live, corpus, defect_kinds), live.manifest.evaluation["standard"]
        # A new map has moved the places, so that the live model's record no longer says which it knows.
        same_map = standard["maps"] == corpus.maps_version
        gain, error = gate.gain_over_live(marks, before, standard["record"]) if same_map else (0, 0)
        refusal = (
            gate.loses_a_defect(seen, before)
            or gate.loses_a_kind(nameable, live.manifest.nameable, defect_kinds)
            or gate.worse_than_live(gain, error)
        )
        if gain < 0 and not refusal:
            record = gate.carried_on(record, standard["record"])
    unseen = marks.as_json(calibration.prior) | marks.over_places() | {"raised_share": held_out.raised_share}
    manifest = Manifest(
        site=site.name,
        simulated=corpus.simulated,
        trained_at=rfc3339(time.time()),
        design=model.design,
        calibration=calibration,
        nameable=nameable,
        recipe=asdict(best),
        evaluation={
            "unseen_places": unseen,
            "algorithms": {each.algorithm: trial.balanced_accuracy.value for each, trial in trials.items()},
            "false_cases": {"cases": exposure.cases(doubt), "weeks": exposure.weeks},
            "kinds": describe_kinds(labels),
            "notes": notes(labels, defect_kinds),
            "standard": {"maps": corpus.maps_version, "record": record},
        },
        refusal=refusal,
    )
    return Bundle(manifest, pack_weights(model, fit_novelty(labels)))


def _fit_to_all(workshop: Workshop, labels: Labels, recipe: Recipe) -> Future[Final]:
    fold = whole(labels)

    def try_out(fitted: Fitted) -> Final:
        score = Scorer(fitted.model, workshop.device)
        return fitted.model, _at_places(score, labels), false_cases.survey(score, labels, fold.open)

    return workshop.fit(recipe, lambda: lessons_for(labels, fold, recipe), try_out)


def _at_places(score: Score, labels: Labels) -> list[Answer]:
    return [answer(score, labels.history, place) for place in labels.places]


def _live_witness(live: Classifier, corpus: Corpus, defect_kinds: Collection[str]) -> Witness:
    design = live.manifest.design
    labels = corpus.labels_for(design.bands, images.FORMS[design.image].raw, design.interval)
    return Witness(
        Marks(design.classes, _at_places(live.logits, labels), defect_kinds), live.manifest.calibration
    )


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
