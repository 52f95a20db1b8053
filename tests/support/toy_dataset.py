"""A tiny made-up data set that any working training loop can learn."""

import numpy as np

from models.classifier import images
from ssl_training.data.dataset import Lessons, Pool
from ssl_training.data.labelled_places import WIDE


def bumps(count: int, bands: int, rng: np.random.Generator) -> Pool:
    """Noise, and in two classes of three a narrow or a wide rise."""
    classes, offsets = rng.integers(3, size=count), np.arange(WIDE) - WIDE / 2
    shapes = np.array([0 * offsets, 5 * np.exp(-((offsets / 3) ** 2)), 4 * np.exp(-((offsets / 9) ** 2))])
    signatures = np.tile(shapes[classes, None, None].astype(np.float32), (1, images.TRAINS, bands, 1))
    noise = 2 * rng.standard_normal((count, images.TRAINS, images.VIEWS, bands, WIDE), np.float32)
    return Pool(noise + signatures[:, :, None], classes, signatures, np.ones(count, bool))


def toy_lessons(bands: int = 3) -> tuple[Lessons, Pool]:
    """And images to test on."""
    rng = np.random.default_rng(0)
    pool, test = bumps(1500, bands, rng), bumps(600, bands, rng)
    stored = pool.strips.astype(np.float16)
    healthy = stored[pool.classes == 0]
    draws = [lambda rng, count, among=among: rng.choice(among, count) for among in (healthy, stored)]
    return Lessons(["no_event", "crevice", "cracking"], pool, *draws), test
