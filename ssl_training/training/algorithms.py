"""What each algorithm makes of unlabelled images.

A loss takes the `guess` on an image's weak view, which has no gradient, and the `logits` of its strong view.
Both are (member, image, class). It gives each (member, image)'s loss, and whether that image is used.
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from slabwatch.site.training_recipe import Algorithm

FIXMATCH_CONFIDENCE = 0.95
UDA_CONFIDENCE, UDA_TEMPERATURE = 0.8, 0.4


def cross_entropy(logits: Tensor, classes: Tensor) -> Tensor:
    return -logits.log_softmax(dim=-1).gather(-1, classes.expand(logits.shape[:-1])[..., None])[..., 0]


def fixmatch(guess: Tensor, logits: Tensor) -> tuple[Tensor, Tensor]:
    confidence, pseudo_label = guess.softmax(dim=-1).max(dim=-1)
    return cross_entropy(logits, pseudo_label), confidence >= FIXMATCH_CONFIDENCE


def uda(guess: Tensor, logits: Tensor) -> tuple[Tensor, Tensor]:
    sharpened = (guess / UDA_TEMPERATURE).log_softmax(dim=-1)
    divergence = (sharpened.exp() * (sharpened - logits.log_softmax(dim=-1))).sum(dim=-1)
    return divergence, guess.softmax(dim=-1).amax(dim=-1) >= UDA_CONFIDENCE


def tri_training(guess: Tensor, logits: Tensor) -> tuple[Tensor, Tensor]:
    """Each of three networks learns what the other two agree on."""
    calls = guess.argmax(dim=-1)
    one, other = calls.roll(1, 0), calls.roll(2, 0)
    return cross_entropy(logits, one), one == other


def consistency(guess: Tensor, logits: Tensor) -> tuple[Tensor, Tensor]:
    """The DAS paper's Eq. 2: the squared difference between two views' predictions."""
    error = (logits.softmax(dim=-1) - guess.softmax(dim=-1)).square().sum(dim=-1)
    return error, torch.ones_like(error, dtype=torch.bool)


@dataclass(frozen=True)
class Method:
    unlabelled_loss: Callable[[Tensor, Tensor], tuple[Tensor, Tensor]] | None
    members: int = 1


METHODS: dict[Algorithm, Method] = {
    "supervised": Method(None),
    "fixmatch": Method(fixmatch),
    "uda": Method(uda),
    "tri_training": Method(tri_training, members=3),
    "consistency": Method(consistency),
}
