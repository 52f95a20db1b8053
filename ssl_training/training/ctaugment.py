"""CTAugment (Berthelot et al., 2020), which learns how strongly an image can be altered before the network no
longer recognises its class.
"""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from ssl_training.training.augment import TensorRng

Operation = Callable[[Tensor, Tensor, TensorRng], Tensor]
"""A strong augmentation, which takes images and a strength for each, from 0 (no change) to 1."""

BINS = 6
"""Each augmentation's range of strength is divided into this many bins, and each bin has a learned weight."""
DEPTH = 2
"""How many augmentations are applied to each image."""
DECAY = 0.99
"""The share of a strength bin's weight that is kept each time that the bin is tested on a labelled image."""
MIN_WEIGHT_SHARE = 0.8
"""A bin of augmentation strength is used on unlabelled images only if its weight is at least this share of
the best bin's.
"""


class CTAugment:
    """Applies strong augmentations, and learns their safe strengths from *probes*, which are
    labelled images.
    """

    def __init__(self, operations: Sequence[Operation], rng: TensorRng) -> None:
        self._operations = operations
        self._tensor_rng = rng
        self.weights = torch.ones(len(operations), BINS, device=rng.device)

    def __call__(self, images: Tensor, probes: int) -> tuple[Tensor, Tensor]:
        """Augment the images, and return them with the choices made, as 0 or 1 by (image, operation, bin).

        The last `probes` images are labelled test images, whose strengths are drawn evenly from all bins, so
        that every bin goes on being tested.
        """
        rng = self._tensor_rng
        count = len(images)
        draws = rng.uniform(count, len(self._operations))
        chosen = draws >= draws.topk(DEPTH, dim=1).values[:, -1:]
        kept = self.weights * (self.weights >= MIN_WEIGHT_SHARE * self.weights.amax(dim=1, keepdim=True))
        probing = torch.arange(count, device=rng.device) >= count - probes
        odds = torch.where(probing[:, None, None], 1.0, kept)
        bins = (odds / -rng.uniform(*odds.shape, between=(1e-9, 1 - 1e-6)).log()).argmax(dim=2)
        strengths = chosen * (bins + rng.uniform(*bins.shape)) / BINS
        for operation, strength in zip(self._operations, strengths.T, strict=True):
            images = operation(images, strength, rng)
        return images, (
            (bins[..., None] == torch.arange(BINS, device=rng.device)) & chosen[..., None]
        ).float()

    def learn(self, choices: Tensor, right: Tensor) -> None:
        """Move each strength bin's weight towards how well the network classified the labelled images
        (probes) that were augmented at that strength.

        `right` is the probability that the network gave to each probe's true class, which equals the paper's
        1 − ½‖p − y‖₁.
        """
        tries = choices.sum(dim=0)
        mean = (choices * right[:, None, None]).sum(dim=0) / tries.clamp(min=1)
        self.weights.lerp_(mean, 1 - DECAY**tries)
