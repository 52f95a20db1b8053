"""Runs the DAS paper's recipe under the paper's own protocol, and on unseen places."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from models.classifier.images import TRAINS
from models.classifier.inference import CPU_IMAGES
from models.classifier.model import NETWORKS
from models.classifier.networks.layers import IMAGE_SHAPE
from slabwatch.arrays import F32, Ints
from slabwatch.errors import SlabwatchError
from slabwatch.site.ledger import NO_EVENT
from slabwatch.site.training_recipe import Recipe
from ssl_training.data.balancers import balance
from ssl_training.data.folds import FOLDS, Fold, kinds_to_hold_out, make_folds, no_hold_out
from ssl_training.data.labelled_places import evenly_spaced
from ssl_training.evaluation import false_cases
from ssl_training.evaluation.cross_validation import IMAGES_PER_PLACE, PlacePredictions
from ssl_training.evaluation.evaluate import describe
from ssl_training.evaluation.metrics import ClassificationMetrics
from ssl_training.evaluation.paper_protocol import (
    TEST_SHARE,
    predictions_by_class,
    random_split,
)
from ssl_training.paper import augment
from ssl_training.paper.measured_images import MeasuredImages
from ssl_training.training.fit_pool import FitPool
from ssl_training.training.loop import seeded, train
from ssl_training.training.task import plain_task

MAX_IMAGES_PER_CLASS = 6853
"""The size of each class in the paper's Table 2. A larger class is thinned, to bound the work."""


@dataclass(frozen=True)
class BalancedSet:
    """Scaled and balanced images (image, train, point), with the amplitudes that became 0 and 1."""

    images: F32
    classes: Ints
    class_count: int
    low: float
    high: float

    @classmethod
    def of(cls, measured: MeasuredImages, fold: Fold, recipe: Recipe, rng: np.random.Generator) -> Self:
        """Scale a fold's training images by min-max (the paper's Eq. 1), and bring every class to the size of
        the commonest kind.
        """
        cells = measured.cells_by_class(fold.train_places, fold.train_track)
        if not len(cells[0]) or not any(map(len, cells[1:])):
            raise SlabwatchError(
                "too little to train the DAS paper's recipe on: it takes unlisted track and a listed place"
                f" that {TRAINS * (recipe.interval + 1)} trains have passed on one track;"
                " let the daemon run longer, or replay more recordings"
            )
        size = min(max(map(len, cells[1:])), MAX_IMAGES_PER_CLASS)
        thinned = [rng.permutation(each)[:size] for each in cells]
        images = measured.cut_cells(np.concatenate(thinned))
        low, high = float(images.min()), float(images.max())
        classes = np.repeat(np.arange(len(cells)), list(map(len, thinned)))
        rows = (images.reshape(len(images), -1) - low) / (high - low)
        rows, classes = balance(recipe.balancer, rows, classes, size, rng)
        return cls(rows.reshape(-1, *images.shape[1:]), classes, len(cells), low, high)

    def scale(self, images: F32) -> F32:
        return (images - self.low) / (self.high - self.low)


def evaluate(
    fit_pool: FitPool, measured: MeasuredImages, recipe: Recipe, defect_kinds: Collection[str]
) -> dict[str, Any]:
    """Evaluate the paper's recipe, and return the figures under the keys of `slabwatch evaluate --json`."""
    labels = measured.labels
    result = describe(labels, recipe, defect_kinds)
    at_random = fit_pool.submit(partial(under_its_protocol, measured, recipe, fit_pool.device))
    folds = make_folds(labels, FOLDS, recipe.seed) if kinds_to_hold_out(labels) else []
    by_fold = [
        fit_pool.submit(partial(on_unseen_places, measured, recipe, fit_pool.device, fold)) for fold in folds
    ]
    result["paper_protocol"] = ClassificationMetrics(
        labels.classes, at_random.result(), defect_kinds
    ).as_json(None)
    if folds:
        unseen = ClassificationMetrics(
            labels.classes, [each for fold in by_fold for each in fold.result()], defect_kinds
        )
        result["unseen_places"] = unseen.as_json(false_cases.prevalence(labels)) | unseen.over_places()
    return result


def under_its_protocol(
    measured: MeasuredImages, recipe: Recipe, device: torch.device, advance: Callable[[float], None]
) -> list[PlacePredictions]:
    """Scale and balance all the images, and then test on a random fifth, made-up images included."""
    rng = np.random.default_rng(recipe.seed)
    balanced = BalancedSet.of(measured, no_hold_out(measured.labels), recipe, rng)
    test, unlabelled, labelled = random_split(len(balanced.classes), TEST_SHARE, rng)
    score = _fit(balanced, labelled, unlabelled, recipe, device, advance)
    return predictions_by_class(measured.labels.classes, balanced.classes[test], score(balanced.images[test]))


def on_unseen_places(
    measured: MeasuredImages,
    recipe: Recipe,
    device: torch.device,
    fold: Fold,
    advance: Callable[[float], None],
) -> list[PlacePredictions]:
    """Scale and balance only the fold's training images, and test on what the fold holds out."""
    rng = np.random.default_rng(recipe.seed)
    balanced = BalancedSet.of(measured, fold, recipe, rng)
    _, unlabelled, labelled = random_split(len(balanced.classes), 0, rng)
    score = _fit(balanced, labelled, unlabelled, recipe, device, advance)
    healthy = evenly_spaced(measured.cells_by_class([], fold.held_out_track)[0], MAX_IMAGES_PER_CLASS)
    tests = [(place.kind, place.chainage_m, place.cells(IMAGES_PER_PLACE)) for place in fold.held_out]
    return [
        PlacePredictions(kind, chainage_m, score(balanced.scale(measured.cut_cells(cells))))
        for kind, chainage_m, cells in [*tests, (NO_EVENT, np.nan, healthy)]
        if len(cells)
    ]


def _folded(images: Tensor) -> Tensor:
    return images.reshape(len(images), TRAINS, *IMAGE_SHAPE)


def _fit(
    balanced: BalancedSet,
    labelled: Ints,
    unlabelled: Ints,
    recipe: Recipe,
    device: torch.device,
    advance: Callable[[float], None],
) -> Callable[[F32], F32]:
    """Train a network on the given images of the set, and return the function that gives its logits."""
    images = balanced.images
    task = plain_task(
        images[labelled],
        balanced.classes[labelled],
        balanced.class_count,
        images[unlabelled],
        augment.weak,
        augment.STRONG,
        _folded,
    )
    with seeded(recipe.seed):
        network = NETWORKS[recipe.network](TRAINS, balanced.class_count)
    train(nn.ModuleList([network]), recipe, task, device, advance)

    def score(images: F32) -> F32:
        batches = torch.split(torch.tensor(images, device=device), CPU_IMAGES)
        return torch.cat([network(_folded(batch)) for batch in batches]).cpu().numpy()

    return score
