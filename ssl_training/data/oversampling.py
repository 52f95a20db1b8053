"""Two oversamplers that imbalanced-learn lacks: Safe-Level-SMOTE and MWMOTE.

Each takes samples (sample, feature) and a mask of one class, and makes `count` new samples of that class.
"""

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform
from sklearn.metrics import pairwise_distances
from sklearn.neighbors import NearestNeighbors

from slabwatch.arrays import F32, Bools, Ints

NEIGHBOURS = 5
BORDER_NEIGHBOURS = 3
"""MWMOTE's k2, as published: how many nearest samples of other classes make up a sample's border."""
CLOSENESS_CUTOFF = 5.0
"""MWMOTE's C_f(th), as published: the cap on how close two samples can count as being."""
CLUSTER_REACH = 3.0
"""MWMOTE's C_p, as published: a cluster's reach, in mean distances between nearest neighbours."""


def _neighbours(samples: F32, among: F32, count: int) -> Ints:
    search = NearestNeighbors(n_neighbors=min(count, len(among))).fit(among)
    return np.asarray(search.kneighbors(samples, return_distance=False))


def _same_class_neighbours(samples: F32, in_class: Bools) -> Ints:
    """For each sample of the class, how many of its nearest neighbours are of that class."""
    return np.asarray(in_class[_neighbours(samples[in_class], samples, NEIGHBOURS + 1)[:, 1:]].sum(axis=1))


def safe_level(samples: F32, in_class: Bools, count: int, rng: np.random.Generator) -> F32:
    """Make samples by Safe-Level-SMOTE (Bunkhumpornpat et al., 2009).

    Each new sample lies between two neighbours, nearer to the one that has more of its own class around it.
    """
    minority = samples[in_class]
    safety = _same_class_neighbours(samples, in_class)
    neighbours = _neighbours(minority, minority, NEIGHBOURS + 1)[:, 1:]
    starts, ranks = np.nonzero(safety[:, None] + safety[neighbours] > 0)
    if not len(starts):
        return minority[:0]
    pairs = rng.integers(len(starts), size=count)
    start = starts[pairs]
    end = neighbours[starts[pairs], ranks[pairs]]
    safer = np.maximum(safety[start], safety[end])
    gap = rng.uniform(1 - safety[start] / safer, safety[end] / safer)
    return np.asarray(minority[start] + gap[:, None] * (minority[end] - minority[start]), np.float32)


def mwmote(samples: F32, in_class: Bools, count: int, rng: np.random.Generator) -> F32:
    """Make samples by MWMOTE (Barua et al., 2014).

    Each new sample lies between a sample that is near the other classes and another sample of the same
    cluster.
    """
    minority = samples[in_class][_same_class_neighbours(samples, in_class) > 0]
    majority = samples[~in_class]
    if len(minority) < 2:
        return minority[:0]
    border = majority[np.unique(_neighbours(minority, majority, BORDER_NEIGHBOURS))]
    distance = pairwise_distances(border, minority)
    informative = distance <= np.median(distance, axis=1, keepdims=True)
    closeness = informative * np.minimum(samples.shape[1] / np.maximum(distance, 1e-9), CLOSENESS_CUTOFF)
    weight = (closeness**2 / closeness.sum(axis=1, keepdims=True)).sum(axis=0, dtype=np.float64)

    apart = pairwise_distances(minority)
    reach = CLUSTER_REACH * np.partition(apart, 1, axis=1)[:, 1].mean()
    cluster = fcluster(linkage(squareform(apart, checks=False), "average"), reach, "distance")
    start = rng.choice(len(minority), count, p=weight / weight.sum())
    end = [rng.choice(np.flatnonzero(cluster == cluster[each])) for each in start]
    return np.asarray(
        minority[start] + rng.random((count, 1)) * (minority[end] - minority[start]), np.float32
    )
