"""The DAS paper's own test: balance everything, split at random, and strip half of the training labels.

Every place is on both sides of that split, so it measures memory of places, and passes data with no signal.
"""

from concurrent.futures import Future

import numpy as np

from models.classifier import images
from models.classifier.inference import InferenceModel
from slabwatch.arrays import F32
from slabwatch.site.training_recipe import Recipe
from ssl_training.data.dataset import Draw, Lessons
from ssl_training.data.labelled_places import WIDE
from ssl_training.data.labels import Labels
from ssl_training.data.sampling import balanced_pool, healthy_cells
from ssl_training.evaluation.cross_validation import Answer
from ssl_training.training.fit_pool import Workshop
from ssl_training.training.loop import Fitted

IMAGES_PER_CLASS = 1500
TEST_SHARE, UNLABELLED_SHARE = 0.2, 0.5


def sit_papers_test(workshop: Workshop, labels: Labels, recipe: Recipe) -> Future[list[Answer]]:
    """An answer for each class."""
    rng, healthy = np.random.default_rng(recipe.seed), healthy_cells(labels.healthy)
    pool = balanced_pool(labels, labels.places, healthy, recipe.balancer, IMAGES_PER_CLASS, 1, rng)
    tested = round(TEST_SHARE * len(pool.classes))
    stripped = round(UNLABELLED_SHARE * (len(pool.classes) - tested))
    test, unlabelled, labelled = map(
        pool.part, np.split(rng.permutation(len(pool.classes)), [tested, tested + stripped])
    )
    lessons = Lessons(
        labels.classes, labelled, _among(labelled.strips[labelled.classes == 0]), _among(unlabelled.strips)
    )

    def sit(fitted: Fitted) -> list[Answer]:
        logits = InferenceModel(fitted.model, workshop.device)(
            test.strips[..., images.middle(images.WIDTH, WIDE)]
        )
        return [
            Answer(labels.classes[each], np.nan, logits[test.classes == each])
            for each in np.unique(test.classes)
        ]

    return workshop.fit(recipe, lambda: lessons, sit)


def _among(strips: F32) -> Draw:
    return lambda rng, count: strips[rng.integers(len(strips), size=count)]
