"""The rounds of tri-training (Zhou and Li, 2005), in which each of three networks is taught by the other two.

A network's pseudo-labelled set holds the unlabelled images on which the other two agree. Some of those labels
are wrong, so a new set is accepted only if it is larger than the last and is expected to hold fewer wrong
labels.
"""

import math
from dataclasses import dataclass

import numpy as np

from slabwatch.arrays import Ints

MEMBERS = 3
NO_LABEL = -1
"""The pseudo-label of an image that a network is not to learn from."""


@dataclass(frozen=True)
class AcceptedSet:
    """The estimated error rate and the size of a pseudo-labelled set. The defaults stand before the first."""

    error: float = 0.5
    size: int = 0

    def size_of_next(self, error: float, offered: int) -> int:
        """How many `offered` images the next set may hold at this error rate, or 0 to keep this set.

        A network soon gets every labelled image right, and the paper's strict inequality would then end the
        rounds. So a larger set with no estimated error may also replace another such set.
        """
        if error == 0:
            return offered if offered > self.size else 0
        if error >= self.error:
            return 0
        last_size = self.size or math.floor(error / (self.error - error) + 1)
        size = min(offered, math.ceil(self.error * last_size / error - 1))
        return size if size > last_size else 0


class TriTraining:
    """Keeps each network's pseudo-labels for a fixed pool of unlabelled images, as (member, image)."""

    def __init__(self, pool_size: int, rng: np.random.Generator) -> None:
        self._rng = rng
        self._accepted = [AcceptedSet()] * MEMBERS
        self.pseudo_labels = np.full((MEMBERS, pool_size), NO_LABEL)

    def next_round(self, on_labelled: Ints, classes: Ints, on_pool: Ints) -> list[int]:
        """Offer each network a new set, and return the networks that accepted theirs.

        `on_labelled` and `on_pool` are the classes that the networks predict, as (member, image). The error
        rate of two networks is estimated on the labelled images about which they agree.
        """
        updated = []
        for member in range(MEMBERS):
            one, other = member - 1, member - 2
            wrong = (on_labelled[one] != classes)[on_labelled[one] == on_labelled[other]]
            error = float(wrong.mean()) if len(wrong) else 1.0
            offered = np.flatnonzero(on_pool[one] == on_pool[other])
            if size := self._accepted[member].size_of_next(error, len(offered)):
                taken = self._rng.choice(offered, size, replace=False)
                self.pseudo_labels[member] = NO_LABEL
                self.pseudo_labels[member, taken] = on_pool[one, taken]
                self._accepted[member] = AcceptedSet(error, size)
                updated.append(member)
        return updated
