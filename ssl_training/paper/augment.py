"""The augmentations of the DAS paper's section 4.1, on images (image, train, point) before they are folded.

The paper names kinds of augmentation, but gives no sizes, and does not say which of the weak ones it used.
They are mild here, and there is no flip, because only the fine shape of its 30 points tells a fragment from
the others.
"""

import torch
from torch import Tensor

from ssl_training.training import augment
from ssl_training.training.augment import TensorRng
from ssl_training.training.ctaugment import Operation

SHIFT_POINTS = 1
"""The furthest that the weak augmentation shifts an image."""
SCALE = 1.1
"""The largest factor by which the weak augmentation raises or lowers each train's amplitude."""


def weak(images: Tensor, rng: TensorRng) -> Tensor:
    """Shift and scale each image a little."""
    count, trains, _ = images.shape
    shifts = rng.uniform(count, between=(-SHIFT_POINTS, SHIFT_POINTS)).round()
    shifted = augment.moved(images, shifts, torch.ones_like(shifts))
    return torch.mul(shifted, SCALE ** rng.uniform(count, trains, 1, between=(-1, 1)))


def crop(images: Tensor, strength: Tensor, rng: TensorRng) -> Tensor:
    """Cut away up to a tenth of each image's points, and stretch the rest to the full length."""
    cut = strength / 10
    shifts = cut * images.shape[-1] * rng.uniform(len(images), between=(-0.5, 0.5))
    return augment.moved(images, shifts, 1 / (1 - cut))


def dropout(images: Tensor, strength: Tensor, rng: TensorRng) -> Tensor:
    """Drop up to a fifth of each image's points, and fill each with the point before it."""
    before = torch.cat([images[..., :1], images[..., :-1]], dim=-1)
    return torch.where(rng.uniform(*images.shape) < strength[:, None, None] / 5, before, images)


STRONG: tuple[Operation, ...] = (crop, augment.blur, dropout)
