"""Putting a model to places that it has not seen."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from models.classifier.inference import InferenceModel
from models.preprocessing.grid import FRAGMENTS
from slabwatch.arrays import F32, Bools, Ints
from slabwatch.site.ledger import NO_EVENT
from slabwatch.site.training_recipe import Recipe
from ssl_training.data.folds import BLOCK_M, Fold
from ssl_training.data.labelled_places import Place, evenly
from ssl_training.data.labels import Labels
from ssl_training.data.sampling import lessons_for
from ssl_training.data.scan_history import History
from ssl_training.training.fit_pool import Workshop
from ssl_training.training.loop import Fitted

Score = Callable[[NDArray[np.floating]], F32]
"""Strips to (image, class) logits."""

ABSENT = -1e3
"""The logit of a class that is ruled out."""
IMAGES_PER_PLACE = 100
MOST_BLOCKS = 30
AT_ONCE = 2000


@dataclass(frozen=True)
class Answer:
    """What a model said of one place, or of one block of healthy track."""

    kind: str
    chainage_m: float
    logits: F32


@dataclass(frozen=True)
class Sitting:
    fold: Fold
    fitted: Fitted
    answers: list[Answer]


def score_cells(score: Score, history: History, cells: Ints) -> F32:
    parts = np.array_split(cells, 1 + len(cells) // AT_ONCE)
    return np.concatenate([score(history.cut_cells(part)) for part in parts])


def answers_at(score: Score, history: History, places: Sequence[Place]) -> list[Answer]:
    """Each from the fragment that holds the place, as the daemon would see it."""
    return [
        Answer(place.kind, place.chainage_m, score_cells(score, history, place.cells(IMAGES_PER_PLACE)))
        for place in places
    ]


def examine(score: Score, labels: Labels, fold: Fold) -> list[Answer]:
    answers = answers_at(score, labels.history, fold.held)
    block = labels.chainage_m // BLOCK_M
    for each in evenly(np.unique(block[fold.held_track]).astype(np.int64), MOST_BLOCKS):
        cells = _some_healthy(labels, fold.held_track & (block == each))
        answers.append(Answer(NO_EVENT, (each + 0.5) * BLOCK_M, score_cells(score, labels.history, cells)))
    return answers


def _some_healthy(labels: Labels, track: Bools) -> Ints:
    cells = np.flatnonzero(labels.healthy & labels.by_scan(track))
    return evenly(cells[np.argsort(cells % FRAGMENTS, kind="stable")], 2 * IMAGES_PER_PLACE)


def cross_validate(
    workshop: Workshop, labels: Labels, recipe: Recipe, folds: Sequence[Fold]
) -> list[Future[Sitting]]:
    def sit(fold: Fold, fitted: Fitted) -> Sitting:
        return Sitting(fold, fitted, examine(InferenceModel(fitted.model, workshop.device), labels, fold))

    return [
        workshop.fit(recipe, partial(lessons_for, labels, fold, recipe), partial(sit, fold)) for fold in folds
    ]


def answers_of(sittings: Sequence[Future[Sitting]]) -> list[Answer]:
    return [each for sitting in sittings for each in sitting.result().answers]
