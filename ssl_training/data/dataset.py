"""What the training loop is given."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from slabwatch.arrays import F32, Bools, Ints

Draw = Callable[[np.random.Generator, int], NDArray[np.floating]]
"""Gives that many wide strips at random."""


@dataclass(frozen=True)
class Pool:
    """Labelled images, whose number does not grow with the history."""

    strips: F32
    """(image, train, view, band, point), wide."""
    classes: Ints
    signatures: F32
    """(image, train, band, point): the change that its place made; 0 for healthy track."""
    movable: Bools
    """Whether that change is known, so that it can be told from the place's own coupling."""

    def part(self, which: Ints) -> "Pool":
        return Pool(*(array[which] for array in vars(self).values()))


@dataclass(frozen=True)
class Lessons:
    classes: list[str]
    labelled: Pool
    healthy: Draw
    unlabelled: Draw | None
