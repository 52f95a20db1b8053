"""Label propagation: gives unlisted defects the kinds of the listed ones, by way of the places between them.

The other algorithms guess a label for each noisy image. But all of a place's trains show one defect, so here
a pseudo-label rests on the mean of hundreds of trains. Each place is joined to those whose changes are like
its own, and takes the kind of the listed place that a random walk over those joins would reach first (the
harmonic solution of Zhu, Ghahramani and Lafferty, 2003). A short listed defect can thus pass its kind to a
long one, if the line has defects of the lengths between.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

import numpy as np
from scipy.spatial.distance import pdist, squareform

from slabwatch.arrays import F64
from ssl_training.data.labelled_places import LabelledPlace

LENGTH_UNIT = 0.25
"""A difference of this much in the logarithm of the length counts as a distance of 1 between two places.

Each of the units is about as much as places of one kind differ.
"""
HOLLOW_UNIT = 0.15
"""The unit for the depth of a dip between two peaks, as a share of the higher peak."""
DROP_UNIT = 0.08
"""The unit for the fall in level beside the rise, as a share of the peak."""
DAILY_UNIT = 0.05
"""The unit for the amplitude of the daily cycle, as a share of the mean change."""
BAND_UNIT = 0.07
"""The unit for the share of the change that lies below each boundary between two frequency bands."""
EDGE_SHARES = (0.12, 0.72)
"""A point counts towards the length in part from the first share of the peak, and in full from the second."""
DROP_M = 6
"""The fall in level is averaged over the lowest this many metres."""
KERNEL_WIDTH = 1.3
"""The weight of a join falls to 1/e at this distance."""
GIVING_UP_WEIGHT = 0.003
"""A walk gives up with this weight at each step, so that a place unlike every other gets no label."""
LEAST_REACH = 0.5
"""A place is labelled only if at least this share of the walks from it reach a listed place."""
PRIOR_MASS = 0.3
"""Each kind is taken to have this many unlisted places beyond those whose walks reach it."""
CONFIDENCE = 0.6
"""A place is labelled only if one kind has this share of its walks, once the kinds are weighed equally."""


def pseudo_labelled(
    listed: Sequence[LabelledPlace], unlisted: Sequence[LabelledPlace]
) -> list[LabelledPlace]:
    """Return those of the unlisted places whose kind is clear, each with that kind.

    Only a listed place that was seen to appear can pass its kind on, because only its change is known.
    """
    sources = [place for place in listed if place.signature is not None]
    if not sources or not unlisted:
        return []
    kinds = sorted({place.kind for place in sources})
    is_of_kind = np.array([[place.kind == kind for kind in kinds] for place in sources])
    distances = pdist(np.array([_features(place) for place in (*sources, *unlisted)]))
    weights = squareform(np.exp(-((distances / KERNEL_WIDTH) ** 2)))[len(sources) :]
    to_listed, to_unlisted = np.hsplit(weights, [len(sources)])
    laplacian = np.diag(weights.sum(axis=1) + GIVING_UP_WEIGHT) - to_unlisted
    reached = np.linalg.solve(laplacian, to_listed @ is_of_kind)
    # Class mass normalisation: otherwise a kind whose listed place lies between two clusters takes both.
    shares = reached / (reached.sum(axis=0) + PRIOR_MASS)
    is_clear = (reached.sum(axis=1) >= LEAST_REACH) & (shares.max(axis=1) >= CONFIDENCE * shares.sum(axis=1))
    guessed = (replace(place, kind=kinds[own.argmax()]) for place, own in zip(unlisted, shares, strict=True))
    return list(compress(guessed, is_clear))


def _features(place: LabelledPlace) -> F64:
    """Describe a place's change by what does not depend on its strength, its direction or its centring."""
    assert place.signature is not None
    shape = place.signature.mean(axis=0)
    shape = shape / np.abs(shape).max()
    rise, fall = np.maximum(shape, 0), np.maximum(-shape, 0)
    filled = np.minimum(np.maximum.accumulate(rise), np.maximum.accumulate(rise[::-1])[::-1])
    by_band = place.signature @ shape
    return np.array(
        [
            np.log(max(np.interp(filled, EDGE_SHARES, (0, 1)).sum(), 1)) / LENGTH_UNIT,
            (filled - rise).max() / HOLLOW_UNIT,
            np.sort(fall)[-DROP_M:].mean() / DROP_UNIT,
            np.hypot(*place.daily) / DAILY_UNIT,
            *by_band[:-1].cumsum() / np.abs(by_band).sum() / BAND_UNIT,
        ]
    )
