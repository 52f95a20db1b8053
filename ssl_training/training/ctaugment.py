"""CTAugment (Berthelot et al., 2020): it learns how strong each operation may be before the class is lost."""

import torch
from torch import Tensor

from ssl_training.training.augment import STRONG, Dice

BINS, DEPTH = 6, 2
DECAY = 0.99
KEPT = 0.8
"""Of an operation's best weight. Bins below this are tried on labelled probes only."""


class CTAugment:
    def __init__(self, dice: Dice) -> None:
        self._dice = dice
        self.weights = torch.ones(len(STRONG), BINS, device=dice.device)

    def __call__(self, strips: Tensor, probes: int) -> tuple[Tensor, Tensor]:
        """The strips after two operations each, and their (image, operation, bin) choices, as 0 or 1.

        The last `probes` of them draw their bins evenly.
        """
        dice, count = self._dice, len(strips)
        draws = dice.uniform(count, len(STRONG))
        chosen = draws >= draws.topk(DEPTH, dim=1).values[:, -1:]
        kept = self.weights * (self.weights >= KEPT * self.weights.amax(dim=1, keepdim=True))
        probing = torch.arange(count, device=dice.device) >= count - probes
        odds = torch.where(probing[:, None, None], 1.0, kept)
        bins = (odds / -dice.uniform(*odds.shape, between=(1e-9, 1 - 1e-6)).log()).argmax(dim=2)
        strengths = chosen * (bins + dice.uniform(*bins.shape)) / BINS
        for operation, strength in zip(STRONG, strengths.T, strict=True):
            strips = operation(strips, strength, dice)
        return strips, (
            (bins[..., None] == torch.arange(BINS, device=dice.device)) & chosen[..., None]
        ).float()

    def learn(self, choices: Tensor, right: Tensor) -> None:
        """`right` is each probe's probability of its own class, which equals 1 − ½‖p − y‖₁."""
        tries = choices.sum(dim=0)
        mean = (choices * right[:, None, None]).sum(dim=0) / tries.clamp(min=1)
        self.weights.lerp_(mean, 1 - DECAY**tries)
