"""Novelty detection: whether a change in the track is unlike every defect that was seen in training.

A network gives a known name to whatever it is shown, and is often most confident on what is least familiar.
Whether a change is new to the model is therefore judged by a separate test, and not by the network. The test
scales each known defect's change to fit the new change, and calls the new change novel if what is left over
is too large beside the noise of healthy track.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from models.classifier import images
from slabwatch.arrays import F32, Bools


def change_db(strips: NDArray[np.floating]) -> F32:
    """Each strip's change from healthy track, averaged over its three trains, as (image, band × point)."""
    mean = np.nan_to_num(strips[:, :, images.RELATIVE].astype(np.float32)).mean(axis=1)
    return np.asarray(mean.reshape(len(strips), mean.shape[1] * mean.shape[2]))


@dataclass(frozen=True)
class Novelty:
    """The changes that known defects made, and how far a change may differ from them before it is novel."""

    whitening: F32
    """The matrix (band × point, component) that makes the noise of healthy track equal in all components."""
    templates: F32
    """The known defects' changes after whitening, as (component, template), each scaled to length 1."""
    tolerance: F32
    """Two numbers that limit how much of a change's power the best-fitting known defect may leave unexplained
    before the change is novel.

    The first is a fixed allowance for noise. The second is a share of the explained power, which allows for
    the differences among places of one kind.
    """

    def fit(self, changes_db: F32) -> tuple[F32, F32]:
        """For each change (image, band × point), the power that the best-fitting known defect explains, and
        the power that is left over.
        """
        white = changes_db @ self.whitening
        explained = (white @ self.templates).max(axis=1, initial=0) ** 2
        return explained, (white**2).sum(axis=1) - explained

    def is_novel(self, changes_db: F32) -> Bools:
        """For each change (image, band × point), whether no known defect explains it within the tolerance."""
        explained, left = self.fit(changes_db)
        return np.asarray(left > self.tolerance[0] + self.tolerance[1] * explained)
