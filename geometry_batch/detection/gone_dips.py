"""Tells a crest that has grown from a dip that has gone, by which run looks more like ordinary track.

Both give the same change in level. But an arch makes ordinary track unusual, and a dip that goes makes
unusual track ordinary. The track's own waves are mostly longer than an arch, so the levels are *whitened*
first: each wavelength counts in inverse proportion to the track's power there.
"""

import numpy as np
from scipy import fft
from scipy.linalg import toeplitz

from geometry_batch.detection.shape_fit import AROUND, POINT_M, THIN, around, local_deviation
from geometry_batch.signals import BLOCK, correlated, usual_power
from geometry_batch.training.planted_arches import CHORD_M, seen_shape
from slabwatch.arrays import F32, Bools, Ints

LENGTHS_M = (7, 4, 5, 6, 8, 10, 12, 14)
"""The lengths of the humps that are tried. The track's roughness is measured with the first."""
POWER_FLOOR = 0.01
"""This share of the greatest power is added at every wavelength, so that none counts without limit."""
LEVEL_TAILS = 4
"""The degrees of freedom of the Student's t distribution that describes ordinary track. Its tails are long,
because real track has sharp faults, such as welds.
"""


class OrdinaryTrack:
    """What the reference's levels are usually like: their spectrum, and their roughness along the line."""

    def __init__(self, reference_mm: F32, known: Bools, has_chord: bool) -> None:
        """Both arrays are indexed by rail and point, and `known` marks where the runs were compared."""
        rails = known.sum(axis=0, dtype=np.float32)
        self._known, self._rails = known, rails.clip(1)
        self._level_mm = self._mean(reference_mm)
        power = usual_power(np.repeat(np.where(rails > 0, self._level_mm, np.float32(np.nan)), THIN, axis=1))
        power = power[: BLOCK // THIN // 2 + 1].astype(np.float64)
        covariance = toeplitz(fft.irfft(power / power.max())[: len(AROUND)])
        humps = [
            seen_shape("hump", length_m, AROUND * POINT_M + offset_m, CHORD_M * has_chord)
            for offset_m in (0, -0.35, 0.35)
            for length_m in LENGTHS_M
        ]
        filters = np.linalg.solve(covariance + POWER_FLOOR * np.eye(len(AROUND)), np.transpose(humps)).T
        filters /= np.sqrt((filters * humps).sum(axis=1, keepdims=True))
        spread = np.sqrt((filters @ covariance * filters).sum(axis=1))
        self._filters, self._spread = filters.astype(np.float32), spread / spread[0]
        self._roughness = local_deviation(correlated(self._level_mm, self._filters[0])[0], rails > 0)

    def gone_dip_odds(self, change_mm: F32, points: Ints, sign: int) -> F32:
        """Return the log of how much likelier each crest's levels are if a dip has gone than if it has grown.

        `change_mm` is indexed by rail and point. `sign` is -1 if the runs are exchanged, and otherwise 1.
        """
        levels, rises = (
            around(each, points)[0] @ self._filters.T for each in (self._level_mm, self._mean(change_mm))
        )
        best = np.arange(len(points)), (sign * rises).argmax(axis=1)
        scale = LEVEL_TAILS * (self._roughness[points] * self._spread[best[1]]) ** 2 + 1e-3
        ratio = (scale + levels[best] ** 2) / (scale + (levels + rises)[best] ** 2)
        return np.asarray(sign * (LEVEL_TAILS + 1) / 2 * np.log(ratio), np.float32)

    def _mean(self, values: F32) -> F32:
        """Average the compared rails of values (indexed by rail and point), keeping the first axis."""
        mean: F32 = (values * self._known).sum(axis=0, keepdims=True) / self._rails
        return mean
