"""A tiny made-up data set that any working training loop can learn."""

import numpy as np

from models.classifier import images
from ssl_training.data.dataset import Dataset, LabelledImages
from ssl_training.data.labelled_places import TRAINING_WIDTH


def bumps(count: int, bands: int, rng: np.random.Generator) -> LabelledImages:
    """Strips of noise, to which the second class adds a narrow rise and the third class a wide one."""
    classes, offsets = rng.integers(3, size=count), np.arange(TRAINING_WIDTH) - TRAINING_WIDTH / 2
    shapes = np.array([0 * offsets, 5 * np.exp(-((offsets / 3) ** 2)), 4 * np.exp(-((offsets / 9) ** 2))])
    signatures = np.tile(shapes[classes, None, None].astype(np.float32), (1, images.TRAINS, bands, 1))
    noise = 2 * rng.standard_normal((count, images.TRAINS, images.VIEWS, bands, TRAINING_WIDTH), np.float32)
    return LabelledImages(noise + signatures[:, :, None], classes, signatures, np.ones(count, bool))


def toy_dataset(bands: int = 3) -> tuple[Dataset, LabelledImages]:
    """A dataset to train on, and separate images to test on."""
    rng = np.random.default_rng(0)
    pool, test = bumps(1500, bands, rng), bumps(600, bands, rng)
    stored = pool.strips.astype(np.float16)
    healthy = stored[pool.classes == 0]
    draws = [lambda rng, count, among=among: rng.choice(among, count) for among in (healthy, stored)]
    return Dataset(["no_event", "crevice", "cracking"], pool, *draws), test
