"""Whether a change is unlike every one seen in training.

A network names whatever it is shown, most confidently when that is furthest from all it knows. So this is
judged outside it: the change is fitted, at any strength, to each known one, and what is left over is weighed
against the noise of healthy track.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from models.classifier import images
from slabwatch.arrays import F32, Bools


def change_db(strips: NDArray[np.floating]) -> F32:
    """(image, band × point): the three trains' mean change."""
    mean = np.nan_to_num(strips[:, :, images.RELATIVE].astype(np.float32)).mean(axis=1)
    return np.asarray(mean.reshape(len(strips), mean.shape[1] * mean.shape[2]))


@dataclass(frozen=True)
class Novelty:
    whitening: F32
    """(band × point, component)."""
    templates: F32
    """(component, template), each of length 1."""
    tolerance: F32
    """The power that noise leaves over; and the share of a change's own by which one kind's places differ."""

    def fit(self, changes_db: F32) -> tuple[F32, F32]:
        """The power of each change that the best template explains, and the power that it leaves."""
        white = changes_db @ self.whitening
        explained = (white @ self.templates).max(axis=1, initial=0) ** 2
        return explained, (white**2).sum(axis=1) - explained

    def is_strange(self, changes_db: F32) -> Bools:
        explained, left = self.fit(changes_db)
        return np.asarray(left > self.tolerance[0] + self.tolerance[1] * explained)
