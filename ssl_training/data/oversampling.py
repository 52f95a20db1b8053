"""Two oversamplers that imbalanced-learn lacks. Each makes samples of one class, against all the others."""

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform
from sklearn.metrics import pairwise_distances
from sklearn.neighbors import NearestNeighbors

from slabwatch.arrays import F32, Bools, Ints

NEIGHBOURS = 5
BORDER_NEIGHBOURS = 3
CLOSENESS_CUT = 5.0
CLUSTER_REACH = 3.0
"""MWMOTE's k2, C_f(th) and C_p, as published."""


def _neighbours(samples: F32, among: F32, count: int) -> Ints:
    search = NearestNeighbors(n_neighbors=min(count, len(among))).fit(among)
    return np.asarray(search.kneighbors(samples, return_distance=False))


def _kin(samples: F32, own: Bools) -> Ints:
    """For each sample of the class, how many of its nearest neighbours are of that class."""
    return np.asarray(own[_neighbours(samples[own], samples, NEIGHBOURS + 1)[:, 1:]].sum(axis=1))


def safe_level(samples: F32, own: Bools, count: int, rng: np.random.Generator) -> F32:
    """Safe-Level-SMOTE (Bunkhumpornpat et al., 2009): between two neighbours, nearer to the safer one."""
    minority, safety = samples[own], _kin(samples, own)
    neighbours = _neighbours(minority, minority, NEIGHBOURS + 1)[:, 1:]
    starts, ranks = np.nonzero(safety[:, None] + safety[neighbours] > 0)
    if not len(starts):
        return minority[:0]
    pairs = rng.integers(len(starts), size=count)
    start, end = starts[pairs], neighbours[starts[pairs], ranks[pairs]]
    safer = np.maximum(safety[start], safety[end])
    gap = rng.uniform(1 - safety[start] / safer, safety[end] / safer)
    return np.asarray(minority[start] + gap[:, None] * (minority[end] - minority[start]), np.float32)


def mwmote(samples: F32, own: Bools, count: int, rng: np.random.Generator) -> F32:
    """MWMOTE (Barua et al., 2014): from the samples nearest the other classes, within their own cluster."""
    minority, majority = samples[own][_kin(samples, own) > 0], samples[~own]
    if len(minority) < 2:
        return minority[:0]
    border = majority[np.unique(_neighbours(minority, majority, BORDER_NEIGHBOURS))]
    distance = pairwise_distances(border, minority)
    informative = distance <= np.median(distance, axis=1, keepdims=True)
    closeness = informative * np.minimum(samples.shape[1] / np.maximum(distance, 1e-9), CLOSENESS_CUT)
    weight = (closeness**2 / closeness.sum(axis=1, keepdims=True)).sum(axis=0, dtype=np.float64)

    apart = pairwise_distances(minority)
    reach = CLUSTER_REACH * np.partition(apart, 1, axis=1)[:, 1].mean()
    cluster = fcluster(linkage(squareform(apart, checks=False), "average"), reach, "distance")
    start = rng.choice(len(minority), count, p=weight / weight.sum())
    end = [rng.choice(np.flatnonzero(cluster == cluster[each])) for each in start]
    return np.asarray(
        minority[start] + rng.random((count, 1)) * (minority[end] - minority[start]), np.float32
    )
