"""The semi-supervised algorithms, each of which is a loss on unlabelled images.

Each image is augmented twice, weakly and strongly. A loss takes the `weak_logits`, which carry no gradient,
and the `logits` of the strong view, both as (member, image, class). Tri-training's loss takes pseudo-labels
in place of the weak logits. Each loss function returns the loss of each (member, image), and whether that
image is to be used.
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from slabwatch.site.training_recipe import Algorithm
from ssl_training.training.tri_training import MEMBERS, NO_LABEL

FIXMATCH_CONFIDENCE = 0.95
"""FixMatch uses an image only if its likeliest class has this probability, as published."""
UDA_CONFIDENCE = 0.8
"""UDA uses an image only if its likeliest class has this probability, as published."""
UDA_TEMPERATURE = 0.4
"""UDA sharpens the prediction on a weakly augmented image by dividing its logits by this number, as
published.
"""


def cross_entropy(logits: Tensor, classes: Tensor) -> Tensor:
    """The cross-entropy of logits (..., image, class) against each image's class, as (..., image)."""
    return -logits.log_softmax(dim=-1).gather(-1, classes.expand(logits.shape[:-1])[..., None])[..., 0]


def fixmatch(weak_logits: Tensor, logits: Tensor) -> tuple[Tensor, Tensor]:
    """FixMatch: a confident prediction on a weakly augmented image becomes the label of its strongly
    augmented copy.
    """
    confidence, pseudo_label = weak_logits.softmax(dim=-1).max(dim=-1)
    return cross_entropy(logits, pseudo_label), confidence >= FIXMATCH_CONFIDENCE


def uda(weak_logits: Tensor, logits: Tensor) -> tuple[Tensor, Tensor]:
    """Unsupervised data augmentation: the sharpened prediction on a weakly augmented image is the target for
    its strongly augmented copy.
    """
    sharpened = (weak_logits / UDA_TEMPERATURE).log_softmax(dim=-1)
    divergence = (sharpened.exp() * (sharpened - logits.log_softmax(dim=-1))).sum(dim=-1)
    return divergence, weak_logits.softmax(dim=-1).amax(dim=-1) >= UDA_CONFIDENCE


def tri_training(pseudo_labels: Tensor, logits: Tensor) -> tuple[Tensor, Tensor]:
    """Tri-training: each of three networks learns the pseudo-labels (member, image) that it last accepted
    from the other two.
    """
    return cross_entropy(logits, pseudo_labels.clamp(min=0)), pseudo_labels != NO_LABEL


def consistency(weak_logits: Tensor, logits: Tensor) -> tuple[Tensor, Tensor]:
    """The DAS paper's Eq. 2: the squared difference between the predictions on an image's weakly and strongly
    augmented copies.
    """
    error = (logits.softmax(dim=-1) - weak_logits.softmax(dim=-1)).square().sum(dim=-1)
    return error, torch.ones_like(error, dtype=torch.bool)


@dataclass(frozen=True)
class AlgorithmParts:
    """An algorithm's loss on unlabelled images (None if it is supervised), and how many networks it
    trains.
    """

    unlabelled_loss: Callable[[Tensor, Tensor], tuple[Tensor, Tensor]] | None
    members: int = 1


METHODS: dict[Algorithm, AlgorithmParts] = {
    "supervised": AlgorithmParts(None),
    "label_propagation": AlgorithmParts(None),  # it labels whole places, before training begins
    "fixmatch": AlgorithmParts(fixmatch),
    "uda": AlgorithmParts(uda),
    "tri_training": AlgorithmParts(tri_training, members=MEMBERS),
    "consistency": AlgorithmParts(consistency),
}
