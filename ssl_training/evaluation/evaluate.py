"""A recipe, cross-validated over places, with the paper's test and a linear baseline beside it."""

from collections.abc import Collection, Sequence
from dataclasses import asdict, replace
from typing import Any

from models.classifier.bundle import Calibration
from models.classifier.inference import InferenceModel
from slabwatch.site.training_recipe import Recipe
from ssl_training.data.folds import FOLDS, judged_kinds, make_folds
from ssl_training.data.labels import Labels
from ssl_training.data.sampling import lessons_for
from ssl_training.evaluation import false_cases
from ssl_training.evaluation.caveats import describe_kinds, notes
from ssl_training.evaluation.cross_validation import Sitting, answers_of, cross_validate, examine
from ssl_training.evaluation.false_cases import DOUBTS, Exposure
from ssl_training.evaluation.linear_baseline import fit_linear
from ssl_training.evaluation.metrics import Marks
from ssl_training.evaluation.paper_protocol import sit_papers_test
from ssl_training.promotion.gate import Witness
from ssl_training.training.fit_pool import Workshop

SWEPT_SHARES = (0.0, 0.25, 0.5, 0.7, 0.84)


def evaluate(
    workshop: Workshop, labels: Labels, recipe: Recipe, defect_kinds: Collection[str], sweep: bool = False
) -> dict[str, Any]:
    folds = make_folds(labels, FOLDS, recipe.seed) if judged_kinds(labels) else []
    sittings = cross_validate(workshop, labels, recipe, folds)
    papers = sit_papers_test(workshop, labels, recipe)
    swept = {
        share: cross_validate(workshop, labels, replace(recipe, unlabelled_share=share), folds)
        for share in (SWEPT_SHARES if sweep and folds else ())
    }
    result: dict[str, Any] = {
        "recipe": asdict(recipe),
        "unseen_places": {"balanced_accuracy": None},
        "linear_baseline": None,
        "kinds": describe_kinds(labels),
        "notes": notes(labels, defect_kinds),
    }
    if folds:
        prior = false_cases.prevalence(labels)
        linear = [
            a for fold in folds for a in examine(fit_linear(lessons_for(labels, fold, recipe)), labels, fold)
        ]
        marks = Marks(labels.classes, answers_of(sittings), defect_kinds)
        for name, each in (("unseen_places", marks), ("linear_baseline", replace(marks, answers=linear))):
            result[name] = each.as_json(prior) | each.over_places()
        done = [sitting.result() for sitting in sittings]
        calibration = Calibration(marks.temperature, prior)
        budgeted = _false_cases(workshop, labels, done, calibration, recipe, defect_kinds)
        result["unseen_places"] |= budgeted | {
            "raised_share": Witness(marks, replace(calibration, threshold=budgeted["doubt"])).raised_share,
            "temperature": marks.temperature,
            "reliability": marks.reliability(),
            "unlabelled_used": done[0].fitted.unlabelled_used,
        }
    result["paper_protocol"] = Marks(labels.classes, papers.result(), defect_kinds).as_json(None)
    result["unlabelled_sweep"] = [
        {"unlabelled_share": share} | asdict(Marks(labels.classes, answers_of(each)).balanced_accuracy)
        for share, each in swept.items()
    ]
    return result


def _false_cases(
    workshop: Workshop,
    labels: Labels,
    sittings: Sequence[Sitting],
    calibration: Calibration,
    recipe: Recipe,
    defect_kinds: Collection[str],
) -> dict[str, Any]:
    """Each fold's track is judged at the doubt that the other folds' track asks for."""
    parts = []
    for sitting in (each for each in sittings if each.fold.held_track.any()):
        found = false_cases.survey(
            InferenceModel(sitting.fitted.model, workshop.device), labels, sitting.fold.held_track
        )
        parts.append(false_cases.exposure(found, labels, calibration, labels.classes, defect_kinds))
    doubts = [
        Exposure.total(parts[:at] + parts[at + 1 :] or parts).doubt_for(recipe.false_cases_per_week)
        for at in range(len(parts))
    ]
    total = Exposure.total(parts)
    return {
        "false_cases_per_week": sum(map(Exposure.cases, parts, doubts)) / total.weeks,
        "weeks": total.weeks,
        "doubt": total.doubt_for(recipe.false_cases_per_week),
        "false_cases_by_doubt": list(
            zip(DOUBTS.tolist(), (total.raised / total.weeks).tolist(), strict=True)
        )[::4],
    }
