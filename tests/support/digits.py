"""Runs the training loop on scikit-learn's handwritten digits, with only a few of them labelled.

The 1,797 images of 8 × 8 are real, and come from the UCI set "Optical Recognition of Handwritten Digits", by
E. Alpaydin and C. Kaynak.
"""

from dataclasses import replace

import numpy as np
import torch
import torch.nn.functional as F
from sklearn.datasets import load_digits
from torch import nn

from models.classifier.networks.layers import convolution, dense
from slabwatch.site.training_recipe import Recipe
from ssl_training.training.algorithms import METHODS
from ssl_training.training.ctaugment import CTAugment
from ssl_training.training.loop import seeded, train
from ssl_training.training.task import plain_task

SIDE, CLASSES = 8, 10
TESTED = 600
"""How many images are kept for the test. They are not among the unlabelled ones."""
FULL_INK = 16


def network() -> nn.Module:
    return nn.Sequential(
        convolution((8, 8), 1, 16, (3, 3)),
        convolution((8, 8), 16, 32, (3, 3), stride=2),
        convolution((4, 4), 32, 64, (3, 3), stride=2),
        dense(64 * 2 * 2, CLASSES),
    )


def warped(images, reach, rng):
    """Apply a random affine map. `reach` (image, 2, 3) bounds how far each term departs from the identity."""
    matrices = torch.eye(2, 3) + reach * rng.uniform(len(images), 2, 3, between=(-1, 1))
    return F.grid_sample(images, F.affine_grid(matrices, images.shape, False), align_corners=False)


def weak(images, rng):
    return warped(images, torch.tensor([0.05, 0.05, 0.1]), rng)


def _per_image(values):
    return values.view(-1, 1, 1, 1)


def distort(images, strength, rng):
    return warped(images, strength[:, None, None] * torch.tensor([[0.3, 0.6, 0.3], [0.4, 0.2, 0.2]]), rng)


def thicken(images, strength, rng):
    """Make the strokes bolder or fainter."""
    return images.clamp(0, 1) ** _per_image(3 ** (strength * rng.signs(len(images))))


def noise(images, strength, rng):
    return images + 0.3 * _per_image(strength) * rng.normal(*images.shape)


def cut_out(images, strength, rng):
    """Blank a square of up to half the image's side."""
    near = (torch.arange(SIDE) - rng.uniform(len(images), 2, 1, between=(0, SIDE - 1))).abs()
    rows, columns = (near < SIDE / 4 * strength[:, None, None]).unbind(1)
    return images * ~(rows[:, None, :, None] & columns[:, None, None, :])


STRONG = (distort, thicken, noise, cut_out)


def augment_labelled(images, hosts, rng):
    """Augment the labelled images strongly too, so that no algorithm wins by its augmentation alone."""
    return CTAugment(STRONG, rng)(weak(images, rng), probes=0)[0]


def error(recipe: Recipe, labels_per_class: int | None) -> float:
    """The share of test images that are misread. With None, every training image has its label."""
    images, classes = load_digits(return_X_y=True)
    images = (images / FULL_INK).astype(np.float32).reshape(-1, 1, SIDE, SIDE)
    test, rest = np.split(np.random.default_rng(recipe.seed).permutation(len(images)), [TESTED])
    labelled = np.concatenate([rest[classes[rest] == each][:labels_per_class] for each in range(CLASSES)])
    unlabelled = np.setdiff1d(rest, labelled)
    task = plain_task(images[labelled], classes[labelled], CLASSES, images[unlabelled], weak, STRONG)
    task = replace(task, augment_labelled=augment_labelled)
    with seeded(recipe.seed):
        networks = nn.ModuleList(network() for _ in range(METHODS[recipe.algorithm].members))
    train(networks, recipe, task, torch.device("cpu"), lambda share: None)
    logits = sum(each(torch.from_numpy(images[test])) for each in networks)
    return float(np.mean(logits.argmax(dim=1).numpy() != classes[test]))
