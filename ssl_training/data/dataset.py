"""The dataset that the training loop takes: labelled images, and samplers of healthy and unlabelled ones."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from slabwatch.arrays import F32, Bools, Ints

Sampler = Callable[[np.random.Generator, int], NDArray[np.floating]]
"""A function that draws the given number of training strips at random."""


@dataclass(frozen=True)
class LabelledImages:
    """A fixed set of labelled training strips, whose size does not grow with the site's history."""

    strips: F32
    """Levels in dB as (image, train, view, band, point), wider than an image to leave room for
    augmentation.
    """
    classes: Ints
    signatures: F32
    """The change in dB that each image's defect made, as (image, train, band, point); 0 on healthy track."""
    movable: Bools
    """For each image, whether the change that its defect made is known, so that augmentation can move that
    change onto other track.
    """

    def arrays(self) -> tuple[F32, Ints, F32, Bools]:
        return self.strips, self.classes, self.signatures, self.movable

    @classmethod
    def joined(cls, parts: Sequence["LabelledImages"]) -> "LabelledImages":
        return cls(*map(np.concatenate, zip(*(part.arrays() for part in parts), strict=True)))

    def part(self, which: Ints) -> "LabelledImages":
        """The images at the given indices."""
        return LabelledImages(
            self.strips[which], self.classes[which], self.signatures[which], self.movable[which]
        )


@dataclass(frozen=True)
class Dataset:
    """All the data for training one network.

    The first of the `classes` is `no_event`, which is healthy track.
    """

    classes: list[str]
    labelled: LabelledImages
    healthy: Sampler
    unlabelled: Sampler | None
    pseudo_labelled_share: float | None = None
    """The share of the unlisted defects that are among the labelled images, or None if none is."""
