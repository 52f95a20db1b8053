"""Whether a change is unlike every one seen in training.

A network names whatever it is shown, most confidently when that is furthest from all it knows. So this is
judged outside it: the change is fitted, at any strength, to each known one, and what is left over is weighed
against the noise of healthy track.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from models import images
from slabwatch.arrays import F32

LIKENESS = 0.08
"""The share of a change's power by which two places of one kind are expected to differ."""


def change_db(strips: NDArray[np.floating]) -> F32:
    """(image, band × point): the three trains' mean change."""
    mean = np.nan_to_num(strips[:, :, images.RELATIVE].astype(np.float32)).mean(axis=1)
    return np.asarray(mean.reshape(len(strips), mean.shape[1] * mean.shape[2]))


@dataclass(frozen=True)
class Novelty:
    whitening: F32
    """(band × point, component): gives healthy track a power of about 1."""
    templates: F32
    """(component, template), each of length 1."""
    limit: F32
    """One number: the strangeness beyond which a change is unknown."""

    def strangeness(self, changes_db: F32) -> F32:
        white = changes_db @ self.whitening
        explained = (white @ self.templates).max(axis=1, initial=0) ** 2
        return np.asarray(((white**2).sum(axis=1) - explained) / (1 + LIKENESS * explained))
