"""The DAS paper's own test: balance all images, split them at random, and hide half of the training labels.

A random split puts images of every place into both the training set and the test set. The paper's test
therefore measures how well places are remembered, and gives a high score even when the defects leave no trace
in the data.
"""

from concurrent.futures import Future

import numpy as np

from models.classifier import images
from models.classifier.inference import InferenceModel
from slabwatch.arrays import F32, Ints
from slabwatch.site.training_recipe import Recipe
from ssl_training.data.dataset import Dataset
from ssl_training.data.labelled_places import TRAINING_WIDTH
from ssl_training.data.labels import Labels
from ssl_training.data.sampling import balanced_images, healthy_cells
from ssl_training.evaluation.cross_validation import PlacePredictions
from ssl_training.training.fit_pool import FitPool
from ssl_training.training.loop import FittedModel
from ssl_training.training.task import sampler_of

IMAGES_PER_CLASS = 1500
TEST_SHARE = 0.2
UNLABELLED_SHARE = 0.5


def random_split(count: int, test_share: float, rng: np.random.Generator) -> list[Ints]:
    """Split `count` images at random into test, unlabelled and labelled ones, and return their indices."""
    tested = round(test_share * count)
    return np.split(rng.permutation(count), [tested, tested + round(UNLABELLED_SHARE * (count - tested))])


def predictions_by_class(names: list[str], classes: Ints, logits: F32) -> list[PlacePredictions]:
    """Group test images' logits (image, class) by their true classes, since they are of no one place."""
    return [PlacePredictions(names[each], np.nan, logits[classes == each]) for each in np.unique(classes)]


def run_paper_protocol(fit_pool: FitPool, labels: Labels, recipe: Recipe) -> Future[list[PlacePredictions]]:
    """Start a fit by the paper's protocol. The result has one set of test predictions for each class."""
    rng = np.random.default_rng(recipe.seed)
    healthy = healthy_cells(labels.healthy)
    balanced = balanced_images(labels, labels.places, healthy, recipe.balancer, IMAGES_PER_CLASS, 1, rng)
    test, unlabelled, labelled = map(balanced.part, random_split(len(balanced.classes), TEST_SHARE, rng))
    dataset = Dataset(
        labels.classes,
        labelled,
        sampler_of(labelled.strips[labelled.classes == 0]),
        sampler_of(unlabelled.strips),
    )

    def score_held_out(fitted: FittedModel) -> list[PlacePredictions]:
        logits = InferenceModel(fitted.model, fit_pool.device)(
            test.strips[..., images.middle(images.WIDTH, TRAINING_WIDTH)]
        )
        return predictions_by_class(labels.classes, test.classes, logits)

    return fit_pool.fit(recipe, lambda: dataset, score_held_out)
