"""Cross-validation: fits a model for each fold, and has it predict the places that the fold held out."""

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
from ssl_training.data.labelled_places import LabelledPlace, evenly_spaced
from ssl_training.data.labels import Labels
from ssl_training.data.sampling import make_dataset
from ssl_training.data.scan_history import ScanHistory
from ssl_training.evaluation.trial_cases import TrialCase, play_cases
from ssl_training.training.fit_pool import FitPool
from ssl_training.training.loop import FittedModel

ScoreFunction = Callable[[NDArray[np.floating]], F32]
"""A function that takes a batch of images of track, and returns each image's logit for each class."""

ABSENT_LOGIT = -1e3
"""The logit that is given to a class that must never be predicted."""
IMAGES_PER_PLACE = 100
"""A place is tested on at most this many images, and a block of healthy track on twice as many."""
MAX_BLOCKS = 30
"""At most this many blocks of healthy track are tested in each fold, to bound the work."""
IMAGES_PER_BATCH = 2000
"""At most this many strips are cut at once, to bound the memory."""


@dataclass(frozen=True)
class PlacePredictions:
    """A model's logits (image, class) at one place or block of healthy track, whose true class is `kind`."""

    kind: str
    chainage_m: float
    logits: F32


@dataclass(frozen=True)
class FoldResult:
    """The model that was fitted for one fold, and its predictions on what the fold held out."""

    fold: Fold
    fitted: FittedModel
    predictions: list[PlacePredictions]
    cases: list[TrialCase]


def score_cells(score: ScoreFunction, history: ScanHistory, cells: Ints) -> F32:
    """The logits (image, class) of the given cells, each of which is one fragment of one scan."""
    parts = np.array_split(cells, 1 + len(cells) // IMAGES_PER_BATCH)
    return np.concatenate([score(history.cut_cells(part)) for part in parts])


def predict_places(
    score: ScoreFunction, history: ScanHistory, places: Sequence[LabelledPlace]
) -> list[PlacePredictions]:
    """Score each place on images of the fragment that holds it, which is how the daemon would see it."""
    return [
        PlacePredictions(
            place.kind, place.chainage_m, score_cells(score, history, place.cells(IMAGES_PER_PLACE))
        )
        for place in places
    ]


def predict_held_out(score: ScoreFunction, labels: Labels, fold: Fold) -> list[PlacePredictions]:
    """Score the places and the blocks of healthy track that a fold holds out."""
    predictions = predict_places(score, labels.history, fold.held_out)
    block = labels.chainage_m // BLOCK_M
    for each in evenly_spaced(np.unique(block[fold.held_out_track]).astype(np.int64), MAX_BLOCKS):
        cells = _some_healthy(labels, fold.held_out_track & (block == each))
        predictions.append(
            PlacePredictions(NO_EVENT, (each + 0.5) * BLOCK_M, score_cells(score, labels.history, cells))
        )
    return predictions


def _some_healthy(labels: Labels, track: Bools) -> Ints:
    cells = np.flatnonzero(labels.healthy & labels.by_scan(track))
    return evenly_spaced(cells[np.argsort(cells % FRAGMENTS, kind="stable")], 2 * IMAGES_PER_PLACE)


def cross_validate(
    fit_pool: FitPool, labels: Labels, recipe: Recipe, folds: Sequence[Fold]
) -> list[Future[FoldResult]]:
    """Start one fit for each fold, and return at once with a future for each fold's result."""

    def score_held_out(fold: Fold, fitted: FittedModel) -> FoldResult:
        score = InferenceModel(fitted.model, fit_pool.device)
        cases = play_cases(score, labels.history, fold.held_out)
        return FoldResult(fold, fitted, predict_held_out(score, labels, fold), cases)

    return [
        fit_pool.fit(recipe, partial(make_dataset, labels, fold, recipe), partial(score_held_out, fold))
        for fold in folds
    ]


def held_out_predictions(fold_results: Sequence[Future[FoldResult]]) -> list[PlacePredictions]:
    """Wait for every fold, and join their predictions into one list."""
    return [each for fold_result in fold_results for each in fold_result.result().predictions]


def trial_cases(fold_results: Sequence[Future[FoldResult]]) -> list[TrialCase]:
    """Wait for every fold, and join their trial cases into one list."""
    return [each for fold_result in fold_results for each in fold_result.result().cases]
