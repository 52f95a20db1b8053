"""A task is all that the training loop needs to know about one kind of data.

The loop itself knows nothing of track, so the same loop also runs the DAS paper's recipe, and can be checked
on public data.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from slabwatch.arrays import F32, Ints
from ssl_training.data.dataset import Sampler
from ssl_training.training.augment import TensorRng
from ssl_training.training.ctaugment import Operation

Augmentation = Callable[[Tensor, TensorRng], Tensor]


@dataclass(frozen=True)
class Task:
    """The images to learn from, and the ways in which they may be altered without changing their class."""

    labelled: tuple[NDArray[Any], ...]
    """The labelled images, their classes, and any further arrays by image that `augment_labelled` takes."""
    hosts: Sampler
    """Draws the backgrounds onto which `augment_labelled` may move what the labelled images show."""
    augment_labelled: Callable[..., Tensor]
    """Takes a batch of labelled images, their further arrays, as many hosts and the random generator."""
    unlabelled: Sampler | None
    unlabelled_shares: Sequence[float]
    """The assumed share of each class in an unlabelled batch."""
    weak: Augmentation
    strong: Sequence[Operation]
    """The operations among which CTAugment chooses."""
    network_input: Callable[[Tensor], Tensor]
    """Turns a batch of augmented images into the form that the networks take."""


def plain_task(
    images: F32,
    classes: Ints,
    class_count: int,
    unlabelled: F32,
    weak: Augmentation,
    strong: Sequence[Operation],
    network_input: Callable[[Tensor], Tensor] = lambda images: images,
) -> Task:
    """A task as FixMatch's paper has it: fixed sets of images, balanced classes, and weak augmentation alone
    for the labelled images.
    """
    return Task(
        labelled=(images, classes),
        hosts=lambda rng, count: np.empty(0, np.float32),
        augment_labelled=lambda images, hosts, rng: weak(images, rng),
        unlabelled=sampler_of(unlabelled) if len(unlabelled) else None,
        unlabelled_shares=[1 / class_count] * class_count,
        weak=weak,
        strong=strong,
        network_input=network_input,
    )


def sampler_of(images: F32) -> Sampler:
    """A sampler that draws evenly from a fixed set of images."""
    return lambda rng, count: images[rng.integers(len(images), size=count)]
